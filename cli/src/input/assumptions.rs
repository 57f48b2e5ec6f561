//! Notes on what a plan has to assume because the input does not say.

use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::Catalog;
use joiner_core::snapshot::Snapshot;

pub(super) fn notes(snapshot: &Snapshot, catalog: &Catalog, uses_reservations: bool) -> Vec<String> {
    let mut notes = Vec::new();
    for class in &snapshot.classes {
        notes.extend(on_reservations(class, catalog, uses_reservations));
        if class.spec.resolved_ami_family() == Some("Custom") {
            notes.push(format!(
                "EC2NodeClass {:?} has a custom image, which is taken to size its nodes as Amazon Linux does",
                class.name()
            ));
        }
    }
    if snapshot.pods.iter().any(|pod| snapshot.volumes.lacks_attach_limit(pod)) {
        notes.push("some nodes have no CSINode with a limit for EBS volumes, so their limits are estimates".into());
    }
    if snapshot.daemon_sets.is_empty() && snapshot.pods.iter().any(|pod| pod.is_daemon) {
        notes.push("no DaemonSet was found, so those of new nodes are inferred from the pods of running ones".into());
    }
    notes
}

fn on_reservations(class: &EC2NodeClass, catalog: &Catalog, uses_reservations: bool) -> Option<String> {
    let (name, reservations) = (class.name(), &class.status.capacity_reservations);
    let is_unknown = |id: &&str| !catalog.reservation_counts().contains_key(*id);
    let unknown: Vec<_> = reservations.iter().map(|each| each.id.as_str()).filter(is_unknown).collect();
    if reservations.is_empty() && class.spec.capacity_reservation_selector_terms.is_empty() {
        None
    } else if !uses_reservations {
        Some(format!("EC2NodeClass {name:?} has capacity reservations, but the ReservedCapacity gate is off"))
    } else if reservations.is_empty() {
        Some(format!("EC2NodeClass {name:?} selects capacity reservations, but its status lists none, so none is used"))
    } else {
        (!unknown.is_empty()).then(|| {
            format!(
                "the free slots of EC2NodeClass {name:?}'s capacity reservations are unknown, so no reserved node is \
                 planned in {}; only the catalog that Joiner keeps in a cluster has them",
                unknown.join(", ")
            )
        })
    }
}
