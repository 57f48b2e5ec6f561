//! How much it matters that a pod is disturbed.

use k8s_openapi::api::core::v1::Pod;

use crate::api::annotations::DISRUPTION_COST;

const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// One for an ordinary pod, and between -10 and 10 for any.
pub(crate) fn disruption_cost(pod: &Pod) -> f64 {
    let stated = |key| pod.metadata.annotations.as_ref()?.get(key)?.trim().parse().ok().filter(|it: &f64| !it.is_nan());
    let stated = stated(DISRUPTION_COST).or_else(|| stated(DELETION_COST)).unwrap_or_default();
    (1.0 + stated / f64::from(1 << 27) + f64::from(priority(pod)) / f64::from(1 << 25)).clamp(-10.0, 10.0)
}

pub fn priority(pod: &Pod) -> i32 {
    pod.spec.as_ref().and_then(|spec| spec.priority).unwrap_or_default()
}
