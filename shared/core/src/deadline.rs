//! The time by which a node's pods must have stopped.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::api::NodeClaim;
use crate::api::annotations::TERMINATION_TIMESTAMP;
use crate::duration;
use crate::reason::{Protection, Reason};

/// The earlier of the claim's annotation and the end of its `terminationGracePeriod`, for a drain that `began`.
pub fn of(claim: &NodeClaim, reason: Reason, began: Option<Timestamp>) -> Option<Timestamp> {
    end_of_grace_period(claim, reason, began).into_iter().chain(annotated(claim)).min()
}

pub fn end_of_grace_period(claim: &NodeClaim, reason: Reason, began: Option<Timestamp>) -> Option<Timestamp> {
    let period = claim.grace_period().filter(|_| reason.rule().protection == Protection::UntilGracePeriod)?;
    Some(duration::after(began?, period))
}

impl NodeClaim {
    pub fn grace_period(&self) -> Option<SignedDuration> {
        duration::parse(self.spec.termination_grace_period.as_deref()?).ok()
    }
}

/// The deadline among the annotations of a claim, or of a Node, which bears it where there is no claim.
pub fn written_in(annotations: &BTreeMap<String, String>) -> Option<Timestamp> {
    annotations.get(TERMINATION_TIMESTAMP)?.trim().parse().ok()
}

pub fn annotated(claim: &NodeClaim) -> Option<Timestamp> {
    written_in(claim.metadata.annotations.as_ref()?)
}
