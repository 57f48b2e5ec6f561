//! Finds the instance of a claim that may have one but does not record it. That happens when the claim was restored
//! from a backup, was made for an instance that had lost its claim, or was being launched by Karpenter.
//!
//! Karpenter keeps a launch only in memory until it writes the claim, and tags the instance with its claim much later.
//! So an unrecorded instance can be recognised only by its pool, its class, its age and its type.

use std::collections::{BTreeSet, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::annotations::{NODE_POOL_HASH_VERSION, TAGGED};
use joiner_core::api::condition::{AWAITING_RECONCILIATION, LAUNCHED};
use joiner_core::api::{self, ClassKind, ConditionStatus, EC2NodeClass, Event, NodeClaim, tags};
use joiner_core::catalog::{CapacityType, InstanceType, Offering};
use joiner_core::keys;
use joiner_core::launch::{
    Blueprint, ClusterDetails, FleetZone, Instance, InstanceState, LaunchRecord, Launched, Market, assemble,
};
use joiner_core::listed::Listed;
use joiner_core::records::Record;
use joiner_core::records::placement_group::PlacementGroup;
use joiner_core::requirements::Requirements;
use serde_json::json;

use crate::effect::{Effect, Job, Write};
use crate::gate::{self, Permit};
use crate::supply::Supply;

/// How far EC2's clock may be behind the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(5);
/// EC2 may not yet list the instance of a younger claim, so finding none proves nothing.
const LISTING_LAG: SignedDuration = SignedDuration::from_mins(1);

/// A class, and the types that it can launch.
type Stock<'a> = (&'a EC2NodeClass, Vec<InstanceType>);

#[derive(Clone, Debug, PartialEq)]
struct Adoption<'a> {
    before: &'a NodeClaim,
    /// With an instance, store the metadata first. Without one, store the status first: the claim is then launched.
    after: NodeClaim,
    /// Set where the claim is to be deleted instead, since the instance that it once had is gone.
    obsolete: Option<Permit>,
}

/// Whether Joiner has yet to search for the claim's instance. Until then the claim is neither launched nor timed out.
pub(crate) fn awaits_adoption(claim: &NodeClaim) -> bool {
    let is_karpenters = is_karpenters(claim) && claim.annotation(keys::LAUNCH).is_none();
    claim.is_managed()
        && !claim.is_deleting()
        && claim.provider_id().is_none()
        && (is_karpenters || had_instance(claim))
}

fn is_karpenters(claim: &NodeClaim) -> bool {
    claim.annotation(NODE_POOL_HASH_VERSION).is_some_and(|version| version.starts_with('v'))
}

/// Whether the claim's annotations show a completed launch, although its status does not.
fn had_instance(claim: &NodeClaim) -> bool {
    let has = |key| claim.annotation(key).is_some();
    has(keys::UNCLAIMED_INSTANCE)
        || has(TAGGED)
        || (has(keys::PRICE_PER_HOUR) && !has(keys::LAUNCH) && !is_karpenters(claim))
}

/// Whether its tags and age allow that the instance was launched for the claim.
pub(crate) fn may_be_for(instance: &Instance, claim: &NodeClaim) -> bool {
    if had_instance(claim) {
        let is_named = instance.tags.get(tags::NODE_CLAIM).is_some_and(|name| name == claim.name());
        return !instance.is_ending()
            && claim.annotation(keys::UNCLAIMED_INSTANCE).map_or(is_named, |id| id == instance.id);
    }
    let tag = |key| instance.tags.get(key).map(String::as_str);
    let ages = instance.launched_at.zip(claim.created());
    tag(tags::NODE_CLAIM).is_none()
        && tag(tags::NODE_POOL) == claim.pool_name()
        && tag(ClassKind::served().key) == Some(&claim.spec.node_class_ref.name)
        && ages.is_some_and(|(launched, made)| made.duration_since(launched) <= CLOCK_SKEW)
        && matches!(instance.state, InstanceState::Pending | InstanceState::Running)
}

