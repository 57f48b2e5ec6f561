//! Whether a node is still what its NodePool and node class would launch.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::annotations::{NODE_CLASS_HASH, NODE_POOL_HASH};
use joiner_core::api::condition::DRIFTED;
use joiner_core::api::{EC2NodeClass, NodeClaim};
use joiner_core::catalog::ami_for;
use joiner_core::journal::{drift_in_words, drift_message};
use joiner_core::launch::InstancePlacement;
use joiner_core::records::placement_group::PlacementGroup;
use joiner_core::{keys, labels};

use super::fleet::Candidate;
use super::policy::Pool;
use super::{Facts, Settings};

pub(crate) const POOL_DRIFT: &str = "NodePoolDrifted";
const CLASS_DRIFT: &str = "NodeClassDrift";
/// The drift reasons that are tested again in each pass, and depend on no hash.
pub(crate) const RECHECKED_DRIFTS: [&str; 8] = [
    "RequirementsDrifted",
    "InstanceTypeNotFound",
    "AMIDrift",
    "SecurityGroupDrift",
    "SubnetDrift",
    "CapacityReservationDrift",
    "PlacementGroupDrift",
    "DaemonSetPodUnschedulable",
];
/// A node this new may have an instance type that has yet to reach the catalog.
const CATALOG_LAG: SignedDuration = SignedDuration::from_hours(1);

pub(super) fn known_reason(claim: &NodeClaim) -> Option<&str> {
    claim.condition(DRIFTED).filter(|it| it.is_true()).map(|it| it.reason.as_str())
}

fn class_of<'a>(claim: &NodeClaim, pool: &Pool<'a>) -> Option<&'a EC2NodeClass> {
    pool.class.filter(|class| class.name() == claim.spec.node_class_ref.name)
}

/// The first drift reason that applies. A stored reason is kept for as long as it cannot be tested.
pub(super) fn reason(candidate: &Candidate, facts: Facts, settings: &Settings, now: Timestamp) -> Option<String> {
    let (claim, known) = (&*candidate.claim, known_reason(&candidate.claim));
    let Some(pool) = candidate.pool else { return known.map(Into::into) };
    let class = class_of(claim, pool);
    // Only a ready class has a status that matches its selectors.
    let resolved = class.filter(|class| class.is_ready() && !class.is_deleting());
    let launched = resolved.zip(claim.instance_id().and_then(|id| facts.placements.get(id)));
    // EC2 also puts ordinary instances into open reservations, which no class need select.
    let is_reserved = claim.label(labels::CAPACITY_RESERVATION_ID).is_some();
    let differs = |key, hash: &String| Some(claim.annotation(key)? != hash);
    let tests = [
        (POOL_DRIFT, differs(NODE_POOL_HASH, &pool.hash)),
        ("RequirementsDrifted", fails_requirements(candidate, pool)),
        ("InstanceTypeNotFound", is_withdrawn(claim, facts, now).filter(|_| settings.has_whole_catalog)),
        (CLASS_DRIFT, resolved.and(pool.class_hash.as_ref()).and_then(|hash| differs(NODE_CLASS_HASH, hash))),
        ("AMIDrift", resolved.and_then(|class| has_other_image(claim, class, facts))),
        ("SecurityGroupDrift", launched.and_then(has_other_groups)),
        ("SubnetDrift", launched.and_then(has_other_subnet)),
        ("CapacityReservationDrift", launched.map(|it| is_reserved && has_other_reservation(it))),
        ("PlacementGroupDrift", class.and_then(|class| has_other_placement_group(claim, class))),
        ("DaemonSetPodUnschedulable", Some(lacks_daemon_pod(candidate))),
    ];
    let applies = |(reason, outcome): &(&str, Option<bool>)| outcome.unwrap_or(known == Some(reason));
    tests.into_iter().find(applies).map(|(reason, _)| reason.into())
}

