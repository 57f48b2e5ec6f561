//! From a pending pod to a running node.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, minutes};
use serde_json::json;

use crate::support::*;

#[test]
fn pods_whose_node_is_still_booting_get_no_second_node() {
    let sim = Sim::recording();
    nodes_never_register(&sim);
    apply(&sim, small_pool(), [deployment("web").replicas(3)]);
    sim.run_until("a launch", || !sim.launched().is_empty());
    launched_in_all(&sim, 1);

    nodes_never_turn_ready(&sim);
    sim.run_until("the node", || only(&sim, Kind::NodeClaim).condition("Registered")["status"] == "True");
    launched_in_all(&sim, 1);
    assert_eq!(unschedulable(&sim, "web"), 3);

    nodes_work(&sim);
    sim.come_to_rest();
    assert_eq!((sim.serving(), sim.launched().len()), (3, 1));
}

#[test]
fn doubled_wake_ups_launch_once() {
    let sim = Sim::recording();
    set_parameter(&sim, "Watcher", "off");
    set_parameter(&sim, "DisableDryRun", "on");
    sim.suspend("provisioner");
    sim.apply(deployment("web").replicas(2).cpu("1500m"));
    ready_pool(&sim, small_pool());
    sim.run_until("two pending pods", || unschedulable(&sim, "web") == 2);

    // More than one batch, so that the queue starts two invocations beside two scheduled ones.
    (0..12).for_each(|_| sim.send("provisioner", "{}"));
    sim.resume("provisioner");
    sim.sweep_at_once("provisioner", 2);
    sim.run_until("both launches", || sim.launched().len() >= 2);
    launched_in_all(&sim, 2);
    assert_eq!(sim.list(Kind::NodeClaim).len(), 2);
    assert!(sim.invocations().iter().all(|invocation| invocation.failed_messages == 0));
}

#[test]
fn the_pod_that_a_pools_limit_leaves_over_is_told_so() {
    let sim = Sim::recording();
    apply(&sim, small_pool().cpu_limit(4), [deployment("web").replicas(3).cpu("1500m")]);
    sim.run_until("two pods to run", || sim.serving() == 2);
    launched_in_all(&sim, 2);
    let left_over = sim.pods("web").into_iter().find(|pod| pod.node_name().is_none()).unwrap();
    wait_for_warning(&sim, Kind::Pod, left_over.name(), "limit");
    assert_eq!(only(&sim, Kind::NodePool)["status"]["resources"]["cpu"], "4");

    sim.apply(small_pool().cpu_limit(6));
    sim.come_to_rest();
    assert_eq!((sim.serving(), sim.launched().len()), (3, 3));
}

#[test]
fn a_pod_that_fits_nowhere_is_told_why_and_causes_no_launch() {
    let sim = Sim::recording();
    let workloads = [deployment("huge").cpu("500"), deployment("picky").node_selector("example.com/team", "none")];
    apply(&sim, pool("default"), workloads);
    sim.run_for(minutes(1));
    for (app, cause) in [("huge", "needs 500 CPU"), ("picky", "example.com/team")] {
        wait_for_warning(&sim, Kind::Pod, sim.pods(app)[0].name(), cause);
    }
    launched_in_all(&sim, 0);
    assert_eq!((sim.list(Kind::NodeClaim).len(), sim.calls("CreateFleet")), (0, 0));
}

#[test]
fn one_node_is_bought_for_all_the_pods_that_an_owner_is_making() {
    let sim = Sim::recording();
    set_parameter(&sim, "Watcher", "off");
    nodes_never_register(&sim);
    ready_pool(&sim, pool("default"));
    sim.suspend("provisioner");
    sim.apply(deployment("web").cpu("1"));
    sim.run_until("a pending pod", || unschedulable(&sim, "web") == 1);
    let pod = only(&sim, Kind::Pod);

    sim.stall_workloads(true);
    sim.scale("web", 7);
    sim.patch(Kind::ReplicaSet, only(&sim, Kind::ReplicaSet).name(), json!({"spec": {"replicas": 7}}));
    sim.sweep("provisioner");
    assert_eq!(only(&sim, Kind::Pod).name(), pod.name());
    assert!(only(&sim, Kind::NodeClaim).annotation("joiner/planned-shapes").unwrap().ends_with("=7"));
    let nominated = Vec::from_iter(events(&sim, "Nominated").iter().map(|it| it["involvedObject"]["name"].clone()));
    assert_eq!(nominated, [pod.name()]);

    sim.stall_workloads(false);
    sim.run_until("seven pending pods", || unschedulable(&sim, "web") == 7);
    sim.resume("provisioner");
    assert_eq!(types(&launched_in_all(&sim, 1)), ["c6a.2xlarge"]);
}
