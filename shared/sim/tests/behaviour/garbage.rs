//! Instances without claims, and claims without instances.

use std::collections::BTreeSet;

use joiner_sim::{Instance, Kind, Object, Sim, minutes};
use serde_json::json;

use crate::support::*;

const HALTED: &str = "joiner_garbage_collection_halted";

/// Kubernetes then deletes their Nodes, which Joiner's finalizer keeps.
fn lose_all_claims(sim: &Sim) {
    sim.list(Kind::NodeClaim).iter().for_each(|claim| sim.lose_claim(claim.name()));
    sim.run_until("the Nodes to be deleted", || sim.list(Kind::Node).iter().all(Object::is_deleting));
}

fn running_among(sim: &Sim, instances: &[Instance]) -> Vec<bool> {
    instances.iter().map(|instance| sim.running().contains(&instance.id)).collect()
}

#[test]
fn a_leaked_instance_with_a_ready_node_is_replaced_and_drained_before_it_is_ended() {
    let sim = Sim::recording();
    set_parameter(&sim, "LeakAllowanceSeconds", "1");
    let leaked = start_nodes(&sim, 1).remove(0);
    let node = leaked.node_name();
    sim.suspend("termination");
    sim.patch(Kind::Node, &node, json!({"metadata": {"ownerReferences": null, "finalizers": null}}));
    sim.lose_claim(only(&sim, Kind::NodeClaim).name());

    first(&sim, Kind::NodeClaim);
    wait_for_warning(&sim, Kind::Node, &node, "has no NodeClaim");
    sim.run_until("a replacement", || sim.list(Kind::Node).len() == 2);
    let pod = only(&sim, Kind::Pod);
    assert_eq!((pod.node_name(), pod.is_serving()), (Some(&*node), true));

    sim.resume("termination");
    sim.run_until("the node to go", || sim.get(Kind::Node, &node).is_none());
    sim.come_to_rest();
    assert_eq!((sim.serving(), sim.evicted().len(), sim.launched().len()), (1, 1, 2));
    assert!(!sim.running().contains(&leaked.id));
}

#[test]
fn losing_every_claim_moves_no_pod_until_a_node_is_released() {
    let sim = Sim::recording();
    let instances = start_nodes(&sim, 5);
    let (released, running, pods) = (instances[0].node_name(), sim.running(), names(&sim.pods("web")));
    lose_all_claims(&sim);

    sim.sweep("housekeeping");
    assert_eq!(sim.metric("housekeeping", HALTED).last(), Some(&1.0));
    wait_for_warning(&sim, Kind::Node, &released, "joiner/collect=true");
    ["termination", "provisioner"].into_iter().for_each(|function| sim.sweep(function));
    let is_unchanged = || sim.running() == running && names(&sim.pods("web")) == pods && sim.serving() == 5;
    sim.run_while("the same instances and pods run", minutes(20), is_unchanged);
    assert_eq!(Vec::from_iter(sim.list(Kind::Node).iter().map(|node| node.taints().len())), [0; 5]);

    sim.annotate(Kind::Node, &released, "joiner/collect", Some("true"));
    sim.run_until("the released node to go", || sim.get(Kind::Node, &released).is_none());
    assert_eq!(running_among(&sim, &instances), [false, true, true, true, true]);
}

#[test]
fn a_spot_warning_drains_a_node_that_the_breaker_holds() {
    let sim = Sim::recording();
    let instances = start_nodes(&sim, 5);
    let warned = &instances[0];
    lose_all_claims(&sim);
    (0..2).for_each(|_| sim.interrupt(&warned.id));

    wait_for_warning(&sim, Kind::Node, &warned.node_name(), "taking this spot instance");
    sim.run_until("the warned node to go", || sim.get(Kind::Node, &warned.node_name()).is_none());
    sim.run_until("the pod's successor", || sim.serving() == 5);
    assert_eq!(running_among(&sim, &instances), [false, true, true, true, true]);
    let drained = BTreeSet::from_iter(sim.evicted().iter().filter_map(|pod| pod.node_name().map(str::to_owned)));
    assert_eq!(drained, [warned.node_name()].into());
    assert_eq!(sim.metric("interruption", "karpenter_interruption_received_messages_total"), [1.0]);
}
