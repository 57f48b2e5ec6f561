//! The rest of Kubernetes: its controllers, the scheduler and the kubelets. Each acts a moment after a change.

mod daemon_sets;
mod disruption_budgets;
mod fit;
mod garbage;
mod kubelet;
mod node_lifecycle;
mod registration;
mod scheduler;
mod workloads;

use serde_json::{Value, json};

pub(crate) use self::daemon_sets::target as daemon_target;
pub(crate) use self::fit::{is_apart_from, tolerates};
pub(crate) use self::kubelet::resume as kubelet_resumed;
pub(crate) use self::node_lifecycle::{instance_ended, kubelet_stopped};
pub(crate) use self::registration::boot;
use crate::api::{Change, Object, items};
use crate::clock;
use crate::world::World;

/// How nodes misbehave. A change holds for each node and pod that has yet to take the step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Behaviour {
    pub never_register: bool,
    pub never_ready: bool,
    /// As with an image that cannot be pulled.
    pub pods_never_start: bool,
    pub journal_is_down: bool,
}

pub(crate) fn react(world: &mut World, change: &Change) {
    garbage::react(world, change);
    workloads::react(world, change);
    daemon_sets::react(world, change);
    disruption_budgets::react(world, change);
    scheduler::react(world, change);
    kubelet::react(world, change);
    node_lifecycle::react(world, change);
}

fn set_condition(object: &mut Value, name: &str, status: &str, reason: &str) {
    let mut conditions = items(&object["status"]["conditions"]).to_vec();
    if !conditions.iter().any(|it| it["type"] == name && it["status"] == status) {
        conditions.retain(|it| it["type"] != name);
        let time = clock::text(clock::now());
        conditions.push(json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": time}));
        object["status"]["conditions"] = conditions.into();
    }
}

fn set_taint(node: &mut Value, key: &str, effect: &str, is_wanted: bool) {
    let mut taints = items(&node["spec"]["taints"]).to_vec();
    let is_it = |taint: &Value| taint["key"] == key && taint["effect"] == effect;
    if taints.iter().any(is_it) != is_wanted {
        taints.retain(|taint| !is_it(taint));
        taints.extend(is_wanted.then(|| json!({"key": key, "effect": effect})));
        node["spec"]["taints"] = taints.into();
    }
}

/// An object that `owner` manages, to be named after it.
fn owned_by(owner: &Object, mut object: Value) -> Value {
    let metadata = &mut object["metadata"];
    metadata["namespace"] = owner.namespace().into();
    metadata["generateName"] = format!("{}-", owner.name()).into();
    metadata["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner.name(), "uid": owner.uid(),
        "controller": true, "blockOwnerDeletion": true,
    }]);
    object
}
