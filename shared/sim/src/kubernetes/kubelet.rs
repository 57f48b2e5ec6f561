//! Starting and stopping pods.

use std::time::Duration;

use serde_json::json;

use super::set_condition;
use crate::api::{Change, Kind, Object, Verb, items};
use crate::clock::{self, seconds};
use crate::world::{self, World};

const RETRY: Duration = seconds(5);

pub(super) fn is_alive(world: &World, node: &Object) -> bool {
    node.instance_id().and_then(|id| world.ec2.instances.get(id)).is_some_and(|it| it.is_running() && !it.is_hung)
}

/// After the delay, takes a step as soon as the kubelet runs and `may` allows. It is dropped if the instance ends.
pub(super) fn once(
    delay: Duration,
    instance: String,
    may: impl Fn(&World) -> bool + 'static,
    step: impl FnOnce(&mut World) + 'static,
) {
    world::after(delay, move |world| match &world.ec2.instances[&instance] {
        it if !it.is_running() => {}
        it if it.is_hung || !may(world) => once(RETRY, instance, may, step),
        _ => step(world),
    });
}

pub(super) fn react(world: &mut World, change: &Change) {
    let pod = change.object.clone();
    let Some(node) = pod.node_name().and_then(|name| world.api.get(Kind::Node, name)).cloned() else { return };
    let Some(instance) = node.instance_id().map(str::to_owned) else { return };
    if change.began(Object::is_deleting) {
        // Most containers stop when they are told to, and some only when they are killed.
        let grace = seconds(pod["metadata"]["deletionGracePeriodSeconds"].as_u64().unwrap_or(0));
        let delay = if world.delays.chance(0.2) { grace } else { world.delays.seconds(0..=5).min(grace) };
        once(delay, instance, |_| true, move |world| world.api.remove(&pod, Some(0)));
    } else if pod.only_pulls() {
        if change.verb == Verb::Create {
            once(world.delays.seconds(5..=90), instance, |_| true, move |world| world.api.edit(&pod, fail_to_start));
        }
    } else if change.began(|pod| pod.node_name().is_some() && !pod.is_ready()) {
        let may_start = move |world: &World| {
            !world.behaviour.pods_never_start && world.api.get(Kind::Node, node.name()).is_none_or(Object::is_ready)
        };
        once(world.delays.seconds(1..=10), instance, may_start, move |world| world.api.edit(&pod, start));
    }
}

fn fail_to_start(pod: &mut serde_json::Value) {
    let state = json!({"terminated": {"exitCode": 128, "reason": "StartError"}});
    let status = |it: &serde_json::Value| json!({"name": it["name"], "imageID": it["image"], "state": state});
    pod["status"] = json!({"phase": "Failed", "containerStatuses": Vec::from_iter(items(&pod["spec"]["containers"]).iter().map(status))});
}

fn start(pod: &mut serde_json::Value) {
    if pod["metadata"]["deletionTimestamp"].is_null() {
        if pod["status"]["phase"] != "Running" {
            pod["status"]["phase"] = "Running".into();
            pod["status"]["startTime"] = clock::text(clock::now()).into();
            let state = json!({"running": {"startedAt": pod["status"]["startTime"]}});
            pod["status"]["containerStatuses"] = json!([{"name": "app", "restartCount": 0, "state": state}]);
        }
        set_condition(pod, "Ready", "True", "");
    }
}

/// A kubelet that had hung reports again.
pub(crate) fn resume(world: &mut World, id: &str) {
    let name = world.instance(id).node_name();
    if let Some(node) = world.api.get(Kind::Node, &name).filter(|node| is_alive(world, node)).cloned() {
        world.api.edit(&node, |json| set_condition(json, "Ready", "True", "KubeletReady"));
    }
}
