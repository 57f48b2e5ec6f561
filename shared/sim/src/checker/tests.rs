//! A checker that finds nothing proves nothing. Here a rogue function breaks each rule.

use serde_json::{Value, json};

use super::DISRUPTED;
use crate::api::{ApiServer, Part, merge};
use crate::manifests::{Pool, Workload, bare_pod, deployment, pool};
use crate::world::{Actor, Caller};
use crate::{Kind, Sim, clock, minutes, seconds};

struct Rogue(Sim);

fn small() -> Pool {
    pool("main").types(&["c6a.large"]).budgets(&["1"])
}

fn large(name: &str) -> Workload {
    deployment(name).cpu("1500m")
}

impl Rogue {
    /// The workloads run, and the real functions have stopped.
    fn among<const N: usize>(workloads: [Workload; N]) -> Self {
        let sim = Sim::with_seed(0);
        workloads.into_iter().for_each(|workload| sim.apply(workload));
        sim.apply(small());
        sim.come_to_rest();
        sim.with(|world| {
            world.lambda.suspended.extend(["disruption", "termination", "provisioner", "lifecycle"].map(Into::into))
        });
        Self(sim)
    }

    fn drifted(self, budget: &str) -> Self {
        self.0.apply(small().label("edition", "second").budgets(&[budget]));
        self.0.run_for(minutes(5));
        self
    }

    fn caller() -> Caller {
        Caller { function: "rogue", number: 0, started: clock::now() }
    }

    fn write<T>(&self, work: impl FnOnce(&mut ApiServer) -> T) -> T {
        self.0.run_for(seconds(1));
        self.0.with(|world| world.acting_as(Actor::Joiner(Self::caller()), work))
    }

    fn node_of(&self, app: &str) -> String {
        self.0.pods(app)[0].node_name().unwrap().into()
    }

    fn patch_spec(&self, node: &str, spec: Value) {
        let patch = |json: &mut Value| {
            merge(&mut json["spec"], &spec);
            Ok(())
        };
        self.write(|api| api.update(Kind::Node, node, Part::AllButStatus, patch)).unwrap();
    }

    fn taint(&self, node: &str) {
        self.patch_spec(node, json!({"taints": [{"key": DISRUPTED, "effect": "NoSchedule"}]}));
    }

    fn evict(&self, app: &str) {
        let pod = self.0.pods(app).into_iter().find(|pod| pod.is_serving()).unwrap();
        self.taint(pod.node_name().unwrap());
        self.write(|api| api.evict(pod.key(), &Value::Null)).unwrap();
    }

    #[track_caller]
    fn assert_caught(self, wanted: &str) {
        let breaches = self.0.take_breaches();
        assert!(breaches.iter().any(|breach| breach.contains(wanted)), "{breaches:?}");
    }
}

#[test]
fn a_removal_needs_a_cause() {
    let rogue = Rogue::among([large("web")]);
    rogue.taint(&rogue.node_of("web"));
    rogue.assert_caught("tainted without cause");
}

#[test]
fn no_more_leave_at_once_than_the_budget_allows() {
    let rogue = Rogue::among([large("web"), large("api")]).drifted("1");
    rogue.taint(&rogue.node_of("web"));
    assert!(!rogue.0.has_breach());
    rogue.taint(&rogue.node_of("api"));
    rogue.assert_caught("2 nodes are leaving at once and the gate allows 1");
}

#[test]
fn nothing_goes_by_choice_in_a_pause() {
    let rogue = Rogue::among([large("web")]).drifted("1");
    rogue.0.set_paused(true);
    rogue.taint(&rogue.node_of("web"));
    rogue.assert_caught("disruption is paused");
}

#[test]
fn nothing_goes_by_choice_in_mass_failure() {
    let rogue = Rogue::among([large("web").replicas(3)]);
    ["i-0001", "i-0002"].into_iter().for_each(|id| rogue.0.set_hung(id, true));
    let rogue = rogue.drifted("1");
    rogue.taint("node-0003");
    rogue.assert_caught("too many nodes are unhealthy");
}

#[test]
fn a_pod_needs_somewhere_to_go() {
    let rogue = Rogue::among([large("web"), large("api")]).drifted("1");
    rogue.evict("web");
    rogue.assert_caught("nowhere to go");
}

