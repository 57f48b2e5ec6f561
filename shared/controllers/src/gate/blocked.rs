//! Why a node or a pod stays.

use serde::Serialize;

use super::Reason;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Blocked {
    pub cause: Cause,
    pub message: String,
    /// Why the node would go, which names the gate's row.
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Cause {
    Starting,
    Leaving,
    /// It is in a move that has yet to be checked again.
    Moving,
    /// Pods are on their way to it.
    Nominated,
    /// By an annotation of its own or of a pod.
    Protected,
    PodDisruptionBudget,
    /// Nothing would make its pod again.
    NoOwner,
    /// Its pod is the last ready one of several replicas.
    LastReplica,
    /// A workload of its pods is still short from an earlier move.
    Recovering,
    /// A workload of its pods is being moved off another node.
    WorkloadMoving,
    /// An object that bears on it cannot be read.
    Unreadable,
    /// Its pool is missing or can launch nothing.
    NodePool,
    /// Its pool or a feature gate rules the move out.
    Policy,
    Paused,
    /// One of the CustomResourceDefinitions is being deleted.
    CrdDeleted,
    /// Its zone is under a zonal shift.
    ZonalShift,
    ConsolidateAfter,
    Budget,
    /// Its last move failed.
    Backoff,
    /// Too many nodes are unhealthy, or have no claim.
    Breaker,
    NoRoom,
    NoSaving,
    /// The real prices could not be read.
    NoPrices,
    /// Pods that wait for a node go first.
    PendingPods,
    /// The search's effort ran out before it.
    Untried,
}

impl Cause {
    pub(crate) fn because(self, message: impl Into<String>) -> Blocked {
        Blocked { cause: self, message: message.into(), reason: None }
    }
}
