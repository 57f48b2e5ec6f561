//! The trace that a sweep leaves for `joiner status`.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use joiner_cluster::{Cluster, Heartbeat};
use joiner_core::config::Mode;
use joiner_core::function::Function;
use tokio::time::{Instant, timeout_at};

const LONGEST_WRITE: Duration = Duration::from_secs(2);

pub(crate) fn of(now: Timestamp, mode: Mode, outcome: &Result<()>, first_error: Option<&str>) -> Heartbeat {
    let mode = match mode {
        Mode::Observe => "observe",
        Mode::Active => "active",
    };
    let failure = outcome.as_ref().err().map(|error| format!("{error:#}"));
    let (outcome, error) = match (failure.as_deref(), first_error) {
        (Some(error), _) => ("failed", Some(error)),
        (None, Some(error)) => ("degraded", Some(error)),
        (None, None) => ("ok", None),
    };
    Heartbeat::new(now, mode, outcome, error)
}

/// A failure is only logged: it neither fails the sweep nor counts towards an alarm.
pub(crate) async fn leave(cluster: &Cluster, function: Function, heartbeat: &Heartbeat, last_moment: Instant) {
    let limit = last_moment.min(Instant::now() + LONGEST_WRITE);
    match timeout_at(limit, cluster.leave_heartbeat(function, heartbeat)).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::warn!(%error, "cannot leave a heartbeat"),
        Err(_) => tracing::warn!("no time to leave a heartbeat"),
    }
}

#[cfg(test)]
mod tests;
