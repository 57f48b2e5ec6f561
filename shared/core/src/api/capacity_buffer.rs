use k8s_openapi::{NamespaceResourceScope, Resource};
use macro_rules_attribute::apply;

use super::object::{Object, Status, UnknownFields, api_struct, is_default, null_as_default};
use super::{Condition, schema};
use crate::resources::Resources;

/// The only strategy that Kubernetes defines.
pub const ACTIVE_CAPACITY: &str = "buffer.x-k8s.io/active-capacity";

/// Room that is kept free for pods that do not exist yet. The API is SIG Autoscaling's.
pub type CapacityBuffer = Object<CapacityBufferSpec, CapacityBufferStatus>;

impl Resource for CapacityBuffer {
    const API_VERSION: &str = "autoscaling.x-k8s.io/v1beta1";
    const GROUP: &str = "autoscaling.x-k8s.io";
    const KIND: &str = "CapacityBuffer";
    const VERSION: &str = "v1beta1";
    const URL_PATH_SEGMENT: &str = "capacitybuffers";
    type Scope = NamespaceResourceScope;
}

/// Which pods to keep room for, and how many.
#[apply(api_struct!)]
#[cfg_attr(test, derive(kube::CustomResource), kube(
    group = "autoscaling.x-k8s.io", version = "v1beta1", kind = "CapacityBuffer", root = "CapacityBufferCrd", namespaced,
    status = CapacityBufferStatus, category = "autoscaling", shortname = "cb",
    doc = "Room that is kept free for pods that do not exist yet.",
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Provisioned", type_ = "string", json_path = r#".status.conditions[?(@.type=="Provisioning")].status"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
))]
#[x_kube(validation = schema::excludes("podTemplateRef", &["scalableRef"]))]
#[x_kube(validation = (
    "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)",
    "podTemplateRef needs replicas or limits",
))]
pub struct CapacityBufferSpec {
    /// How the room is kept. Joiner leaves a buffer with another strategy than the default alone.
    #[schemars(extend("default" = ACTIVE_CAPACITY))]
    pub provisioning_strategy: Option<String>,
    /// A PodTemplate in this namespace that describes the pods.
    pub pod_template_ref: Option<TemplateRef>,
    /// A Deployment, StatefulSet or ReplicaSet in this namespace whose template describes the pods.
    pub scalable_ref: Option<ScalableRef>,
    /// How many pods. With `percentage` too, the greater applies.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// How many pods, as a share of the replicas of `scalableRef`, rounded up.
    #[schemars(range(min = 0))]
    pub percentage: Option<i32>,
    /// The most that the pods may request together. Alone, it asks for as many as fit in it.
    pub limits: Resources,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct TemplateRef {
    /// The PodTemplate's name.
    #[schemars(length(min = 1))]
    pub name: String,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct ScalableRef {
    /// Unset means `apps`.
    pub api_group: Option<String>,
    /// The workload's kind.
    #[schemars(length(min = 1))]
    pub kind: String,
    /// The workload's name.
    #[schemars(length(min = 1))]
    pub name: String,
    pub unknown: UnknownFields,
}

/// What was last observed of the buffer.
#[apply(api_struct!)]
pub struct CapacityBufferStatus {
    /// The PodTemplate in use.
    pub pod_template_ref: Option<TemplateRef>,
    /// Its generation.
    pub pod_template_generation: Option<i64>,
    /// How many pods room is kept for.
    pub replicas: Option<i32>,
    /// The strategy in use.
    pub provisioning_strategy: Option<String>,
    /// `ReadyForProvisioning` says whether the pods are known, and `Provisioning` whether they all have room.
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    pub unknown: UnknownFields,
}

impl Status for CapacityBufferStatus {
    const READY_DEPENDS_ON: &[&str] = &[];

    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }
}
