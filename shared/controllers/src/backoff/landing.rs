//! Backs a pool off when its nodes join but do not suit their pods, so that each plan would buy them again.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use joiner_core::api::condition::{DISRUPTION_REASON, INITIALIZED, REGISTERED};
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::reason::Reason;
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::snapshot::{PodRecord, Snapshot};
use joiner_core::timeouts::Timeouts;
use joiner_planner::Plan;

use super::{PoolBackoff, Trouble};

const TROUBLE: Trouble = Trouble::PodsNotLanding;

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
        let mut record = PoolBackoff::of(pool, TROUBLE);
        // A streak ends once the pods of its last round have stopped waiting, since they may well have been scheduled.
        let waiting = oldest_by_shape(snapshot.pods.iter());
        record.streaks.retain(|key, streak| waiting.get(key).is_some_and(|pod| pod.created <= Some(streak.noted)));
        for claim in own {
            let arrival = claim.condition(REGISTERED).and_then(|it| it.since());
            for key in planned_shapes(claim).into_keys() {
                let Some(pod) = oldest.get(&key).filter(|pod| pod.created <= arrival) else { continue };
                let node = claim.status.node_name.as_deref().unwrap_or_default();
                let cause = format!("pod {} cannot run on node {node}, which was made for it", pod.full_name());
                record.note(TROUBLE, &key, claim.created().unwrap_or_default(), &cause, now);
            }
        }
        (record != PoolBackoff::of(pool, TROUBLE)).then(|| {
            let mut changed = pool.clone();
            record.write_to(&mut changed, TROUBLE);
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
