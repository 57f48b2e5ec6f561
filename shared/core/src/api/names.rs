//! The names that Joiner shares with Karpenter. Label keys are in [`crate::labels`].

/// Joiner's name in an object's `managedFields`.
pub const FIELD_MANAGER: &str = "joiner";

pub mod annotations {
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    pub const DO_NOT_REPAIR: &str = "karpenter.sh/do-not-repair";
    pub(crate) const DISRUPTION_COST: &str = "karpenter.sh/disruption-cost";
    pub const NODE_POOL_HASH: &str = "karpenter.sh/nodepool-hash";
    pub const NODE_POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
    pub const NODE_CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
    pub const NODE_CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
    pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
    pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
    pub(crate) const PRICE_OVERLAY_APPLIED: &str = "karpenter.sh/price-overlay-applied";
    pub(crate) const CAPACITY_OVERLAY_APPLIED: &str = "karpenter.sh/capacity-overlay-applied";
    pub(crate) const INSTANCE_PROFILE_NAME: &str = "karpenter.k8s.aws/instance-profile-name";
    pub const POD_DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    pub const REQUESTED_DRA_DRIVERS: &str = "karpenter.sh/requested-dra-drivers";
    pub const PRE_BOOT_ID: &str = "karpenter.sh/reboot-pre-boot-id";
    pub const TAGGED: &str = "karpenter.k8s.aws/tagged";
    pub const CLUSTER_NAME_TAGGED: &str = "compatibility.karpenter.k8s.aws/cluster-name-tagged";
}

/// Keys of EC2 tags.
pub mod tags {
    pub const NAME: &str = "Name";
    pub const EKS_CLUSTER_NAME: &str = "eks:eks-cluster-name";
    pub const NODE_POOL: &str = "karpenter.sh/nodepool";
    pub const NODE_CLAIM: &str = "karpenter.sh/nodeclaim";
    pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
    /// The value of the [`cluster`] tag.
    pub(crate) const OWNED: &str = "owned";

    pub(crate) const CLUSTER_PREFIX: &str = "kubernetes.io/cluster";
    pub(crate) const RESTRICTED: [&str; 4] = [EKS_CLUSTER_NAME, NODE_POOL, NODE_CLAIM, NODE_CLASS];

    /// The key that marks a resource as belonging to the cluster.
    pub fn cluster(name: &str) -> String {
        format!("{CLUSTER_PREFIX}/{name}")
    }

    /// Whether a node class may not set this tag, because ownership is read from it.
    pub(crate) fn is_restricted(key: &str) -> bool {
        key.starts_with(CLUSTER_PREFIX) || RESTRICTED.contains(&key) || key == crate::api::ClassKind::JOINER.key
    }
}

pub mod taints {
    use k8s_openapi::api::core::v1::Taint;

    pub const NO_SCHEDULE: &str = "NoSchedule";
    pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
    pub const NO_EXECUTE: &str = "NoExecute";
    pub(crate) const EFFECTS: [&str; 3] = [NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE];

    pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
    pub const DISRUPTED: &str = "karpenter.sh/disrupted";
    pub const REBOOTING: &str = "karpenter.sh/rebooting";
    /// Kubernetes puts it on a cordoned node.
    pub const CORDONED: &str = "node.kubernetes.io/unschedulable";

    /// On a node from boot until registration.
    pub fn unregistered() -> Taint {
        Taint { key: UNREGISTERED.into(), effect: NO_EXECUTE.into(), ..Taint::default() }
    }

    /// On a node that is being removed.
    pub fn disrupted() -> Taint {
        Taint { key: DISRUPTED.into(), effect: NO_SCHEDULE.into(), ..Taint::default() }
    }

    /// A taint is known by its key and effect, whatever its value.
    pub fn same(a: &Taint, b: &Taint) -> bool {
        a.key == b.key && a.effect == b.effect
    }

    /// `key=value:effect`, as `kubectl` and the kubelet spell it.
    pub fn display(taint: &Taint) -> String {
        match taint.value.as_deref().unwrap_or_default() {
            "" => format!("{}:{}", taint.key, taint.effect),
            value => format!("{}={value}:{}", taint.key, taint.effect),
        }
    }
}
