//! Dynamic resource allocation (DRA): which devices nodes have, and how many pods' ResourceClaims they can serve.
//!
//! The planner counts resources, so claims become resources whose names no real one can have. Pods with equal claims
//! share a [`Demand`], and each takes one of a resource of which a node has as many as kube-scheduler could allocate
//! there. Different demands compete for the same devices through a further resource for each driver.

mod allocator;
mod demand;
mod inventory;
mod predicted;
mod selectors;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::api::resource::v1::{DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice};

pub(crate) use self::demand::{Claim, Demand, room_in};
pub(crate) use self::inventory::{Inventories, Inventory};
pub(crate) use self::predicted::EFA_DRIVER;
pub(crate) use self::selectors::Matcher;
use crate::api::{NodeClaim, annotations};
use crate::catalog::InstanceType;
use crate::resources::Resources;

/// Every made-up name begins with it.
const PREFIX: &str = "devices ";
/// With the names of a demand's claims.
const FOR_CLAIMS: &str = "devices for ";
/// With a driver's name: its free devices, in the parts of a device that a demand takes.
const OF_DRIVER: &str = "devices of ";
/// With a driver's name. A demand for all its devices takes the whole, and any other demand a little.
const ALL_OF_DRIVER: &str = "devices all of ";
/// With a driver's name: the node has the driver. No pod requests it.
const HAS_DRIVER: &str = "devices from ";

#[derive(Clone, Debug, Default)]
pub struct Devices {
    pub classes: Vec<DeviceClass>,
    pub slices: Vec<ResourceSlice>,
    pub claims: Vec<ResourceClaim>,
    pub templates: Vec<ResourceClaimTemplate>,
    /// These two are set once the pods' claims are resolved.
    pub(crate) demands: Vec<Demand>,
    /// By node class and instance type, what a running node would have if it ran only DaemonSets.
    pub(crate) observed: HashMap<[String; 2], Inventory>,
}

impl Devices {
    pub fn are_requested(&self) -> bool {
        !self.demands.is_empty()
    }

    /// Adds to each type's allocatable the devices that a new node of the class is expected to have.
    pub fn add_to_types(&self, class: &str, types: &mut [InstanceType]) {
        let mut matcher = Matcher::default();
        for each in types.iter_mut().filter(|_| self.are_requested()) {
            let mut inventory = self.observed.get(&[class.into(), each.name.to_string()]).cloned().unwrap_or_default();
            predicted::complete(&mut inventory, each);
            if !inventory.devices.is_empty() {
                *Arc::make_mut(&mut each.allocatable) += &room_in(&inventory, &self.demands, &mut matcher);
            }
        }
    }
}

/// The extended resources by which a pod can ask for the class's devices without a claim.
pub fn extended_resources(class: &DeviceClass) -> impl Iterator<Item = String> + use<> {
    let implicit = class.metadata.name.as_ref().map(|name| format!("deviceclass.resource.kubernetes.io/{name}"));
    implicit.into_iter().chain(class.spec.extended_resource_name.clone())
}

/// The drivers that have devices on the node, and the extended resources that those serve.
pub fn published_on(
    node: &str,
    classes: &[DeviceClass],
    slices: &[ResourceSlice],
) -> (BTreeSet<String>, BTreeSet<String>) {
    let own = slices.iter().filter(|slice| slice.spec.node_name.as_deref().is_none_or(|name| name == node));
    let (inventory, matcher) = (Inventories::of(own).by_node.remove(node).unwrap_or_default(), &mut Matcher::default());
    let is_served =
        |class: &&_| Claim::for_one_of(class, matcher).is_ok_and(|it| it.copies_in(&inventory, matcher) > 0);
    let served = classes.iter().filter(|_| !inventory.devices.is_empty()).filter(is_served);
    (inventory.drivers().into_iter().map(Into::into).collect(), served.flat_map(extended_resources).collect())
}

/// Whether the resource stands for devices, and so means nothing to Kubernetes.
pub fn is_made_up(resource: &str) -> bool {
    resource.starts_with(PREFIX)
}

pub fn without_made_up(resources: &Resources) -> Resources {
    resources.iter().filter(|(name, _)| !is_made_up(name)).collect()
}

/// The names of the claims that a pod with these requests needs devices for.
pub fn claims_in(requests: &Resources) -> Option<&str> {
    requests.iter().find_map(|(name, _)| name.strip_prefix(FOR_CLAIMS))
}

/// The drivers of a node with this allocatable.
pub fn drivers_in(allocatable: &Resources) -> impl Iterator<Item = &str> {
    allocatable.iter().filter_map(|(name, _)| name.strip_prefix(HAS_DRIVER))
}

/// Whether pods with these requests may take the driver's devices.
pub fn uses_driver(requests: &Resources, driver: &str) -> bool {
    requests.contains(&format!("{ALL_OF_DRIVER}{driver}"))
}

/// The drivers whose devices the claim's node was launched for.
pub fn requested_drivers(claim: &NodeClaim) -> impl Iterator<Item = &str> {
    let names = claim.annotation(annotations::REQUESTED_DRA_DRIVERS).unwrap_or_default().split(',');
    names.map(str::trim).filter(|name| !name.is_empty())
}

/// The largest share of any driver's devices that the requests take.
pub fn share_of(requests: &Resources, allocatable: &Resources) -> f64 {
    let counted = requests.iter().filter(|(name, _)| name.starts_with(OF_DRIVER) || name.starts_with(ALL_OF_DRIVER));
    counted.map(|(name, amount)| amount.as_f64() / allocatable.get(name).max(amount).as_f64()).fold(0.0, f64::max)
}
