//! What pods' owners say about the pods that are still to come.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// Controllers work on a few owners at a time, so the owners of the newest pods are the ones that matter.
const MAX_READ: usize = 40;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OwnerId {
    pub namespace: String,
    pub kind: String,
    pub name: String,
}

impl OwnerId {
    pub(super) fn new(namespace: &str, kind: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), kind: kind.into(), name: name.into() }
    }

    /// The owners with the newest pods, as many as are worth reading.
    pub(super) fn newest<'a, T: Ord>(owners: impl Iterator<Item = (T, &'a Self)>) -> Vec<Self> {
        let mut owners: Vec<_> = owners.collect();
        owners.sort_unstable();
        owners.into_iter().rev().take(MAX_READ).map(|(_, id)| id.clone()).collect()
    }
}

/// An owner's count of its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replicas {
    /// How many pods the owner creates without waiting for any to run. Zero if it is stuck.
    pub(super) wanted: usize,
    /// How many pods the owner's status reports, which lags behind the truth.
    pub(super) reported: usize,
}

/// The owners that could be read. A missing owner is treated as having no replica count.
#[derive(Clone, Debug, Default)]
pub struct Owners {
    pub replicas: BTreeMap<OwnerId, Replicas>,
    /// The namespaces known to have no ResourceQuota. Elsewhere an owner's next pod may be refused.
    pub without_quota: BTreeSet<String>,
    /// The Deployments that have yet to make some of their pods.
    pub(super) growing: BTreeSet<OwnerId>,
}

impl Owners {
    pub fn add_deployment(&mut self, deployment: Deployment) {
        let Deployment { metadata, spec, status } = deployment;
        let (spec, status) = (spec.unwrap_or_default(), status.unwrap_or_default());
        let is_stuck = status.conditions.iter().flatten().any(|it| {
            matches!((it.type_.as_str(), it.status.as_str()), ("ReplicaFailure", "True") | ("Progressing", "False"))
        });
        let replicas = Replicas::new(&metadata, is_stuck || spec.paused == Some(true), spec.replicas, status.replicas);
        if replicas.wanted > replicas.reported {
            let (namespace, name) = (metadata.namespace.unwrap_or_default(), metadata.name.unwrap_or_default());
            self.growing.insert(OwnerId { namespace, kind: "Deployment".into(), name });
        }
    }
}

impl Replicas {
    fn new(metadata: &ObjectMeta, is_halted: bool, wanted: Option<i32>, reported: Option<i32>) -> Self {
        let count = |number: i32| usize::try_from(number).unwrap_or(0);
        let is_halted = is_halted || metadata.deletion_timestamp.is_some();
        Self { wanted: if is_halted { 0 } else { count(wanted.unwrap_or(1)) }, reported: reported.map_or(0, count) }
    }
}

impl From<ReplicaSet> for Replicas {
    fn from(set: ReplicaSet) -> Self {
        let (spec, status) = (set.spec.unwrap_or_default(), set.status.unwrap_or_default());
        let is_stuck = status.conditions.iter().flatten().any(|it| it.type_ == "ReplicaFailure" && it.status == "True");
        Self::new(&set.metadata, is_stuck, spec.replicas, Some(status.replicas))
    }
}

impl From<StatefulSet> for Replicas {
    fn from(set: StatefulSet) -> Self {
        let (spec, status) = (set.spec.unwrap_or_default(), set.status.unwrap_or_default());
        // Under `OrderedReady` the next pod comes only if the pending one turns Ready.
        let is_ordered = spec.pod_management_policy.as_deref() != Some("Parallel");
        Self::new(&set.metadata, is_ordered, spec.replicas, Some(status.replicas))
    }
}

impl From<Job> for Replicas {
    fn from(job: Job) -> Self {
        let (spec, status) = (job.spec.unwrap_or_default(), job.status.unwrap_or_default());
        let uncounted = status.uncounted_terminated_pods.unwrap_or_default();
        let ended = |counted: Option<i32>, uncounted: Option<Vec<String>>| {
            counted.unwrap_or(0).saturating_add(uncounted.map_or(0, |pods| pods.len() as i32))
        };
        let succeeded = ended(status.succeeded, uncounted.succeeded);
        let left = match spec.completions {
            Some(completions) => completions.saturating_sub(succeeded),
            // Workers on a queue: once one has succeeded, no more start.
            None if succeeded > 0 => 0,
            None => i32::MAX,
        };
        // After a failure the controller backs off, and may give up. Every condition says that it has stopped.
        let is_halted = ended(status.failed, uncounted.failed) > 0
            || spec.suspend == Some(true)
            || status.conditions.iter().flatten().any(|it| it.status == "True");
        Self::new(&job.metadata, is_halted, Some(spec.parallelism.unwrap_or(1).min(left)), status.active)
    }
}
