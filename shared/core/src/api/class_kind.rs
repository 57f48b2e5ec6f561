//! Which kind of node class Joiner serves, and so which pools, claims, nodes and instances are its own.
//!
//! Karpenter tells its own from another provider's by the same kind, through a pool's `nodeClassRef`, a node's label and an
//! instance's tag. A process serves one kind all its life, so the choice is made at the start and read like a constant.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::labels;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClassKind {
    pub group: &'static str,
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    /// The label of a node, and the tag of an AWS resource, that names its class.
    pub key: &'static str,
    /// The first step in the path of an instance profile. Karpenter removes the unknown ones under its own.
    pub(crate) profile_path: &'static str,
}

static SERVES_OWN_KIND: AtomicBool = AtomicBool::new(false);

impl ClassKind {
    /// Joiner takes Karpenter's place.
    pub const KARPENTER: Self = Self {
        group: "karpenter.k8s.aws",
        api_version: "karpenter.k8s.aws/v1",
        kind: "EC2NodeClass",
        plural: "ec2nodeclasses",
        key: labels::NODE_CLASS,
        profile_path: "karpenter",
    };
    /// Joiner runs beside another autoscaler. The spec is an EC2NodeClass's.
    pub const JOINER: Self = Self {
        group: "joiner.internal",
        api_version: "joiner.internal/v1",
        kind: "JoinerNodeClass",
        plural: "joinernodeclasses",
        key: "joiner.internal/joinernodeclass",
        profile_path: "joiner",
    };

    pub fn served() -> Self {
        if SERVES_OWN_KIND.load(Ordering::Relaxed) { Self::JOINER } else { Self::KARPENTER }
    }

    /// For the start of a process, before it reads any pool, claim or class.
    pub fn serve(self) {
        SERVES_OWN_KIND.store(self == Self::JOINER, Ordering::Relaxed);
    }

    /// Whether the other pools, and the pods that they could take, are left to another autoscaler.
    pub fn shares_the_cluster(self) -> bool {
        self == Self::JOINER
    }

    pub fn crd_name(self) -> String {
        format!("{}.{}", self.plural, self.group)
    }
}
