//! Buys larger nodes while a pool keeps growing. A node for each pod as it comes would spend much of itself on
//! DaemonSets and the kubelet.
//!
//! Growth shows in the pool's own claims: launches that follow each other, and whose nodes are still there. The pods that
//! are expected next go into the plan as placeholders, and stay in it only if the nodes then cost less for each pod.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::catalog::CapacityType;
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS};
use joiner_core::snapshot::{Needs, PodId, PodRecord, Snapshot};
use joiner_core::{duration, keys, labels};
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
/// Beside spot nodes, on-demand room is soon taken by pods that could run on spot. It counts as this much more waste.
const WASTE_BESIDE_SPOT: f64 = 4.0;
/// The expected pods may never come, so a smaller gain is not worth it. Large batches pack well, and never reach it.
const LEAST_GAIN: f64 = 0.03;
/// An expected pod is at most this many times the largest pending one, so that a small pod never brings a huge node.
const MAX_MODEL_RATIO: f64 = 4.0;
const MAX_TRIALS: usize = 12;
/// The bound pods that all trial plans together may examine.
const EFFORT: usize = 120_000;

/// A plan whose nodes have room for pods that are still to come.
pub(super) struct Sized {
    pub plan: Plan,
    /// When those pods are overdue.
    pub until: Timestamp,
}

/// Takes a plan that [`is_scale_up`], and adds the placeholders that the result needs to the snapshot. `None` if the
/// plan is best left as it is.
pub(super) fn size_for_growth(
    snapshot: &mut Snapshot,
    plan: &Plan,
    now: Timestamp,
    planner: impl Fn(&mut Snapshot) -> Option<Plan>,
) -> Option<Sized> {
    let pending = Vec::from_iter(pods_of(plan, snapshot));
    let PlannedNode { pool, capacity_type, .. } = plan.nodes.first()?;
    let growth = Growth::of(&snapshot.claims, pool, *capacity_type, pending.len(), now)?;
    let expected = expected_pods(snapshot, &pending, growth.expected());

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
        // A guess must not spend a commitment, which would make any amount of waste look free.
        let is_fair = |it: &Plan| unplaced(it) <= unplaced(plan) && it.covered <= 0.0;
        let Some(mut trial) = planner(snapshot).filter(is_fair) else { continue };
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
    let kept_for = patience(count as f64, growth.rate) / 2;
    Some(Sized { plan, until: duration::after(now, kept_for.clamp(LEAST_PATIENCE, HORIZON * 2)) })
}

fn pods_of<'a>(plan: &'a Plan, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a PodRecord> {
    plan.nodes.iter().flat_map(|node| &node.pods).map(|id| snapshot.pod(*id))
}

pub(super) fn is_scale_up(plan: &Plan, snapshot: &Snapshot) -> bool {
    !plan.nodes.is_empty() && are_growth(&Vec::from_iter(pods_of(plan, snapshot)), snapshot)
}

/// The pods of a leaving node only move. A Job's and a rollout's need their room for a short time.
fn are_growth(pending: &[&PodRecord], snapshot: &Snapshot) -> bool {
    let revisions: HashMap<_, _> = pending.iter().filter_map(|pod| Some((pod.workload()?, &pod.owner))).collect();
    let is_other_revision = |pod: &PodRecord| {
        pod.is_reschedulable && pod.workload().and_then(|id| revisions.get(&id)).is_some_and(|it| **it != pod.owner)
    };
    pending.iter().all(|pod| pod.node.is_none() && is_ordinary(pod) && !pod.is_job())
        && !snapshot.pods.iter().any(is_other_revision)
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
    /// Whether the nodes are on demand, in a pool that also runs spot.
    is_beside_spot: bool,
}

impl Growth {
    /// It takes two earlier launches, so that neither a lone pod nor one burst counts as growth.
    fn of(
        claims: &[NodeClaim],
        pool: &str,
        capacity_type: CapacityType,
        pending: usize,
        now: Timestamp,
    ) -> Option<Self> {
        let own = claims.iter().filter(|claim| claim.pool_name() == Some(pool) && claim.leaving_since().is_none());
        let is_spot = |claim: &NodeClaim| claim.label(labels::CAPACITY_TYPE) == Some(CapacityType::Spot.as_str());
        let is_beside_spot = capacity_type != CapacityType::Spot && own.clone().any(is_spot);
        let own = own.filter(|claim| is_spot(claim) == (capacity_type == CapacityType::Spot));
        let own = own.filter(|claim| claim.annotation(keys::SCALE_UP).is_some());
        let recent =
            own.filter_map(|claim| Some((claim.created().filter(|at| now.duration_since(*at) < WINDOW)?, claim)));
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
        (now.duration_since(newest) <= patience(usual(last_size), earlier_rate)).then(|| Self {
            pods,
            rate: pods / now.duration_since(oldest).as_secs_f64(),
            is_beside_spot,
        })
    }

    /// The most pods that are worth trying. The best number is about the square root of twice the pods so far.
    fn expected(&self) -> usize {
        (2.0 * (2.0 * self.pods).sqrt()).min(self.pods).min(self.rate * HORIZON.as_secs_f64()) as usize
    }

