//! The counts of claims and nodes that come and go, with the labels that Karpenter gives them.

use std::collections::BTreeMap;

use super::{Metric, NODECLAIMS_CREATED, NODECLAIMS_DISRUPTED, NODECLAIMS_TERMINATED, Sample};
use crate::api::{NodeClaim, annotations};
use crate::labels;

pub fn claim_created(claim: &NodeClaim, reason: &str) -> Sample {
    Sample::count(NODECLAIMS_CREATED, claim.pool_name(), 1)
        .with_label("reason", Some(&reason.to_ascii_lowercase()))
        .with_label("min_values_relaxed", claim.annotation(annotations::MIN_VALUES_RELAXED).or(Some("false")))
}

pub fn claim_disrupted(claim: &NodeClaim, reason: &str) -> Sample {
    Sample::count(NODECLAIMS_DISRUPTED, claim.pool_name(), 1)
        .with_label("reason", Some(&reason.to_ascii_lowercase()))
        .with_label("capacity_type", claim.label(labels::CAPACITY_TYPE))
}

pub fn claim_terminated(claim: &NodeClaim) -> Sample {
    Sample::count(NODECLAIMS_TERMINATED, claim.pool_name(), 1)
        .with_label("capacity_type", claim.label(labels::CAPACITY_TYPE))
        .with_label("zone", claim.label(labels::ZONE))
}

/// Counts one node, by its pool and zone.
pub fn node(metric: Metric, own: &BTreeMap<String, String>) -> Sample {
    let label = |key| own.get(key).map(String::as_str);
    Sample::count(metric, label(labels::NODE_POOL), 1).with_label("zone", label(labels::ZONE))
}
