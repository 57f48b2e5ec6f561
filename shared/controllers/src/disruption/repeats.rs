//! Keeps consolidation from going round in circles.
//!
//! A move saves money only if kube-scheduler puts its pods where they were planned. Otherwise a pod can be left
//! without room and get a new node like the one that it came from, and the same move would be found again.

use jiff::{SignedDuration, Timestamp};
use joiner_core::snapshot::{History, Snapshot};
use joiner_core::{duration, labels};
use sha2::{Digest, Sha256};

use super::fleet::Candidate;
use super::pass::Pass;
use crate::gate::{Blocked, Cause};

/// A node that is launched this soon after a drain began may be for that drain's pods.
const RELAUNCH_WINDOW: SignedDuration = SignedDuration::from_mins(10);
const BACKOFF: SignedDuration = SignedDuration::from_hours(6);

/// Equal for nodes of one kind that run as many pods of the same workloads, while none of those is resized.
fn digest(candidate: &Candidate, snapshot: &Snapshot) -> String {
    let workloads = candidate.reschedulable().filter_map(|(_, pod)| Some(pod.workload()?.to_string()));
    let mut parts = Vec::from_iter(workloads.map(|id| format!("{id}={}", snapshot.replicas.get(&id).unwrap_or(&0))));
    parts.sort_unstable();
    let kind = [labels::NODE_POOL, labels::INSTANCE_TYPE, labels::CAPACITY_TYPE];
    parts.extend(kind.into_iter().filter_map(|key| candidate.claim.label(key)).map(str::to_owned));
    hex::encode(&Sha256::digest(parts.join(","))[..8])
}

pub(super) fn note_drain(pass: &mut Pass, candidate: &Candidate) {
    pass.assessment.history.consolidated.entry(digest(candidate, pass.facts.snapshot)).or_default().insert(pass.now);
}

pub(super) fn forget_old(history: &mut History, now: Timestamp) {
    history.consolidated.retain(|_, drains| {
        drains.retain(|began| now.duration_since(*began) < BACKOFF);
        !drains.is_empty()
    });
}

/// Blocks a node that was launched for the pods of a node just like it, which consolidation had drained.
pub(super) fn obstacle(pass: &Pass, candidate: &Candidate) -> Option<Blocked> {
    let (consolidated, created) = (&pass.assessment.history.consolidated, candidate.claim.created()?);
    // Kubernetes states times in whole seconds.
    let led_to_it =
        |began: &&Timestamp| (0..=RELAUNCH_WINDOW.as_secs()).contains(&(created.as_second() - began.as_second()));
    // The digest takes long, and few nodes were launched that soon after any drain.
    consolidated.values().flatten().find(led_to_it)?;
    let began = consolidated.get(&digest(candidate, pass.facts.snapshot))?.iter().rfind(led_to_it)?;
    let until = duration::after(*began, BACKOFF);
    Some(Cause::Backoff.because(format!(
        "A node just like it was consolidated, and its pods needed this one. It is left alone until {until:.0}"
    )))
}
