//! The note on a claim of the pods that it was planned for. Packing them afresh would not find the same tight fit.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{NodeClaim, condition};
use joiner_core::records::moves::Underway;
use joiner_core::records::planned_shapes::{Counts, planned_shapes};
use joiner_core::snapshot::PodRecord;

use super::hosts::Host;

/// How long after initialisation the pods are still expected to land.
const LANDING_TIME: SignedDuration = SignedDuration::from_secs(90);

pub(super) fn write<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> String {
    count(pods).iter().map(|(key, count)| format!("{key}={count}")).collect::<Vec<_>>().join(",")
}

/// The pods that the host's claim or a move has planned for it, less those that have come.
pub(super) fn outstanding(host: &Host, underway: &Underway, now: Timestamp) -> Counts {
    let mut counts = host.claim.filter(|claim| !has_lapsed(claim, now)).map(planned_shapes).unwrap_or_default();
    strike_off(&mut counts, host.pods.iter().copied());
    if let Some(influx) = host.name().and_then(|name| underway.influx(name)) {
        let mut successors = influx.pods.clone();
        strike_off(&mut successors, host.pods.iter().copied().filter(|pod| pod.created >= Some(influx.since)));
        successors.into_iter().for_each(|(key, count)| {
            let total = counts.entry(key).or_default();
            *total = total.saturating_add(count);
        });
    }
    counts.retain(|_, count| *count > 0);
    counts
}

fn strike_off<'a>(counts: &mut Counts, pods: impl Iterator<Item = &'a PodRecord>) {
    if !counts.is_empty() {
        pods.for_each(|pod| counts.get_mut(&pod.shape_key()).into_iter().for_each(|it| *it = it.saturating_sub(1)));
    }
}

/// Whether the claim's pods have had their time to land.
pub(super) fn has_lapsed(claim: &NodeClaim, now: Timestamp) -> bool {
    let initialized = claim.condition(condition::INITIALIZED).filter(|condition| condition.is_true());
    initialized.is_some_and(|done| done.since().is_none_or(|at| now.duration_since(at) > LANDING_TIME))
}

pub fn count<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> Counts {
    let mut counts = Counts::new();
    pods.for_each(|pod| *counts.entry(pod.shape_key()).or_default() += 1);
    counts
}
