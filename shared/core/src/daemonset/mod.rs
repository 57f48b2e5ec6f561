//! The DaemonSet controller's rules, by which Joiner predicts the pods that a new node will get.

mod node_affinity;
mod semantic;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, NodeSelector, Pod, PodSpec, Toleration};

pub use self::semantic::{selectors_eq, semantic_eq};
use crate::api::taints::{NO_EXECUTE, NO_SCHEDULE};
use crate::pod;

const ALWAYS: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", NO_EXECUTE),
    ("node.kubernetes.io/unreachable", NO_EXECUTE),
    ("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/unschedulable", NO_SCHEDULE),
];
const ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", NO_SCHEDULE);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    /// Whether a pod should be started on the node.
    pub should_run: bool,
    /// Whether a pod that is already on the node may keep running.
    pub should_continue_running: bool,
}

/// The pod that the controller would make for the node, without a name or an owner.
pub fn new_pod(daemon_set: &DaemonSet, node_name: &str) -> Pod {
    let mut pod = template_pod(daemon_set);
    pod.spec.get_or_insert_default().node_name = Some(node_name.to_owned());
    pod
}

/// Whether the DaemonSet belongs on the node. Resources and `PreferNoSchedule` taints play no part.
pub fn node_should_run_daemon_pod(node: &Node, daemon_set: &DaemonSet) -> Placement {
    let spec = template_pod(daemon_set).spec.unwrap_or_default();
    let tolerations = spec.tolerations.as_deref().unwrap_or_default();
    let repelled_by = |effect: &str| {
        let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        taints.any(|taint| taint.effect == effect && !pod::tolerates(tolerations, taint))
    };
    let should_continue_running = node_affinity::selects(&spec, node) && !repelled_by(NO_EXECUTE);
    Placement { should_run: should_continue_running && !repelled_by(NO_SCHEDULE), should_continue_running }
}

/// The pod to expect on a node that does not exist yet.
///
/// The newest live pod is the better guide, since it shows what admission adds, such as sidecars and default
/// requests. But the controller has pinned it to its own node, so the template says where the pod may run. Its
/// status describes that node alone, and is dropped.
pub fn representative_pod(daemon_set: &DaemonSet, newest: Option<&Pod>) -> Pod {
    let mut pod = template_pod(daemon_set);
    let mut spec = pod.spec.take().unwrap_or_default();
    if let Some(Pod { metadata, spec: Some(live), .. }) = newest {
        let required = required_affinity(&spec).cloned();
        spec = PodSpec { node_name: spec.node_name, ..live.clone() };
        let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
        affinity.required_during_scheduling_ignored_during_execution = required;
        add_or_update_daemon_pod_tolerations(&mut spec);
        pod.metadata = metadata.clone();
    }
    pod::default_requests_to_limits(&mut spec);
    Pod { spec: Some(spec), ..pod }
}

fn template_pod(daemon_set: &DaemonSet) -> Pod {
    let template = daemon_set.spec.as_ref().map(|spec| spec.template.clone()).unwrap_or_default();
    let (mut metadata, mut spec) = (template.metadata.unwrap_or_default(), template.spec.unwrap_or_default());
    metadata.namespace = daemon_set.metadata.namespace.clone();
    add_or_update_daemon_pod_tolerations(&mut spec);
    Pod { metadata, spec: Some(spec), status: None }
}

fn required_affinity(spec: &PodSpec) -> Option<&NodeSelector> {
    spec.affinity.as_ref()?.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
}

/// Appends the toleration, or replaces those that differ from it only in `tolerationSeconds`. Returns whether the
/// spec changed.
pub fn add_or_update_toleration_in_pod_spec(spec: &mut PodSpec, toleration: &Toleration) -> bool {
    let tolerations = spec.tolerations.get_or_insert_default();
    let matching: Vec<_> = tolerations.iter_mut().filter(|old| identity(old) == identity(toleration)).collect();
    if matching.iter().any(|old| old.toleration_seconds == toleration.toleration_seconds) {
        return false;
    }
    if matching.is_empty() {
        tolerations.push(toleration.clone());
    } else {
        matching.into_iter().for_each(|old| old.clone_from(toleration));
    }
    true
}

/// Lets a daemon pod start and keep running on a node that is unready, cordoned or under pressure.
pub fn add_or_update_daemon_pod_tolerations(spec: &mut PodSpec) {
    let on_host_network = (spec.host_network == Some(true)).then_some(ON_HOST_NETWORK);
    for (key, effect) in ALWAYS.into_iter().chain(on_host_network) {
        let toleration = Toleration {
            key: Some(key.into()),
            operator: Some("Exists".into()),
            effect: Some(effect.into()),
            ..Toleration::default()
        };
        add_or_update_toleration_in_pod_spec(spec, &toleration);
    }
}

fn identity(toleration: &Toleration) -> [&str; 4] {
    [&toleration.key, &toleration.operator, &toleration.value, &toleration.effect]
        .map(|field| field.as_deref().unwrap_or_default())
}

#[cfg(test)]
mod tests;
