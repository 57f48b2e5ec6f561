//! Writes and reads the annotation in which a claim records the pods that it was planned for. Later plans follow the
//! record, because packing the pods afresh might not find the same tight fit.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{NodeClaim, condition};
use joiner_core::records::moves::Underway;
use joiner_core::records::planned_shapes::{Counts, planned_shapes};
use joiner_core::snapshot::PodRecord;

/// How long after a node's initialisation its planned pods are still expected to be bound.
const BINDING_TIME: SignedDuration = SignedDuration::from_secs(90);

pub(crate) fn annotation<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> String {
    count_by_shape(pods).iter().map(|(key, count)| format!("{key}={count}")).collect::<Vec<_>>().join(",")
}

/// The pods that a host's claim or a move has planned for it, minus the pods in `present`.
pub(crate) fn outstanding(
    claim: Option<&NodeClaim>,
    host_name: Option<&str>,
    present: &[&PodRecord],
    underway: &Underway,
    now: Timestamp,
) -> Counts {
    let mut counts = claim.filter(|claim| !binding_time_is_over(claim, now)).map(planned_shapes).unwrap_or_default();
    subtract(&mut counts, present.iter().copied());
    if let Some(incoming) = host_name.and_then(|name| underway.incoming(name)) {
        let mut successors = incoming.pods.clone();
        subtract(&mut successors, present.iter().copied().filter(|pod| pod.created >= Some(incoming.since)));
        add(&mut counts, &successors);
    }
    counts.retain(|_, count| *count > 0);
    counts
}

pub(crate) fn add(counts: &mut Counts, more: &Counts) {
    for (key, count) in more {
        let total = counts.entry(key.clone()).or_default();
        *total = total.saturating_add(*count);
    }
}

fn subtract<'a>(counts: &mut Counts, pods: impl Iterator<Item = &'a PodRecord>) {
    if !counts.is_empty() {
        pods.for_each(|pod| counts.get_mut(&pod.shape_key()).into_iter().for_each(|it| *it = it.saturating_sub(1)));
    }
}

/// Whether the time for the claim's planned pods to be bound has run out.
pub(crate) fn binding_time_is_over(claim: &NodeClaim, now: Timestamp) -> bool {
    let initialized = claim.condition(condition::INITIALIZED).filter(|condition| condition.is_true());
    initialized.is_some_and(|done| done.since().is_none_or(|at| now.duration_since(at) > BINDING_TIME))
}

/// Counts pods by shape key.
pub fn count_by_shape<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> Counts {
    let mut counts = Counts::new();
    pods.for_each(|pod| *counts.entry(pod.shape_key()).or_default() += 1);
    counts
}
