//! DaemonSet pods that come late to a new node.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, minutes, seconds};
use serde_json::json;

use crate::support::*;

const MISSING: &str = "joiner/missing-daemonsets";
const NO_ROOM: &str = "joiner/daemonset-without-room";

/// The pool has one node, which holds a fourth pod only in the daemon's place. The daemon's pod is refused.
fn apply_with_refused_daemon(sim: &Sim) {
    sim.apply(deployment("web").replicas(4).cpu("400m"));
    sim.run_until("four pending pods", || unschedulable(sim, "web") == 4);
    sim.refuse_new_pods(true);
    apply(sim, small_pool().cpu_limit(2), [daemon_set("agent").cpu("500m")]);
}

#[test]
fn pending_pods_do_not_take_the_room_of_a_late_daemon() {
    let sim = Sim::recording();
    apply_with_refused_daemon(&sim);
    first(&sim, Kind::NodeClaim);
    sim.run_until("a node that waits for the daemon", || {
        says(only(&sim, Kind::NodeClaim).condition("Initialized"), "default/agent")
    });
    // Longer than a node waits for a DaemonSet that has failed others.
    sim.run_while("the pods wait", seconds(25), || unschedulable(&sim, "web") == 4);
    sim.refuse_new_pods(false);
    sim.run_for(minutes(2));
    assert_eq!((serving(&sim, "agent"), serving(&sim, "web")), (1, 3));
}

#[test]
fn a_daemon_that_comes_after_its_room_is_taken_marks_the_node_for_replacement() {
    let sim = Sim::recording();
    set_parameter(&sim, "Steering", "off");
    apply_with_refused_daemon(&sim);
    sim.run_until("the pods to run", || sim.serving() == 4);
    sim.refuse_new_pods(false);
    sim.run_until("the claim's mark", || only(&sim, Kind::NodeClaim).annotation(NO_ROOM) == Some("default/agent"));

    sim.scale("web", 3);
    sim.run_for(minutes(3));
    let claim = only(&sim, Kind::NodeClaim);
    assert_eq!((serving(&sim, "agent"), claim.annotation(MISSING), claim.annotation(NO_ROOM)), (1, None, None));
}

#[test]
fn a_node_that_a_tolerant_pod_reached_first_is_never_held() {
    let sim = Sim::recording();
    sim.suspend("lifecycle");
    let tolerant = deployment("web").with(json!({"spec": {"tolerations": [{"operator": "Exists"}]}}));
    apply(&sim, pool("default"), [daemon_set("agent"), tolerant]);
    sim.run_until("the pod to run", || sim.serving() == 1);
    sim.resume("lifecycle");
    sim.run_while("the node is not held", minutes(3), || {
        let node = only(&sim, Kind::Node);
        ["joiner/held-until", "joiner/opened-at"].iter().all(|key| node.annotation(key).is_none())
    });
    let claim = only(&sim, Kind::NodeClaim);
    assert_eq!(claim.condition("Initialized")["status"], "True");
    assert_eq!((serving(&sim, "agent"), claim.annotation(MISSING)), (1, None));
}
