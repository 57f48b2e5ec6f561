//! Questions about a single pod: its state, what it tolerates and what it asks for.

mod deletion_cost;
mod predicates;
mod protection;
mod requests;

use std::collections::BTreeSet;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodSpec, Taint, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

pub use self::deletion_cost::DeletionCost;
pub use self::predicates::*;
pub use self::protection::*;
pub use self::requests::{default_requests_to_limits, requests};
use crate::api::annotations::{DISRUPTION_COST, POD_DELETION_COST};
use crate::api::taints::NO_SCHEDULE;

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// One for an ordinary pod, and between -10 and 10 for any.
pub(crate) fn disruption_cost(pod: &Pod) -> f64 {
    let stated = |key| pod.metadata.annotations.as_ref()?.get(key)?.trim().parse().ok().filter(|it: &f64| !it.is_nan());
    let by_user = stated(POD_DELETION_COST).filter(|_| DeletionCost::of(pod) == DeletionCost::Theirs);
    let stated = stated(DISRUPTION_COST).or(by_user).unwrap_or_default();
    (1.0 + stated / f64::from(1 << 27) + f64::from(priority(pod)) / f64::from(1 << 25)).clamp(-10.0, 10.0)
}

/// Its controller, or else its last owner.
pub fn owner(pod: &Pod) -> Option<&OwnerReference> {
    pod.metadata.owner_references.iter().flatten().max_by_key(|owner| owner.controller == Some(true))
}

/// When the last of its containers began to run. `None` until all have, and after a restart, which hides that time.
pub fn started_at(pod: &Pod) -> Option<Timestamp> {
    let starts = pod.status.as_ref()?.container_statuses.iter().flatten().map(|container| {
        let state = container.state.as_ref().filter(|_| container.restart_count == 0)?;
        let ended = || state.terminated.as_ref()?.started_at.as_ref();
        state.running.as_ref().and_then(|it| it.started_at.as_ref()).or_else(ended).map(|time| time.0)
    });
    starts.collect::<Option<Vec<_>>>()?.into_iter().max()
}

pub fn priority(pod: &Pod) -> i32 {
    pod.spec.as_ref().and_then(|spec| spec.priority).unwrap_or_default()
}

/// A pod that no kubelet has reported on, as in a manifest, counts as ready.
pub fn is_unready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    is_pending(pod) || conditions.any(|it| it.type_ == "Ready" && it.status != "True")
}

pub fn grace_seconds(pod: &Pod) -> u32 {
    let seconds = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
    u32::try_from(seconds.unwrap_or(DEFAULT_GRACE_SECONDS).max(0)).unwrap_or(u32::MAX)
}

/// The names of its PersistentVolumeClaims, those of ephemeral volumes included.
pub fn volume_claims(pod: &Pod) -> impl Iterator<Item = String> {
    let name = pod.metadata.name.as_deref().unwrap_or_default();
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.filter_map(move |volume| match &volume.persistent_volume_claim {
        Some(source) => Some(source.claim_name.clone()),
        None => volume.ephemeral.as_ref().map(|_| format!("{name}-{}", volume.name)),
    })
}

/// EKS runs the ExtendedResourceToleration plugin: a pod that asks for a GPU tolerates the taint of that name.
pub(crate) fn tolerate_extended_resources(spec: &mut PodSpec) {
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    let names = containers.filter_map(|it| it.resources.as_ref()?.requests.as_ref()).flat_map(|all| all.keys());
    let extended: BTreeSet<_> = names.filter(|name| name.contains('/') && !name.contains("kubernetes.io/")).collect();
    for name in extended {
        spec.tolerations.get_or_insert_default().push(Toleration {
            key: Some(name.clone()),
            operator: Some("Exists".into()),
            effect: Some(NO_SCHEDULE.into()),
            ..Toleration::default()
        });
    }
}

/// Whether any of the tolerations covers the taint. `tolerationSeconds` plays no part.
pub fn tolerates(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations.iter().any(|toleration| covers(toleration, taint))
}

fn covers(toleration: &Toleration, taint: &Taint) -> bool {
    let allows = |wanted: &Option<String>, actual: &str| text(wanted).is_empty() || text(wanted) == actual;
    let (actual, wanted) = (text(&taint.value), text(&toleration.value));
    let numbers = || actual.parse::<i64>().ok().zip(wanted.parse::<i64>().ok());
    allows(&toleration.effect, &taint.effect)
        && allows(&toleration.key, &taint.key)
        && match text(&toleration.operator) {
            "Exists" => true,
            "" | "Equal" => actual == wanted,
            "Gt" => numbers().is_some_and(|(actual, wanted)| actual > wanted),
            "Lt" => numbers().is_some_and(|(actual, wanted)| actual < wanted),
            _ => false,
        }
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

#[cfg(test)]
mod tests;
