use k8s_openapi::{ClusterResourceScope, Resource};
use macro_rules_attribute::apply;

use super::object::{Object, Required, Status, UnknownFields, api_struct, is_default, null_as_default};
use super::{Condition, condition, schema};
use crate::requirements::RequirementSpec;
use crate::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, Resources};

pub(crate) const MAX_OVERLAY_WEIGHT: i32 = 10_000;

pub(crate) const FIXED_RESOURCES: [&str; 4] = [CPU, MEMORY, EPHEMERAL_STORAGE, PODS];

/// A correction to the price or the resources of the instance types that it selects.
pub type NodeOverlay = Object<NodeOverlaySpec, NodeOverlayStatus>;

impl Resource for NodeOverlay {
    const API_VERSION: &str = "karpenter.sh/v1alpha1";
    const GROUP: &str = "karpenter.sh";
    const KIND: &str = "NodeOverlay";
    const VERSION: &str = "v1alpha1";
    const URL_PATH_SEGMENT: &str = "nodeoverlays";
    type Scope = ClusterResourceScope;
}

/// What is selected, and how it changes.
#[apply(api_struct!)]
#[cfg_attr(test, derive(kube::CustomResource), kube(
    group = "karpenter.sh", version = "v1alpha1", kind = "NodeOverlay", root = "NodeOverlayCrd",
    status = NodeOverlayStatus, category = "karpenter", shortname = "overlays",
    doc = "A correction to the price or the resources of the instance types that it selects.",
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = 1),
))]
#[x_kube(validation = (
    "!(has(self.price) && has(self.priceAdjustment))",
    "price and priceAdjustment exclude each other",
))]
pub struct NodeOverlaySpec {
    /// Rules on well-known labels and on the labels of a NodePool's template. An empty list selects everything.
    #[schemars(transform = schema::overlay_requirements)]
    pub requirements: Required<Vec<RequirementSpec>>,
    /// The hourly price, in place of AWS's.
    #[schemars(pattern(r"^[0-9]+(\.[0-9]+)?$"))]
    pub price: Option<String>,
    /// A signed amount or percentage to add to AWS's price, such as `-0.05` or `-28%`.
    #[schemars(pattern(r"^([+-]([0-9]*\.)?[0-9]+|\+([0-9]*\.)?[0-9]+%|-[0-9][0-9]?(\.[0-9]+)?%|-100%)$"))]
    pub price_adjustment: Option<String>,
    /// Extended resources that the nodes will have.
    #[x_kube(validation = schema::without_keys(&FIXED_RESOURCES))]
    pub capacity: Resources,
    /// Of overlays that set the same price or resource, the heaviest wins. Unset counts as 0.
    #[schemars(range(min = 1, max = MAX_OVERLAY_WEIGHT))]
    pub weight: Option<i32>,
    pub unknown: UnknownFields,
}

/// What was last observed of the overlay.
#[apply(api_struct!)]
pub struct NodeOverlayStatus {
    /// `Ready` follows `ValidationSucceeded`, which is false for an overlay that is invalid or in conflict.
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    pub unknown: UnknownFields,
}

impl Status for NodeOverlayStatus {
    const READY_DEPENDS_ON: &[&str] = &[condition::VALIDATION_SUCCEEDED];

    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }
}
