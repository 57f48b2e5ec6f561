//! Whether a node is leaving, and why.
//!
//! A deletion timestamp does not settle that. A move drains a node before it deletes the claim. And Kubernetes deletes
//! whatever has lost its owner: the claims of a deleted pool, and the Node of a claim that was lost or restored.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;

use crate::api::condition::{DRAINED, REGISTERED};
use crate::api::{NodeClaim, NodePool};
use crate::reason::Reason;
use crate::records::interruption::Kind;
use crate::snapshot::{Labels, NodeRecord, Snapshot};
use crate::{keys, labels};

/// The departure reason of a claim whose instance no longer exists.
pub const INSTANCE_GONE: &str = "garbage_collected";
/// Kubernetes deletes an object this soon after it is created with an owner that does not exist.
const COLLECTED_WITHIN: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Leaving {
    pub reason: Reason,
    /// False if Kubernetes deleted the object with its owner. Such a node runs on like any other, until the gate lets
    /// its removal start.
    pub is_started: bool,
}

/// What matters here of a Node, or of its record.
#[derive(Default)]
pub struct NodeState<'a> {
    is_deleting: bool,
    is_closed: bool,
    owners: Vec<&'a str>,
    departure_reason: Option<&'a str>,
}

impl<'a> From<&'a Node> for NodeState<'a> {
    fn from(node: &'a Node) -> Self {
        Self {
            is_deleting: node.metadata.deletion_timestamp.is_some(),
            is_closed: is_closed_for_drain(node.labels()),
            owners: crate::node::owning_claims(node).collect(),
            departure_reason: node.annotations().get(keys::DEPARTURE_REASON).map(String::as_str),
        }
    }
}

impl<'a> From<&'a NodeRecord> for NodeState<'a> {
    fn from(node: &'a NodeRecord) -> Self {
        Self {
            is_deleting: node.is_deleting,
            is_closed: is_closed_for_drain(&node.labels),
            owners: node.owners.iter().map(String::as_str).collect(),
            departure_reason: node.annotations.get(keys::DEPARTURE_REASON).map(String::as_str),
        }
    }
}

/// Whether a drain has taken the node out of load balancers.
pub fn is_closed_for_drain(labels: &Labels) -> bool {
    labels.get(labels::EXCLUDE_FROM_LOAD_BALANCERS).is_some_and(|value| value == "karpenter")
}

impl Leaving {
    pub fn of(claim: Option<&NodeClaim>, node: &NodeState, pools: &[NodePool]) -> Option<Self> {
        let started = |reason| Self { reason, is_started: true };
        let Some(claim) = claim else {
            let is_orphan = !node.owners.is_empty() && !node.is_closed;
            return node.is_deleting.then(|| match node.departure_reason {
                Some(text) => started(reason_in(text)),
                None if is_orphan => Self { reason: Reason::NoClaim, is_started: false },
                None => started(Reason::Deleted),
            });
        };
        let with_pool = is_deleted_with_pool(claim, pools);
        let with_owner = node.owners.iter().any(|uid| claim.metadata.uid.as_deref().is_some_and(|own| own != *uid))
            || (with_pool && claim.finalizers().iter().any(|name| name == "foregroundDeletion"));
        let by_user = (node.is_deleting && !with_owner) || (claim.is_deleting() && !with_pool);
        let recorded = claim.annotation(keys::DEPARTURE_REASON).map(reason_in);
        if claim.draining_since().is_some() {
            let by_user = by_user && claim.annotation(keys::PODS_EVICTED).is_none();
            let reason = recorded.filter(|reason| !by_user || !reason.rule().is_by_choice);
            Some(started(reason.unwrap_or(Reason::Deleted)))
        } else if with_pool && !by_user && recorded.is_none() && claim.condition(DRAINED).is_none() {
            Some(Self { reason: Reason::PoolDeleted, is_started: false })
        } else {
            (by_user || with_pool).then(|| started(recorded.filter(|_| claim.is_deleting()).unwrap_or(Reason::Deleted)))
        }
    }
}

fn reason_in(text: &str) -> Reason {
    match Kind::from_reason(text) {
        Some(kind) => kind.reason(),
        None if text == INSTANCE_GONE => Reason::Interrupted,
        None => text.parse().unwrap_or(Reason::Deleted),
    }
}

/// A claim that never registered has no pods to care for.
fn is_deleted_with_pool(claim: &NodeClaim, pools: &[NodePool]) -> bool {
    let is_there =
        |uid: &String| pools.iter().any(|pool| pool.uid().is_none_or(|own| own == *uid) && !pool.is_deleting());
    let mut owners = claim.owner_references().iter().filter(|owner| owner.kind == "NodePool");
    claim.is_deleting() && claim.is_true(REGISTERED) && owners.any(|owner| !is_there(&owner.uid))
}

/// Whether the claim came from a backup that still named the old UID of its pool, so that Kubernetes deleted it at once.
pub fn is_failed_restore(claim: &NodeClaim, node: &Node) -> bool {
    let [joined, deleted] = [&node.metadata.creation_timestamp, &claim.metadata.deletion_timestamp].map(Option::as_ref);
    let times = joined.zip(claim.created()).zip(deleted);
    times.is_some_and(|((joined, made), deleted)| joined.0 < made && deleted.0.duration_since(made) < COLLECTED_WITHIN)
}

impl NodeClaim {
    /// When a move began to drain its node. A time that cannot be read counts as none.
    pub fn draining_since(&self) -> Option<Timestamp> {
        self.annotation(keys::DRAINING_SINCE)?.parse().ok()
    }

    /// When its drain began, if it has.
    pub fn leaving_since(&self) -> Option<Timestamp> {
        self.draining_since().or_else(|| Some(self.metadata.deletion_timestamp.as_ref()?.0))
    }
}

impl Snapshot {
    pub fn leaving(&self, claim: Option<&NodeClaim>, node: Option<&NodeRecord>) -> Option<Leaving> {
        Leaving::of(claim, &node.map(NodeState::from).unwrap_or_default(), &self.pools)
    }

    /// Whether the node's pods are to be evicted.
    pub fn is_leaving(&self, claim: Option<&NodeClaim>, node: Option<&NodeRecord>) -> bool {
        self.leaving(claim, node).is_some_and(|leaving| leaving.is_started)
    }
}
