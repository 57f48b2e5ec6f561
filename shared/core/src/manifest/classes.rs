//! A node class that replaces one of the cluster's, and what that would do to its nodes.

use jiff::Timestamp;

use crate::api::condition::DRIFTED;
use crate::api::{ConditionStatus, EC2NodeClass};
use crate::snapshot::Snapshot;

/// Returns notes on what only AWS could tell.
pub(super) fn add(snapshot: &mut Snapshot, mut class: EC2NodeClass) -> Result<Vec<String>, String> {
    class.spec.kubelet_settings()?;
    let mut notes = Vec::new();
    if let Some(at) = snapshot.classes.iter().position(|live| live.name() == class.name()) {
        let live = snapshot.classes.remove(at);
        // The API server ignores the status of what is applied.
        class.status = Default::default();
        notes = take_status(&mut class, &live);
        if class.status.amis.is_empty() && !live.status.amis.is_empty() {
            notes.extend(assume_new_images(snapshot, &class));
        }
    }
    snapshot.classes.push(class);
    Ok(notes)
}

/// An unchanged selector would find the same resources again, so its status is kept.
fn take_status(class: &mut EC2NodeClass, live: &EC2NodeClass) -> Vec<String> {
    let (old, new, status) = (&live.spec, &class.spec, &mut class.status);
    // Only a class that is ready drifts its nodes.
    if live.is_ready() {
        status.conditions.clone_from(&live.status.conditions);
        class.metadata.generation = live.metadata.generation;
    }
    if old.subnet_selector_terms == new.subnet_selector_terms {
        status.subnets.clone_from(&live.status.subnets);
    }
    if old.capacity_reservation_selector_terms == new.capacity_reservation_selector_terms {
        status.capacity_reservations.clone_from(&live.status.capacity_reservations);
    }
    // Pinning an alias to the version in use changes no image.
    let version = new.ami_selector_terms.iter().find_map(|term| Some(term.alias.as_ref()?.split_once('@')?.1));
    let is_in_use =
        |version| live.status.amis.iter().all(|ami| ami.name.as_ref().is_some_and(|it| it.contains(version)));
    let is_pinned = version.is_some_and(is_in_use) && old.resolved_ami_family() == new.resolved_ami_family();
    if old.ami_selector_terms == new.ami_selector_terms || is_pinned {
        status.amis.clone_from(&live.status.amis);
    }
    let changed = [
        ("subnetSelectorTerms", old.subnet_selector_terms != new.subnet_selector_terms),
        ("securityGroupSelectorTerms", old.security_group_selector_terms != new.security_group_selector_terms),
        (
            "capacityReservationSelectorTerms",
            old.capacity_reservation_selector_terms != new.capacity_reservation_selector_terms,
        ),
    ];
    let note = |(field, _)| {
        format!(
            "EC2NodeClass {:?} has new {field}; nodes that they no longer match will drift, and are not counted",
            live.name()
        )
    };
    changed.into_iter().filter(|(_, differs)| *differs).map(note).collect()
}

fn assume_new_images(snapshot: &mut Snapshot, class: &EC2NodeClass) -> Option<String> {
    let terms = &class.spec.ami_selector_terms;
    let alias = terms.iter().find_map(|term| term.alias.as_deref());
    let message = format!("its node class would select {}", alias.unwrap_or("other images"));
    for claim in snapshot.claims.iter_mut().filter(|claim| claim.spec.node_class_ref.name == class.name()) {
        let image = &claim.status.image_id;
        if image.is_some() && terms.iter().all(|term| term.id != *image) && !claim.is_true(DRIFTED) {
            claim.set_condition(DRIFTED, ConditionStatus::True, "AMIDrift", &message, Timestamp::UNIX_EPOCH);
        }
    }
    let note =
        || format!("EC2NodeClass {:?} has new amiSelectorTerms, which are taken to find other images", class.name());
    terms.iter().any(|term| term.id.is_none()).then(note)
}
