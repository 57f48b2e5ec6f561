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
    /// The setting that would change it. `None` for a cause that passes by itself.
    pub remedy: Option<&'static str>,
}

impl Blocked {
    pub(crate) fn mended_by(self, remedy: &'static str) -> Self {
        Self { remedy: Some(remedy), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    /// Only the CLI finds these two: a saving would break a pod's preferences, or its required rules.
    Preference,
    PodRules,
    /// The real prices could not be read.
    NoPrices,
    /// Pods that wait for a node go first.
    PendingPods,
    /// Consolidation ran out of effort before it came to the node.
    Untried,
}

impl Cause {
    pub(crate) fn because(self, message: impl Into<String>) -> Blocked {
        Blocked { cause: self, message: message.into(), reason: None, remedy: self.remedy() }
    }

    fn remedy(self) -> Option<&'static str> {
        Some(match self {
            Self::Protected => "Remove the annotation, or give it a duration such as 4h",
            Self::PodDisruptionBudget => "Raise the budget's maxUnavailable, lower its minAvailable, or add a replica",
            Self::NoOwner => "Give the pod an owner, or the annotation karpenter.sh/do-not-disrupt=false",
            Self::LastReplica | Self::Recovering => "Find out why the workload's other pods are not ready",
            Self::Unreadable => "Mend the object that its Unreadable event names",
            Self::NodePool => "Mend the NodePool; `joiner status` says what is wrong with it",
            Self::Paused => "Run `joiner resume`",
            Self::ConsolidateAfter => "Shorten the NodePool's spec.disruption.consolidateAfter",
            Self::CapacityBuffer => "Make the CapacityBuffer smaller",
            Self::Budget => "Raise the NodePool's spec.disruption.budgets",
            Self::NoRoom => "Widen the NodePool's requirements or limits, or loosen the pod's own rules",
            Self::NoSaving => "Let the NodePool's requirements allow smaller or cheaper instance types, or spot",
            Self::ReplicaSpread => {
                "Annotate the NodePool with joiner/spread-replicas=off, if one failure may take the workload down"
            }
            Self::Preference => "Drop the preference, raise its maxSkew, or set the stack's PreferencePolicy to Ignore",
            Self::PodRules => "Loosen the rule, or make it a preference",
            Self::NoPrices => "Let housekeeping reach the Pricing API; `joiner doctor` says what fails",
            _ => return None,
        })
    }
}
