//! The note on a claim of the pods that it was planned for. Packing them afresh would not find the same tight fit.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::{NodeClaim, condition};
use crate::snapshot::PodRecord;

/// `<shape key>=<count>`, separated by commas.
pub(super) const ANNOTATION: &str = "joiner/planned-shapes";
/// How long after initialisation the pods are still expected to land.
const LANDING_TIME: SignedDuration = SignedDuration::from_secs(90);

pub(crate) fn has_record(claim: &NodeClaim) -> bool {
    claim.annotation(ANNOTATION).is_some()
}

pub(super) fn write<'a>(pods: impl Iterator<Item = &'a PodRecord>) -> String {
    let mut counts: BTreeMap<String, usize> = BTreeMap::new();
    pods.for_each(|pod| *counts.entry(pod.shape_key()).or_default() += 1);
    counts.iter().map(|(key, count)| format!("{key}={count}")).collect::<Vec<_>>().join(",")
}

/// Empty once the pods have had their time to land. It is only a hint, so what cannot be read is passed over.
pub(super) fn read(claim: &NodeClaim, now: Timestamp) -> BTreeMap<&str, usize> {
    let initialized = claim.condition(condition::INITIALIZED).filter(|condition| condition.is_true());
    let has_lapsed =
        initialized.is_some_and(|done| done.since().is_none_or(|at| now.duration_since(at) > LANDING_TIME));
    let entries = claim.annotation(ANNOTATION).filter(|_| !has_lapsed).unwrap_or_default().split(',');
    entries
        .filter_map(|entry| entry.split_once('=').and_then(|(key, count)| Some((key, count.parse().ok()?))))
        .collect()
}
