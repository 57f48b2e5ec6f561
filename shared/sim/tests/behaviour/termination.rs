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
    sim.terminate(&sim.launched()[0].id);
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
