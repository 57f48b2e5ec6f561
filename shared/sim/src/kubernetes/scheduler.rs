//! kube-scheduler, without preemption or topology spread.

use std::cmp::Reverse;

use serde_json::json;

use super::fit::{is_apart_from, is_repelled, tolerates};
use super::{daemon_sets, set_condition};
use crate::api::{Amounts, Change, Kind, Object, has_labels, text};
use crate::world::World;

pub(super) fn react(world: &mut World, change: &Change) {
    let (object, before) = (&change.object, change.before.as_ref());
    let differs = |pointer| before.is_none_or(|before| before.pointer(pointer) != object.pointer(pointer));
    // As in the real queue, a pod that has failed is tried again only after a change that might make room for it.
    let retries_all = match object.kind() {
        Kind::Node => differs("/spec") || differs("/metadata/labels"),
        Kind::Pod if change.is_gone => true,
        Kind::Pod if object.node_name().is_none() && differs("/spec") => before.is_some(),
        _ => return,
    };
    if retries_all || object.kind() == Kind::Pod {
        world.enqueue(format!("schedule {retries_all}"), move |world| schedule(world, retries_all));
    }
}

struct Host {
    node: Object,
    allocatable: Amounts,
    pods: Vec<Object>,
    used: Amounts,
}

impl Host {
    fn takes(&self, pod: &Object, request: Amounts) -> bool {
        let cordon = || json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
        self.allocatable.room(self.used, request) > 0
            && !is_repelled(pod, &self.node)
            && (!self.node.is_cordoned() || tolerates(pod, &cordon()))
            && has_labels(&self.node, &pod["spec"]["nodeSelector"])
            && !self.pods.iter().any(|other| is_apart_from(pod, other))
    }

    fn add(&mut self, pod: &Object) {
        self.used = self.used + pod.amounts();
        self.pods.push(pod.clone());
    }
}

fn schedule(world: &mut World, retries_all: bool) {
    let api = &world.api;
    let is_due = |pod: &&Object| retries_all || pod.condition("PodScheduled").is_null();
    let mut queue: Vec<_> = api.unbound_pods().filter(is_due).cloned().collect();
    if queue.is_empty() {
        return;
    }
    queue.sort_by_cached_key(|pod| {
        (
            Reverse(pod["spec"]["priority"].as_i64()),
            text(&pod["metadata"]["creationTimestamp"]).to_owned(),
            pod.uid().to_owned(),
        )
    });
    let host = |node: &Object| {
        let mut host =
            Host { node: node.clone(), allocatable: node.amounts(), pods: Vec::new(), used: Amounts::default() };
        api.pods_on(node.name()).for_each(|pod| host.add(pod));
        host
    };
    let mut hosts: Vec<_> = api.all(Kind::Node).map(host).collect();
    let mut failed: Vec<&Object> = Vec::new();
    for pod in &queue {
        let is_like = |other: &&Object| other.owners() == pod.owners() && other["spec"] == pod["spec"];
        // No binding frees room, so a pod fails if one like it just has.
        let is_hopeless = !pod.is_daemon() && failed.iter().any(is_like);
        if !place(world, pod, if is_hopeless { &mut [] } else { &mut hosts }) && !is_hopeless && !pod.is_daemon() {
            failed.push(pod);
        }
    }
}

/// Returns whether the pod was bound.
fn place(world: &mut World, pod: &Object, hosts: &mut [Host]) -> bool {
    let request = pod.amounts();
    let target = daemon_sets::target(pod);
    let allowed = hosts.iter_mut().filter(|host| target.is_none_or(|name| name == host.node.name()));
    let best = allowed.filter(|host| host.takes(pod, request)).max_by_key(|host| {
        let is_preferred = host.node.taints().iter().all(|taint| tolerates(pod, taint));
        let score = host.allocatable.free_percent(host.used + request);
        (is_preferred, score, world.delays.number(0..=1000))
    });
    let is_bound = best.is_some();
    if !is_bound && !pod.condition("PodScheduled").is_null() {
        return false;
    }
    world.api.edit(pod, |json| match best {
        Some(host) => {
            host.add(pod);
            json["spec"]["nodeName"] = host.node.name().into();
            set_condition(json, "PodScheduled", "True", "");
        }
        None => set_condition(json, "PodScheduled", "False", "Unschedulable"),
    });
    is_bound
}
