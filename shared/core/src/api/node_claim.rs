use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::{ClusterResourceScope, Resource};
use macro_rules_attribute::apply;

use super::object::{Object, Required, Status, UnknownFields, api_struct, is_default, null_as_default};
use super::{ClassKind, Condition, NodeClaimTemplateSpec, condition, schema};
use crate::keys;
use crate::requirements::RequirementSpec;
use crate::resources::Resources;

/// A node's lifetime where `expireAfter` is unset.
pub const DEFAULT_EXPIRE_AFTER: &str = "720h";

/// The request for one node, and the record of its instance.
pub type NodeClaim = Object<NodeClaimSpec, NodeClaimStatus>;

impl Resource for NodeClaim {
    const API_VERSION: &str = "karpenter.sh/v1";
    const GROUP: &str = "karpenter.sh";
    const KIND: &str = "NodeClaim";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "nodeclaims";
    type Scope = ClusterResourceScope;
}

impl NodeClaim {
    /// A claim that a user wrote by hand has no NodePool as its owner.
    pub fn is_owned_by_pool(&self) -> bool {
        self.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "NodePool")
    }

    /// Whether the claim is Joiner's to act on, and not another provider's such as EKS Auto Mode's.
    pub fn is_managed(&self) -> bool {
        self.spec.node_class_ref.is_ec2()
    }

    /// The pool that made the claim, if one did.
    pub fn pool_name(&self) -> Option<&str> {
        self.label(crate::labels::NODE_POOL)
    }

    pub fn provider_id(&self) -> Option<&str> {
        self.status.provider_id.as_deref().filter(|id| !id.is_empty())
    }

    pub fn instance_id(&self) -> Option<&str> {
        instance_id(self.provider_id()?)
    }

    /// Dollars an hour for its instance, when that was launched.
    pub fn price_at_launch(&self) -> Option<f64> {
        self.annotation(keys::PRICE_PER_HOUR)?.parse().ok().filter(|price: &f64| price.is_finite() && *price >= 0.0)
    }
}

/// The instance in a provider ID of the form `aws:///<zone>/<instance ID>`. The result is safe in an EC2
/// filter, since it cannot contain a wildcard.
pub fn instance_id(provider_id: &str) -> Option<&str> {
    let (_zone, id) = provider_id.strip_prefix("aws:///")?.split_once('/')?;
    let suffix = id.strip_prefix("i-")?;
    (!suffix.is_empty() && suffix.bytes().all(|byte| byte.is_ascii_alphanumeric())).then_some(id)
}

/// The provider ID by which a claim and its node are paired.
pub fn provider_id(zone: &str, instance_id: &str) -> String {
    format!("aws:///{zone}/{instance_id}")
}