    /// What room for so many more pods multiplies the cost by. As many pods are expected to follow as have come, and
    /// the last node will then stand half empty.
    fn waste(&self, spare: usize) -> f64 {
        let weight = if self.is_beside_spot { WASTE_BESIDE_SPOT } else { 1.0 };
        1.0 + weight * spare as f64 / 2.0 / self.pods
    }
}

fn patience(pods: f64, rate: f64) -> SignedDuration {
    SignedDuration::from_secs_f64((PATIENCE * pods / rate).min(WINDOW.as_secs_f64())).max(LEAST_PATIENCE)
}

/// Placeholders as large as the newest pods that could share a node with this one. They have no owner, labels or rules
/// on other pods, so that no real pod's place depends on them.
fn expected_pods(snapshot: &Snapshot, pending: &[&PodRecord], count: usize) -> Vec<PodRecord> {
    let (like, size) = (pending[0], |pod: &PodRecord| pod.requests().in_cpus());
    let largest = MAX_MODEL_RATIO * pending.iter().copied().map(size).fold(0.0, f64::max);
    let is_model = |pod: &&PodRecord| {
        let is_lasting = pod.is_reschedulable && !pod.is_placeholder() && !pod.is_job();
        is_lasting && pod.needs.node == like.needs.node && size(pod) <= largest && can_share_a_node(pod)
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
    let worth: f64 = pods_of(plan, snapshot).map(|pod| pod.requests().in_cpus()).sum();
    plan.cost(snapshot) / worth
}

#[cfg(test)]
mod tests {
    use joiner_core::testing::{NOW, object};
    use serde_json::json;

    use super::*;

    /// Launches of so many pods, so many seconds ago.
    fn claims(launches: &[(usize, i64)], capacity_type: &str) -> Vec<NodeClaim> {
        let claim = |(pods, ago): &(usize, i64)| {
            let (labels, annotations) = (
                json!({labels::NODE_POOL: "a", labels::CAPACITY_TYPE: capacity_type}),
                json!({keys::PLANNED_SHAPES: format!("x={pods}"), keys::SCALE_UP: "true"}),
            );
            let created = NOW - SignedDuration::from_secs(*ago);
            let metadata = json!({"labels": labels, "annotations": annotations, "creationTimestamp": created});
            NodeClaim { metadata: object(metadata, ""), ..NodeClaim::default() }
        };
        launches.iter().map(claim).collect()
    }

    /// How many pods are expected after one more.
    fn expected(launches: &[(usize, i64)]) -> usize {
        Growth::of(&claims(launches, "on-demand"), "a", CapacityType::OnDemand, 1, NOW).map_or(0, |it| it.expected())
    }

    #[test]
    fn spot_launches_buy_no_room_on_demand_and_make_that_room_count_as_more_waste() {
        let [spot, on_demand] = ["spot", "on-demand"].map(|it| claims(&[(1, 4), (2, 8)], it));
        let waste = |claims: &[NodeClaim], bought| Growth::of(claims, "a", bought, 1, NOW).map(|it| it.waste(2));
        assert_eq!(waste(&spot, CapacityType::OnDemand), None);
        assert_eq!(waste(&on_demand, CapacityType::OnDemand), Some(1.25));
        let both = [spot, on_demand].concat();
        assert_eq!([CapacityType::Spot, CapacityType::OnDemand].map(|it| waste(&both, it)), [Some(1.25), Some(2.0)]);
    }

    #[test]
    fn neither_a_job_nor_a_rollout_is_growth() {
        let is_growth = |owners: &[(&str, &str, &str)]| {
            let mut snapshot = Snapshot::default();
            for (kind, name, hash) in owners {
                let owner = json!({"apiVersion": "v1", "kind": kind, "name": format!("{name}-{hash}"), "uid": hash});
                let metadata = json!({"labels": {"pod-template-hash": hash}, "ownerReferences": [owner]});
                snapshot.add_pod(&object(json!({"metadata": metadata}), "")).unwrap();
            }
            are_growth(&[&snapshot.pods[0]], &snapshot)
        };
        assert!(is_growth(&[("ReplicaSet", "web", "1"), ("ReplicaSet", "web", "1"), ("ReplicaSet", "api", "2")]));
        assert!(!is_growth(&[("ReplicaSet", "web", "1"), ("ReplicaSet", "web", "2")]));
        assert!(!is_growth(&[("Job", "report", "1")]));
    }

    #[test]
    fn launches_for_jobs_rollouts_and_replacements_are_not_counted() {
        let mut claims = claims(&[(30, 300), (30, 600)], "on-demand");
        let is_growing = |claims: &[NodeClaim]| Growth::of(claims, "a", CapacityType::OnDemand, 1, NOW).is_some();
        assert!(is_growing(&claims));
        claims.iter_mut().flat_map(|it| &mut it.metadata.annotations).for_each(|it| _ = it.remove(keys::SCALE_UP));
        assert!(!is_growing(&claims));
    }

    #[test]
    fn a_far_larger_pod_is_no_model_for_those_to_come() {
        let mut snapshot = Snapshot::default();
        for cpu in ["100m", "16", "300m"] {
            snapshot.add_pod(&object(json!({"spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": cpu}}}]}, "metadata": {"name": cpu}}), "")).unwrap();
        }
        let expected = expected_pods(&snapshot, &[&snapshot.pods[0]], 3);
        assert_eq!(Vec::from_iter(expected.iter().map(|pod| pod.requests().get(CPU).millis())), [100, 300, 100]);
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
