//! The journal: what happened to nodes and pods, kept after they are gone. No decision reads it.
//!
//! Entries are stored, so fields and variants may be added, and none may change.

mod batch;
mod why;

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube_core::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::api::{self, NodeClaim};
use crate::snapshot::{PodRecord, WorkloadId};
use crate::{labels, pod};

pub use self::batch::{Backlog, Line};
pub use self::why::{Why, drift_in_words, drift_message};

pub const LOG_STREAM: &str = "v1";

/// The CloudWatch Logs group. `template.yaml` creates it.
pub fn log_group(cluster_name: &str) -> String {
    format!("/joiner/{cluster_name}/journal")
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    /// No node can be launched for the pods.
    Unschedulable,
    /// A claim was created.
    Planned,
    /// EC2 refused a launch, or some of its offerings.
    LaunchFailed,
    /// A claim was deleted before it had a node.
    Abandoned,
    Launched,
    Initialized,
    /// Workload pods began to run on the node.
    Started,
    Drifted,
    /// EC2 is taking the instance away.
    Interrupted,
    /// A move began.
    Chosen,
    RolledBack,
    /// The node, or the pods, must go and cannot.
    Blocked,
    Draining,
    /// The pod's ReplicaSet was made to start its successor before the eviction.
    Surged,
    Evicted,
    Rebooted,
    /// The instance was told to end, or was found to have, with these pods still on it.
    Terminating,
    Removed,
    /// What the pools cost.
    Bill,
    /// One of a later release.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Actor {
    #[default]
    Joiner,
    /// Joiner in observe mode: it did not happen.
    Observer,
    /// Whoever acts on the NodeClaims while Joiner observes.
    Karpenter,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    /// The executor sets it, unless the controller has.
    pub time: Timestamp,
    pub kind: Kind,
    #[serde(skip_serializing_if = "is_default")]
    pub actor: Actor,
    #[serde(flatten)]
    pub node: NodeRef,
    /// One word, for filters.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// When EC2 ends the instance, or the drain its pods.
    #[serde(skip_serializing_if = "is_default")]
    pub deadline: Option<Timestamp>,
    /// Set if the pods were deleted with this long to stop, whatever their PodDisruptionBudgets said.
    #[serde(skip_serializing_if = "is_default")]
    pub grace_seconds: Option<u32>,
    /// Dollars an hour, of the nodes that the entry is about. For a move, of all its nodes.
    #[serde(skip_serializing_if = "is_default")]
    pub price_before: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub price_after: Option<f64>,
    /// Node names: those that a new node stands in for, or all that go in one move.
    #[serde(skip_serializing_if = "is_default")]
    pub removes: Vec<String>,
    /// What was not chosen, and why.
    #[serde(skip_serializing_if = "is_default")]
    pub rejected: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub pods: Vec<PodRef>,
    #[serde(skip_serializing_if = "is_default")]
    pub bill: Vec<PoolBill>,
}

/// A node, by whichever of its names it has so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeRef {
    #[serde(skip_serializing_if = "is_default")]
    pub node_claim: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub node: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub instance: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub node_pool: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub instance_type: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub zone: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub capacity_type: Option<String>,
    /// Dollars an hour for the instance.
    #[serde(skip_serializing_if = "is_default")]
    pub price_per_hour: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodRef {
    pub namespace: String,
    pub name: String,
    /// It tells apart the pods of a StatefulSet that have had one name.
    pub created: Option<Timestamp>,
    /// Its workload, such as `Deployment/web`.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub started: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PoolBill {
    pub node_pool: String,
    pub capacity_type: String,
    pub nodes: usize,
    /// With volumes, addresses and CPU credits.
    pub price_per_hour: f64,
}

/// How far the sweeps have recorded what Joiner only sees, and does not do. It has a ConfigMap of its own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Tells the CLI where the journal is.
    pub cluster_arn: String,
    /// Pods that started until then are recorded.
    pub pods_until: Option<Timestamp>,
    pub billed_at: Timestamp,
    pub bill: Vec<PoolBill>,
    /// In observe mode, the launched claims as they were last seen, each with its `DisruptionReason`.
    pub claims: Option<BTreeMap<String, (NodeRef, String)>>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entry {
    pub fn new(kind: Kind, node: impl Into<NodeRef>) -> Self {
        Self { kind, node: node.into(), ..Self::default() }
    }

    pub fn removed(node: NodeRef, why: Why) -> Self {
        Self {
            price_before: node.price_per_hour,
            price_after: Some(0.0),
            ..Self::new(Kind::Removed, node).because(why)
        }
    }

    pub fn because(self, Why { reason, message }: Why) -> Self {
        Self { reason, message, ..self }
    }

    pub fn with_pods(self, pods: impl IntoIterator<Item = impl Into<PodRef>>) -> Self {
        Self { pods: pods.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn priced(self, price_before: Option<f64>, price_after: Option<f64>) -> Self {
        Self { price_before, price_after, ..self }
    }
}

impl NodeRef {
    pub fn of_labels(all: &BTreeMap<String, String>) -> Self {
        let [node_pool, instance_type, zone, capacity_type] =
            [labels::NODE_POOL, labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE]
                .map(|it| all.get(it).cloned());
        Self { node_pool, instance_type, zone, capacity_type, ..Self::default() }
    }

    pub fn of_node(name: &str, provider_id: Option<&str>, labels: &BTreeMap<String, String>) -> Self {
        let instance = provider_id.and_then(api::instance_id).map(Into::into);
        Self { node: Some(name.into()), instance, ..Self::of_labels(labels) }
    }

    /// Its claim's name, its own and its instance's ID, as far as they are known.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.node_claim, &self.node, &self.instance].into_iter().filter_map(Option::as_deref)
    }
}

impl From<&NodeClaim> for NodeRef {
    fn from(claim: &NodeClaim) -> Self {
        let price = claim.price_at_launch();
        Self {
            node_claim: claim.metadata.name.clone(),
            node: claim.status.node_name.clone(),
            instance: claim.instance_id().map(Into::into),
            price_per_hour: price.filter(|price| price.is_finite() && *price >= 0.0),
            ..Self::of_labels(claim.labels())
        }
    }
}

impl From<&Node> for NodeRef {
    fn from(node: &Node) -> Self {
        Self::of_node(&node.name_any(), crate::node::provider_id(node), node.labels())
    }
}

impl From<&PodRecord> for PodRef {
    fn from(pod: &PodRecord) -> Self {
        let (namespace, name) = (pod.namespace.to_string(), pod.name.to_string());
        Self { namespace, name, created: pod.created, owner: pod.workload().map(owner_name), started: None }
    }
}

impl From<&Pod> for PodRef {
    fn from(pod: &Pod) -> Self {
        let namespace = pod.metadata.namespace.as_deref().unwrap_or("default");
        // A pod that a drain has freed from its ReplicaSet has only its Deployment left.
        let owner = pod::owner(pod).map(|it| WorkloadId::of(namespace, &it.kind, &it.name, pod.labels()));
        let created = pod.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let (owner, started) = (owner.map(owner_name), pod::started_at(pod));
        Self { namespace: namespace.into(), name: pod.name_any(), created, owner, started }
    }
}

impl PodRef {
    pub fn is_daemon(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.starts_with("DaemonSet/"))
    }
}

fn owner_name(workload: WorkloadId) -> String {
    format!("{}/{}", workload.kind, workload.name)
}

#[cfg(test)]
mod tests;
