//! The pods that a claim was planned for. Packing them afresh would not find the same tight fit.

use std::collections::BTreeMap;

use crate::api::NodeClaim;
use crate::keys;

/// Pods by their shape key.
pub type Counts = BTreeMap<String, usize>;

pub fn has_record(claim: &NodeClaim) -> bool {
    claim.annotation(keys::PLANNED_SHAPES).is_some()
}

/// Makes the claim's node be held when it registers, for pods that are recorded elsewhere.
pub fn hold_empty(claim: &mut NodeClaim) {
    claim.annotate(keys::PLANNED_SHAPES, "");
}

pub fn planned_shapes(claim: &NodeClaim) -> Counts {
    read(claim, keys::PLANNED_SHAPES)
}

/// The same for the virtual pods of CapacityBuffers.
pub fn planned_buffers(claim: &NodeClaim) -> Counts {
    read(claim, keys::BUFFERS)
}

/// The record is only a hint, so unreadable entries are skipped.
fn read(claim: &NodeClaim, key: &str) -> Counts {
    let entries = claim.annotation(key).unwrap_or_default().split(',');
    entries
        .filter_map(|entry| entry.split_once('=').and_then(|(key, count)| Some((key.into(), count.parse().ok()?))))
        .collect()
}
