//! What several decisions ask of a Node.

use std::borrow::Cow;

use k8s_openapi::api::core::v1::{Node, NodeCondition, Taint};

use crate::api::NodeClaim;
use crate::api::taints::{self, NO_EXECUTE, NO_SCHEDULE};
use crate::resources::Resources;
use crate::{devices, keys};

pub fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

pub fn readiness(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

pub fn is_ready(node: &Node) -> bool {
    readiness(node).is_some_and(|ready| ready.status == "True")
}

/// The UIDs of the NodeClaims that own it.
pub fn owning_claims(node: &Node) -> impl Iterator<Item = &str> {
    let owners = node.metadata.owner_references.iter().flatten();
    owners.filter(|owner| owner.kind == "NodeClaim").map(|owner| owner.uid.as_str())
}

/// Whether the taint is one that Kubernetes or Joiner puts on a starting node and takes off again.
pub fn is_temporary_taint(taint: &Taint) -> bool {
    taint.key.starts_with("readiness.k8s.io/")
        || matches!(
            (taint.key.as_str(), taint.effect.as_str()),
            ("node.kubernetes.io/not-ready", NO_SCHEDULE | NO_EXECUTE)
                | ("node.kubernetes.io/unreachable", NO_SCHEDULE)
                | ("node.cloudprovider.kubernetes.io/uninitialized", NO_SCHEDULE)
                | (taints::UNREGISTERED, NO_EXECUTE)
        )
}

/// A node's allocatable, with what it has through DRA in the amounts of its instance type.
pub fn with_dra_resources<'a>(allocatable: &'a Resources, claim: Option<&NodeClaim>) -> Cow<'a, Resources> {
    let mut all = Cow::Borrowed(allocatable);
    // Where the ResourceSlices were read, they give the true amounts.
    let claim = claim.filter(|_| devices::drivers_in(allocatable).next().is_none());
    if let Some((claim, names)) = claim.and_then(|claim| Some((claim, claim.annotation(keys::DRA_RESOURCES)?))) {
        for name in names.split(',').filter(|name| allocatable.get(name).is_zero()) {
            all.to_mut().set(name, claim.status.allocatable.get(name));
        }
    }
    all
}