/// Gives each waiting claim at most one of the cluster's instances, and no instance twice. `recorded` are the IDs on
/// all claims. A claim that is left out waits for a later pass. Store the result only under the planner's lease.
fn adopt<'a>(
    waiting: &[&'a NodeClaim],
    instances: &[Instance],
    recorded: &HashSet<&str>,
    classes: &[Stock],
    cluster: &ClusterDetails,
    now: Timestamp,
) -> Vec<Adoption<'a>> {
    let free: Vec<_> = instances.iter().filter(|instance| !recorded.contains(instance.id.as_str())).collect();
    let (restored, waiting): (Vec<_>, Vec<_>) = waiting.iter().copied().partition(|claim| had_instance(claim));
    let choices = |claim: &'a NodeClaim| {
        let class = classes.iter().find(|(class, _)| class.name() == claim.spec.node_class_ref.name);
        let mut near: Vec<_> = free.iter().filter(|instance| may_be_for(instance, claim)).collect();
        near.sort_by_key(|instance| (instance.launched_at, &instance.id));
        let launches = near.into_iter().filter_map(|instance| as_launch(instance, claim, class?, cluster));
        (claim, launches.collect::<Vec<_>>())
    };
    // Without its placement group's label, an adopted node would count as drifted.
    let is_unresolved = |claim: &NodeClaim| {
        let mut own = classes.iter().filter(|(class, _)| class.name() == claim.spec.node_class_ref.name);
        own.any(|(class, _)| class.spec.placement_group_selector.is_some() && PlacementGroup::of(class).is_none())
    };
    let mut all: Vec<_> = waiting.into_iter().filter(|claim| !is_unresolved(claim)).map(choices).collect();
    // The claim with the fewest matches goes first, or another claim could take its only instance.
    all.sort_by_key(|(claim, launches)| (launches.len(), claim.created(), claim.name()));

    let mut taken = HashSet::new();
    let adoption = |(before, launches): (&'a NodeClaim, Vec<Launched>)| {
        let mut after = before.clone();
        // Restart the claim's timeouts, since for part of its life nobody was working on it.
        after.status.conditions.clear();
        match launches.into_iter().find(|launched| taken.insert(launched.instance_id.clone())) {
            Some(launched) => {
                launched.write_metadata(&mut after);
                launched.write_status(&mut after, now);
            }
            None if before.created().is_some_and(|made| now.duration_since(made) < LISTING_LAG) => return None,
            None => {
                after.set_condition(LAUNCHED, ConditionStatus::Unknown, AWAITING_RECONCILIATION, "", now);
                if let Ok(first) = LaunchRecord::of(before) {
                    first.write_to(&mut after);
                }
            }
        }
        Some(Adoption { before, after, obsolete: None })
    };
    let restored = restored.into_iter().map(|claim| restore(claim, &free, classes, now));
    restored.chain(all.into_iter().filter_map(adoption)).collect()
}

/// A restored claim is never launched. It needs no class, since its pool and class may be restored after it.
fn restore<'a>(before: &'a NodeClaim, free: &[&Instance], classes: &[Stock], now: Timestamp) -> Adoption<'a> {
    let mut after = before.clone();
    let Some(instance) = free.iter().find(|instance| may_be_for(instance, before)) else {
        return Adoption { before, after, obsolete: gate::check_unregistered(before).ok() };
    };
    let mut types =
        classes.iter().filter(|(class, _)| class.name() == before.spec.node_class_ref.name).flat_map(|it| &it.1);
    if let Some(kind) = types.find(|kind| *kind.name == *instance.instance_type) {
        (after.status.capacity, after.status.allocatable) =
            (kind.capacity.without_zeros(), kind.allocatable.without_zeros());
    }
    after.status.provider_id = Some(instance.provider_id());
    after.status.image_id = Some(instance.image_id.clone());
    after.set_true(LAUNCHED, now);
    Adoption { before, after, obsolete: None }
}

