//! A pod's readiness and grace period.

use k8s_openapi::api::core::v1::Pod;

use super::is_pending;

const DEFAULT_GRACE_SECONDS: i64 = 30;

/// A pod that no kubelet has reported on, as in a manifest, counts as ready.
pub fn is_unready(pod: &Pod) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    is_pending(pod) || conditions.any(|it| it.type_ == "Ready" && it.status != "True")
}

pub fn grace_seconds(pod: &Pod) -> u32 {
    let seconds = pod.spec.as_ref().and_then(|spec| spec.termination_grace_period_seconds);
    u32::try_from(seconds.unwrap_or(DEFAULT_GRACE_SECONDS).max(0)).unwrap_or(u32::MAX)
}
