//! How much room a pod has on the nodes that stay.

use super::{Checker, Truth};
use crate::api::{Object, has_labels, text};
use crate::clock::Time;
use crate::kubernetes::{is_apart_from, tolerates};

impl Checker {
    /// For how many like it. Room that was lost after `known` still counts, since Joiner could not have seen that,
    /// except for what its own workload's successors have taken if `counts_successors`.
    pub(super) fn room_for(&self, pod: &Object, known: Time, counts_successors: bool, truth: Truth) -> u64 {
        let workload = pod.controller();
        let takes_room = |other: &&Object| {
            let seen = &self.pods[other.uid()];
            let is_successor = counts_successors && seen.is_successor && other.controller() == workload;
            !other.is_deleting() && (seen.bound < known || is_successor)
        };
        let open = self.machines.values().filter_map(|machine| machine.open.as_ref());
        let nodes = open.filter(|(_, closed)| *closed >= known).map(|(node, _)| node);
        let nodes = nodes.filter(|node| Some(node.name()) != pod.node_name() && admits(node, pod));
        nodes.map(|node| room_on(node, pod, truth.api.pods_on(node.name()).filter(takes_room).collect())).sum()
    }
}

fn room_on(node: &Object, pod: &Object, others: Vec<&Object>) -> u64 {
    let used = others.iter().map(|other| other.amounts()).sum();
    let room = node.amounts().room(used, pod.amounts());
    match others.iter().any(|other| is_apart_from(pod, other)) {
        true => 0,
        false if is_apart_from(pod, pod) => room.min(1),
        false => room,
    }
}

fn admits(node: &Object, pod: &Object) -> bool {
    // Joiner keeps a new node closed only until its pods come.
    let is_lifted = |key: &str| key.starts_with("joiner/") || key == "node.kubernetes.io/unschedulable";
    has_labels(node, &pod["spec"]["nodeSelector"])
        && node.taints().iter().all(|taint| is_lifted(text(&taint["key"])) || tolerates(pod, taint))
}
