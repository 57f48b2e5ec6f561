//! The finalizers that Joiner shares with Karpenter.

use kube_core::{Resource, ResourceExt};

/// On NodeClaims and Nodes.
pub const TERMINATION: &str = "karpenter.sh/termination";
/// On an EC2NodeClass.
pub const NODE_CLASS: &str = "karpenter.k8s.aws/termination";

pub fn has_termination(object: &impl Resource) -> bool {
    object.finalizers().iter().any(|name| name == TERMINATION)
}

/// Adds [`TERMINATION`] unless it is there.
pub fn add_termination(object: &mut impl Resource) {
    if !has_termination(object) {
        object.finalizers_mut().push(TERMINATION.into());
    }
}

pub fn remove_termination(object: &mut impl Resource) {
    object.finalizers_mut().retain(|name| name != TERMINATION);
}
