//! What a pod takes from a node, counted as kube-scheduler counts it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use super::predicates::has_condition;
use crate::quantity::Quantity;
use crate::resources::{CPU, MEMORY, PODS, ResourceError, Resources};

const HUGE_PAGES_PREFIX: &str = "hugepages-";

/// From a status: the resources that are in effect, and those that the kubelet has allocated.
type Granted<'a> = (&'a ResourceRequirements, Option<&'a BTreeMap<String, ApiQuantity>>);

/// The pod's effective requests, with its one `pods`. Limits are not read: a pod made from a template needs
/// [`default_requests_to_limits`] first.
pub fn requests(pod: &Pod) -> Result<Resources, ResourceError> {
    let mut total = Resources::new();
    if let Some(spec) = &pod.spec {
        total = containers_peak(pod, spec)?;
        let wanted = requested(spec.resources.as_ref())?;
        let granted =
            pod.status.as_ref().and_then(|it| Some((it.resources.as_ref()?, it.allocated_resources.as_ref())));
        let effective = requests_during_resize(pod, &wanted, granted.filter(|_| !wanted.is_empty()))?;
        for (name, quantity) in effective.iter().filter(|(name, _)| is_pod_level(name) && wanted.contains(name)) {
            total.set(name, quantity);
        }
        total += &Resources::from_api(spec.overhead.as_ref())?;
    }
    total.set(PODS, Quantity::from_units(1));
    Ok(total)
}

/// Fills in missing requests as the API server does for pods, but not for templates. An explicit zero is kept.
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

/// The most that the containers request at any one time, during start-up or after it.
fn containers_peak(pod: &Pod, spec: &PodSpec) -> Result<Resources, ResourceError> {
    let mut running = Resources::new();
    let mut peak = Resources::new();
    for container in spec.init_containers.iter().flatten() {
        if container.restart_policy.as_deref() == Some("Always") {
            running += &container_requests(pod, container)?;
        } else {
            let mut during = requested(container.resources.as_ref())?;
            during += &running;
            peak.raise_to(&during);
        }
    }
    for container in &spec.containers {
        running += &container_requests(pod, container)?;
    }
    peak.raise_to(&running);
    Ok(peak)
}

fn container_requests(pod: &Pod, container: &Container) -> Result<Resources, ResourceError> {
    let lists = pod.status.iter().flat_map(|status| [&status.container_statuses, &status.init_container_statuses]);
    let status = lists.flatten().flatten().find(|status| status.name == container.name && status.resources.is_some());
    let granted = status.and_then(|it| Some((it.resources.as_ref()?, it.allocated_resources.as_ref())));
    requests_during_resize(pod, &requested(container.resources.as_ref())?, granted)
}

/// During a resize in place, a container or a whole pod counts with the greater of its old and its new size.
fn requests_during_resize(pod: &Pod, wanted: &Resources, granted: Option<Granted>) -> Result<Resources, ResourceError> {
    let Some((in_effect, allocated)) = granted else { return Ok(wanted.clone()) };
    let mut effective = requested(Some(in_effect))?;
    effective.raise_to(&Resources::from_api(allocated)?);
    if !has_condition(pod, "PodResizePending", "Infeasible") {
        effective.raise_to(wanted);
    }
    Ok(effective)
}

fn requested(resources: Option<&ResourceRequirements>) -> Result<Resources, ResourceError> {
    Resources::from_api(resources.and_then(|resources| resources.requests.as_ref()))
}

fn is_pod_level(name: &str) -> bool {
    name == CPU || name == MEMORY || name.starts_with(HUGE_PAGES_PREFIX)
}
