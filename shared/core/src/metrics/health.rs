//! The levels that the template's alarms watch.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;

use crate::function::Function;
use crate::pod;

/// The watcher leaves its heartbeat over a minute after its sweep starts, and one sweep may be lost.
const SILENT_AFTER: SignedDuration = SignedDuration::from_mins(4);

/// Since when a pod has needed a node.
pub fn waiting_since(pod: &Pod) -> Option<Timestamp> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let tried = conditions.find(|it| it.type_ == "PodScheduled").and_then(|it| it.last_transition_time.as_ref());
    tried.or(pod.metadata.creation_timestamp.as_ref()).filter(|_| pod::is_provisionable(pod)).map(|time| time.0)
}

/// The functions whose last sweep is too long ago. Housekeeping, which asks, is not among them.
pub fn silent_functions(
    last_sweep: impl Fn(Function) -> Option<Timestamp>,
    has_watcher: bool,
    now: Timestamp,
) -> Vec<Function> {
    let is_counted = |it: &Function| *it != Function::Housekeeping && (has_watcher || *it != Function::Watcher);
    let is_silent = |it: &Function| last_sweep(*it).is_none_or(|time| is_late(time, now));
    Function::ALL.into_iter().filter(is_counted).filter(is_silent).collect()
}

/// Whether a function should have swept again by now.
pub fn is_late(last_sweep: Timestamp, now: Timestamp) -> bool {
    now.duration_since(last_sweep) > SILENT_AFTER
}
