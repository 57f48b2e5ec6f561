//! Why a node is not removed, or a pod not evicted.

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
    /// The node is in a move that has yet to be checked again.
    Moving,
    Rebooting,
    /// Pods are on their way to the node.
    Nominated,
    /// An annotation on the node or on a pod protects it.
    Protected,
    PodDisruptionBudget,
    /// A pod has no owner that would recreate it.
    NoOwner,
    /// A pod is the last ready one of several replicas.
    LastReplica,
    /// A workload on the node has yet to recover from an earlier move.
    Recovering,
    /// A workload on the node is being moved off another node.
    WorkloadMoving,
    /// An object that bears on the node cannot be read.
    Unreadable,
    /// The node's pool is missing or can launch nothing.
    NodePool,
    /// The node's pool or a feature gate rules the move out.
    Policy,
    Paused,
    /// One of the CustomResourceDefinitions is being deleted.
    CrdDeleted,
    /// The node's zone is under a zonal shift.
    ZonalShift,
    ConsolidateAfter,
    /// The node was bought with room for pods that are still expected.
    Growth,
    /// A CapacityBuffer needs the node's room.
    CapacityBuffer,
    /// A Deployment on the node is rolling out.
    Rollout,
    /// A Job's pod on the node is expected to end soon.
    ShortJob,
    Budget,
    /// The node's last move failed.
    Backoff,
    /// Too many nodes are unhealthy, or have no claim.
    Breaker,
    NoRoom,
    NoSaving,
    /// A workload's replicas would be closer together after the move.
    ReplicaSpread,
    /// The real prices could not be read.
    NoPrices,
    /// Pods that wait for a node go first.
    PendingPods,
    /// Consolidation ran out of effort before it came to the node.
    Untried,
}

impl Cause {
    pub(crate) fn because(self, message: impl Into<String>) -> Blocked {
        Blocked { cause: self, message: message.into(), reason: None }
    }
}
