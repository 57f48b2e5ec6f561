//! Every way in which Joiner changes a cluster or an AWS account.

use std::collections::BTreeMap;
use std::time::Duration;

use joiner_core::api::{Event, NodeClaim};
use joiner_core::journal::{Entry, PodRef, Why};
use joiner_core::launch::{FleetRequest, Prepared, Template};
use joiner_core::nodeclass::{ProfileSource, StoredProfile, StoredTemplate};
use joiner_core::patch::Part;
use k8s_openapi::api::core::v1::{ObjectReference, Pod, Toleration};

use super::object::Object;
use super::store::Store;
use crate::gate::Permit;
use crate::node_edit::NodeEdit;

/// Whatever removes something takes a [`Permit`], which only the gate can make.
#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// A merge patch of what differs.
    Update {
        before: Object,
        after: Object,
        part: Part,
        precondition: Precondition,
    },
    /// A merge patch that also clears `managedFields`, which makes every later write and list of the claim cheaper.
    UpdateUntracked {
        before: Object,
        after: Object,
    },
    /// Applied to whatever version of the node is stored at the time.
    EditNode(String, NodeEdit),
    CreateClaim(Box<NodeClaim>),
    CreatePod(Box<Pod>),
    Delete {
        object: Object,
        precondition: Precondition,
        permit: Permit,
    },
    /// Evicts or deletes pods concurrently. A pod that is refused stops neither the others nor the job.
    /// The journal gets `entry`, with the pods that went.
    RemovePods {
        removals: Vec<Removal>,
        entry: Box<Entry>,
    },
    /// Adds tolerations to pods concurrently. Steering is only a hint, so a failure stops nothing.
    Steer(Vec<PodSteer>),
    /// A change to one of Joiner's own ConfigMaps.
    Store(Store),

    /// With `is_urgent`, the launch goes ahead of others once EC2 is throttling.
    CreateFleet {
        request: Box<FleetRequest>,
        client_token: String,
        is_urgent: bool,
    },
    DryRun(Box<Prepared>),
    TagInstance {
        instance_id: String,
        tags: BTreeMap<String, String>,
    },
    Terminate {
        instance_id: String,
        permit: Permit,
    },
    /// Only for a warm instance, like [`Self::Start`].
    Stop {
        instance_id: String,
        permit: Permit,
    },
    Start {
        instance_id: String,
    },
    Reboot {
        instance_id: String,
        permit: Permit,
    },
    /// With `were_deleted`, also recreates the templates that this invocation has made already.
    EnsureTemplates {
        templates: Vec<Template>,
        were_deleted: bool,
    },
    DeleteTemplate(StoredTemplate),
    EnsureProfile(ProfileSource),
    DeleteProfile(StoredProfile),

    /// Sends an interruption message to the dead-letter queue.
    DeadLetter {
        body: String,
    },
    /// Has an interruption message come again sooner than its visibility timeout.
    Redeliver {
        receipt: String,
        delay: Duration,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precondition {
    /// The object is still as it was read, or as this job wrote it.
    Unchanged,
    /// The object is not a later one of the same name. Deleting an object that is gone succeeds.
    SameUid,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub pod: ObjectReference,
    /// `None` asks for an eviction. With a grace period the pod is deleted, whatever its budget says.
    pub grace_seconds: Option<u32>,
    pub record: PodRef,
    /// For the journal, if the eviction is refused: the budget that is expected to refuse it.
    pub if_refused: Option<Why>,
    /// Published if the pod goes.
    pub event: Event,
    pub permit: Permit,
}

/// Lets a pod onto a claim's reserved node, provided that it is still unbound and has the tolerations that were read.
#[derive(Clone, Debug, PartialEq)]
pub struct PodSteer {
    pub pod: ObjectReference,
    pub tolerations: Vec<Toleration>,
    pub claim: String,
}

impl Write {
    /// Writes what differs outside the status.
    pub(crate) fn update<K: Clone + Into<Object>>(before: &K, after: &K) -> Self {
        Self::patch(before, after, Part::Main, Precondition::Unchanged)
    }

    pub(crate) fn update_status<K: Clone + Into<Object>>(before: &K, after: &K) -> Self {
        Self::patch(before, after, Part::Status, Precondition::Unchanged)
    }

    /// For annotations that have a single writer, on an object that others write all the time.
    pub fn annotate<K: Clone + Into<Object>>(before: &K, after: &K) -> Self {
        Self::patch(before, after, Part::Main, Precondition::SameUid)
    }

    fn patch<K: Clone + Into<Object>>(before: &K, after: &K, part: Part, precondition: Precondition) -> Self {
        Self::Update { before: before.clone().into(), after: after.clone().into(), part, precondition }
    }

    /// Deletes the object only if it is unchanged. So only one caller succeeds, and none if the reason may have passed.
    pub(crate) fn delete<K: Clone + Into<Object>>(object: &K, permit: Permit) -> Self {
        Self::Delete { object: object.clone().into(), precondition: Precondition::Unchanged, permit }
    }

    pub(crate) fn delete_by_uid<K: Clone + Into<Object>>(object: &K, permit: Permit) -> Self {
        Self::Delete { object: object.clone().into(), precondition: Precondition::SameUid, permit }
    }

    /// What it changes, as `kubectl` or AWS names it.
    pub fn objects(&self) -> Vec<String> {
        let named = |object: &Object| {
            let (kind, metadata) = (object.resource().kind.to_lowercase(), object.metadata());
            let name = metadata.name.as_ref().or(metadata.generate_name.as_ref());
            Vec::from_iter([Some(&kind), metadata.namespace.as_ref(), name].into_iter().flatten().cloned()).join("/")
        };
        let pod = |pod: &ObjectReference| {
            let [namespace, name] = [&pod.namespace, &pod.name].map(|it| it.as_deref().unwrap_or_default());
            format!("pod/{namespace}/{name}")
        };
        match self {
            Self::Update { after: object, .. }
            | Self::UpdateUntracked { after: object, .. }
            | Self::Delete { object, .. } => vec![named(object)],
            Self::EditNode(node, _) => vec![format!("node/{node}")],
            Self::CreateClaim(claim) => vec![named(&Object::NodeClaim(claim.clone()))],
            Self::CreatePod(pod) => vec![named(&Object::Pod(pod.clone()))],
            Self::RemovePods { removals, .. } => removals.iter().map(|it| pod(&it.pod)).collect(),
            Self::Steer(pods) => pods.iter().map(|it| pod(&it.pod)).collect(),
            Self::TagInstance { instance_id, .. }
            | Self::Terminate { instance_id, .. }
            | Self::Stop { instance_id, .. }
            | Self::Start { instance_id }
            | Self::Reboot { instance_id, .. } => vec![instance_id.clone()],
            _ => Vec::new(),
        }
    }

    /// What an update changes.
    pub fn merge_patch(&self) -> Option<serde_json::Value> {
        match self {
            Self::Update { before, after, part, .. } => joiner_core::patch::between(before, after, *part),
            Self::UpdateUntracked { before, after } => joiner_core::patch::between(before, after, Part::Main),
            _ => None,
        }
    }

    /// Whether it touches only Joiner's own ConfigMaps and queues, as observe mode may.
    pub fn is_internal(&self) -> bool {
        matches!(self, Self::Store(_) | Self::DeadLetter { .. } | Self::Redeliver { .. })
    }
}
