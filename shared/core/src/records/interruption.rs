//! The kinds of interruption, as a claim records them.

use crate::reason::Reason;

/// Why EC2 costs a cluster a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    SpotInterrupted,
    RebalanceRecommendation,
    ScheduledChange,
    InstanceStopped,
    InstanceTerminated,
    CapacityReservationInterrupted,
    InstanceStatus,
    SystemStatus,
    EventStatus,
    CapacityBlockEnding,
}

impl Kind {
    /// As it appears in a claim's departure reason, logs and metrics.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Its row of the gate.
    pub fn reason(self) -> Reason {
        match self {
            Self::ScheduledChange | Self::EventStatus => Reason::Maintenance,
            Self::InstanceStatus | Self::SystemStatus => Reason::Unhealthy,
            _ => Reason::Interrupted,
        }
    }

    pub fn from_reason(reason: &str) -> Option<Self> {
        reason.parse().ok()
    }

    /// The reason and message of its Kubernetes event.
    pub fn announcement(self) -> (&'static str, &'static str) {
        match self {
            Self::SpotInterrupted => ("SpotInterrupted", "EC2 is taking this spot instance back"),
            Self::RebalanceRecommendation => {
                ("SpotRebalanceRecommendation", "EC2 says that this spot instance is likely to be interrupted")
            }
            Self::ScheduledChange | Self::EventStatus => ("InstanceUnhealthy", "Maintenance of this instance is near"),
            Self::InstanceStopped => ("InstanceStopping", "The instance is being stopped"),
            Self::InstanceTerminated => ("InstanceTerminating", "The instance is being terminated"),
            Self::CapacityReservationInterrupted => {
                ("CapacityReservationInstanceInterrupted", "The reservation's owner is taking this instance back")
            }
            Self::InstanceStatus => ("InstanceUnhealthy", "The instance fails EC2's instance status check"),
            Self::SystemStatus => ("InstanceUnhealthy", "The instance fails EC2's system status check"),
            Self::CapacityBlockEnding => ("CapacityBlockEnding", "The instance's capacity block is about to end"),
        }
    }
}
