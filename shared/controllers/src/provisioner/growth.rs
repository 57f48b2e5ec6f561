//! Buys larger nodes while a pool keeps growing. A node for each pod as it comes would spend much of itself on
//! DaemonSets and the kubelet.
//!
//! Growth shows in the pool's own claims: launches that follow each other, and whose nodes are still there. The pods that
//! are expected next go into the plan as placeholders, and stay in it only if the nodes then cost less for each pod.

use std::cmp::Reverse;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources};
use joiner_core::snapshot::{Needs, PodId, PodRecord, Snapshot};
use joiner_core::{duration, labels};
use joiner_planner::{Plan, PlannedNode};

/// Only so many launches count, and only those of the last hour.
const MAX_LAUNCHES: usize = 20;
const WINDOW: SignedDuration = SignedDuration::from_hours(1);
/// Claims that are created this close together come from one plan.
const ONE_PLAN: SignedDuration = SignedDuration::from_secs(2);
/// Room is bought for no pod that is expected later than this.
const HORIZON: SignedDuration = SignedDuration::from_mins(15);
/// Growth has stopped once the newest node has taken this many times as long to fill as expected.
const PATIENCE: f64 = 3.0;
const LEAST_PATIENCE: SignedDuration = SignedDuration::from_secs(30);
/// The expected pods may never come, so a smaller gain is not worth it. Large batches pack well, and never reach it.
const LEAST_GAIN: f64 = 0.03;
const MAX_TRIALS: usize = 12;
/// The bound pods that all trial plans together may examine.
const EFFORT: usize = 120_000;

/// A plan whose nodes have room for pods that are still to come.
pub(super) struct Sized {
    pub plan: Plan,
    /// When those pods are overdue.
    pub until: Timestamp,
}

/// Adds the placeholders that the result needs to the snapshot. `None` if the plan is best left as it is.
pub(super) fn size_for_growth(
    snapshot: &mut Snapshot,
    plan: &Plan,
    now: Timestamp,
    planner: impl Fn(&mut Snapshot) -> Option<Plan>,
) -> Option<Sized> {
    let pending = Vec::from_iter(plan.nodes.iter().flat_map(|node| &node.pods).map(|id| snapshot.pod(*id)));
    let pool = &plan.nodes.first()?.pool;
    // The pods of a leaving node are no growth.
    if pending.iter().any(|pod| pod.node.is_some() || !is_ordinary(pod)) {
        return None;
    }
    let growth = Growth::of(&snapshot.claims, pool, pending.len(), now)?;
    let expected = expected_pods(snapshot, pending[0], growth.expected());

    let known = snapshot.pods.len();
    let trials = (EFFORT / known).clamp(1, MAX_TRIALS);
    let is_known = |id: &PodId| (id.0 as usize) < known;
    let unplaced = |plan: &Plan| plan.unschedulable.iter().flat_map(|it| &it.pods).filter(|id| is_known(id)).count();
    let (mut lowest, mut best) = (unit_cost(plan, snapshot) * (1.0 - LEAST_GAIN), None);
    let mut counts = Vec::from_iter((1..=trials).map(|trial| (expected.len() * trial).div_ceil(trials)));
    counts.dedup();
    for count in counts.into_iter().filter(|count| *count > 0) {
        snapshot.pods.truncate(known);
        snapshot.pods.extend_from_slice(&expected[..count]);
        let Some(mut trial) = planner(snapshot).filter(|it| unplaced(it) <= unplaced(plan)) else { continue };
        // No node is launched on a guess alone.
        trial.nodes.retain(|node| node.pods.iter().any(is_known));
        let spare = trial.nodes.iter().flat_map(|node| &node.pods).filter(|id| !is_known(id)).count();
        let cost = unit_cost(&trial, snapshot) * growth.waste(spare);
        if spare > 0 && cost < lowest {
            (lowest, best) = (cost, Some((trial, count)));
        }
    }
    snapshot.pods.truncate(known);
    let (plan, count) = best?;
    snapshot.pods.extend_from_slice(&expected[..count]);
    Some(Sized { plan, until: duration::after(now, patience(count as f64, growth.rate).min(HORIZON * 2)) })
}

pub(super) fn has_expected_pods(node: &PlannedNode, snapshot: &Snapshot) -> bool {
    node.pods.iter().map(|id| snapshot.pod(*id)).any(|pod| pod.is_placeholder() && pod.owner.is_none())
}

#[derive(Debug)]
struct Growth {
    /// How many pods have needed new nodes.
    pods: f64,
    /// Pods a second.
    rate: f64,
}

impl Growth {
    /// It takes two earlier launches, so that neither a lone pod nor one burst counts as growth.
    fn of(claims: &[NodeClaim], pool: &str, pending: usize, now: Timestamp) -> Option<Self> {
        let own = claims.iter().filter(|claim| claim.pool_name() == Some(pool) && claim.leaving_since().is_none());
        let recent =
            own.filter_map(|claim| Some((claim.created().filter(|at| now.duration_since(*at) < WINDOW)?, claim)));
        // A move's replacement records no pods.
        let sized = recent.map(|(at, claim)| (at, planned_shapes(claim).values().sum::<usize>()));
        let mut sized = Vec::from_iter(sized.filter(|(_, pods)| *pods > 0));
        sized.sort_unstable_by_key(|(at, _)| Reverse(*at));
        let plans = sized.chunk_by(|a, b| a.0.duration_since(b.0) <= ONE_PLAN).take(MAX_LAUNCHES);
        let launches = Vec::from_iter(plans.map(|plan| (plan[0].0, plan.iter().map(|it| it.1).sum::<usize>())));
        let [(newest, last_size), .., (oldest, _)] = launches[..] else { return None };

        // One burst among the launches must not pass for the pace of all.
        let mut sizes = Vec::from_iter(launches.iter().map(|it| it.1));
        sizes.sort_unstable();
        let usual = |size: usize| size.min(3 * sizes[(sizes.len() - 1) / 2]) as f64;
        let earlier: f64 = launches[1..].iter().map(|it| usual(it.1)).sum();
        let earlier_rate = earlier / newest.duration_since(oldest).as_secs_f64();
        let pods = earlier + usual(last_size) + usual(pending);
        (now.duration_since(newest) <= patience(usual(last_size), earlier_rate))
            .then(|| Self { pods, rate: pods / now.duration_since(oldest).as_secs_f64() })
    }

