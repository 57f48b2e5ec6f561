//! The controllers of Deployments, ReplicaSets and StatefulSets. A new pod template replaces all pods at once.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::{owned_by, set_condition};
use crate::api::{Change, Kind, Object, merge, selects, text};
use crate::clock::seconds;
use crate::random::hash;
use crate::world::{self, World};

pub(super) fn react(world: &mut World, change: &Change) {
    let itself = (change.object.kind(), change.object.key().to_owned());
    for (kind, key) in change.object.controller().into_iter().chain([itself]) {
        if matches!(kind, Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet) {
            enqueue(world, kind, key);
        }
    }
}

fn enqueue(world: &mut World, kind: Kind, key: String) {
    world.enqueue(format!("{kind:?} {key}"), move |world| match (kind, world.api.get(kind, &key).cloned()) {
        (_, None) => {}
        (_, Some(workload)) if world.stalls_workloads => retry(&workload),
        (Kind::Deployment, Some(deployment)) => reconcile_deployment(world, &deployment),
        (Kind::ReplicaSet, Some(set)) => reconcile_replica_set(world, &set),
        (_, Some(set)) => reconcile_stateful_set(world, &set),
    });
}

fn replicas(workload: &Object) -> usize {
    workload["spec"]["replicas"].as_u64().unwrap_or(1) as usize
}

fn reconcile_deployment(world: &mut World, deployment: &Object) {
    let spec = &deployment["spec"];
    let hash = format!("{:04x}", hash(&spec["template"].to_string()) as u16);
    let name = format!("{}-{hash}", deployment.name());
    let sets = world.api.dependents(deployment).filter(|it| it.kind() == Kind::ReplicaSet).cloned();
    let (current, old): (Vec<_>, Vec<_>) = sets.partition(|set| set.name() == name);
    old.iter().for_each(|set| world.api.remove(set, None));
    if let Some(set) = current.first() {
        world.api.edit(set, |json| json["spec"]["replicas"] = spec["replicas"].clone());
        return world.api.edit(deployment, |json| json["status"] = set["status"].clone());
    }
    let labels = json!({"pod-template-hash": hash});
    let mut set = json!({
        "metadata": {"name": name},
        "spec": {"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]},
    });
    merge(
        &mut set["spec"],
        &json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}),
    );
    if world.api.create(Kind::ReplicaSet, owned_by(deployment, set)).is_err() {
        retry(deployment);
    }
}

fn reconcile_replica_set(world: &mut World, set: &Object) {
    let active = world.api.dependents(set).filter(|pod| !pod.is_deleting()).cloned();
    let (mut pods, released): (Vec<_>, Vec<_>) = active.partition(|pod| selects(&set["spec"]["selector"], pod));
    for pod in &released {
        let others = Vec::from_iter(pod.owners().iter().filter(|owner| owner["uid"] != set.uid()).cloned());
        world.api.edit(pod, |json| json["metadata"]["ownerReferences"] = others.into());
    }
    // The least useful go first.
    let age = |pod: &Object| Reverse(text(&pod["metadata"]["creationTimestamp"]).to_owned());
    pods.sort_by_cached_key(|pod| (pod.node_name().is_some(), pod.is_ready(), age(pod)));
    pods.iter().take(pods.len().saturating_sub(replicas(set))).for_each(|pod| world.api.remove(pod, None));
    let missing = (pods.len()..replicas(set)).map(|_| set["spec"]["template"].clone());
    create_and_report(world, set, &pods, missing.collect());
}

fn reconcile_stateful_set(world: &mut World, set: &Object) {
    let pods: Vec<_> = world.api.dependents(set).cloned().collect();
    let names: Vec<_> = (0..replicas(set)).map(|ordinal| format!("{}-{ordinal}", set.name())).collect();
    pods.iter().filter(|pod| !names.iter().any(|it| it == pod.name())).for_each(|pod| world.api.remove(pod, None));
    let mut missing = Vec::new();
    for name in names {
        let pod = pods.iter().find(|pod| pod.name() == name);
        if pod.is_none() {
            let mut pod = set["spec"]["template"].clone();
            pod["metadata"]["name"] = name.into();
            missing.push(pod);
        }
        if set["spec"]["podManagementPolicy"] != "Parallel" && !pod.is_some_and(Object::is_serving) {
            break;
        }
    }
    create_and_report(world, set, &pods, missing);
}

fn create_and_report(world: &mut World, set: &Object, pods: &[Object], missing: Vec<Value>) {
    let is_refused = missing.into_iter().any(|pod| world.api.create(Kind::Pod, owned_by(set, pod)).is_err());
    let ready = pods.iter().filter(|pod| pod.is_serving()).count();
    world.api.edit(set, |json| {
        merge(json, &json!({"status": {"replicas": pods.len(), "readyReplicas": ready, "availableReplicas": ready}}));
        set_condition(json, "ReplicaFailure", if is_refused { "True" } else { "False" }, "FailedCreate");
    });
    if is_refused {
        retry(set);
    }
}

fn retry(workload: &Object) {
    let (kind, key) = (workload.kind(), workload.key().to_owned());
    world::after(seconds(15), move |world| enqueue(world, kind, key));
}
