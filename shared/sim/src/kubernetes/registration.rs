//! From a launched instance to a Ready node. Labels and taints come from the user data, as on Amazon Linux 2023.

use serde_json::{Value, json};

use super::kubelet::{is_alive, once};
use super::{set_condition, set_taint};
use crate::api::{Kind, items, merge, text};
use crate::aws::{Instance, REGION, zone_id};
use crate::world::{self, World};

const UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";

pub(crate) fn boot(world: &mut World, id: &str) {
    let (id, delay) = (id.to_owned(), world.delays.seconds(15..=40));
    once(delay, id.clone(), |world| !world.behaviour.never_register, move |world| register(world, &id));
}

fn register(world: &mut World, id: &str) {
    let instance = world.ec2.instances[id].clone();
    let node = match new_node(&instance).map(|node| world.api.create(Kind::Node, node)) {
        Some(Ok(node)) => node,
        refusal => return world.checker.breach(format_args!("{id} cannot join with its user data: {refusal:?}")),
    };
    // The cloud controller's write is a separate one, so that it races with Joiner's.
    let initialized = node.clone();
    world::after(world.delays.millis(50..=1000), move |world| {
        world.api.edit(&initialized, |json| {
            let labels = json!({
                "node.kubernetes.io/instance-type": instance.instance_type(),
                "topology.kubernetes.io/region": REGION,
                "topology.kubernetes.io/zone": instance.zone,
                "topology.k8s.aws/zone-id": zone_id(&instance.zone),
            });
            merge(&mut json["metadata"]["labels"], &labels);
            set_taint(json, UNINITIALIZED, "NoSchedule", false);
        });
    });
    once(
        world.delays.seconds(3..=15),
        id.to_owned(),
        |world| !world.behaviour.never_ready,
        move |world| {
            if is_alive(world, &node) {
                world.api.edit(&node, |json| set_condition(json, "Ready", "True", "KubeletReady"));
            }
        },
    );
}

fn new_node(instance: &Instance) -> Option<Value> {
    let config: Value =
        serde_json::from_str(instance.user_data.lines().rfind(|line| line.contains("\"NodeConfig\""))?).ok()?;
    let (kubelet, name) = (&config["spec"]["kubelet"], instance.node_name());
    let mut labels =
        json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"});
    let flag = items(&kubelet["flags"]).iter().find_map(|flag| text(flag).strip_prefix("--node-labels="))?;
    for (key, value) in flag.trim_matches('"').split(',').filter_map(|label| label.split_once('=')) {
        labels[key] = value.into();
    }
    let mut node = json!({
        "metadata": {"name": name, "labels": labels},
        "spec": {
            "providerID": format!("aws:///{}/{}", instance.zone, instance.id),
            "taints": kubelet["config"]["registerWithTaints"],
        },
        "status": resources(instance, kubelet["config"]["maxPods"].as_u64()?),
    });
    set_taint(&mut node, UNINITIALIZED, "NoSchedule", true);
    set_taint(&mut node, "node.kubernetes.io/not-ready", "NoSchedule", true);
    set_condition(&mut node, "Ready", "False", "KubeletNotReady");
    Some(node)
}

/// By the image's own rules, so that it checks Joiner's estimate.
fn resources(instance: &Instance, pods: u64) -> Value {
    let cores = u64::from(instance.hardware.vcpus);
    let reserved_millicores = [60, 10, 5, 5].iter().take(cores as usize).sum::<u64>() + cores.saturating_sub(4) * 5 / 2;
    // Firmware and the kernel keep some memory.
    let memory_mib = u64::from(instance.hardware.memory_mib) * 96 / 100;
    let (reserved_mib, eviction_mib) = (255 + 11 * pods, 100);
    let list = |millicores: u64, mib: u64, storage_gib: u64| {
        json!({
            "cpu": format!("{millicores}m"),
            "memory": format!("{mib}Mi"),
            "ephemeral-storage": format!("{storage_gib}Gi"),
            "pods": pods.to_string(),
        })
    };
    json!({
        "capacity": list(cores * 1000, memory_mib, instance.volume_gib),
        "allocatable": list(cores * 1000 - reserved_millicores, memory_mib - reserved_mib - eviction_mib, instance.volume_gib * 9 / 10 - 1),
    })
}
