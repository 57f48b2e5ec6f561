//! Nodes that leave, and what happens to their pods.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Object, Sim, State, minutes};
use serde_json::json;

use crate::support::*;

fn is_untouched(sim: &Sim, app: &str, node: &Object) -> bool {
    sim.pods(app).iter().any(|pod| pod.node_name() == Some(node.name()) && !pod.is_deleting())
}

fn wait_until_gone(sim: &Sim, node: &Object, claim: &Object) {
    sim.run_until("the node and its claim to go", || {
        sim.get(Kind::Node, node.name()).is_none() && sim.get(Kind::NodeClaim, claim.name()).is_none()
    });
}

/// The node of a workload's first pod, and that node's claim.
fn home_of(sim: &Sim, app: &str) -> (Object, Object) {
    let node = sim.get(Kind::Node, sim.pods(app)[0].node_name().unwrap()).unwrap();
    let claim = sim.get(Kind::NodeClaim, node["metadata"]["ownerReferences"][0]["name"].as_str().unwrap());
    (node, claim.unwrap())
}

#[test]
fn the_node_that_a_budget_blocks_is_told_so_and_gets_no_replacement_until_it_can_go() {
    let sim = Sim::recording();
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    start(&sim, small_pool(), ["web", "api"].map(|app| deployment(app).cpu("1500m")));
    let (blocked, free) = (home_of(&sim, "web"), home_of(&sim, "api"));
    [&blocked, &free].iter().for_each(|(_, claim)| sim.delete(Kind::NodeClaim, claim.name()));

    wait_until_gone(&sim, &free.0, &free.1);
    wait_for_warning(&sim, Kind::Node, blocked.0.name(), "disruption budget");
    assert!(is_untouched(&sim, "web", &blocked.0));
    assert_eq!(sim.launched().len(), 3);

    sim.apply(pod_budget("web", "maxUnavailable", 1));
    wait_until_gone(&sim, &blocked.0, &blocked.1);
    sim.settle();
    assert_ne!(home_of(&sim, "web").0.name(), blocked.0.name());
    let states = Vec::from_iter(sim.launched().iter().map(|instance| instance.state));
    assert_eq!(states, [State::Terminated, State::Terminated, State::Running, State::Running]);
}

#[test]
fn the_instance_and_its_storage_driver_run_until_a_volume_has_detached() {
    let sim = Sim::recording();
    let registry = json!({"name": "registry", "hostPath": {"path": "/var/lib/kubelet/plugins_registry/"}});
    let driver = daemon_set("csi").with(json!({"spec": {"volumes": [registry]}}));
    start(&sim, pool("default"), [deployment("web"), driver]);
    let (node, claim) = (only(&sim, Kind::Node), only(&sim, Kind::NodeClaim));
    sim.apply(json!({
        "kind": "VolumeAttachment",
        "metadata": {"name": "data"},
        "spec": {"attacher": "ebs.csi.aws.com", "nodeName": node.name(), "source": {"persistentVolumeName": "data"}},
    }));
    sim.delete(Kind::Node, node.name());

    wait_for_warning(&sim, Kind::Node, node.name(), "kept until volumes detach: default/csi-");
    assert!(!is_untouched(&sim, "web", &node));
    sim.run_while("the driver runs on", minutes(2), || is_untouched(&sim, "csi", &node));
    assert!(sim.get(Kind::NodeClaim, claim.name()).unwrap().condition("InstanceTerminating").is_null());
    assert_eq!(sim.launched()[0].state, State::Running);

    sim.delete(Kind::VolumeAttachment, "data");
    sim.run_for(minutes(3));
    assert!(sim.get(Kind::Node, node.name()).is_none() && sim.get(Kind::NodeClaim, claim.name()).is_none());
    assert_eq!(sim.launched()[0].state, State::Terminated);
}

#[test]
fn the_node_of_a_dead_instance_is_timed_but_not_counted_as_drained() {
    let sim = Sim::recording();
    sim.apply(pod_budget("web", "maxUnavailable", 0));
    start(&sim, pool("default"), [deployment("web")]);
    let (node, claim) = (only(&sim, Kind::Node), only(&sim, Kind::NodeClaim));
    // While an instance is still shutting down, its node is drained like any other.
    sim.suspend("termination");
    sim.terminate(&sim.launched()[0].id);
    sim.run_until("a dead node", || sim.launched()[0].state == State::Terminated && !only(&sim, Kind::Node).is_ready());
    sim.resume("termination");
    wait_until_gone(&sim, &node, &claim);
    sim.come_to_rest();

    assert!(events(&sim, "Evicted").is_empty());
    let metrics = [
        "karpenter_nodes_drained_total",
        "karpenter_nodes_termination_duration_seconds",
        "karpenter_nodes_lifetime_duration_seconds",
    ];
    assert_eq!(metrics.map(|name| sim.metric("termination", name).len()), [0, 1, 1]);
}
