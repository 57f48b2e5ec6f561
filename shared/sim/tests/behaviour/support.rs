//! Steps and questions that several topics share.

use std::collections::BTreeSet;

use joiner_sim::manifests::{Pool, Workload, deployment, pool};
use joiner_sim::{Behaviour, Instance, Kind, Object, Sim, minutes};
use serde_json::{Value, json};

pub const DISRUPTED: &str = "karpenter.sh/disrupted";
pub const KARPENTERS_LEASE: &str = "karpenter-leader-election";

/// Sets the variable that `template.yaml` fills from the stack's parameter.
pub fn set_parameter(sim: &Sim, parameter: &str, value: &str) {
    let reference = format!(": !Ref {parameter}");
    let mut keys =
        include_str!("../../../../template.yaml").lines().filter_map(|it| it.trim().strip_suffix(&reference));
    let variable = keys.find(|key| *key == key.to_uppercase());
    sim.set(variable.expect("the template passes the parameter on"), value);
}

pub fn nodes_never_register(sim: &Sim) {
    sim.set_behaviour(Behaviour { never_register: true, ..Behaviour::default() });
}

pub fn nodes_never_turn_ready(sim: &Sim) {
    sim.set_behaviour(Behaviour { never_ready: true, ..Behaviour::default() });
}

pub fn nodes_work(sim: &Sim) {
    sim.set_behaviour(Behaviour::default());
}

pub fn apply<const N: usize>(sim: &Sim, pool: Pool, workloads: [Workload; N]) {
    workloads.into_iter().for_each(|workload| sim.apply(workload));
    sim.apply(pool);
}

/// Runs the workloads on the pool's nodes, and returns the instances that they got.
#[track_caller]
pub fn start<const N: usize>(sim: &Sim, pool: Pool, workloads: [Workload; N]) -> BTreeSet<String> {
    apply(sim, pool, workloads);
    sim.come_to_rest();
    sim.running()
}

pub fn small_pool() -> Pool {
    pool("default").types(&["c6a.large"])
}

/// With one pod on each.
pub fn start_nodes(sim: &Sim, count: u64) -> Vec<Instance> {
    start(sim, small_pool(), [deployment("web").replicas(count).cpu("1500m")]);
    assert_eq!(sim.launched().len() as u64, count);
    sim.launched()
}

pub fn ready_pool(sim: &Sim, pool: Pool) {
    sim.apply(pool);
    sim.run_until("a ready pool", || only(sim, Kind::NodePool).is_ready());
}

#[track_caller]
pub fn only(sim: &Sim, kind: Kind) -> Object {
    let [object] = sim.list(kind).try_into().expect("there is just one of the kind");
    object
}

#[track_caller]
pub fn first(sim: &Sim, kind: Kind) -> Object {
    sim.run_until(&format!("a {kind:?}"), || !sim.list(kind).is_empty());
    sim.list(kind).remove(0)
}

pub fn names(objects: &[Object]) -> Vec<String> {
    objects.iter().map(|object| object.name().to_owned()).collect()
}

pub fn serving(sim: &Sim, app: &str) -> usize {
    sim.pods(app).iter().filter(|pod| pod.is_serving()).count()
}

pub fn unschedulable(sim: &Sim, app: &str) -> usize {
    sim.pods(app).iter().filter(|pod| pod.condition("PodScheduled")["status"] == "False").count()
}

pub fn is_any_node_tainted(sim: &Sim) -> bool {
    sim.list(Kind::Node).iter().any(|node| node.has_taint(DISRUPTED))
}

/// The instances, having checked that the next sweeps launch no more.
#[track_caller]
pub fn launched_in_all(sim: &Sim, count: usize) -> Vec<Instance> {
    sim.run_while(&format!("there are {count} instances"), minutes(2), || sim.launched().len() == count);
    assert_eq!(sim.invocations().into_iter().find_map(|it| it.error), None);
    sim.launched()
}

pub fn types(instances: &[Instance]) -> Vec<&str> {
    instances.iter().map(Instance::instance_type).collect()
}

pub fn events(sim: &Sim, reason: &str) -> Vec<Object> {
    let is_wanted = |event: &Object| event["reason"] == reason && event["source"]["component"] == "joiner";
    sim.list(Kind::Event).into_iter().filter(is_wanted).collect()
}

pub fn says(event_or_condition: &Value, text: &str) -> bool {
    event_or_condition["message"].as_str().is_some_and(|message| message.contains(text))
}

#[track_caller]
pub fn wait_for_warning(sim: &Sim, kind: Kind, name: &str, text: &str) -> Object {
    let is_wanted = |event: &Object| {
        let about = &event["involvedObject"];
        (about["kind"] == format!("{kind:?}") && about["name"] == name)
            && (event["type"] == "Warning" && event["source"]["component"] == "joiner" && says(event, text))
    };
    let find = || sim.list(Kind::Event).into_iter().find(is_wanted);
    sim.run_until(&format!("a warning about {name} that says {text:?}"), || find().is_some());
    find().unwrap()
}

/// Has another program take or renew the lease. Karpenter's counts for five minutes from then, and any other for an hour.
pub fn take_lease(sim: &Sim, namespace: &str, name: &str) {
    let renewed = format!("{:.6}", sim.timestamp(sim.now()));
    sim.apply(json!({
        "kind": "Lease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600, "renewTime": renewed},
    }));
}
