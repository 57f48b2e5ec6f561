use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;
use k8s_openapi::{ClusterResourceScope, Resource};
use macro_rules_attribute::apply;

use super::object::{Object, Required, Status, UnknownFields, api_struct, is_default, null_as_default};
use super::validation::MAX_WEIGHT;
use super::{Condition, DEFAULT_EXPIRE_AFTER, NodeClassRef, condition, schema};
use crate::requirements::RequirementSpec;
use crate::resources::Resources;

/// The nodes that may be launched for pending pods, and when they may be removed.
pub type NodePool = Object<NodePoolSpec, NodePoolStatus>;

impl Resource for NodePool {
    const API_VERSION: &str = "karpenter.sh/v1";
    const GROUP: &str = "karpenter.sh";
    const KIND: &str = "NodePool";
    const VERSION: &str = "v1";
    const URL_PATH_SEGMENT: &str = "nodepools";
    type Scope = ClusterResourceScope;
}

/// What the pool's nodes look like, and how many there may be.
#[apply(api_struct!)]
#[cfg_attr(test, derive(kube::CustomResource), kube(
    group = "karpenter.sh", version = "v1", kind = "NodePool", root = "NodePoolCrd",
    status = NodePoolStatus, category = "karpenter",
    doc = "The nodes that may be launched for pending pods, and when they may be removed.",
    scale(spec_replicas_path = ".spec.replicas", status_replicas_path = ".status.nodes"),
    printcolumn(name = "NodeClass", type_ = "string", json_path = ".spec.template.spec.nodeClassRef.name"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = 1),
    printcolumn(name = "CPU", type_ = "string", json_path = ".status.resources.cpu", priority = 1),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.resources.memory", priority = 1),
))]
#[x_kube(validation = (
    "has(self.replicas) == has(oldSelf.replicas)",
    "replicas cannot be added to or removed from a pool",
))]
#[x_kube(validation = ("!(has(self.replicas) && has(self.weight))", "a pool with replicas cannot have a weight"))]
#[x_kube(validation = (
    "!(has(self.replicas) && has(self.limits)) || size(self.limits) == ('nodes' in self.limits ? 1 : 0)",
    "a pool with replicas can limit only nodes",
))]
pub struct NodePoolSpec {
    /// What every NodeClaim of the pool starts from.
    pub template: Required<NodeClaimTemplate>,
    /// When nodes may be removed or replaced.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    #[schemars(extend("default" = {"consolidateAfter": "0s"}))]
    pub disruption: Disruption,
    /// The most that the pool's nodes may hold together, by resource. `nodes` limits their number.
    pub limits: Resources,
    /// Pools with a higher weight are tried first. Unset counts as 0.
    #[schemars(range(min = 1, max = MAX_WEIGHT))]
    pub weight: Option<i32>,
    /// A fixed number of nodes, which makes the pool static. It cannot be added or removed later.
    #[schemars(range(min = 0))]
    pub replicas: Option<i64>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct NodeClaimTemplate {
    /// The spec of each NodeClaim, before it is narrowed to its pods.
    pub spec: Required<NodeClaimTemplateSpec>,
    /// Copied to each NodeClaim and its node.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub metadata: TemplateMetadata,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct NodeClaimTemplateSpec {
    /// The node class that says how to launch the instance.
    #[schemars(transform = schema::pool_class_ref)]
    pub node_class_ref: Required<NodeClassRef>,
    /// What the node's labels must satisfy.
    #[schemars(transform = schema::pool_requirements)]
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
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct TemplateMetadata {
    /// Labels for each node. Pods may select on them.
    #[schemars(extend("maxProperties" = 100, "x-kubernetes-map-type" = "atomic"), transform = schema::pool_labels)]
    pub labels: BTreeMap<String, String>,
    /// Annotations for each node.
    pub annotations: BTreeMap<String, String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct Disruption {
    /// Which nodes consolidation may remove. Unset means `WhenEmptyOrUnderutilized`.
    #[schemars(extend("default" = "WhenEmptyOrUnderutilized"))]
    #[schemars(extend("enum" = ["WhenEmptyOrUnderutilized", "WhenEmpty", "Balanced"]))]
    pub consolidation_policy: Option<String>,
    /// How long a node's pods must stay unchanged before it is consolidated, or `Never`. Unset means `0s`.
    #[schemars(pattern(schema::DURATION_OR_NEVER), extend("default" = "0s"))]
    pub consolidate_after: Option<String>,
    /// How many nodes may be disrupted at once; the strictest active budget holds. Unset means one of 10%.
    #[schemars(length(max = 50), extend("default" = [{"nodes": "10%"}]))]
    pub budgets: Option<Vec<Budget>>,
    pub unknown: UnknownFields,
}

/// A cap on the nodes being disrupted at once.
#[apply(api_struct!)]
#[x_kube(validation = (
    "has(self.schedule) == has(self.duration)",
    "a budget needs both schedule and duration, or neither",
))]
pub struct Budget {
    /// A number of nodes, or a percentage of the pool. Unset means `10%`.
    #[schemars(pattern("^([0-9]+|[0-9][0-9]?%|100%)$"), extend("default" = "10%"))]
    pub nodes: Option<String>,
    /// The kinds of disruption that the budget caps. Unset means all.
    #[schemars(length(max = 50), extend("x-kubernetes-list-type" = "set"))]
    #[schemars(extend("items" = {"type": "string", "enum": ["Empty", "Underutilized", "Drifted", "Unhealthy"]}))]
    pub reasons: Option<Vec<String>>,
    /// When the budget becomes active, in cron syntax and UTC. Unset means always.
    #[schemars(pattern(r"^(@(hourly|daily|midnight|weekly|monthly|yearly|annually)|.+(\s.+){4})$"))]
    pub schedule: Option<String>,
    /// How long the budget stays active each time, in hours and minutes.
    #[schemars(pattern("^([0-9]+h([0-9]+m)?|[0-9]+m)(0s)?$"))]
    pub duration: Option<String>,
    pub unknown: UnknownFields,
}

/// What was last observed of the pool.
#[apply(api_struct!)]
pub struct NodePoolStatus {
    /// The summed capacity of the nodes that are not being removed.
    pub resources: Resources,
    /// The number of those nodes.
    #[schemars(extend("default" = 0))]
    pub nodes: Option<i64>,
    /// The generation of the node class that registration health refers to.
    pub node_class_observed_generation: Option<i64>,
    /// `Ready` sums up `ValidationSucceeded` and `NodeClassReady`. `NodeRegistrationHealthy` only advises.
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    pub unknown: UnknownFields,
}

impl Status for NodePoolStatus {
    const READY_DEPENDS_ON: &[&str] = &[condition::VALIDATION_SUCCEEDED, condition::NODE_CLASS_READY];

    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }
}
