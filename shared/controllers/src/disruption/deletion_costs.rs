//! Gives pods deletion costs, so that a ReplicaSet which scales down empties nodes and leaves no pod to evict.
//!
//! Every ReplicaSet gets the same order of nodes: those that must go anyway, then those with the fewest pods. Costs are
//! negative, so a pod without one, on a node that cannot go or just created, is deleted last.

use std::cmp::Reverse;
use std::collections::HashMap;

use joiner_core::api::annotations::DO_NOT_DISRUPT;
use joiner_core::api::condition::DRIFTED;
use joiner_core::labels;
use joiner_core::pod::{self, DeletionCost};
use joiner_core::snapshot::PodRecord;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ObjectMeta;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::due;
use super::fleet::Candidate;
use super::pass::Pass;
use crate::effect::{Effect, Job, Write};

/// Each write wakes every controller that watches pods, so a large cluster is annotated over several passes.
const MAX_WRITES: usize = 500;
/// A node's cost changes only when its pods double or halve. Between those steps its name sets its place.
const STEP: i32 = 1000;
const STEPS: i32 = 12;

pub(super) fn update(pass: &mut Pass) {
    if !pass.settings.gates.pod_deletion_costs {
        return;
    }
    let mut sets: HashMap<_, Vec<_>> = HashMap::new();
    for candidate in pass.candidates {
        let cost = cost_of(pass, candidate);
        for (_, pod) in candidate.reschedulable().filter(|(_, pod)| !pod.is_terminating) {
            let owner = pod.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet");
            owner
                .into_iter()
                .for_each(|it| sets.entry((&pod.namespace, &it.name)).or_default().push((cost, candidate, pod)));
        }
    }
    let mut changes = Vec::new();
    for mut pods in sets.into_values() {
        pods.sort_by_key(|(cost, _, pod)| (Reverse(*cost), &pod.name));
        // A cost overrides the ReplicaSet's own care for spread, so the last two pods are to be far apart.
        let place = |it: &'_ Candidate<'_>| {
            (it.stored.label(labels::ZONE) != pods[0].1.stored.label(labels::ZONE), it.name() != pods[0].1.name())
        };
        let second = (1..pods.len()).min_by_key(|at| (pods[*at].0 < -STEP * STEPS, Reverse(place(pods[*at].1))));
        for (at, (cost, _, pod)) in pods.iter().enumerate() {
            let is_last = at == 0 || Some(at) == second;
            let wanted = if *cost == 0 || is_last { DeletionCost::Unset } else { DeletionCost::Ours(*cost) };
            if pod.deletion_cost != wanted && pod.deletion_cost != DeletionCost::Theirs {
                changes.push((*cost, *pod, wanted));
            }
        }
    }
    changes.sort_by_key(|(cost, pod, _)| (*cost, &pod.uid, &pod.name));
    pass.assessment.upkeep.extend(changes.into_iter().take(MAX_WRITES).map(|(_, pod, cost)| annotate(pod, cost)));
}

/// Zero for a node that would stay even if its ReplicaSets' pods went.
fn cost_of(pass: &Pass, candidate: &Candidate) -> i32 {
    let annotation = |node: &'_ joiner_core::snapshot::NodeRecord| node.annotations.get(DO_NOT_DISRUPT).cloned();
    let is_protected = candidate.node.is_some_and(|it| pod::protects(annotation(it).as_deref(), it.created, pass.now))
        || candidate.pods.iter().any(|(_, pod)| pod.is_protected(pass.now));
    let may_go = candidate.pool.is_some_and(|pool| !pool.is_static() && pool.consolidate_after.is_some());
    let must_go =
        candidate.record.is_some() || candidate.claim.is_true(DRIFTED) || due::is_due_soon(candidate, pass.now);
    let steps = match () {
        () if is_protected && !candidate.is_leaving() => return 0,
        () if must_go => STEPS,
        () if may_go => (STEPS - 1 - candidate.reschedulable().count().max(1).ilog2() as i32).max(0),
        () => return 0,
    };
    let digest = Sha256::digest(candidate.name());
    -STEP * steps - 1 - i32::from(u16::from_be_bytes([digest[0], digest[1]])) % STEP
}

fn annotate(pod: &PodRecord, cost: DeletionCost) -> Job {
    let with = |cost: DeletionCost| Pod {
        metadata: ObjectMeta {
            namespace: Some(pod.namespace.to_string()),
            name: Some(pod.name.to_string()),
            uid: Some(pod.uid.to_string()),
            annotations: Some(cost.annotations().collect()),
            ..ObjectMeta::default()
        },
        ..Pod::default()
    };
    let write = Write::annotate(&with(pod.deletion_cost), &with(cost));
    let effect = Effect::new("set the pod's deletion cost", "its node's place in the order has changed", write);
    Job::new(json!({"pod": pod.full_name()}), [effect]).routine()
}
