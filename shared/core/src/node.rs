//! What several decisions ask of a Node.

use k8s_openapi::api::core::v1::{Node, NodeCondition};

pub(crate) fn provider_id(node: &Node) -> Option<&str> {
    node.spec.as_ref()?.provider_id.as_deref().filter(|id| !id.is_empty())
}

pub(crate) fn readiness(node: &Node) -> Option<&NodeCondition> {
    node.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")
}

pub(crate) fn is_ready(node: &Node) -> bool {
    readiness(node).is_some_and(|ready| ready.status == "True")
}

/// The UIDs of the NodeClaims that own it.
pub(crate) fn owning_claims(node: &Node) -> impl Iterator<Item = &str> {
    let owners = node.metadata.owner_references.iter().flatten();
    owners.filter(|owner| owner.kind == "NodeClaim").map(|owner| owner.uid.as_str())
}