/// The node that is asked for. It cannot be changed.
#[apply(api_struct!)]
#[cfg_attr(test, derive(kube::CustomResource), kube(
    group = "karpenter.sh", version = "v1", kind = "NodeClaim", root = "NodeClaimCrd",
    status = NodeClaimStatus, category = "karpenter",
    doc = "The request for one node, and the record of its instance.",
    printcolumn(name = "Type", type_ = "string", json_path = r".metadata.labels.node\.kubernetes\.io/instance-type"),
    printcolumn(name = "Capacity", type_ = "string", json_path = r".metadata.labels.karpenter\.sh/capacity-type"),
    printcolumn(name = "Zone", type_ = "string", json_path = r".metadata.labels.topology\.kubernetes\.io/zone"),
    printcolumn(name = "Node", type_ = "string", json_path = ".status.nodeName"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "ImageID", type_ = "string", json_path = ".status.imageID", priority = 1),
    printcolumn(name = "ID", type_ = "string", json_path = ".status.providerID", priority = 1),
    printcolumn(name = "NodePool", type_ = "string", json_path = r".metadata.labels.karpenter\.sh/nodepool", priority = 1),
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.nodeClassRef.name", priority = 1),
    printcolumn(name = "Drifted", type_ = "string", json_path = r#".status.conditions[?(@.type=="Drifted")].status"#, priority = 1),
))]
#[x_kube(validation = ("self == oldSelf", "a NodeClaim's spec cannot be changed"))]
pub struct NodeClaimSpec {
    /// The node class that says how to launch the instance.
    #[schemars(transform = schema::claim_class_ref)]
    pub node_class_ref: Required<NodeClassRef>,
    /// What the node's labels must satisfy.
    #[schemars(transform = schema::claim_requirements)]
    pub requirements: Required<Vec<RequirementSpec>>,
    /// Taints that stay on the node.
    #[schemars(with = "Vec<schema::Taint>")]
    pub taints: Vec<Taint>,
    /// Taints that something else removes as the node starts. Pods need not tolerate them.
    #[schemars(with = "Vec<schema::Taint>")]
    pub startup_taints: Vec<Taint>,
    /// How long the node lives, or `Never`. Unset means `720h`.
    #[schemars(pattern(schema::DURATION_OR_NEVER), extend("default" = DEFAULT_EXPIRE_AFTER))]
    pub expire_after: Option<String>,
    /// The longest that a drain may take before pods are deleted by force. Unset means no limit.
    #[schemars(pattern(schema::DURATION))]
    pub termination_grace_period: Option<String>,
    /// What the node must have room for.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub resources: ClaimResources,
    pub unknown: UnknownFields,
}

impl From<NodeClaimTemplateSpec> for NodeClaimSpec {
    fn from(template: NodeClaimTemplateSpec) -> Self {
        Self {
            node_class_ref: template.node_class_ref,
            requirements: template.requirements,
            taints: template.taints,
            startup_taints: template.startup_taints,
            expire_after: template.expire_after,
            termination_grace_period: template.termination_grace_period,
            resources: ClaimResources::default(),
            unknown: template.unknown,
        }
    }
}

#[apply(api_struct!)]
pub struct ClaimResources {
    /// The least that the node must hold, by resource.
    pub requests: Resources,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct NodeClassRef {
    /// The class's API group, `karpenter.k8s.aws`.
    #[schemars(length(min = 1))]
    pub group: String,
    /// The class's kind, `EC2NodeClass`.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The class's name.
    #[schemars(length(min = 1))]
    pub name: String,
    pub unknown: UnknownFields,
}

impl NodeClassRef {
    /// A reference to the EC2NodeClass of this name.
    pub fn ec2(name: &str) -> Self {
        Self {
            group: ClassKind::served().group.into(),
            kind: ClassKind::served().kind.into(),
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn is_ec2(&self) -> bool {
        self.group == ClassKind::served().group && self.kind == ClassKind::served().kind
    }
}

/// What was last observed of the instance and its node.
#[apply(api_struct!)]
pub struct NodeClaimStatus {
    /// The instance, as `aws:///<zone>/<instance ID>`.
    #[serde(rename = "providerID")]
    pub provider_id: Option<String>,
    /// The AMI that the instance was launched from.
    #[serde(rename = "imageID")]
    pub image_id: Option<String>,
    /// The node's capacity, as estimated at launch.
    pub capacity: Resources,
    /// The part of it that pods may use, as estimated at launch.
    pub allocatable: Resources,
    /// The node, once it has registered.
    pub node_name: Option<String>,
    /// When a pod last came or went. `consolidateAfter` counts from here.
    pub last_pod_event_time: Option<Time>,
    /// `Ready` sums up `Launched`, `Registered` and `Initialized`.
    #[schemars(transform = schema::keyed_by_type, transform = schema::reason_optional)]
    pub conditions: Vec<Condition>,
    pub unknown: UnknownFields,
}

impl Status for NodeClaimStatus {
    const READY_DEPENDS_ON: &[&str] = &[condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED];

    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }
}
