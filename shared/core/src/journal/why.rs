//! Why a node goes, in words that need no knowledge of Joiner.

use crate::api::condition::DRIFTED;
use crate::api::{Condition, DEFAULT_EXPIRE_AFTER, NodeClaim};
use crate::leaving::INSTANCE_GONE;
use crate::reason::Reason;
use crate::records::interruption::Kind;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Why {
    /// One word, such as `SpotInterrupted`.
    pub reason: String,
    /// A clause that can follow "because".
    pub message: String,
}

impl Why {
    /// The reason of a launch that started a warm instance.
    pub const WARM: &str = "Warm";

    pub fn new(reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    /// `recorded` is the departure reason that the claim or the node bears, which names the kind of an interruption.
    pub fn leaving(reason: Reason, recorded: Option<&str>, claim: Option<&NodeClaim>) -> Self {
        if let Some(kind) = recorded.and_then(Kind::from_reason).filter(|kind| kind.reason() == reason) {
            return Self::interrupted(kind);
        }
        let message = match reason {
            Reason::Interrupted if recorded == Some(INSTANCE_GONE) => return Self::instance_gone(),
            Reason::Interrupted => "EC2 is taking the instance away",
            Reason::Empty => "the node runs no workload pods",
            Reason::Underutilized => "the node's pods fit on fewer or cheaper nodes",
            Reason::Drifted => {
                let drift = claim.and_then(|claim| claim.condition(DRIFTED));
                let words = drift.map_or(drift_in_words(""), drift_message);
                &format!("the node is out of date: {words}")
            }
            Reason::Expired => {
                let age = claim.and_then(|claim| claim.spec.expire_after.as_deref()).unwrap_or(DEFAULT_EXPIRE_AFTER);
                &format!("the node has reached its maximum age (expireAfter: {age})")
            }
            Reason::Unhealthy => "the node has stayed unhealthy",
            Reason::NoClaim => "the node has lost its NodeClaim, the object that records its instance",
            Reason::Replicas => "its NodePool has more nodes than its replicas",
            Reason::Maintenance => "AWS has scheduled maintenance for the instance",
            Reason::PoolDeleted => "its NodePool was deleted",
            Reason::Deleted => "somebody deleted the Node or its NodeClaim",
            Reason::Unused => "the node was never used",
        };
        Self::new(reason.as_str(), message)
    }

    pub fn interrupted(kind: Kind) -> Self {
        let message = match kind {
            Kind::SpotInterrupted => "EC2 is taking the spot instance back",
            Kind::RebalanceRecommendation => "EC2 is likely to take the spot instance back soon",
            Kind::ScheduledChange | Kind::EventStatus => "AWS has scheduled maintenance for the instance",
            Kind::InstanceStopped => "the instance was stopped, and not by Joiner",
            Kind::InstanceTerminated => "the instance was terminated, and not by Joiner",
            Kind::CapacityReservationInterrupted => "the owner of its capacity reservation is taking the instance back",
            Kind::InstanceStatus => "the instance fails EC2's instance status check",
            Kind::SystemStatus => "the instance fails EC2's system status check",
            Kind::CapacityBlockEnding => "the instance's capacity block is about to end",
        };
        Self::new(format!("{kind:?}"), message)
    }

    pub fn instance_gone() -> Self {
        Self::new("InstanceGone", "the instance no longer exists")
    }
}

/// What a `Drifted` condition says. Karpenter's message only repeats the reason.
pub fn drift_message(condition: &Condition) -> &str {
    if condition.message.contains(' ') { &condition.message } else { drift_in_words(&condition.reason) }
}

/// For a reason of the `Drifted` condition.
pub fn drift_in_words(reason: &str) -> &'static str {
    match reason {
        "NodePoolDrifted" => "its NodePool's template has changed since its launch",
        "RequirementsDrifted" => "it no longer meets its NodePool's requirements",
        "InstanceTypeNotFound" => "EC2 no longer offers its instance type in its zone",
        "NodeClassDrift" => "its node class has changed since its launch",
        "AMIDrift" => "its node class now selects another image",
        "SecurityGroupDrift" => "its node class now selects other security groups",
        "SubnetDrift" => "its node class no longer selects its subnet",
        "CapacityReservationDrift" => "its node class no longer selects its capacity reservation",
        "PlacementGroupDrift" => "its node class now selects another placement group",
        "DaemonSetPodUnschedulable" => "a DaemonSet's pod finds no room on it",
        _ => "it no longer matches its NodePool or its node class",
    }
}
