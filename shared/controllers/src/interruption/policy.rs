//! A NodePool's settings for interruptions, from its annotations.

use jiff::SignedDuration;
use joiner_core::api::{Event, NodePool};
use joiner_core::{duration, keys};

/// Sweeps are a minute apart, and a replacement takes a few more.
const SHORTEST_LEAD_TIME: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(super) drains_on_rebalance: bool,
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
