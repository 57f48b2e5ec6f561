//! Extended resources. A device plugin adds its own to the node's allocatable. One that a DeviceClass maps to a driver of
//! dynamic resource allocation (DRA) never shows there: the driver publishes ResourceSlices instead.

use std::collections::BTreeSet;

use joiner_core::api::NodeClaim;
use joiner_core::quantity::Quantity;
use joiner_core::{devices, keys};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceSlice};
use kube_core::ResourceExt;

use super::{Pass, reason};

/// The resources that the claim's pods request and that the node's allocatable lacks.
fn unregistered_resources<'a>(claim: &'a NodeClaim, node: &'a Node) -> impl Iterator<Item = &'a str> {
    let allocatable = |name: &str| Quantity::try_from(node.status.as_ref()?.allocatable.as_ref()?.get(name)?).ok();
    let requested = claim.spec.resources.requests.iter().filter(|(_, amount)| !amount.is_zero());
    requested.map(|(name, _)| name).filter(move |name| allocatable(name).is_none_or(Quantity::is_zero))
}

/// What the slices publish for one node.
#[derive(Clone, Debug, Default)]
pub struct Published {
    pub drivers: BTreeSet<String>,
    pub extended_resources: BTreeSet<String>,
}

impl Published {
    pub fn on(node: &Node, classes: &[DeviceClass], slices: &[ResourceSlice]) -> Self {
        let (drivers, extended_resources) = devices::published_on(&node.name_any(), classes, slices);
        Self { drivers, extended_resources }
    }

    /// The first resource or driver that the claim's pods need and the node lacks.
    pub fn lacking<'a>(&self, claim: &'a NodeClaim, node: &'a Node) -> Option<&'a str> {
        let resources = unregistered_resources(claim, node).filter(|name| !self.extended_resources.contains(*name));
        resources.chain(devices::requested_drivers(claim).filter(|driver| !self.drivers.contains(*driver))).next()
    }
}

/// Records the resources on the claim. The planner would otherwise take the node to have no devices.
pub(super) fn record(pass: &mut Pass, node: &Node) {
    let names = unregistered_resources(&pass.claim, node).collect::<Vec<_>>().join(",");
    if !names.is_empty() {
        pass.annotate(keys::DRA_RESOURCES, names, reason::INITIALIZING);
    }
}
