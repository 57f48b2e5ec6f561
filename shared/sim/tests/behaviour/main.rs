//! Scenarios that also check what a user is told: events, conditions, logs and metrics.

mod backoff;
mod disruption;
mod functions;
mod garbage;
mod interruption;
mod journal;
mod launch;
mod lifecycle;
mod metrics;
mod provisioning;
mod spending;
mod steering;
mod support;
mod termination;
mod warm;
