//! The templates from which running pods' successors will be made.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::admission::{Admission, Admitter};
use super::workloads::{self, REVISION_HASH};
use crate::snapshot::{Needs, PodRecord, Snapshot};

/// By namespace, kind and name of the owner.
#[derive(Default)]
pub struct Templates(HashMap<(String, String, String), Template>);

#[derive(Default)]
struct Template {
    spec: PodSpec,
    /// A StatefulSet's newest revision, and the first ordinal that gets it.
    revision: Option<String>,
    partition: i32,
}

impl Templates {
    pub fn add_replica_set(&mut self, set: &ReplicaSet) {
        self.add("ReplicaSet", &set.metadata, set.spec.as_ref().and_then(|spec| spec.template.as_ref()));
    }

    pub fn add_stateful_set(&mut self, set: &StatefulSet) {
        if let Some(added) = self.add("StatefulSet", &set.metadata, set.spec.as_ref().map(|spec| &spec.template)) {
            let strategy = set.spec.as_ref().and_then(|spec| spec.update_strategy.as_ref());
            added.partition = strategy.and_then(|it| it.rolling_update.as_ref()?.partition).unwrap_or_default();
            added.revision = set.status.as_ref().and_then(|status| status.update_revision.clone());
        }
    }

    pub(super) fn add_deployment(&mut self, deployment: &Deployment) {
        self.add("Deployment", &deployment.metadata, deployment.spec.as_ref().map(|spec| &spec.template));
    }

    pub(super) fn add_job(&mut self, job: &Job) {
        self.add("Job", &job.metadata, job.spec.as_ref().map(|spec| &spec.template));
    }

    fn add(&mut self, kind: &str, owner: &ObjectMeta, template: Option<&PodTemplateSpec>) -> Option<&mut Template> {
        let key = (owner.namespace.clone()?, kind.into(), owner.name.clone()?);
        let template = Template { spec: template?.spec.clone()?, ..Template::default() };
        Some(self.0.entry(key).insert_entry(template).into_mut())
    }

    /// Notes on each running pod what its successor will need beyond what it does.
    pub fn apply_to(&self, snapshot: &mut Snapshot) {
        self.apply_with(snapshot, &mut Admitter::new(Admission::default(), true));
    }

    pub(super) fn apply_with(&self, snapshot: &mut Snapshot, admitter: &mut Admitter) {
        // The map keeps each pod's old needs alive, so that no other can take their address.
        let mut known = HashMap::new();
        for pod in snapshot.pods.iter_mut().filter(|pod| pod.node.is_some() && pod.is_reschedulable) {
            let Some(template) = self.of(pod).filter(|template| template.applies_to(pod)) else { continue };
            let key = (std::ptr::from_ref(template), Arc::as_ptr(&pod.needs));
            let (_, needs) = known.entry(key).or_insert_with(|| {
                let needs = template.needs(pod, admitter).and_then(|next| pod.needs.succeeded_by(&next));
                (pod.needs.clone(), needs.map_or_else(|| pod.needs.clone(), Arc::new))
            });
            pod.needs = needs.clone();
        }
    }

    fn of(&self, pod: &PodRecord) -> Option<&Template> {
        let find = |kind: &str, name: &str| self.0.get(&(pod.namespace.to_string(), kind.into(), name.into()));
        let owner = pod.owner.as_ref().filter(|_| !self.0.is_empty())?;
        find(&owner.kind, &owner.name).or_else(|| find("Deployment", workloads::deployment_of(pod)?))
    }
}

impl Template {
    fn applies_to(&self, pod: &PodRecord) -> bool {
        let ordinal = pod.name.rsplit_once('-').and_then(|(_, ordinal)| ordinal.parse::<i32>().ok());
        let is_its_own = self.revision.is_some() && self.revision.as_ref() == pod.labels.get(REVISION_HASH);
        ordinal.is_none_or(|ordinal| ordinal >= self.partition) && (!is_its_own || pod.needs.was_updated)
    }

    fn needs(&self, predecessor: &PodRecord, admitter: &mut Admitter) -> Option<Needs> {
        let metadata = ObjectMeta {
            namespace: Some(predecessor.namespace.to_string()),
            labels: Some((*predecessor.labels).clone()),
            ..ObjectMeta::default()
        };
        let mut spec = self.spec.clone();
        admitter.admit_pod(&predecessor.namespace, metadata.labels.as_ref(), &mut spec).ok()?;
        Needs::of(&Pod { metadata, spec: Some(spec), status: None }).ok()
    }
}
