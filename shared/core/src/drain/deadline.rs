//! The time by which a node's pods must have stopped.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Action, Pass};
use crate::api::annotations::TERMINATION_TIMESTAMP;
use crate::api::{NodeClaim, Notice};
use crate::duration;
use crate::gate::{Protection, Reason};

const EXPIRING: &str = "TerminationGracePeriodExpiring";

/// The earlier of the claim's annotation and the end of its `terminationGracePeriod`, for a drain that `began`.
pub(crate) fn of(claim: &NodeClaim, reason: Reason, began: Option<Timestamp>) -> Option<Timestamp> {
    end_of_grace_period(claim, reason, began).into_iter().chain(annotated(claim)).min()
}

pub(super) fn end_of_grace_period(claim: &NodeClaim, reason: Reason, began: Option<Timestamp>) -> Option<Timestamp> {
    let period = claim.grace_period().filter(|_| reason.rule().protection == Protection::UntilGracePeriod)?;
    Some(duration::after(began?, period))
}

impl NodeClaim {
    pub(crate) fn grace_period(&self) -> Option<SignedDuration> {
        duration::parse(self.spec.termination_grace_period.as_deref()?).ok()
    }
}

/// The deadline among the annotations of a claim, or of a Node, which bears it where there is no claim.
pub(crate) fn written_in(annotations: &BTreeMap<String, String>) -> Option<Timestamp> {
    annotations.get(TERMINATION_TIMESTAMP)?.trim().parse().ok()
}

pub(crate) fn annotated(claim: &NodeClaim) -> Option<Timestamp> {
    written_in(claim.metadata.annotations.as_ref()?)
}

/// Writes the deadline down and announces it.
pub(super) fn settle(pass: &mut Pass) {
    let Some(claim) = pass.departure.claim else { return };
    if let Some(text) = claim.annotation(TERMINATION_TIMESTAMP).filter(|_| annotated(claim).is_none()) {
        let message = format!("{TERMINATION_TIMESTAMP} is ignored: it takes an RFC 3339 time, not {text:?}");
        pass.decision.reminders.push(Notice::warning(claim, "InvalidTerminationTimestamp", message));
    }
    let Some(deadline) = pass.deadline else { return };
    let message = format!("All pods will be deleted by {deadline}");
    if annotated(claim) != Some(deadline) {
        pass.act(Action::AnnotateClaim { key: TERMINATION_TIMESTAMP, value: deadline.to_string() });
        pass.decision.notices.push(Notice::warning(claim, EXPIRING, &message));
    }
    pass.warn_while_it_lasts(EXPIRING, &message);
}
