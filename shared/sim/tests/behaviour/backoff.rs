//! Launches that keep coming to nothing.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, minutes, seconds};
use serde_json::json;

use crate::support::*;

const METRIC: &str = "joiner_nodepools_backing_off";

fn has_pod_been_told(sim: &Sim, text: &str) -> bool {
    let pods = names(&sim.pods("web"));
    let is_about_pod = |name: &serde_json::Value| pods.iter().any(|pod| name == pod);
    sim.list(Kind::Event).iter().any(|event| is_about_pod(&event["involvedObject"]["name"]) && says(event, text))
}

#[track_caller]
fn assert_alarm(sim: &Sim, reason: &str, text: &str) {
    sim.sweep("housekeeping");
    let mut raised = sim.metric_documents("housekeeping", METRIC);
    raised.retain(|document| document[METRIC].as_f64() != Some(0.0));
    assert!(!raised.is_empty() && raised.iter().all(|document| document["reason"] == reason), "{raised:?}");
    assert_eq!(wait_for_warning(sim, Kind::NodePool, "default", text)["reason"], reason);
}

#[test]
fn a_pool_whose_nodes_never_join_pauses_until_its_user_ends_that() {
    let sim = Sim::recording();
    set_parameter(&sim, "RegistrationTimeoutSeconds", "600");
    nodes_never_register(&sim);
    apply(&sim, pool("default"), [deployment("web")]);
    sim.run_until("the pod to hear of the pause", || has_pod_been_told(&sim, "its nodes keep failing to join"));
    sim.sweep("provisioner");
    sim.run_while("there are two instances", seconds(5), || sim.launched().len() == 2);
    assert_alarm(&sim, "NodesNotJoining", "had no node within 10m");

    // The pause after the fourth round lasts eight minutes.
    sim.run_until("the fourth round to fail", || sim.launched().len() == 4 && sim.running().is_empty());
    launched_in_all(&sim, 4);
    nodes_work(&sim);
    sim.annotate(Kind::NodePool, "default", "joiner/nodes-not-joining", None);
    sim.sweep("provisioner");
    sim.run_for(minutes(2));
    assert_eq!((sim.serving(), sim.launched().len()), (1, 5));
}

#[test]
fn a_pod_that_never_lands_stops_getting_nodes_while_others_get_theirs() {
    let sim = Sim::recording();
    set_parameter(&sim, "Steering", "off");
    apply(&sim, pool("default"), [deployment("web")]);
    // No pool or class tells of this taint, so Joiner takes each new node to be fit for the pod.
    let hidden = json!({"key": "example.com/surprise", "effect": "NoSchedule"});
    sim.run_until("the pod to hear of the pause", || {
        for node in sim.list(Kind::Node).iter().filter(|node| !node.taints().contains(&hidden)) {
            let taints = Vec::from_iter(node.taints().iter().chain([&hidden]));
            sim.patch(Kind::Node, node.name(), json!({"spec": {"taints": taints}}));
        }
        has_pod_been_told(&sim, "which was made for it")
    });
    sim.sweep("provisioner");
    sim.run_while("there are two instances", seconds(5), || sim.launched().len() == 2);
    assert_alarm(&sim, "PodsNotLanding", "pod default/web-");

    sim.apply(deployment("other").cpu("3"));
    sim.run_for(minutes(2));
    assert_eq!(serving(&sim, "other"), 1);
}
