//! The DaemonSet controller. It makes no pod for a node whose taints that pod would not tolerate.

use serde_json::json;

use super::fit::is_repelled;
use super::owned_by;
use crate::api::{Change, Kind, Object, has_labels, items};
use crate::clock::seconds;
use crate::world::{self, World};

const TARGET: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
/// The controller adds these tolerations to every pod.
const TOLERATED: [(&str, &str); 3] =
    [("not-ready", "NoExecute"), ("unreachable", "NoExecute"), ("unschedulable", "NoSchedule")];

/// The node that a DaemonSet made the pod for.
pub(crate) fn target(pod: &Object) -> Option<&str> {
    pod.pointer(TARGET)?.as_str()
}

pub(super) fn react(world: &mut World, change: &Change) {
    let nodes = match change.object.kind() {
        Kind::Node => vec![change.object.name().to_owned()],
        Kind::Pod if change.is_gone => target(&change.object).map(str::to_owned).into_iter().collect(),
        Kind::DaemonSet => world.api.all(Kind::Node).map(|node| node.name().to_owned()).collect(),
        _ => return,
    };
    nodes.into_iter().for_each(|node| enqueue(world, node));
}

fn enqueue(world: &mut World, node: String) {
    world.enqueue(format!("daemons of {node}"), move |world| reconcile(world, &node));
}

fn reconcile(world: &mut World, name: &str) {
    let unbound: Vec<_> = world.api.unbound_pods().filter(|pod| target(pod) == Some(name)).cloned().collect();
    let Some(node) = world.api.get(Kind::Node, name).cloned() else {
        return unbound.iter().for_each(|pod| world.api.remove(pod, None));
    };
    for set in Vec::from_iter(world.api.all(Kind::DaemonSet).cloned()) {
        let is_its = |pod: &Object| pod.owners().iter().any(|owner| owner["uid"] == set.uid());
        if world.api.pods_on(name).chain(&unbound).any(is_its) {
            continue;
        }
        let mut pod = set["spec"]["template"].clone();
        let added = TOLERATED.map(
            |(key, effect)| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": effect}),
        );
        pod["spec"]["tolerations"] = [items(&pod["spec"]["tolerations"]), &added].concat().into();
        if is_repelled(&pod, &node) || !has_labels(&node, &pod["spec"]["nodeSelector"]) {
            continue;
        }
        let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]});
        pod["spec"]["affinity"]["nodeAffinity"] =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
        pod["metadata"]["labels"]["pod-template-generation"] = "1".into();
        if world.api.create(Kind::Pod, owned_by(&set, pod)).is_err() {
            let name = name.to_owned();
            return world::after(seconds(15), move |world| enqueue(world, name));
        }
    }
}
