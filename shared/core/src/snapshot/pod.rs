//! A pod, cut down to a record that shares what it has in common with its siblings.

use std::borrow::Borrow;
use std::collections::HashSet;
use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, Toleration};
use sha2::{Digest, Sha256};

use super::device_claims::DeviceClaimRef;
use super::{Labels, Needs, buffers};
use crate::pod::{self, DeletionCost};
use crate::records::hold;
use crate::resources::{ResourceError, Resources};

/// The controller that made a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub kind: String,
    pub name: String,
}

/// The pods that are replicas of each other: those of one Deployment, whatever their revision, or of one other owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkloadId<'a> {
    pub namespace: &'a str,
    pub kind: &'a str,
    pub name: &'a str,
}

impl<'a> WorkloadId<'a> {
    /// From a pod's owner and labels.
    pub fn of(namespace: &'a str, kind: &'a str, name: &'a str, labels: &Labels) -> Self {
        // A Deployment names each of its ReplicaSets after itself and this label.
        let hash = labels.get("pod-template-hash").filter(|_| kind == "ReplicaSet");
        match hash.and_then(|hash| name.strip_suffix(hash.as_str())?.strip_suffix('-')) {
            Some(name) => Self { namespace, kind: "Deployment", name },
            None => Self { namespace, kind, name },
        }
    }
}

impl fmt::Display for WorkloadId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}/{}", self.namespace, self.kind, self.name)
    }
}

#[derive(Clone, Debug)]
pub struct PodRecord {
    pub namespace: Arc<str>,
    pub name: Box<str>,
    pub uid: Box<str>,
    pub created: Option<Timestamp>,
    pub started: Option<Timestamp>,
    pub owner: Option<Arc<Owner>>,
    /// The node that it is bound to.
    pub node: Option<Arc<str>>,
    pub nominated_node: Option<Arc<str>>,
    /// Whether it waits for a node that nobody has promised it.
    pub is_provisionable: bool,
    /// Whether it needs a place elsewhere when its node goes.
    pub is_reschedulable: bool,
    /// Whether another autoscaler could launch a node for it, so that Joiner does not.
    pub is_left_to_others: bool,
    pub is_terminal: bool,
    pub is_terminating: bool,
    pub deleted_at: Option<Timestamp>,
    pub is_daemon: bool,
    /// Whether its `restartPolicy` lets it end.
    pub runs_to_completion: bool,
    /// Whether it has scheduling gates.
    pub is_gated: bool,
    /// The names of its PersistentVolumeClaims.
    pub volume_claims: Box<[String]>,
    pub device_claims: Box<[DeviceClaimRef]>,
    /// The claims whose reserved nodes it tolerates, oldest first. Empty once it is bound.
    pub steered_to: Box<[String]>,
    /// When `do-not-disrupt` stops protecting it.
    pub(crate) protected_until: Option<Timestamp>,
    pub is_evictable: bool,
    /// Whether a drain has freed it from its ReplicaSet, and has yet to evict it.
    pub has_successor: bool,
    /// What is wrong with its `do-not-disrupt`.
    pub invalid_protection: Option<Box<str>>,
    /// Whether an eviction would be its end.
    pub is_unowned: bool,
    /// Whether it is bound but has yet to start, in which case the Eviction API asks no budget.
    pub is_pending: bool,
    /// A pod from a manifest has no status, and counts as ready.
    pub is_unready: bool,
    pub grace_seconds: u32,
    pub priority: i32,
    pub disruption_cost: f32,
    pub deletion_cost: DeletionCost,
    pub labels: Arc<Labels>,
    pub needs: Arc<Needs>,
}

impl PodRecord {
    /// Whether it is planned for without existing yet.
    pub fn is_placeholder(&self) -> bool {
        self.name.is_empty()
    }

    /// Whether it stands for a CapacityBuffer's room.
    pub fn is_virtual(&self) -> bool {
        self.is_placeholder() && self.owner.as_ref().is_some_and(|owner| owner.kind == buffers::OWNER_KIND)
    }