/// The message of the `Drifted` condition. A roll of images is told from which to which.
pub(super) fn message(candidate: &Candidate, reason: &str, facts: Facts) -> String {
    let claim = &*candidate.claim;
    let images = || {
        let class = class_of(claim, candidate.pool?).filter(|_| reason == "AMIDrift")?;
        let (old, new) = (claim.status.image_id.as_ref()?, ami_for(class, facts.market.instance_type(claim)?)?);
        let name = new.name.as_deref().map(|name| format!(" ({name})")).unwrap_or_default();
        (new.id != *old).then(|| format!("it runs the image {old}, and its node class now selects {}{name}", new.id))
    };
    let known = || claim.condition(DRIFTED).filter(|it| it.reason == reason);
    images().unwrap_or_else(|| known().map_or(drift_in_words(reason), drift_message).into())
}

/// The pod may have found room since lifecycle marked the claim.
fn lacks_daemon_pod(candidate: &Candidate) -> bool {
    candidate.claim.annotation(keys::DAEMON_SET_WITHOUT_ROOM).is_some_and(|name| {
        let mut owners = candidate.pods.iter().filter_map(|(_, pod)| pod.workload());
        !owners.any(|id| id.kind == "DaemonSet" && name.split_once('/') == Some((id.namespace, id.name)))
    })
}

fn fails_requirements(candidate: &Candidate, pool: &Pool) -> Option<bool> {
    let label = |key| candidate.claim.label(key).or_else(|| candidate.node?.labels.get(key).map(String::as_str));
    Some(pool.requirements.as_ref()?.iter().any(|(key, wanted)| !wanted.matches(label(key))))
}

/// An offering that is merely sold out has not been withdrawn.
fn is_withdrawn(claim: &NodeClaim, facts: Facts, now: Timestamp) -> Option<bool> {
    let zone = claim.label(labels::ZONE).filter(|_| claim.label(labels::INSTANCE_TYPE).is_some())?;
    facts.market.types(&claim.spec.node_class_ref.name).filter(|types| !types.is_empty())?;
    let mut offerings = facts.market.instance_type(claim).into_iter().flat_map(|it| &it.offerings);
    Some(now.duration_since(claim.created()?) >= CATALOG_LAG && !offerings.any(|offering| *offering.zone == *zone))
}

fn has_other_image(claim: &NodeClaim, class: &EC2NodeClass, facts: Facts) -> Option<bool> {
    let image = claim.status.image_id.as_ref().filter(|_| !class.status.amis.is_empty())?;
    Some(match facts.market.instance_type(claim) {
        Some(instance_type) => ami_for(class, instance_type).is_none_or(|ami| ami.id != *image),
        None => class.status.amis.iter().all(|ami| ami.id != *image),
    })
}

fn has_other_groups((class, placement): (&EC2NodeClass, &InstancePlacement)) -> Option<bool> {
    let (wanted, given) = (&class.status.security_groups, &placement.security_groups);
    (!wanted.is_empty() && !given.is_empty()).then(|| *given != wanted.iter().map(|it| it.id.clone()).collect())
}

fn has_other_subnet((class, placement): (&EC2NodeClass, &InstancePlacement)) -> Option<bool> {
    let subnet = placement.subnet.as_ref().filter(|_| !class.status.subnets.is_empty())?;
    Some(class.status.subnets.iter().all(|wanted| wanted.id != *subnet))
}

fn has_other_reservation((class, placement): (&EC2NodeClass, &InstancePlacement)) -> bool {
    placement.reservation.as_ref().is_some_and(|id| class.status.capacity_reservations.iter().all(|it| it.id != *id))
}

/// A group that was made again under its name is another group.
fn has_other_placement_group(claim: &NodeClaim, class: &EC2NodeClass) -> Option<bool> {
    let wanted = match class.spec.placement_group_selector {
        Some(_) => Some(PlacementGroup::of(class)?.id),
        None => None,
    };
    Some(claim.label(labels::PLACEMENT_GROUP_ID) != wanted.as_deref())
}
