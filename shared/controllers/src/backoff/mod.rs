//! Slows the launches of a pool whose nodes keep failing to join, or go unused.
//!
//! Failures count for each shape of pod, in rounds: all the nodes that were ordered before a failure was noted share
//! its round. The first round is free, and each later round is followed by a longer pause.

mod fallback;

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::{DISRUPTION_REASON, INITIALIZED, REGISTERED};
use joiner_core::api::{Event, NodeClaim, NodePool};
use joiner_core::duration;
use joiner_core::reason::Reason;
use joiner_core::records::planned_shapes::{planned_buffers, planned_shapes};
use joiner_core::records::pool_backoff::{MAX_STREAKS, PoolBackoff, Trouble};
use joiner_core::snapshot::{PodRecord, Snapshot};
use joiner_core::timeouts::Timeouts;
use joiner_planner::Plan;

use self::Trouble::{NodesNotJoining, PodsNotLanding};

pub(crate) use self::fallback::{FallbackPlan, explain_failures, plan_with_fallback, should_replan};

/// How long a backoff is still reported after its pause. This outlasts the next round of failures, so that an alarm
/// does not clear between pauses.
const LINGERS: SignedDuration = SignedDuration::from_mins(20);

/// What has slowed the pool's launches lately, each with its explanation.
pub fn troubles(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = (Trouble, String)> {
    Trouble::ALL.into_iter().filter_map(move |trouble| {
        let record = PoolBackoff::of(pool, trouble);
        let worst = record.streaks.values().filter(|streak| streak.has_paused()).max_by_key(|streak| streak.until)?;
        (now < duration::after(worst.until, LINGERS)).then(|| (trouble, worst.explanation()))
    })
}

pub fn events(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = Event> {
    troubles(pool, now).map(|(trouble, message)| Event::warning(pool, trouble.as_str(), message))
}

/// The shape key for a claim that was planned for no pods, such as a static pool's.
const NO_PODS: &str = "-";
/// Nodes that were ordered this close together count as one batch.
const ONE_BATCH: SignedDuration = SignedDuration::from_mins(1);

/// Backs the pool off when its nodes never join the cluster. Claims of other pools may be among them.
pub(crate) fn review_joining(pool: &mut NodePool, claims: &[NodeClaim], timeouts: &Timeouts, now: Timestamp) {
    let own = || claims.iter().filter(|claim| claim.pool_name() == Some(pool.name()));
    let mut failures = BTreeMap::new();
    for (claim, failure) in own().filter_map(|claim| Some((claim, timeouts.failure_to_join(claim, now)?))) {
        let latest = (claim.created().unwrap_or_default(), format!("NodeClaim {} {failure}", claim.name()));
        for key in keys(claim) {
            let known = failures.entry(key).or_insert_with(|| latest.clone());
            *known = latest.clone().max(known.clone());
        }
    }
    let mut record = PoolBackoff::of(pool, NodesNotJoining);
    if !failures.is_empty() || !record.streaks.is_empty() {
        let successes = successes(own());
        record.streaks.retain(|key, streak| successes.get(key).is_none_or(|last| last.arrived < Some(streak.noted)));
        // In any large batch a few nodes fail, and that says nothing of the pool.
        failures.retain(|key, (ordered, _)| {
            successes.get(key).and_then(|last| last.ordered).is_none_or(|good| ordered.duration_since(good) > ONE_BATCH)
        });
        for (key, (ordered, cause)) in failures.iter().take(MAX_STREAKS) {
            record.note(NodesNotJoining, key, *ordered, cause, now);
        }
    }
    record.write_to(pool, NodesNotJoining);
}

#[derive(Default)]
struct Success {
    ordered: Option<Timestamp>,
    arrived: Option<Timestamp>,
}

/// The latest successful join for each shape key.
fn successes<'a>(claims: impl Iterator<Item = &'a NodeClaim>) -> HashMap<String, Success> {
    let mut successes: HashMap<_, Success> = HashMap::new();
    for (claim, initialized) in claims.filter_map(|it| Some((it, it.condition(INITIALIZED).filter(|it| it.is_true())?)))
    {
        for key in keys(claim).into_iter().chain([NO_PODS.into()]) {
            let last = successes.entry(key).or_default();
            (last.ordered, last.arrived) = (last.ordered.max(claim.created()), last.arrived.max(initialized.since()));
        }
    }
    successes
}

fn keys(claim: &NodeClaim) -> Vec<String> {
    let shapes: Vec<_> = planned_shapes(claim).into_keys().chain(planned_buffers(claim).into_keys()).collect();
    if shapes.is_empty() { vec![NO_PODS.into()] } else { shapes }
}

/// When a node of the pool last failed to join, if that still counts.
pub(crate) fn last_failure_to_join(pool: &NodePool, now: Timestamp) -> Option<Timestamp> {
    let streaks = PoolBackoff::of(pool, NodesNotJoining).streaks.into_values();
    streaks.filter(|streak| now < duration::after(streak.until, LINGERS)).map(|streak| streak.noted).max()
}

/// Backs pools off whose nodes join but do not suit their pods, so that each plan would buy them again.
///
/// The pools whose records change because the plan buys nodes for pods that were already given nodes. If there are any,
/// plan again.
pub(crate) fn review_landing(snapshot: &Snapshot, plan: &Plan, timeouts: &Timeouts, now: Timestamp) -> Vec<NodePool> {
    if plan.nodes.is_empty() {
        return Vec::new();
    }
    let stranded = stranded(snapshot, plan, timeouts, now);
    let review = |pool: &NodePool| {
        let own: Vec<_> = stranded.iter().filter(|claim| claim.pool_name() == Some(pool.name())).collect();
        let planned = plan.nodes.iter().filter(|node| node.pool == pool.name()).flat_map(|node| &node.pods);
        let oldest = (!own.is_empty()).then(|| oldest_by_shape(planned.map(|id| snapshot.pod(*id))))?;
        let mut record = PoolBackoff::of(pool, PodsNotLanding);
        // A streak ends once the pods of its last round have stopped waiting, since they may well have been scheduled.
        let waiting = oldest_by_shape(snapshot.pods.iter());
        record.streaks.retain(|key, streak| waiting.get(key).is_some_and(|pod| pod.created <= Some(streak.noted)));
        for claim in own {
            let arrival = claim.condition(REGISTERED).and_then(|it| it.since());
            for key in planned_shapes(claim).into_keys() {
                let Some(pod) = oldest.get(&key).filter(|pod| pod.created <= arrival) else { continue };
                let node = claim.status.node_name.as_deref().unwrap_or_default();
                let cause = format!("pod {} cannot run on node {node}, which was made for it", pod.full_name());
                record.note(PodsNotLanding, &key, claim.created().unwrap_or_default(), &cause, now);
            }
        }
        (record != PoolBackoff::of(pool, PodsNotLanding)).then(|| {
            let mut changed = pool.clone();
            record.write_to(&mut changed, PodsNotLanding);
            changed
        })
    };
    snapshot.pools.iter().filter_map(review).collect()
}

/// The claims whose nodes have joined, have no pods, and get none from the plan, oldest first.
fn stranded<'a>(snapshot: &'a Snapshot, plan: &Plan, timeouts: &Timeouts, now: Timestamp) -> Vec<&'a NodeClaim> {
    let in_use: HashSet<_> =
        snapshot.pods.iter().filter(|it| it.is_reschedulable).flat_map(|it| it.node.as_deref()).collect();
    let assigned: HashSet<_> = plan.assignments.iter().map(|assignment| assignment.name()).collect();
    let is_stranded = |claim: &&NodeClaim| {
        // A node that leaves for any other reason is empty only because its pods were evicted.
        let goes_for_emptiness =
            claim.condition(DISRUPTION_REASON).is_some_and(|it| it.reason == Reason::Empty.as_str());
        // The planner sees a node's faults from its registration. A node that stalls after that has failed to join.
        (claim.is_true(INITIALIZED) || (claim.is_true(REGISTERED) && timeouts.counts_as_on_its_way(claim, now)))
            && (!claim.is_deleting() || goes_for_emptiness)
            && claim.status.node_name.as_deref().is_some_and(|node| !in_use.contains(node))
            && !assigned.contains(claim.name())
    };
    let mut stranded: Vec<_> = snapshot.claims.iter().filter(is_stranded).collect();
    stranded.sort_by_key(|claim| claim.created());
    stranded
}

/// The oldest pending pod of each shape.
fn oldest_by_shape<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> HashMap<String, &'a PodRecord> {
    let mut oldest: HashMap<_, &PodRecord> = HashMap::new();
    for pod in pods.filter(|pod| pod.node.is_none() && !pod.is_placeholder()) {
        let known = oldest.entry(pod.shape_key()).or_insert(pod);
        if pod.created < known.created {
            *known = pod;
        }
    }
    oldest
}

#[cfg(test)]
mod tests;
