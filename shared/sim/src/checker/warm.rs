//! Warm instances: none is stopped or ended under a pod, and at rest each pool has just the number that it asks for.

use super::history::workload_pods;
use super::{Checker, NODE_POOL, Truth};
use crate::api::Kind;
use crate::aws::State;

impl Checker {
    pub fn stopping(&mut self, id: &str, truth: Truth) {
        let instance = &truth.ec2.instances[id];
        self.touching(instance);
        if !instance.is_warm() {
            self.breach(format_args!("{id} was stopped, though it is not warm"));
        }
        self.ending_warm(id, truth);
    }

    pub(super) fn ending_warm(&mut self, id: &str, truth: Truth) {
        for pod in workload_pods(&truth.ec2.instances[id].node_name(), truth) {
            self.breach(format_args!("the warm instance {id} was stopped or ended under the pod {}", pod.name()));
        }
    }
}

pub(super) fn unfinished(truth: Truth) -> Vec<String> {
    let warm = || truth.ec2.own_instances().filter(|it| it.is_warm() && it.state != State::Terminated);
    let mut found =
        Vec::from_iter(warm().filter(|it| it.state != State::Stopped).map(|it| format!("{} is not stopped", it.id)));
    let pools = warm().map(|it| it.tags[NODE_POOL].as_str()).chain(truth.api.all(Kind::NodePool).map(|it| it.name()));
    for name in std::collections::BTreeSet::from_iter(pools) {
        let wanted =
            truth.api.get(Kind::NodePool, name).and_then(|it| it.annotation("joiner/warm-nodes")?.parse().ok());
        let (wanted, count) = (wanted.unwrap_or(0), warm().filter(|it| it.tags[NODE_POOL] == name).count());
        found.extend((count != wanted).then(|| format!("{name} has {count} of {wanted} warm instances")));
    }
    found
}
