//! Gets pods onto the nodes that were planned for them. kube-scheduler knows nothing of the plan, and would fill a
//! tight set of nodes so that some pods were left over.
//!
//! A node is held from its registration. Once it is initialised its pods are nominated to it, which reserves their
//! room, and then it is opened. All of this is a hint: a pod that is left over gets a node in the next plan.
//!
//! Pods under a zone spread are not nominated. kube-scheduler counts the pods nominated to a node as running there, so
//! each would find its own zone too full. Nothing reserves their room, so their nodes open last, when the other pods
//! have theirs, and together, so that they fill evenly.

pub(crate) mod hold;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

pub use hold::{TAINT, is_held, is_overdue, lifted};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;

use crate::api::condition::INITIALIZED;
use crate::api::{FIELD_MANAGER, NodeClaim};
use crate::disruption::{Influx, Underway};
use crate::snapshot::{NodeRecord, PodId, PodRecord, Snapshot};
use crate::{duration, plan};

/// A node with pods that cannot be nominated waits for the nodes that were planned up to this long after it,
const ONE_BURST: SignedDuration = SignedDuration::from_secs(30);
/// and for at most this long.
const LONGEST_WAIT_FOR_COMPANY: SignedDuration = SignedDuration::from_secs(45);
/// A pod that has not landed this long after its nomination never will.
const STALE_AFTER: SignedDuration = SignedDuration::from_secs(45);
/// A move's destination waits this long at most for the evicted pods' successors,
const LONGEST_WAIT_FOR_SUCCESSORS: SignedDuration = SignedDuration::from_secs(20);
/// and no longer once they stop coming, as when a PodDisruptionBudget lets the next go only after them.
const LULL: SignedDuration = SignedDuration::from_secs(3);
/// Ample for the scheduler to try one pod and record its failure.
const TIME_PER_TRY: Duration = Duration::from_millis(20);
const LEAST_PAUSE: Duration = Duration::from_millis(250);
const MOST_PAUSED: Duration = Duration::from_secs(4);

#[derive(Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Steering {
    pub openings: Vec<Opening>,
    /// An opening makes the scheduler try every pending pod, and one that is nominated to a node which is still held
    /// loses its nomination. Where pods are few, each node is therefore opened alone, and followed by this pause.
    pub pause: Option<Duration>,
    /// How long after the openings the pods that were left over can be planned for.
    pub plan_after: Option<Duration>,
    /// The pods whose nominations are Joiner's and have come to nothing.
    pub stale: Vec<PodId>,
    pub look_again: Option<Timestamp>,
}

/// A node whose hold is to be lifted, once the pods are nominated to it.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub struct Opening {
    pub node: String,
    pub pods: Vec<PodId>,
}

/// When Joiner nominated the pod. `None` if the nomination is not Joiner's, and so stands for a preemption.
pub(crate) fn nominated_at(pod: &Pod) -> Option<Timestamp> {
    let entries = pod.metadata.managed_fields.iter().flatten();
    let mut ours = entries.filter(|entry| entry.manager.as_deref() == Some(FIELD_MANAGER));
    let entry =
        ours.find(|it| it.fields_v1.iter().any(|all| all.0["f:status"].get("f:nominatedNodeName").is_some()))?;
    Some(entry.time.as_ref().map_or_else(Timestamp::default, |time| time.0))
}

/// Whether a hold may be ready to lift. The snapshot needs no pods for this.
pub fn has_work(snapshot: &Snapshot, now: Timestamp) -> bool {
    due(snapshot, &Underway::among(&snapshot.claims, now), now).next().is_some()
}

