//! Handles spot warnings, scheduled maintenance, failed status checks and other events from EC2.

mod assessment;
mod batch;
mod jobs;
mod message;
mod policy;
mod status;
mod unclaimed;

pub use assessment::{Assessment, Departure, assess};
pub use batch::{Batch, named_by};
pub use jobs::{Case, mark_unavailable, sweep_cases};
pub use message::{Malformed, Notification, parse};
pub use policy::Policy;
pub use status::{InstanceStatus, Survey, is_reserved};
pub(crate) use unclaimed::{Unclaimed, assess_unclaimed};

use jiff::Timestamp;
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::interruption::Kind;
use joiner_core::records::maintenance::ScheduledEvent;

/// One fact that was learnt about an instance.
#[derive(Clone, Debug, PartialEq)]
pub enum Finding {
    /// The instance is going, or is at risk.
    Threat { kind: Kind, deadline: Option<Timestamp> },
    /// An AWS Health event. Without a start, the event is over or was called off.
    Maintenance { event: String, starts_at: Option<Timestamp>, reported_at: Timestamp, is_reboot: bool },
    /// The status check that the instance fails, if any.
    StatusCheck(Option<FailedCheck>),
    /// All the events that EC2 now lists for the instance.
    Schedule(Vec<ScheduledEvent>),
    /// The instance has left its reservation, and runs on.
    BecameOnDemand,
}

impl Finding {
    /// Whether the instance ends at a known time, whatever Joiner does.
    pub(crate) fn has_deadline(&self) -> bool {
        matches!(self, Self::Threat { deadline: Some(_), .. })
    }

    /// Whether the NodePool has a say. A two-minute warning does not wait for the pools to be read.
    pub(crate) fn needs_policy(&self) -> bool {
        !matches!(self, Self::Threat { kind, .. } if *kind != Kind::RebalanceRecommendation)
    }
}

#[cfg(test)]
mod tests;
