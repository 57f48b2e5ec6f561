//! What each controller makes of its workload: how many pods, and with which labels and volume claims.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::{CronJob, Job};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use sha2::{Digest, Sha256};

use super::MAX_PODS;
use super::scalers::Rollout;
use crate::snapshot::PodRecord;

pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";
pub(super) const ROLLOUT_HASH: &str = "rollouts-pod-template-hash";
pub(super) const REVISION_HASH: &str = "controller-revision-hash";
const POD_NAME: &str = "statefulset.kubernetes.io/pod-name";
const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// The labels that differ among one workload's pods.
pub(super) const ORDINAL_LABELS: [&str; 3] = [POD_NAME, POD_INDEX, COMPLETION_INDEX];

#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
pub(super) enum Controller {
    Deployment,
    Rollout,
    ReplicaSet,
    StatefulSet { first: usize },
    Job { is_indexed: bool },
}

pub(super) struct Workload {
    pub controller: Controller,
    pub namespace: String,
    pub name: String,
    pub replicas: usize,
    /// Without a name.
    pub pod: Pod,
    /// Each by the name of its volume.
    pub claim_templates: Vec<(String, PersistentVolumeClaim)>,
}

impl Workload {
    fn new(controller: Controller, metadata: ObjectMeta, replicas: usize, template: PodTemplateSpec) -> Self {
        let (namespace, name) = (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
        let owner = OwnerReference {
            api_version: if matches!(controller, Controller::Job { .. }) { "batch/v1" } else { "apps/v1" }.into(),
            kind: <&str>::from(controller).into(),
            name: name.clone(),
            controller: Some(true),
            ..OwnerReference::default()
        };
        let ObjectMeta { labels, annotations, .. } = template.metadata.unwrap_or_default();
        let pod = Pod {
            metadata: ObjectMeta {
                namespace: Some(namespace.clone()),
                owner_references: Some(vec![owner]),
                labels,
                annotations,
                ..ObjectMeta::default()
            },
            spec: template.spec,
            status: None,
        };
        let replicas = if metadata.deletion_timestamp.is_some() { 0 } else { replicas };
        Self { controller, namespace, name, replicas, pod, claim_templates: Vec::new() }
    }

    pub fn label(&mut self, key: &str, value: String) {
        self.pod.metadata.labels.get_or_insert_default().insert(key.into(), value);
    }

    /// A substitute for the controller's hash or UID. For planning, it only has to differ between workloads.
    fn hash(&self) -> String {
        hex::encode(&Sha256::digest(format!("{}/{}", self.namespace, self.name))[..5])
    }

    /// Sets the labels that tell the pod at `index` from its siblings. Returns whether there are any.
    pub fn label_ordinal(&mut self, index: usize) -> bool {
        match self.controller {
            Controller::StatefulSet { .. } => {
                self.label(POD_NAME, format!("{}-{index}", self.name));
                self.label(POD_INDEX, index.to_string());
            }
            Controller::Job { is_indexed: true } => self.label(COMPLETION_INDEX, index.to_string()),
            _ => return false,
        }
        true
    }
}

/// A Deployment names each ReplicaSet after itself and the hash of its template.
pub(super) fn deployment_of(pod: &PodRecord) -> Option<&str> {
    let (name, hash) = pod.owner.as_ref().filter(|owner| owner.kind == "ReplicaSet")?.name.rsplit_once('-')?;
    pod.labels.get(TEMPLATE_HASH).is_none_or(|label| label == hash).then_some(name)
}

fn count(field: &str, stated: i32) -> Result<usize, String> {
    usize::try_from(stated).map_err(|_| format!("{field}: {stated} is negative"))
}

fn replicas(field: &str, stated: Option<i32>) -> Result<usize, String> {
    within_limit(field, count(field, stated.unwrap_or(1))?)
}

pub(super) fn within_limit(field: &str, count: usize) -> Result<usize, String> {
    if count > MAX_PODS { Err(format!("{field}: {count} is over the limit of {MAX_PODS} pods")) } else { Ok(count) }
}

pub(super) fn deployment(deployment: Deployment) -> Result<Workload, String> {
    let spec = deployment.spec.unwrap_or_default();
    let replicas = replicas("spec.replicas", spec.replicas)?;
    let mut workload = Workload::new(Controller::Deployment, deployment.metadata, replicas, spec.template);
    workload.label(TEMPLATE_HASH, workload.hash());
    Ok(workload)
}

/// `referenced` is the template of the Deployment that its `workloadRef` names.
pub(super) fn rollout(rollout: Rollout, referenced: Option<PodTemplateSpec>) -> Result<Workload, String> {
    let replicas = replicas("spec.replicas", rollout.spec.replicas)?;
    let template = referenced.or(rollout.spec.template).unwrap_or_default();
    let mut workload = Workload::new(Controller::Rollout, rollout.metadata, replicas, template);
    workload.label(ROLLOUT_HASH, workload.hash());
    Ok(workload)
}

/// One run of it.
pub(super) fn cron_job(cron_job: CronJob) -> Result<Workload, String> {
    let spec = cron_job.spec.unwrap_or_default();
    let mut workload = job(Job { metadata: cron_job.metadata, spec: spec.job_template.spec, status: None })?;
    if spec.suspend == Some(true) {
        workload.replicas = 0;
    }
    Ok(workload)
}

pub(super) fn replica_set(set: ReplicaSet) -> Result<Workload, String> {
    let spec = set.spec.unwrap_or_default();
    let replicas = replicas("spec.replicas", spec.replicas)?;
    Ok(Workload::new(Controller::ReplicaSet, set.metadata, replicas, spec.template.unwrap_or_default()))
}

pub(super) fn stateful_set(set: StatefulSet) -> Result<Workload, String> {
    let spec = set.spec.unwrap_or_default();
    let replicas = replicas("spec.replicas", spec.replicas)?;
    let first = count("spec.ordinals.start", spec.ordinals.and_then(|ordinals| ordinals.start).unwrap_or(0))?;
    let mut workload = Workload::new(Controller::StatefulSet { first }, set.metadata, replicas, spec.template);
    workload.label(REVISION_HASH, format!("{}-{}", workload.name, workload.hash()));
    for (index, claim) in spec.volume_claim_templates.into_iter().flatten().enumerate() {
        let missing = || format!("spec.volumeClaimTemplates[{index}].metadata.name: it is missing");
        let name = claim.metadata.name.clone().ok_or_else(missing)?;
        // A claim template takes the place of the volume of its name.
        if let Some(volumes) = workload.pod.spec.as_mut().and_then(|spec| spec.volumes.as_mut()) {
            volumes.retain(|volume| volume.name != name);
        }
        workload.claim_templates.push((name, claim));
    }
    Ok(workload)
}

pub(super) fn job(job: Job) -> Result<Workload, String> {
    let (spec, status) = (job.spec.unwrap_or_default(), job.status.unwrap_or_default());
    let succeeded = count("status.succeeded", status.succeeded.unwrap_or(0))?;
    let left = match spec.completions {
        Some(completions) => count("spec.completions", completions)?.saturating_sub(succeeded),
        // Workers on a queue: once one has succeeded, no more start.
        None if succeeded > 0 => 0,
        None => usize::MAX,
    };
    let ends = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];
    let is_over = status.conditions.iter().flatten().any(|it| it.status == "True" && ends.contains(&&*it.type_));
    let left = if is_over || spec.suspend == Some(true) { 0 } else { i32::try_from(left).unwrap_or(i32::MAX) };
    let replicas = replicas("spec.parallelism", Some(spec.parallelism.unwrap_or(1).min(left)))?;
    let controller = Controller::Job { is_indexed: spec.completion_mode.as_deref() == Some("Indexed") };
    let uid = job.metadata.uid.clone();
    let mut workload = Workload::new(controller, job.metadata, replicas, spec.template);
    if spec.manual_selector != Some(true) {
        let uid = uid.unwrap_or_else(|| workload.hash());
        for prefix in ["", "batch.kubernetes.io/"] {
            workload.label(&format!("{prefix}job-name"), workload.name.clone());
            workload.label(&format!("{prefix}controller-uid"), uid.clone());
        }
    }
    Ok(workload)
}

/// The claims that a pod's ephemeral volumes get, each by the name of its volume.
pub(super) fn ephemeral_claims(spec: &PodSpec) -> Vec<(String, PersistentVolumeClaim)> {
    let claims = spec.volumes.iter().flatten().filter_map(|volume| {
        let template = volume.ephemeral.as_ref()?.volume_claim_template.clone()?;
        let metadata = template.metadata.unwrap_or_default();
        Some((volume.name.clone(), PersistentVolumeClaim { metadata, spec: Some(template.spec), status: None }))
    });
    claims.collect()
}