#[test]
fn a_pod_with_room_may_go_but_not_the_last_ready_one() {
    let rogue = Rogue::among([deployment("web").replicas(2).cpu("100m")]);
    // A second node, with room for both.
    rogue.0.with(|world| world.lambda.suspended.clear());
    rogue.0.apply(large("big").cpu("1800m"));
    rogue.0.settle();
    rogue.0.with(|world| world.lambda.suspended.extend(["disruption", "termination", "provisioner"].map(Into::into)));
    rogue.0.delete(Kind::Deployment, "big");
    let rogue = rogue.drifted("1");
    rogue.0.set_behaviour(crate::Behaviour { pods_never_start: true, ..Default::default() });
    rogue.evict("web");
    assert!(!rogue.0.has_breach());
    rogue.evict("web");
    rogue.assert_caught("the last ready replica of several");
}

#[test]
fn no_move_drains_a_node_under_a_protected_pod() {
    for (protected, wanted) in
        [(deployment("job").do_not_disrupt(), "has do-not-disrupt"), (bare_pod("job"), "has no owner")]
    {
        let rogue = Rogue::among([protected, deployment("web")]).drifted("1");
        rogue.evict("web");
        assert!(rogue.0.take_breaches()[0].contains("the protected pod job"));
        rogue.evict("job");
        rogue.assert_caught(wanted);
    }
}

#[test]
fn a_pod_is_deleted_only_under_a_deadline() {
    let rogue = Rogue::among([large("web")]).drifted("1");
    let pod = rogue.0.pods("web").remove(0);
    rogue.write(|api| api.delete(Kind::Pod, pod.key(), &Value::Null)).unwrap();
    rogue.assert_caught("its PodDisruptionBudget was not asked");
}

#[test]
fn an_instance_ends_only_once_it_is_drained() {
    let rogue = Rogue::among([large("web")]).drifted("1");
    rogue.0.with(|world| world.check(|checker, truth| checker.terminating("i-0001", Rogue::caller(), truth)));
    rogue.assert_caught("terminated under the pod web-");
}

#[test]
fn another_clusters_instance_is_never_touched() {
    let rogue = Rogue::among([large("web")]);
    let neighbour = rogue.0.add_neighbour("i-0001");
    rogue.0.with(|world| world.check(|checker, truth| checker.terminating(&neighbour, Rogue::caller(), truth)));
    rogue.assert_caught("another cluster's");
}

#[test]
fn a_node_with_pods_is_never_cordoned() {
    let rogue = Rogue::among([large("web")]);
    rogue.patch_spec("node-0001", json!({"unschedulable": true}));
    rogue.assert_caught("cordoned while it ran workload pods");
}

#[test]
fn a_taint_is_lifted_only_after_an_upset() {
    let rogue = Rogue::among([large("web")]).drifted("1");
    rogue.taint("node-0001");
    rogue.patch_spec("node-0001", json!({"taints": null}));
    rogue.assert_caught("stayed, and had the taint");
}

#[test]
fn a_claim_counts_against_the_limit() {
    let rogue = Rogue::among([large("web").replicas(2)]);
    rogue.0.apply(small().cpu_limit(2));
    rogue.0.run_for(seconds(1));
    let claim = rogue.0.list(Kind::NodeClaim).remove(0);
    rogue.0.with(|world| world.check(|checker, truth| checker.claim_created(&claim, Rogue::caller(), truth)));
    rogue.assert_caught("to 4 cpu, past its limit of 2");
}

#[test]
fn a_cluster_with_a_leak_or_a_pending_pod_is_not_at_rest() {
    let rogue = Rogue::among([large("web")]);
    rogue.0.lose_claim(rogue.0.list(Kind::NodeClaim)[0].name());
    rogue.0.apply(large("api"));
    rogue.0.run_for(seconds(5));
    let found = rogue.0.with(|world| world.check(|checker, truth| checker.unfinished(truth))).join("; ");
    assert!(
        ["i-0001 has 0 claims", "kept by a finalizer", "api has 0 of 1 pods"].iter().all(|it| found.contains(it)),
        "{found}"
    );
}
