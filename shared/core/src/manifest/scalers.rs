//! Other projects' workloads and autoscalers, as far as they say how many pods there will be.

use k8s_openapi::api::autoscaling::{v1, v2};
use k8s_openapi::api::core::v1::PodTemplateSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::workloads::Workload;

/// Argo Rollouts' stand-in for a Deployment.
pub(super) type Rollout = Custom<RolloutSpec>;
/// KEDA's, which makes a HorizontalPodAutoscaler.
pub(super) type ScaledObject = Custom<ScaledObjectSpec>;

/// The fields that are left out are valid too, and get no note.
#[derive(Deserialize)]
pub(super) struct Custom<Spec> {
    pub metadata: ObjectMeta,
    pub spec: Spec,
    #[serde(flatten)]
    _rest: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RolloutSpec {
    pub replicas: Option<i32>,
    pub template: Option<PodTemplateSpec>,
    pub workload_ref: Option<Reference>,
    #[serde(flatten)]
    _rest: IgnoredAny,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScaledObjectSpec {
    scale_target_ref: Reference,
    min_replica_count: Option<i32>,
    max_replica_count: Option<i32>,
    #[serde(flatten)]
    _rest: IgnoredAny,
}

#[derive(Deserialize)]
pub(super) struct Reference {
    kind: Option<String>,
    pub name: String,
    /// In a Rollout's `workloadRef`: when Argo scales that Deployment to zero.
    #[serde(rename = "scaleDown")]
    pub scale_down: Option<String>,
    #[serde(flatten)]
    _rest: IgnoredAny,
}

impl Rollout {
    pub const KIND: &str = "Rollout";
    pub const API_VERSION: &str = "argoproj.io/v1alpha1";
}

impl ScaledObject {
    pub const KIND: &str = "ScaledObject";
    pub const API_VERSION: &str = "keda.sh/v1alpha1";
}

/// The range in which an autoscaler keeps a workload's replicas.
pub(super) struct Range {
    kind: String,
    name: String,
    min: i32,
    max: i32,
    /// A HorizontalPodAutoscaler leaves a workload that was scaled to zero alone.
    wakes_from_zero: bool,
}

impl Range {
    pub fn of_v1(spec: v1::HorizontalPodAutoscalerSpec) -> Self {
        let (kind, name) = (spec.scale_target_ref.kind, spec.scale_target_ref.name);
        Self { kind, name, min: spec.min_replicas.unwrap_or(1), max: spec.max_replicas, wakes_from_zero: false }
    }

    pub fn of_v2(spec: v2::HorizontalPodAutoscalerSpec) -> Self {
        let (kind, name) = (spec.scale_target_ref.kind, spec.scale_target_ref.name);
        Self { kind, name, min: spec.min_replicas.unwrap_or(1), max: spec.max_replicas, wakes_from_zero: false }
    }

    pub fn of_keda(spec: ScaledObjectSpec) -> Self {
        let (kind, name) =
            (spec.scale_target_ref.kind.unwrap_or_else(|| "Deployment".into()), spec.scale_target_ref.name);
        let (min, max) = (spec.min_replica_count.unwrap_or(0), spec.max_replica_count.unwrap_or(100));
        Self { kind, name, min, max, wakes_from_zero: true }
    }

    /// Returns a note if its target is not among the workloads.
    pub fn apply(&self, namespace: &str, workloads: &mut [(String, Workload)]) -> Result<Option<String>, String> {
        let Self { kind, name, min, max, .. } = self;
        let is_target =
            |it: &&mut Workload| it.name == *name && it.namespace == namespace && <&str>::from(it.controller) == kind;
        let Some(target) = workloads.iter_mut().map(|(_, workload)| workload).find(is_target) else {
            return Ok(Some(format!(
                "its target, {kind} {name}, is not in the files, so no pod is planned for its minimum"
            )));
        };
        if min > max {
            return Err(format!("spec: its minimum of {min} replicas is above its maximum of {max}"));
        }
        if target.replicas > 0 || self.wakes_from_zero {
            let [min, max] = [min, max].map(|count| usize::try_from(*count).unwrap_or_default());
            target.replicas = super::workloads::within_limit("spec", target.replicas.clamp(min, max))?;
        }
        Ok(None)
    }
}
