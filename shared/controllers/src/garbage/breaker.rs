//! The circuit breaker of garbage collection.
//!
//! When many machines lack a claim at once, the claims were probably lost and the machines are still needed. Their
//! nodes are then quarantined: left running until a user restores the claims or releases the nodes.

use jiff::Timestamp;
use joiner_core::api::Event;
use joiner_core::keys::{self, COLLECT};
use joiner_core::snapshot::{Labels, NodeRecord};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;

const QUARANTINED: &str = "held";
const A_FEW: usize = 3;

/// A launch can leak an instance, so a few of those are no sign of lost claims.
pub(super) fn too_many_instances(unclaimed: usize, total: usize) -> bool {
    unclaimed > A_FEW && unclaimed * 5 > total
}

/// A registered node had a claim once, so it is hardly ever a leak.
pub(super) fn too_many_nodes(unclaimed: usize, total: usize) -> bool {
    unclaimed > A_FEW || (unclaimed > 1 && unclaimed * 5 > total)
}

pub(crate) fn quarantine_event(node: &Node, cause: &str) -> Event {
    Event::warning(node, "GarbageCollectionHalted", quarantine_message(cause))
}

pub(crate) fn quarantine_message(cause: &str) -> String {
    format!("{cause}, so it is left running. Restore its claim, or annotate it with {COLLECT}=true to have it replaced")
}

/// Keeps the node until it is released or has a claim again, however the cluster changes.
pub(crate) fn quarantine(node: &mut Node) {
    node.annotations_mut().insert(keys::UNCLAIMED.into(), QUARANTINED.into());
}

pub(super) fn note_unclaimed(node: &mut Node, now: Timestamp) {
    node.annotations_mut().insert(keys::UNCLAIMED.into(), format!("{now:.0}"));
}

pub(super) fn forget(node: &mut Node) {
    node.annotations_mut().remove(keys::UNCLAIMED);
}

pub(super) fn is_noted(node: &Node) -> bool {
    node.annotations().contains_key(keys::UNCLAIMED)
}

pub(super) fn unclaimed_since(node: &Node) -> Option<Timestamp> {
    node.annotations().get(keys::UNCLAIMED)?.parse().ok()
}

/// A value that is not a readable time also counts as a quarantine.
pub(super) fn is_quarantined(annotations: &Labels) -> bool {
    annotations.get(keys::UNCLAIMED).is_some_and(|value| value.parse::<Timestamp>().is_err())
}

pub(crate) fn is_released(annotations: &Labels) -> bool {
    annotations.get(keys::COLLECT).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

pub(crate) fn is_noted_as_unclaimed(node: &NodeRecord) -> bool {
    node.annotations.contains_key(keys::UNCLAIMED)
}

pub(crate) fn is_quarantined_unreleased(node: &NodeRecord) -> bool {
    is_quarantined(&node.annotations) && !is_released(&node.annotations)
}
