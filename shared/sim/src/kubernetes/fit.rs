//! Whether taints or anti-affinity keep a pod off a node.

use serde_json::Value;

use crate::api::{Object, items, selects, text};

/// `pod` may also be a pod template.
pub(crate) fn tolerates(pod: &Value, taint: &Value) -> bool {
    items(&pod["spec"]["tolerations"]).iter().any(|toleration| {
        let agrees = |field| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
        agrees("key")
            && agrees("effect")
            && (toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]))
    })
}

/// Whether a taint keeps the pod off the node.
pub(super) fn is_repelled(pod: &Value, node: &Object) -> bool {
    node.taints().iter().any(|taint| taint["effect"] != "PreferNoSchedule" && !tolerates(pod, taint))
}

/// Whether either pod refuses to share a node with the other.
pub(crate) fn is_apart_from(pod: &Object, other: &Object) -> bool {
    let refuses = |pod: &Object, other: &Object| {
        let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        items(terms).iter().any(|term| pod.namespace() == other.namespace() && selects(&term["labelSelector"], other))
    };
    refuses(pod, other) || refuses(other, pod)
}
