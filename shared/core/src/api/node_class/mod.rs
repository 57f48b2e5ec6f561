mod instance;
mod selectors;
mod status;

use std::collections::BTreeMap;

use std::borrow::Cow;

use kube_core::{ClusterResourceScope, ObjectMeta, Resource};
use macro_rules_attribute::apply;

pub use self::instance::*;
pub use self::selectors::*;
pub use self::status::*;
use super::family::{FAMILIES, aliases};
use super::object::{Object, Required, UnknownFields, api_struct, is_default, null_as_default};
use super::{ClassKind, schema};

/// How instances are launched: their image, network, role, disks and kubelet settings.
pub type EC2NodeClass = Object<EC2NodeClassSpec, EC2NodeClassStatus>;

impl EC2NodeClass {
    pub(crate) const API_VERSION: &str = ClassKind::KARPENTER.api_version;
    pub(crate) const KIND: &str = ClassKind::KARPENTER.kind;
}

/// It is stored as the kind that Joiner serves.
impl Resource for EC2NodeClass {
    type DynamicType = ();
    type Scope = ClusterResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        ClassKind::served().kind.into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        ClassKind::served().group.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        "v1".into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        ClassKind::served().plural.into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

/// The settings for each instance. A selector matches what any of its terms matches, and a term needs all of
/// its fields to match.
#[apply(api_struct!)]
#[cfg_attr(test, derive(kube::CustomResource), kube(
    group = "karpenter.k8s.aws", version = "v1", kind = "EC2NodeClass", root = "EC2NodeClassCrd",
    status = EC2NodeClassStatus, category = "karpenter", shortname = "ec2nc", shortname = "ec2ncs",
    doc = "How instances are launched: their image, network, role, disks and kubelet settings.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Role", type_ = "string", json_path = ".spec.role", priority = 1),
))]
#[x_kube(validation = (
    "has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))",
    "amiFamily is needed unless the image is chosen by an alias",
))]
#[x_kube(validation = (
    "!has(self.amiFamily) || self.amiFamily == 'Custom' || self.amiSelectorTerms.all(term, \
     !has(term.alias) || term.alias.startsWith(self.amiFamily.lowerAscii() + '@'))",
    "amiFamily must be the alias's family or Custom",
))]
#[x_kube(validation = ("has(self.role) != has(self.instanceProfile)", "set either role or instanceProfile"))]
pub struct EC2NodeClassSpec {
    /// The subnets to launch in.
    #[schemars(length(min = 1, max = 30))]
    pub subnet_selector_terms: Required<Vec<SubnetSelectorTerm>>,
    /// The security groups to attach.
    #[schemars(length(min = 1, max = 30))]
    pub security_group_selector_terms: Required<Vec<SecurityGroupSelectorTerm>>,
    /// The images to choose from.
    #[schemars(length(min = 1, max = 30))]
    #[x_kube(validation = ("size(self) == 1 || self.all(term, !has(term.alias))", "an alias must be the only term"))]
    pub ami_selector_terms: Required<Vec<AmiSelectorTerm>>,
    /// Decides the format of user data and the default disks. An alias implies it.
    #[schemars(extend("enum" = FAMILIES.map(|(name, _)| name)))]
    pub ami_family: Option<String>,
    /// The capacity reservations to launch into.
    #[schemars(length(min = 0, max = 30))]
    pub capacity_reservation_selector_terms: Vec<CapacityReservationSelectorTerm>,
    /// The placement group to launch into.
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// The nodes' IAM role, for which an instance profile is made. Excludes `instanceProfile`.
    #[schemars(length(min = 1))]
    pub role: Option<String>,
    /// An existing instance profile. Excludes `role`.
    #[schemars(length(min = 1))]
    pub instance_profile: Option<String>,
    /// Merged with the user data that joins the node to the cluster.
    pub user_data: Option<String>,
    /// Further tags for instances and what is made with them.
    #[schemars(transform = schema::instance_tags)]
    pub tags: BTreeMap<String, String>,
    /// Fields of the kubelet's configuration, such as `maxPods`, `kubeReserved` and `evictionHard`.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
    #[schemars(extend("additionalProperties" = {"x-kubernetes-preserve-unknown-fields": true}))]
    pub kubelet: serde_json::Map<String, serde_json::Value>,
    /// The disks. Unset means those of the AMI family.
    #[schemars(length(max = 50))]
    #[x_kube(validation = (
        "size(self.filter(disk, has(disk.rootVolume) && disk.rootVolume)) <= 1",
        "only one disk can be the rootVolume",
    ))]
    pub block_device_mappings: Vec<BlockDeviceMapping>,
    /// `RAID0` makes local NVMe disks the node's ephemeral storage.
    #[schemars(extend("enum" = ["RAID0"]))]
    pub instance_store_policy: Option<String>,
    /// Access to the instance metadata service.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    #[schemars(extend("default" = MetadataOptions::default().defaulted()))]
    pub metadata_options: MetadataOptions,
    /// The network interfaces, where one is not enough.
    #[schemars(length(max = 150))]
    #[x_kube(validation = (
        "size(self) == 0 || self.exists(nic, \
         nic.interfaceType == 'interface' && nic.networkCardIndex == 0 && nic.deviceIndex == 0)",
        "device 0 of network card 0 must be listed, with the type interface",
    ))]
    #[x_kube(validation = (
        "self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex && a.deviceIndex == b.deviceIndex))",
        "two interfaces have the same networkCardIndex and deviceIndex",
    ))]
    #[x_kube(validation = (
        "self.all(a, a.interfaceType != 'efa-only' || \
         self.exists_one(b, b.interfaceType == 'efa-only' && a.networkCardIndex == b.networkCardIndex))",
        "a network card can have only one efa-only interface",
    ))]
    pub network_interfaces: Vec<NetworkInterface>,
    /// Whether instances get a public address. Unset leaves it to the subnet.
    #[serde(rename = "associatePublicIPAddress")]
    pub associate_public_ip_address: Option<bool>,
    /// The number of IPv4 prefixes on the network interface.
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
    /// Idle timeouts of tracked connections. Unset means EC2's.
    pub connection_tracking: Option<ConnectionTracking>,
    /// Processor features.
    pub cpu_options: Option<CpuOptions>,
    /// Nitro Enclaves.
    pub enclave_options: Option<EnclaveOptions>,
    /// Whether EC2 reports metrics every minute.
    pub detailed_monitoring: Option<bool>,
    /// Passed to the `Context` field of `CreateFleet`, which AWS reserves.
    pub context: Option<String>,
    pub unknown: UnknownFields,
}

impl EC2NodeClassSpec {
    /// The family and version of the AMI alias, such as `("al2023", "latest")`.
    pub(crate) fn alias(&self) -> Option<(&str, &str)> {
        self.ami_selector_terms.iter().find_map(|term| term.alias.as_deref()?.split_once('@'))
    }

    pub(crate) fn has_enclaves(&self) -> bool {
        self.enclave_options.as_ref().is_some_and(|options| options.enabled == Some(true))
    }

    /// `amiFamily`, or the one that the alias implies.
    pub fn resolved_ami_family(&self) -> Option<&str> {
        self.ami_family.as_deref().or_else(|| {
            let (alias, _) = self.alias()?;
            aliases().find(|(known, _)| known == alias).map(|(_, name)| name)
        })
    }
}
