//! Nodes that come up late, odd, or not at all.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, State, minutes};
use serde_json::json;

use crate::support::*;

const STARTUP_TAINT: &str = "ebs.csi.aws.com/agent-not-ready";

fn pool_with_startup_taint() -> Pool {
    let taints = json!([{"key": STARTUP_TAINT, "effect": "NoExecute"}]);
    pool("default").with(json!({"spec": {"template": {"spec": {"startupTaints": taints}}}}))
}

#[test]
fn a_startup_taint_removed_before_registration_is_not_restored() {
    let sim = Sim::recording();
    sim.suspend("lifecycle");
    apply(&sim, pool_with_startup_taint(), [deployment("web")]);
    let node = first(&sim, Kind::Node);
    assert!(node.has_taint(STARTUP_TAINT) && node.has_taint("karpenter.sh/unregistered"));

    sim.run_until("a ready node", || !only(&sim, Kind::Node).has_taint("node.kubernetes.io/not-ready"));
    let node = only(&sim, Kind::Node);
    let others = Vec::from_iter(node.taints().iter().filter(|taint| taint["key"] != STARTUP_TAINT));
    sim.patch(Kind::Node, node.name(), json!({"spec": {"taints": others}}));
    sim.resume("lifecycle");
    sim.settle();
    launched_in_all(&sim, 1);
    assert_eq!(only(&sim, Kind::NodeClaim).condition("Initialized")["status"], "True");
    assert_eq!((only(&sim, Kind::Node).taints().len(), sim.serving()), (0, 1));
}

#[test]
fn a_type_with_less_memory_than_estimated_is_not_launched_again() {
    let sim = Sim::recording();
    apply(&sim, pool("default"), [deployment("web").memory("3094Mi")]);
    sim.run_until("a launch", || !sim.launched().is_empty());
    // A c6a.large is estimated to leave pods 3114Mi. This one leaves them 3064Mi.
    sim.set_memory(&sim.launched()[0].id, 3894);
    sim.run_until("the pod to run", || sim.serving() == 1);
    assert_eq!(types(&launched_in_all(&sim, 2)), ["c6a.large", "c6a.xlarge"]);
}

#[test]
fn a_claim_is_warned_and_deleted_at_the_registration_timeout() {
    let sim = Sim::recording();
    set_parameter(&sim, "RegistrationTimeoutSeconds", "300");
    nodes_never_register(&sim);
    apply(&sim, pool("default"), [deployment("web")]);
    let (claim, created) = (first(&sim, Kind::NodeClaim), sim.now());
    assert_eq!(wait_for_warning(&sim, Kind::NodeClaim, claim.name(), "")["reason"], "RegistrationTimeout");
    assert!((minutes(4)..minutes(7)).contains(&(sim.now() - created)));
    sim.run_until("the instance's end", || !sim.launched()[0].is_running());

    nodes_work(&sim);
    sim.run_until("the claim to go", || sim.get(Kind::NodeClaim, claim.name()).is_none());
    assert_eq!(sim.launched()[0].state, State::Terminated);
    sim.run_until("the pod to run", || sim.serving() == 1);
}

#[test]
fn a_node_that_never_initializes_is_reported_kept_and_no_longer_waited_for() {
    let sim = Sim::recording();
    set_parameter(&sim, "InitializationTimeoutSeconds", "120");
    apply(&sim, pool_with_startup_taint(), [deployment("web")]);
    let (claim, created) = (first(&sim, Kind::NodeClaim), sim.now());
    sim.apply(pool("default"));

    assert_eq!(wait_for_warning(&sim, Kind::NodeClaim, claim.name(), STARTUP_TAINT)["reason"], "InitializationTimeout");
    assert!(sim.now() - created < minutes(4));
    sim.run_until("the pod to run on another node", || sim.serving() == 1);
    assert!(launched_in_all(&sim, 2).iter().all(|instance| instance.is_running()));
    let stuck = sim.get(Kind::NodeClaim, claim.name()).unwrap();
    assert!(!stuck.is_deleting());
    assert_eq!(stuck.condition("Initialized")["reason"], "StartupTaintsExist");
}