    pub fn requests(&self) -> &Resources {
        &self.needs.requests
    }

    /// `namespace/name`. A virtual pod goes by its buffer.
    pub fn full_name(&self) -> String {
        match self.owner.as_ref().filter(|_| self.is_virtual()) {
            Some(buffer) => format!("{} {}/{}", buffer.kind, self.namespace, buffer.name),
            None => format!("{}/{}", self.namespace, self.name),
        }
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(self.namespace.to_string()),
            name: Some(self.name.to_string()),
            uid: Some(self.uid.to_string()).filter(|uid| !uid.is_empty()),
            ..ObjectReference::default()
        }
    }

    /// The tolerations of an unbound pod, as its spec has them.
    pub fn tolerations(&self) -> Vec<Toleration> {
        let added = self.steered_to.iter().map(|claim| hold::toleration(claim));
        self.needs.node.own_tolerations().iter().cloned().chain(added).collect()
    }

    pub fn is_protected(&self, now: Timestamp) -> bool {
        !self.is_terminating && !self.is_terminal && self.protected_until.is_some_and(|end| now < end)
    }

    pub fn workload(&self) -> Option<WorkloadId<'_>> {
        self.owner.as_deref().map(|owner| WorkloadId::of(&self.namespace, &owner.kind, &owner.name, &self.labels))
    }

    /// Whether a ReplicaSet or StatefulSet owns it. A pod that a manifest lacks has its Deployment as its owner.
    pub fn is_replica(&self) -> bool {
        self.owner
            .as_ref()
            .is_some_and(|owner| matches!(&*owner.kind, "ReplicaSet" | "StatefulSet" | "Deployment" | "Rollout"))
    }

    /// Argo Workflows, Spark and others run batch pods without a Job.
    pub fn is_job(&self) -> bool {
        self.runs_to_completion || self.owner.as_ref().is_some_and(|owner| owner.kind == "Job")
    }

    pub fn is_ready(&self) -> bool {
        self.node.is_some() && !self.is_unready && !self.is_terminating && !self.is_terminal
    }

    /// A workload pod that tolerates the drain's taint is not evicted, since its successor could land on the same node.
    pub fn stops_with_its_node(&self) -> bool {
        self.is_reschedulable && !self.is_evictable && !self.is_terminating
    }

    /// A key that interchangeable pods share: those of one controller with the same CPU and memory.
    ///
    /// Claims store these keys, so the recipe must not change.
    pub fn shape_key(&self) -> String {
        if self.is_virtual() {
            return self.uid.to_string();
        }
        let (kind, owner) = self.owner.as_ref().map_or(("", ""), |owner| (&owner.kind, &owner.name));
        let [cpu, memory] = [crate::resources::CPU, crate::resources::MEMORY].map(|name| self.requests().get(name));
        let recipe = format!("{}/{kind}/{owner}/{}/{}", self.namespace, cpu.millis(), memory.units());
        hex::encode(&Sha256::digest(recipe)[..5])
    }

    /// A key shared by the pods that could use each other's room. A volume may tie a pod to a zone of its own.
    pub fn substitution_key(&self) -> String {
        if self.volume_claims.is_empty() && self.owner.is_some() { self.shape_key() } else { self.full_name() }
    }
}

/// Makes records, and keeps one copy of each part that several of them have.
#[derive(Clone, Debug, Default)]
pub struct PodReader {
    names: HashSet<Arc<str>>,
    owners: HashSet<Arc<Owner>>,
    labels: HashSet<Arc<Labels>>,
    needs: HashSet<Arc<Needs>>,
}

fn shared<T: Hash + Eq + ?Sized>(known: &mut HashSet<Arc<T>>, value: impl Borrow<T> + Into<Arc<T>>) -> Arc<T> {
    known.get(value.borrow()).cloned().unwrap_or_else(|| {
        let fresh = value.into();
        known.insert(fresh.clone());
        fresh
    })
}

