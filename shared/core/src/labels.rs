//! Node label keys, and what Karpenter's API allows for each.

/// Declares the keys whose value comes from the instance type or the offering.
macro_rules! well_known {
    ($($(#[$doc:meta])* $name:ident = $key:expr;)*) => {
        $($(#[$doc])* pub const $name: &str = $key;)*

        pub(crate) const WELL_KNOWN: &[&str] = &[$($name),*];

        /// Whether the label gets its value at launch, so that a pod may ask for it without a NodePool naming it.
        pub fn is_well_known(key: &str) -> bool {
            matches!(key, $($name)|*)
        }
    };
}

well_known! {
    NODE_POOL = "karpenter.sh/nodepool";
    CAPACITY_TYPE = "karpenter.sh/capacity-type";
    ARCH = "kubernetes.io/arch";
    OS = "kubernetes.io/os";
    INSTANCE_TYPE = "node.kubernetes.io/instance-type";
    WINDOWS_BUILD = "node.kubernetes.io/windows-build";
    ZONE = "topology.kubernetes.io/zone";
    REGION = "topology.kubernetes.io/region";
    ZONE_ID = "topology.k8s.aws/zone-id";
    INSTANCE_CATEGORY = "karpenter.k8s.aws/instance-category";
    INSTANCE_FAMILY = "karpenter.k8s.aws/instance-family";
    INSTANCE_GENERATION = "karpenter.k8s.aws/instance-generation";
    INSTANCE_SIZE = "karpenter.k8s.aws/instance-size";
    INSTANCE_CPU = "karpenter.k8s.aws/instance-cpu";
    INSTANCE_CPU_MANUFACTURER = "karpenter.k8s.aws/instance-cpu-manufacturer";
    INSTANCE_CPU_CLOCK_SPEED = "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz";
    INSTANCE_MEMORY = "karpenter.k8s.aws/instance-memory";
    INSTANCE_EBS_BANDWIDTH = "karpenter.k8s.aws/instance-ebs-bandwidth";
    INSTANCE_NETWORK_BANDWIDTH = "karpenter.k8s.aws/instance-network-bandwidth";
    INSTANCE_LOCAL_NVME = "karpenter.k8s.aws/instance-local-nvme";
    INSTANCE_HYPERVISOR = "karpenter.k8s.aws/instance-hypervisor";
    INSTANCE_ENCRYPTION_IN_TRANSIT = "karpenter.k8s.aws/instance-encryption-in-transit-supported";
    INSTANCE_CAPABILITY_FLEX = "karpenter.k8s.aws/instance-capability-flex";
    INSTANCE_TENANCY = "karpenter.k8s.aws/instance-tenancy";
    INSTANCE_GPU_NAME = "karpenter.k8s.aws/instance-gpu-name";
    INSTANCE_GPU_MANUFACTURER = "karpenter.k8s.aws/instance-gpu-manufacturer";
    INSTANCE_GPU_COUNT = "karpenter.k8s.aws/instance-gpu-count";
    INSTANCE_GPU_MEMORY = "karpenter.k8s.aws/instance-gpu-memory";
    /// `true` on types whose GPU is a share of a physical one; absent on all others.
    INSTANCE_GPU_FRACTIONAL = crate::keys::GPU_FRACTIONAL_LABEL;
    INSTANCE_ACCELERATOR_NAME = "karpenter.k8s.aws/instance-accelerator-name";
    INSTANCE_ACCELERATOR_MANUFACTURER = "karpenter.k8s.aws/instance-accelerator-manufacturer";
    INSTANCE_ACCELERATOR_COUNT = "karpenter.k8s.aws/instance-accelerator-count";
    CAPACITY_RESERVATION_ID = "karpenter.k8s.aws/capacity-reservation-id";
    CAPACITY_RESERVATION_TYPE = "karpenter.k8s.aws/capacity-reservation-type";
    CAPACITY_RESERVATION_INTERRUPTIBLE = "karpenter.k8s.aws/capacity-reservation-interruptible";
    PLACEMENT_GROUP_ID = "karpenter.k8s.aws/placement-group-id";
    PLACEMENT_GROUP_PARTITION = "karpenter.k8s.aws/placement-group-partition";
    NITRO_SANDBOX = "karpenter.k8s.aws/nitro-sandbox";
}

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// The key that an older or a storage driver's spelling stands for.
pub fn canonical(key: &str) -> &str {
    match key {
        "failure-domain.beta.kubernetes.io/zone" | "topology.ebs.csi.aws.com/zone" => ZONE,
        "failure-domain.beta.kubernetes.io/region" => REGION,
        "beta.kubernetes.io/arch" => ARCH,
        "beta.kubernetes.io/os" => OS,
        "beta.kubernetes.io/instance-type" => INSTANCE_TYPE,
        _ => key,
    }
}

/// Whether the key's prefix is `domain` or one of its subdomains.
pub(crate) fn is_under(key: &str, domain: &str) -> bool {
    key.split_once('/')
        .and_then(|(prefix, _)| prefix.strip_suffix(domain))
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether a NodePool may not set or require the key.
pub(crate) fn is_restricted(key: &str) -> bool {
    key == HOSTNAME || (!is_well_known(key) && (is_under(key, "karpenter.sh") || is_under(key, "karpenter.k8s.aws")))
}
