//! Handles spot warnings, scheduled maintenance, failed status checks and other events from EC2.

mod assessment;
mod batch;
mod jobs;
mod message;
mod status;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{Event, NodePool};
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::interruption::Kind;
use joiner_core::records::maintenance::ScheduledEvent;
use joiner_core::{duration, keys};

pub use assessment::{Assessment, Departure, assess};
pub use batch::{Batch, named_by};
pub(crate) use jobs::assess_unclaimed;
pub use jobs::{Case, mark_unavailable, sweep_cases};
pub use message::{Malformed, Notification, SPOT_WARNING, TEST_POOL, TEST_SOURCE, parse};
pub use status::{InstanceStatus, Survey, is_reserved};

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

/// Sweeps are a minute apart, and a replacement takes a few more.
const SHORTEST_LEAD_TIME: SignedDuration = SignedDuration::from_mins(5);

/// A NodePool's settings for interruptions, from its annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    drains_on_rebalance: bool,
    pub(crate) lead_time: SignedDuration,
}

impl Default for Policy {
    fn default() -> Self {
        Self { drains_on_rebalance: false, lead_time: SignedDuration::from_hours(2) }
    }
}

impl Policy {
    /// An invalid value leaves the default, and gives a warning.
    pub fn of(pool: &NodePool) -> (Self, Vec<Event>) {
        let (mut policy, mut warnings) = (Self::default(), Vec::new());
        let mut warn = |key: &str, value: &str, wanted: &str| {
            warnings.push(Event::invalid_annotation(pool, key, value, wanted));
        };
        if let Some(value) = pool.annotation(keys::DRAIN_ON_REBALANCE) {
            match value.trim().to_ascii_lowercase().parse() {
                Ok(chosen) => policy.drains_on_rebalance = chosen,
                Err(_) => warn(keys::DRAIN_ON_REBALANCE, value, "true or false"),
            }
        }
        if let Some(value) = pool.annotation(keys::MAINTENANCE_LEAD_TIME) {
            match duration::parse(value.trim()) {
                Ok(lead_time) if lead_time >= SHORTEST_LEAD_TIME => policy.lead_time = lead_time,
                _ => warn(keys::MAINTENANCE_LEAD_TIME, value, "5m or more, such as 90m or 48h"),
            }
        }
        (policy, warnings)
    }
}

#[cfg(test)]
mod tests;
