//! What Kubernetes does about a node that is cordoned, silent or gone.

use std::time::Duration;

use super::kubelet::is_alive;
use super::{set_condition, set_taint};
use crate::api::{Change, Kind, Object};
use crate::clock::{minutes, seconds};
use crate::world::{self, World};

/// `--node-monitor-grace-period`.
const SILENCE_TOLERATED: Duration = seconds(50);
/// The toleration that every pod gets by default.
const UNREACHABLE_TOLERATED: Duration = minutes(5);

pub(super) fn react(world: &mut World, change: &Change) {
    if change.object.kind() != Kind::Node {
        return;
    }
    let node = change.object.clone();
    if change.is_gone {
        return world::after(world.delays.seconds(40..=60), move |world| {
            pods_on(world, &node).iter().for_each(|pod| world.api.remove(pod, Some(0)));
        });
    }
    world.enqueue(format!("taints of {}", node.name()), move |world| {
        let Some(node) = world.api.get(Kind::Node, node.name()).cloned() else { return };
        let ready = &node.condition("Ready")["status"];
        world.api.edit(&node, |json| {
            set_taint(json, "node.kubernetes.io/unschedulable", "NoSchedule", node.is_cordoned());
            set_taint(json, "node.kubernetes.io/not-ready", "NoSchedule", ready == "False");
            set_taint(json, "node.kubernetes.io/unreachable", "NoSchedule", ready == "Unknown");
            set_taint(json, "node.kubernetes.io/unreachable", "NoExecute", ready == "Unknown");
        });
    });
}

fn pods_on(world: &World, node: &Object) -> Vec<Object> {
    world.api.pods_on(node.name()).cloned().collect()
}

fn silent_node(world: &World, name: &str) -> Option<Object> {
    world.api.get(Kind::Node, name).filter(|node| !is_alive(world, node)).cloned()
}

pub(crate) fn kubelet_stopped(world: &mut World, id: &str) {
    let name = world.instance(id).node_name();
    world::after(SILENCE_TOLERATED, move |world| {
        let Some(node) = silent_node(world, &name) else { return };
        world.api.edit(&node, |json| set_condition(json, "Ready", "Unknown", "NodeStatusUnknown"));
        for pod in pods_on(world, &node) {
            world.api.edit(&pod, |json| set_condition(json, "Ready", "False", ""));
        }
        world::after(UNREACHABLE_TOLERATED, move |world| {
            let Some(node) = silent_node(world, &name).filter(|node| !node.is_ready()) else { return };
            pods_on(world, &node).iter().filter(|pod| !pod.is_daemon()).for_each(|pod| world.api.remove(pod, None));
        });
    });
}

/// The cloud controller deletes the node of an instance that has ended, once that node is not Ready.
pub(crate) fn instance_ended(world: &mut World, id: &str) {
    let (name, id) = (world.instance(id).node_name(), id.to_owned());
    world::after(seconds(5), move |world| match world.api.get(Kind::Node, &name).cloned() {
        Some(node) if node.is_ready() => instance_ended(world, &id),
        Some(node) => world.api.remove(&node, None),
        None => {}
    });
}