/// The snapshot needs the claims, the held nodes, and the unbound pods with their volumes.
pub fn decide(snapshot: &Snapshot, now: Timestamp) -> Steering {
    let is_stale = |pod: &PodRecord| pod.steered_at.is_some_and(|at| now.duration_since(at) > STALE_AFTER);
    let stale = snapshot.pods().filter(|(_, pod)| pod.node.is_none() && is_stale(pod));
    let mut steering = Steering { stale: stale.map(|(id, _)| id).collect(), ..Steering::default() };

    let underway = Underway::among(&snapshot.claims, now);
    let mut due: Vec<_> = due(snapshot, &underway, now).collect();
    let is_due: HashSet<_> = due.iter().map(|each| each.node.name.as_str()).collect();
    let (mut expected, mut awaited) = (HashMap::new(), HashSet::new());
    for seat in plan::recorded_seats(snapshot, now) {
        match seat.node.filter(|node| is_due.contains(node.as_str())) {
            Some(node) => drop(expected.insert(node, seat.pods)),
            None => awaited.extend(seat.claim),
        }
    }
    if are_successors_coming(snapshot, &due, &expected, now) {
        due.retain(|each| !each.awaits_successors(now));
        steering.look_again = Some(now);
    }
    let starting = snapshot.claims.iter().filter(|it| awaited.contains(it.name()) && !it.is_true(INITIALIZED));
    let oldest_starting = starting.map(created).min();
    let is_steered = |pod: &PodId| !snapshot.pod(*pod).needs.is_spread_over_domains();
    let mut open_together = false;
    for Due { node, created, latest, .. } in due {
        let mut pods = expected.remove(&node.name).unwrap_or_default();
        let has_unreserved_room = !pods.iter().all(is_steered);
        let has_company = oldest_starting.is_some_and(|other| other.duration_since(created) <= ONE_BURST);
        if has_unreserved_room && has_company && now < latest {
            steering.look_again = Some(steering.look_again.map_or(latest, |other| other.min(latest)));
        } else {
            open_together |= has_unreserved_room;
            pods.retain(|pod| is_steered(pod) && now < hold::end_of(node).unwrap_or_default());
            steering.openings.push(Opening { node: node.name.clone(), pods });
        }
    }
    let pause = (TIME_PER_TRY * snapshot.pods.len() as u32).max(LEAST_PAUSE);
    let pauses = steering.openings.len().saturating_sub(1) as u32;
    steering.pause = Some(pause).filter(|_| !open_together && pauses > 0 && pause * pauses <= MOST_PAUSED);
    steering.plan_after = open_together.then(|| hold::SETTLING.unsigned_abs());
    steering
}

/// The destinations of moves open together, since the first to open would get the others' pods.
fn are_successors_coming(
    snapshot: &Snapshot,
    due: &[Due],
    expected: &HashMap<String, Vec<PodId>>,
    now: Timestamp,
) -> bool {
    let destinations = || due.iter().filter(|each| each.awaits_successors(now));
    let planned = destinations().flat_map(|each| each.influx).flat_map(|influx| influx.pods.values());
    let planned = planned.fold(0, |total: usize, count| total.saturating_add(*count));
    let pending = || destinations().flat_map(|each| expected.get(&each.node.name)).flatten();
    let newest = pending().filter_map(|pod| snapshot.pod(*pod).created).max();
    pending().count() < planned && newest.is_none_or(|newest| now.duration_since(newest) <= LULL)
}

/// A held node that waits for nothing of its own.
struct Due<'a> {
    node: &'a NodeRecord,
    /// When its claim was made.
    created: Timestamp,
    /// The end of its wait for other nodes.
    latest: Timestamp,
    influx: Option<&'a Influx>,
}

impl Due<'_> {
    fn awaits_successors(&self, now: Timestamp) -> bool {
        self.influx.is_some_and(|influx| now.duration_since(influx.since) < LONGEST_WAIT_FOR_SUCCESSORS)
            && self.node.is_cordoned
            && hold::will_open(self.node, now)
    }
}

fn created(claim: &NodeClaim) -> Timestamp {
    claim.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
}

fn due<'a>(snapshot: &'a Snapshot, underway: &'a Underway, now: Timestamp) -> impl Iterator<Item = Due<'a>> {
    let claims: HashMap<&str, &NodeClaim> =
        snapshot.claims.iter().filter_map(|claim| Some((claim.provider_id()?, claim))).collect();
    snapshot.nodes.iter().filter(|node| !node.is_deleting).filter_map(move |node| {
        let end = hold::end_of(node)?;
        let claim = node.provider_id.as_deref().and_then(|id| claims.get(id).copied());
        let initialized = claim.and_then(|it| it.condition(INITIALIZED)).filter(|it| it.is_true());
        let influx = claim.and_then(|claim| underway.influx(claim.name()));
        let is_early = influx.is_none() && claim.is_some_and(|claim| underway.will_send_pods_to(claim.name()));
        let latest = match initialized.and_then(|done| done.since()) {
            _ if claim.is_some_and(NodeClaim::is_deleting) => return None,
            _ if end <= now || !node.is_cordoned => now,
            _ if is_early => return None,
            since => end.min(duration::after(since?, LONGEST_WAIT_FOR_COMPANY)),
        };
        Some(Due { node, created: claim.map_or(now, created), latest, influx })
    })
}

#[cfg(test)]
mod tests;
