//! Events that need one order of several steps, which chance alone hardly ever brings about. Each takes minutes.

use std::time::Duration;

use serde_json::json;

use crate::manifests::{DO_NOT_DISRUPT, Pool, Workload, bare_pod, deployment, pool};
use crate::random::Random;
use crate::{Fault, FaultRates, Kind, Object, Sim, minutes, seconds};

const POOL: &str = "karpenter.sh/nodepool";
const LONGEST_STALL: Duration = minutes(4);

/// One that does not get as far as its last step returns `None`.
type Race = fn(&Sim, &mut Random) -> Option<()>;

const RACES: [Race; 9] = [
    |sim, _| under_a_drain(sim, |_| sim.set_paused(true)),
    |sim, _| under_a_drain(sim, |_| sim.apply(race_pool().label("edition", "second").budgets(&["0"]))),
    |sim, _| under_a_drain(sim, |node| bind_a_bare_pod(sim, node)),
    |sim, random| delete_crd(sim, Kind::NodeClaim, random),
    |sim, random| delete_crd(sim, Kind::NodePool, random),
    impair_a_protected_node,
    drift_protected_replicas,
    delete_a_neighbours_node,
    split_a_node,
];

/// The races take turns by `number`, so that a short range of seeds has them all.
pub(super) fn stage(sim: &Sim, number: u64, random: &mut Random) {
    RACES[number as usize % RACES.len()](sim, random);
    // Its pods can run in no other pool, and any pool may be deleted later.
    for workload in sim.list(Kind::Deployment).iter().filter(|it| it.name().starts_with("race")) {
        sim.delete(Kind::Deployment, workload.name());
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

/// Its taint keeps the seed's other workloads away.
fn race_pool() -> Pool {
    let taints = json!([{"key": "race", "effect": "NoSchedule"}]);
    pool("race").types(&["c6a.large"]).budgets(&["1"]).with(json!({"spec": {"template": {"spec": {"taints": taints}}}}))
}

fn in_race_pool(workload: Workload) -> Workload {
    workload.node_selector(POOL, "race").with(json!({"spec": {"tolerations": [{"key": "race", "operator": "Exists"}]}}))
}

/// Starts two replicas on one node, and returns that node.
fn start_node(sim: &Sim, are_protected: bool) -> Option<String> {
    sim.apply(if are_protected { race_pool().termination_grace_period("1m") } else { race_pool() });
    let workload = in_race_pool(deployment("race").replicas(2));
    sim.apply(if are_protected { workload.do_not_disrupt() } else { workload });
    wait_for(sim, minutes(3), || {
        let pods = sim.pods("race");
        pods.iter().all(Object::is_ready).then(|| Some(pods.first()?.node_name()?.to_owned()))?
    })
}

fn drift(sim: &Sim) {
    sim.patch(Kind::NodePool, "race", json!({"spec": {"template": {"metadata": {"labels": {"edition": "second"}}}}}));
}

/// Makes the change between a move's commit and its first eviction, and before disruption can undo it.
fn under_a_drain(sim: &Sim, change: impl FnOnce(&str)) -> Option<()> {
    let node = start_node(sim, false)?;
    without(sim, "termination", || {
        drift(sim);
        let is_committed = |claim: &Object| {
            claim["status"]["nodeName"] == *node && claim.annotation("joiner/draining-since").is_some()
        };
        wait_for(sim, minutes(3), || sim.list(Kind::NodeClaim).into_iter().find(is_committed))?;
        without(sim, "disruption", || {
            idle(sim, seconds(5));
            change(&node);
            sim.resume("termination");
            idle(sim, seconds(70));
        });
        Some(())
    })
}

fn bind_a_bare_pod(sim: &Sim, node: &str) {
    if !sim.with(|world| world.api.refuses_new_pods) {
        sim.apply(bare_pod("race-bare").cpu("100m").with(json!({"spec": {"nodeName": node}})));
    }
}

/// Termination is slow to let the claims go, or cannot read the CRD.
fn delete_crd(sim: &Sim, kind: Kind, random: &mut Random) -> Option<()> {
    start_node(sim, false)?;
    sim.delete(Kind::Deployment, "race");
    idle(sim, seconds(40));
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
    let pod = sim.pods("race").into_iter().next()?;
    sim.annotate(Kind::Pod, pod.name(), DO_NOT_DISRUPT, None);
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

/// If all were evicted at once, the small pods would spread over both new nodes and leave the large one no room.
fn split_a_node(sim: &Sim, _: &mut Random) -> Option<()> {
    sim.set_fault_rates(FaultRates::default());
    let workloads = [("race-1", "550m"), ("race-2", "550m"), ("race-3", "550m"), ("race-4", "1700m")];
    workloads.iter().for_each(|(name, cpu)| sim.apply(in_race_pool(deployment(name).cpu(cpu))));
    sim.apply(race_pool().types(&["c6a.xlarge"]));
    let pods = || workloads.iter().flat_map(|(name, _)| sim.pods(name));
    wait_for(sim, minutes(4), || (pods().filter(Object::is_ready).count() == workloads.len()).then_some(()))?;
    sim.apply(race_pool());
    let stranded = wait_for(sim, minutes(4), || pods().find(|pod| pod.condition("PodScheduled")["status"] == "False"))?;
    sim.with(|world| world.checker.breach(format_args!("{} has no room after a move", stranded.name())));
    Some(())
}
