//! Extended resources. A device plugin adds its own to the node's allocatable. One that a DeviceClass maps to a driver of
//! dynamic resource allocation (DRA) never shows there: the driver publishes ResourceSlices instead.

use std::collections::BTreeSet;

use joiner_core::api::NodeClaim;
use joiner_core::keys;
use joiner_core::quantity::Quantity;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceSlice};
use kube_core::ResourceExt;

use super::{Pass, reason};

/// With a DeviceClass's name, an extended resource that every class serves.
const IMPLICIT_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// The resources that the claim's pods request and that the node's allocatable lacks.
pub fn unregistered_resources<'a>(claim: &'a NodeClaim, node: &'a Node) -> impl Iterator<Item = &'a str> {
    let allocatable = |name: &str| Quantity::try_from(node.status.as_ref()?.allocatable.as_ref()?.get(name)?).ok();
    let requested = claim.spec.resources.requests.iter().filter(|(_, amount)| !amount.is_zero());
    requested.map(|(name, _)| name).filter(move |name| allocatable(name).is_none_or(Quantity::is_zero))
}

/// The extended resources that the slices publish for the node.
pub fn dra_resources(node: &Node, classes: &[DeviceClass], slices: &[ResourceSlice]) -> BTreeSet<String> {
    let own = slices.iter().map(|slice| &slice.spec).filter(|spec| spec.node_name == node.metadata.name);
    let drivers: BTreeSet<_> =
        own.filter(|spec| spec.devices.as_ref().is_some_and(|all| !all.is_empty())).map(|it| &it.driver).collect();
    let served = classes.iter().filter(|class| drivers.iter().any(|driver| may_select(class, driver)));
    let names = |it: &DeviceClass| {
        [Some(format!("{IMPLICIT_PREFIX}{}", it.name_any())), it.spec.extended_resource_name.clone()]
    };
    served.flat_map(names).flatten().collect()
}

/// Selectors are CEL, which is not evaluated. But one that tests the driver spells out its name.
fn may_select(class: &DeviceClass, driver: &str) -> bool {
    let expressions = class.spec.selectors.iter().flatten().flat_map(|selector| &selector.cel);
    let mut on_driver = expressions.map(|cel| &cel.expression).filter(|text| text.contains("device.driver"));
    on_driver.all(|text| text.split(['"', '\'']).any(|literal| literal == driver))
}

/// Records the resources on the claim. The planner would otherwise take the node to have no devices.
pub(super) fn record(pass: &mut Pass, node: &Node) {
    let names = unregistered_resources(&pass.claim, node).collect::<Vec<_>>().join(",");
    if !names.is_empty() {
        pass.annotate(keys::DRA_RESOURCES, names, reason::INITIALIZING);
    }
}
