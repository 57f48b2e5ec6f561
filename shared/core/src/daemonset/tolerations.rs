//! The tolerations that every daemon pod gets.

use k8s_openapi::api::core::v1::{PodSpec, Toleration};

use crate::api::taints::{NO_EXECUTE, NO_SCHEDULE};

const ALWAYS: [(&str, &str); 6] = [
    ("node.kubernetes.io/not-ready", NO_EXECUTE),
    ("node.kubernetes.io/unreachable", NO_EXECUTE),
    ("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    ("node.kubernetes.io/unschedulable", NO_SCHEDULE),
];
const ON_HOST_NETWORK: (&str, &str) = ("node.kubernetes.io/network-unavailable", NO_SCHEDULE);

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