/// The launch as Joiner would have recorded it, if the instance is one that the claim asks for.
fn as_launch(instance: &Instance, claim: &NodeClaim, stock: &Stock, cluster: &ClusterDetails) -> Option<Launched> {
    let (class, types) = stock;
    let mut requirements = Requirements::from_specs(&claim.spec.requirements).ok()?;
    // Karpenter stores a launch's labels a moment before its instance.
    requirements.add_all(&Requirements::from_labels(claim.metadata.labels.iter().flatten()));
    let requirements = &requirements;
    let kind = types.iter().find(|kind| *kind.name == *instance.instance_type)?;
    let offering = offering_of(instance, kind, requirements)?;
    if !kind.is_compatible(requirements) || !claim.spec.resources.requests.fits_in(&kind.capacity) {
        return None;
    }
    let zone = FleetZone {
        name: instance.zone.clone(),
        id: offering.zone_id.as_deref().map(Into::into),
        subnet: instance.placement.subnet.clone().unwrap_or_default(),
    };
    let blueprint = Blueprint { cluster, class, claim, requirements, market: Market::of(offering) };
    let only = InstanceType { offerings: vec![offering.clone()], ..kind.clone() };
    let mut order = assemble(&blueprint, &[only], vec![zone], false).ok()?.order;
    order.request.templates.iter_mut().for_each(|template| template.image.clone_from(&instance.image_id));
    order.annotations.retain(|key, _| claim.annotation(key).is_none());
    Launched::new(&order, &instance.into(), types).ok()
}

/// EC2 also puts ordinary instances into open reservations, so one in a reservation may have been bought on demand.
fn offering_of<'a>(instance: &Instance, kind: &'a InstanceType, wanted: &Requirements) -> Option<&'a Offering> {
    let bought_as = |offering: &&Offering| match &offering.reservation {
        Some(reservation) => instance.placement.reservation.as_ref() == Some(&reservation.id),
        None => instance.placement.is_spot == (offering.capacity_type == CapacityType::Spot),
    };
    let here = kind.offerings.iter().filter(|it| *it.zone == *instance.zone && it.is_compatible(wanted));
    here.filter(bought_as).max_by_key(|offering| offering.reservation.is_some())
}

/// A claim whose class cannot be read has to wait, or its instance would not be recognised.
pub fn needs_adoption(claim: &NodeClaim, supply: &Supply) -> bool {
    awaits_adoption(claim) && !supply.is_in_doubt(&claim.spec.node_class_ref.name)
}

/// Read the instances before the claims, so that no instance is newer than the claims that might own it.
pub fn adoption_jobs(
    instances: &[Instance],
    claims: &Listed<NodeClaim>,
    supply: &Supply,
    cluster: &ClusterDetails,
    now: Timestamp,
) -> Vec<Job> {
    let damaged = claims.unreadable.iter().filter_map(|it| api::instance_id(it.provider_id()?));
    let recorded: HashSet<_> = claims.items.iter().filter_map(NodeClaim::instance_id).chain(damaged).collect();
    let waiting: Vec<_> = claims.items.iter().filter(|claim| needs_adoption(claim, supply)).collect();
    let overlays = supply.overlays(now);
    let adopt_pool = |pool: Option<&str>| {
        let own: Vec<_> = waiting.iter().copied().filter(|claim| claim.pool_name() == pool).collect();
        let is_wanted = |name: &str| own.iter().any(|claim| claim.spec.node_class_ref.name == name);
        let classes = supply.classes().iter().filter(|class| is_wanted(class.name())).map(|class| {
            let mut types = supply.types_of(class, supply.shortages(), now);
            overlays.apply(pool.unwrap_or_default(), &mut types);
            (class, types)
        });
        adopt(&own, instances, &recorded, &Vec::from_iter(classes), cluster, now)
    };
    let pools: BTreeSet<_> = waiting.iter().map(|claim| claim.pool_name()).collect();
    pools.into_iter().flat_map(adopt_pool).map(job).collect()
}

fn job(Adoption { before, after, obsolete }: Adoption) -> Job {
    let subject = json!({"nodeclaim": before.name(), "instance": after.instance_id()});
    if let Some(permit) = obsolete {
        let message = "The claim was made for an instance that is gone or has another claim, so it is not launched";
        let delete = Effect::new("delete the claim", "its instance is gone", Write::delete(before, permit));
        return Job::new(subject, [delete]).then(|it| it.events.push(Event::warning(before, "InstanceGone", message)));
    }
    let mut effects = Effect::update_claim(before, &after, "Joiner did not launch it");
    // With an instance, the provider ID comes last. Without one, the claim is launched once its metadata says so.
    if after.instance_id().is_some() {
        effects.reverse();
    }
    Job::new(subject, effects).then(|it| it.info("adopted nodeclaim", json!({})))
}

#[cfg(test)]
mod tests;
