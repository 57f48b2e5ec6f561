//! What a pod takes from a node, counted as kube-scheduler counts it.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, ResourceRequirements};

use super::predicates::has_condition;
use crate::quantity::Quantity;
use crate::resources::{CPU, MEMORY, PODS, ResourceError, Resources};

const HUGE_PAGES_PREFIX: &str = "hugepages-";

/// The pod's effective requests, with its one `pods`. Limits are not read: a pod made from a template needs
/// [`default_requests_to_limits`] first.
pub fn requests(pod: &Pod) -> Result<Resources, ResourceError> {
    let mut total = Resources::new();
    if let Some(spec) = &pod.spec {
        total = containers_peak(pod, spec)?;
        for (name, quantity) in requested(spec.resources.as_ref())?.iter().filter(|(name, _)| is_pod_level(name)) {
            total.set(name, quantity);
        }
        total += &Resources::from_api(spec.overhead.as_ref())?;
    }
    total.set(PODS, Quantity::from_units(1));
    Ok(total)
}

/// Fills in missing requests as the API server does for pods, but not for templates. An explicit zero stays.
pub fn default_requests_to_limits(spec: &mut PodSpec) {
    let mut requested_by_containers = Vec::new();
    for container in spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten()) {
        let Some(resources) = &mut container.resources else { continue };
        copy_limits(resources, |_| true);
        requested_by_containers.extend(resources.requests.iter().flatten().map(|(name, _)| name.as_str()));
    }
    // Where containers ask for CPU or memory, their sum is the pod's request, whatever the pod's limit.
    if let Some(resources) = &mut spec.resources {
        copy_limits(resources, |name| match name {
            CPU | MEMORY => !requested_by_containers.contains(&name),
            _ => name.starts_with(HUGE_PAGES_PREFIX),
        });
    }
}

fn copy_limits(resources: &mut ResourceRequirements, applies: impl Fn(&str) -> bool) {
    for (name, limit) in resources.limits.iter().flatten().filter(|(name, _)| applies(name)) {
        resources.requests.get_or_insert_default().entry(name.clone()).or_insert_with(|| limit.clone());
    }
}

/// The most that the containers hold at any one time, during start-up or after it.
fn containers_peak(pod: &Pod, spec: &PodSpec) -> Result<Resources, ResourceError> {
    let mut running = Resources::new();
    let mut peak = Resources::new();
    for container in spec.init_containers.iter().flatten() {
        if container.restart_policy.as_deref() == Some("Always") {
            running += &held(pod, container)?;
        } else {
            let mut during = requested(container.resources.as_ref())?;
            during += &running;
            peak.raise_to(&during);
        }
    }
    for container in &spec.containers {
        running += &held(pod, container)?;
    }
    peak.raise_to(&running);
    Ok(peak)
}

/// During a resize in place, a container holds the greatest of its old and its new size.
fn held(pod: &Pod, container: &Container) -> Result<Resources, ResourceError> {
    let lists = pod.status.iter().flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    let status = lists.flatten().flatten().find(|status| status.name == container.name && status.resources.is_some());
    let Some(status) = status else { return requested(container.resources.as_ref()) };

    let mut held = requested(status.resources.as_ref())?;
    held.raise_to(&Resources::from_api(status.allocated_resources.as_ref())?);
    if !has_condition(pod, "PodResizePending", "Infeasible") {
        held.raise_to(&requested(container.resources.as_ref())?);
    }
    Ok(held)
}

fn requested(resources: Option<&ResourceRequirements>) -> Result<Resources, ResourceError> {
    Resources::from_api(resources.and_then(|resources| resources.requests.as_ref()))
}

fn is_pod_level(name: &str) -> bool {
    name == CPU || name == MEMORY || name.starts_with(HUGE_PAGES_PREFIX)
}
