//! Events that need one order of several steps, which chance alone hardly ever brings about. Each takes minutes.

use std::time::Duration;

use serde_json::json;

use crate::manifests::{bare_pod, deployment, pool};
use crate::random::Random;
use crate::{Fault, Kind, Object, Sim, minutes, seconds};

const POOL: &str = "karpenter.sh/nodepool";
const LONGEST_STALL: Duration = minutes(4);

/// One that does not get as far as its last step returns `None`.
type Race = fn(&Sim, &mut Random) -> Option<()>;

const RACES: [Race; 6] = [
    change_under_a_drain,
    change_under_a_drain,
    delete_crd,
    impair_a_protected_node,
    drift_protected_replicas,
    delete_a_neighbours_node,
];

pub(super) fn stage(sim: &Sim, random: &mut Random) {
    random.one_of(RACES)(sim, random);
    // Its pods can run in no other pool, and any pool may be deleted later.
    if sim.get(Kind::Deployment, "race").is_some() {
        sim.delete(Kind::Deployment, "race");
    }
}

fn wait_for<T>(sim: &Sim, limit: Duration, find: impl Fn() -> Option<T>) -> Option<T> {
    sim.wait(limit, seconds(1), || find().is_some());
    find()
}

fn idle(sim: &Sim, length: Duration) {
    sim.wait(length, minutes(1), || false);
}

/// The function is not invoked meanwhile, as when Lambda throttles it.
fn without<T>(sim: &Sim, function: &str, work: impl FnOnce() -> T) -> T {
    sim.with(|world| {
        world.faults.note(format_args!("{function} is throttled"), LONGEST_STALL);
        world.lambda.suspended.insert(function.into());
    });
    sim.wait(minutes(2), seconds(1), || !sim.with(|world| world.lambda.is_running(function)));
    let result = work();
    sim.resume(function);
    result
}

/// Adds a pool named `race`, with two replicas on one node, and returns that node.
fn start_node(sim: &Sim, are_protected: bool) -> Option<String> {
    let race = pool("race").types(&["c6a.large"]).budgets(&["1"]);
    sim.apply(if are_protected { race.termination_grace_period("1m") } else { race });
    let workload = deployment("race").replicas(2).node_selector(POOL, "race");
    sim.apply(if are_protected { workload.do_not_disrupt() } else { workload });
    wait_for(sim, minutes(3), || {
        let pods = sim.pods("race");
        pods.iter().all(Object::is_ready).then(|| Some(pods.first()?.node_name()?.to_owned()))?
    })
}

fn drift(sim: &Sim) {
    sim.patch(Kind::NodePool, "race", json!({"spec": {"template": {"metadata": {"labels": {"edition": "second"}}}}}));
}

/// Between a move's commit and its first eviction, and before disruption can undo it.
fn change_under_a_drain(sim: &Sim, random: &mut Random) -> Option<()> {
    let node = start_node(sim, false)?;
    without(sim, "termination", || {
        drift(sim);
        let is_committed = |claim: &Object| {
            claim["status"]["nodeName"] == *node && claim.annotation("joiner/draining-since").is_some()
        };
        wait_for(sim, minutes(3), || sim.list(Kind::NodeClaim).into_iter().find(is_committed))?;
        without(sim, "disruption", || {
            idle(sim, seconds(5));
            match random.number(0..=2) {
                0 => sim.set_paused(true),
                1 => sim.patch(Kind::NodePool, "race", json!({"spec": {"disruption": {"budgets": [{"nodes": "0"}]}}})),
                _ if sim.with(|world| world.api.refuses_new_pods) => {}
                _ => sim.apply(bare_pod("race-bare").cpu("100m").with(json!({"spec": {"nodeName": node}}))),
            }
            sim.resume("termination");
            idle(sim, seconds(70));
        });
        Some(())
    })
}

/// Termination is slow to let the claims go, or cannot read the CRD.
fn delete_crd(sim: &Sim, random: &mut Random) -> Option<()> {
    start_node(sim, false)?;
    sim.delete(Kind::Deployment, "race");
    idle(sim, seconds(40));
    let kind = random.one_of([Kind::NodeClaim, Kind::NodePool]);
    // Another controller's finalizer keeps the CRD of NodePools from going at once.
    sim.apply(pool("lingering").cpu_limit(0).with(json!({"metadata": {"finalizers": ["example.com/cleanup"]}})));
    without(sim, "termination", || {
        sim.delete(Kind::CustomResourceDefinition, &kind.definition());
        idle(sim, seconds(70));
        (0..8).for_each(|_| sim.fault_at("customresourcedefinitions", Fault::Refuse));
    });
    sim.patch(Kind::NodePool, "lingering", json!({"metadata": {"finalizers": null}}));
    super::events::reinstall(sim, kind, random)
}

fn impair_a_protected_node(sim: &Sim, _: &mut Random) -> Option<()> {
    let node = sim.get(Kind::Node, &start_node(sim, true)?)?;
    let pod = sim.pods("race").pop()?;
    sim.annotate(Kind::Pod, pod.name(), crate::manifests::DO_NOT_DISRUPT, None);
    sim.fail_status_check(node.instance_id()?);
    idle(sim, minutes(6));
    Some(())
}

/// The grace period ends for both at once.
fn drift_protected_replicas(sim: &Sim, _: &mut Random) -> Option<()> {
    start_node(sim, true)?;
    drift(sim);
    idle(sim, minutes(5));
    Some(())
}

/// A Node says for itself which instance it is, and may be wrong.
fn delete_a_neighbours_node(sim: &Sim, random: &mut Random) -> Option<()> {
    let instance = random.pick(sim.launched().into_iter().filter(|it| it.is_running()))?;
    let neighbour = sim.add_neighbour(&instance.id);
    sim.apply(json!({
        "kind": "Node",
        "metadata": {
            "name": "neighbour",
            "labels": {"karpenter.k8s.aws/ec2nodeclass": "default"},
            "finalizers": ["karpenter.sh/termination"],
        },
        "spec": {"providerID": format!("aws:///{}/{neighbour}", instance.zone)},
    }));
    sim.delete(Kind::Node, "neighbour");
    Some(())
}