    /// The most pods that are worth trying. The best number is about the square root of twice the pods so far.
    fn expected(&self) -> usize {
        (2.0 * (2.0 * self.pods).sqrt()).min(self.pods).min(self.rate * HORIZON.as_secs_f64()) as usize
    }

    /// What room for so many more pods multiplies the cost by. As many pods are expected to follow as have come, and
    /// the last node will then stand half empty.
    fn waste(&self, spare: usize) -> f64 {
        1.0 + spare as f64 / 2.0 / self.pods
    }
}

fn patience(pods: f64, rate: f64) -> SignedDuration {
    SignedDuration::from_secs_f64((PATIENCE * pods / rate).min(WINDOW.as_secs_f64())).max(LEAST_PATIENCE)
}

/// Placeholders as large as the newest pods that could share a node with this one. They have no owner, labels or rules
/// on other pods, so that no real pod's place depends on them.
fn expected_pods(snapshot: &Snapshot, like: &PodRecord, count: usize) -> Vec<PodRecord> {
    let is_model = |pod: &&PodRecord| {
        pod.is_reschedulable && !pod.is_placeholder() && pod.needs.node == like.needs.node && can_share_a_node(pod)
    };
    let mut models = Vec::from_iter(snapshot.pods.iter().filter(is_model));
    models.sort_by_key(|pod| Reverse(pod.created));
    let placeholder = |model: &PodRecord| {
        let (mut pod, mut needs) = (like.clone(), Needs::default());
        (needs.requests, needs.node) = (model.requests().clone(), model.needs.node.clone());
        (pod.name, pod.uid, pod.owner, pod.labels, pod.volume_claims, pod.steered_to) = Default::default();
        pod.needs = Arc::new(needs);
        pod
    };
    models.into_iter().cycle().take(if can_share_a_node(like) { count } else { 0 }).map(placeholder).collect()
}

fn can_share_a_node(pod: &PodRecord) -> bool {
    let needs = &pod.needs;
    let apart = needs.anti_affinity.iter().chain(&needs.preferred_anti_affinity).map(|term| &term.key);
    is_ordinary(pod)
        && needs.host_ports.is_empty()
        && !apart
            .chain(needs.spreads.iter().filter(|it| it.required).map(|it| &it.key))
            .any(|key| key == labels::HOSTNAME)
}

/// Accelerators cost about the same on any size of node.
fn is_ordinary(pod: &PodRecord) -> bool {
    pod.requests().iter().all(|(name, _)| [CPU, MEMORY, PODS, EPHEMERAL_STORAGE].contains(&name))
}

/// What the new nodes cost for each CPU's worth of requests on them.
fn unit_cost(plan: &Plan, snapshot: &Snapshot) -> f64 {
    let requests = plan.nodes.iter().flat_map(|node| &node.pods).map(|id| snapshot.pod(*id).requests());
    let worth: f64 = requests.map(Resources::in_cpus).sum();
    plan.cost(snapshot) / worth
}

#[cfg(test)]
mod tests {
    use joiner_core::keys;
    use joiner_core::testing::{NOW, object};
    use serde_json::json;

    use super::*;

    /// How many pods are expected after one more, given launches of so many pods so many seconds ago.
    fn expected(launches: &[(usize, i64)]) -> usize {
        let claim = |(pods, ago): &(usize, i64)| {
            let (labels, annotations) =
                (json!({labels::NODE_POOL: "a"}), json!({keys::PLANNED_SHAPES: format!("x={pods}")}));
            let created = NOW - SignedDuration::from_secs(*ago);
            let metadata = json!({"labels": labels, "annotations": annotations, "creationTimestamp": created});
            NodeClaim { metadata: object(metadata, ""), ..NodeClaim::default() }
        };
        Growth::of(&Vec::from_iter(launches.iter().map(claim)), "a", 1, NOW).map_or(0, |it| it.expected())
    }

    #[test]
    fn neither_a_lone_pod_nor_one_burst_is_growth() {
        assert_eq!([expected(&[]), expected(&[(1, 4)]), expected(&[(30, 10), (30, 11), (30, 12)])], [0; 3]);
    }

    #[test]
    fn the_forecast_grows_with_the_pods_that_have_come() {
        assert_eq!(expected(&[(1, 4), (1, 8)]), 3);
        assert_eq!(expected(&[(7, 28), (7, 56), (7, 84), (3, 96)]), 14);
    }

    #[test]
    fn a_burst_before_the_growth_does_not_swell_the_forecast() {
        assert_eq!(expected(&[(1, 4), (1, 8), (500, 60)]), 6);
    }

    #[test]
    fn growth_that_is_slow_or_has_stopped_buys_nothing() {
        assert_eq!(expected(&[(1, 1500), (1, 3000)]), 0);
        assert_eq!(expected(&[(7, 100), (7, 128), (7, 156)]), 0);
    }
}
