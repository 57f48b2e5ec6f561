//! Scenarios written by hand. One that has a twin in the sandbox bears its name, and must end alike.

mod disruption;
mod interruption;
mod mass_events;
mod moves;
mod provisioning;
mod seeds;
mod termination;

use std::collections::BTreeSet;

use joiner_sim::manifests::{Pool, Workload};
use joiner_sim::{Instance, Kind, Sim};

/// Runs the workloads on the pool's nodes, and returns the instances that they got.
fn start<const N: usize>(sim: &Sim, pool: Pool, workloads: [Workload; N]) -> BTreeSet<String> {
    workloads.into_iter().for_each(|workload| sim.apply(workload));
    sim.apply(pool);
    sim.come_to_rest();
    sim.running()
}

fn only_instance(sim: &Sim) -> Instance {
    let [instance] = sim.launched().try_into().expect("just one instance has been launched");
    instance
}

/// The node of a workload's first pod, and that node's claim.
fn home_of(sim: &Sim, app: &str) -> (String, String) {
    let node = sim.pods(app)[0].node_name().expect("the pod is bound").to_owned();
    let claim = sim.list(Kind::NodeClaim).into_iter().find(|claim| claim["status"]["nodeName"] == *node);
    (node, claim.expect("the node has a claim").name().to_owned())
}

fn is_any_node_tainted(sim: &Sim) -> bool {
    sim.list(Kind::Node).iter().any(|node| node.has_taint("karpenter.sh/disrupted"))
}

/// Runs until all of these instances have gone, and the cluster is at rest.
fn replaces(sim: &Sim, old: &BTreeSet<String>) {
    sim.run_until("the old instances to go", || sim.running().is_disjoint(old));
    sim.come_to_rest();
}
