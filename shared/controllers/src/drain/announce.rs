//! Records a drain's deadline, and tells users of it.

use joiner_core::api::Event;
use joiner_core::api::annotations::TERMINATION_TIMESTAMP;
use joiner_core::deadline::annotated;

use super::Pass;

const EXPIRING: &str = "TerminationGracePeriodExpiring";

/// Stores the deadline and announces it.
pub(super) fn settle(pass: &mut Pass) {
    let Some(claim) = pass.departure.claim else { return };
    if let Some(text) = claim.annotation(TERMINATION_TIMESTAMP).filter(|_| annotated(claim).is_none()) {
        let message = format!("{TERMINATION_TIMESTAMP} is ignored: it takes an RFC 3339 time, not {text:?}");
        pass.job.on_success.reminders.push(Event::warning(claim, "InvalidTerminationTimestamp", message));
    }
    let Some(deadline) = pass.deadline else { return };
    let message = format!("All pods will be deleted by {deadline}");
    if annotated(claim) != Some(deadline) {
        pass.annotate_claim("record the deadline", TERMINATION_TIMESTAMP, deadline.to_string());
        pass.job.on_success.events.push(Event::warning(claim, EXPIRING, &message));
    }
    pass.warn_while_it_lasts(EXPIRING, &message);
}
