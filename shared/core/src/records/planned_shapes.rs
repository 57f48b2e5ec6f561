//! The pods that a claim was planned for. Packing them afresh would not find the same tight fit.

use std::collections::BTreeMap;

use crate::api::NodeClaim;
use crate::keys;

/// Pods by their shape key.
pub type Counts = BTreeMap<String, usize>;

pub fn has_record(claim: &NodeClaim) -> bool {
    claim.annotation(keys::PLANNED_SHAPES).is_some()
}

/// Has the claim's node held when it comes, for pods that are recorded elsewhere.
pub fn hold_empty(claim: &mut NodeClaim) {
    claim.annotate(keys::PLANNED_SHAPES, "");
}

/// It is only a hint, so what cannot be read is passed over.
pub fn planned_shapes(claim: &NodeClaim) -> Counts {
    let entries = claim.annotation(keys::PLANNED_SHAPES).unwrap_or_default().split(',');
    entries
        .filter_map(|entry| entry.split_once('=').and_then(|(key, count)| Some((key.into(), count.parse().ok()?))))
        .collect()
}