impl PodReader {
    pub fn read(&mut self, pod: &Pod) -> Result<PodRecord, ResourceError> {
        let metadata = &pod.metadata;
        let name = metadata.name.as_deref().unwrap_or_default();
        let mut node_name =
            |name: Option<&str>| name.filter(|name| !name.is_empty()).map(|name| shared(&mut self.names, name));
        let node = node_name(pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()));
        let nominated_node = node_name(pod::nominated_node(pod));
        let owner = pod::owner(pod).map(|owner| Owner { kind: owner.kind.clone(), name: owner.name.clone() });
        let restart_policy = pod.spec.as_ref().and_then(|spec| spec.restart_policy.as_deref());
        let has_successor = crate::records::surge::has_successor(pod);
        Ok(PodRecord {
            namespace: shared(&mut self.names, metadata.namespace.as_deref().unwrap_or("default")),
            name: name.into(),
            uid: metadata.uid.as_deref().unwrap_or_default().into(),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            started: pod::started_at(pod),
            owner: owner.map(|owner| shared(&mut self.owners, owner)),
            node,
            nominated_node,
            is_provisionable: pod::is_provisionable(pod),
            is_reschedulable: pod::is_reschedulable(pod) && !has_successor,
            is_left_to_others: false,
            is_terminal: pod::is_terminal(pod),
            is_terminating: pod::is_terminating(pod),
            deleted_at: pod::deleted_at(pod),
            is_daemon: pod::is_owned_by_daemon_set(pod),
            runs_to_completion: matches!(restart_policy, Some("Never" | "OnFailure")),
            is_gated: pod.spec.iter().flat_map(|spec| &spec.scheduling_gates).any(|gates| !gates.is_empty()),
            volume_claims: pod::volume_claims(pod).collect(),
            device_claims: DeviceClaimRef::all_of(pod).collect(),
            steered_to: pod::steered_to(pod).filter(|_| !pod::is_scheduled(pod)).map(Into::into).collect(),
            protected_until: pod::protected_until(pod),
            is_evictable: pod::is_evictable(pod),
            has_successor,
            invalid_protection: pod::invalid_do_not_disrupt(pod).map(Into::into),
            is_unowned: pod::is_unowned(pod),
            is_pending: pod::is_pending(pod),
            is_unready: pod::is_unready(pod),
            grace_seconds: pod::grace_seconds(pod),
            priority: pod::priority(pod),
            disruption_cost: pod::disruption_cost(pod) as f32,
            deletion_cost: DeletionCost::of(pod),
            labels: shared(&mut self.labels, metadata.labels.clone().unwrap_or_default()),
            needs: shared(&mut self.needs, Needs::of(pod)?),
        })
    }

    /// The record of a pod that kube-scheduler may not have seen: unless bound or gated, it waits for a node.
    pub(crate) fn read_new(&mut self, pod: &Pod) -> Result<PodRecord, ResourceError> {
        let mut record = self.read(pod)?;
        record.is_provisionable =
            record.node.is_none() && record.nominated_node.is_none() && record.is_reschedulable && !record.is_gated;
        Ok(record)
    }

    /// Plans tell equal parts by their address, so a record of another reader's gets this one's.
    pub(super) fn adopt(&mut self, pod: PodRecord) -> PodRecord {
        PodRecord {
            namespace: shared(&mut self.names, pod.namespace),
            owner: pod.owner.map(|owner| shared(&mut self.owners, owner)),
            node: pod.node.map(|node| shared(&mut self.names, node)),
            labels: shared(&mut self.labels, pod.labels),
            needs: shared(&mut self.needs, pod.needs),
            ..pod
        }
    }

    /// Lets go of the parts that no record has any more.
    pub fn forget_unused(&mut self) {
        self.names.retain(|each| Arc::strong_count(each) > 1);
        self.owners.retain(|each| Arc::strong_count(each) > 1);
        self.labels.retain(|each| Arc::strong_count(each) > 1);
        self.needs.retain(|each| Arc::strong_count(each) > 1);
    }
}
