//! Gives up on a claim whose node has not come in time.

use joiner_core::api::condition::{AWAITING_RECONCILIATION, LAUNCHED, REGISTERED};
use joiner_core::timeouts::{Timeouts, start_of};
use joiner_core::{duration, metrics};
use serde_json::json;

use super::{Pass, Registration, reason};
use crate::effect::Write;
use crate::{adoption, gate};

/// Gives up on an unregistered claim once its time is over.
pub(super) fn check(pass: &mut Pass, timeouts: &Timeouts) {
    let claim = &pass.claim;
    if adoption::awaits_adoption(claim) {
        return;
    }
    let launched = claim.is_true(LAUNCHED);
    let (stages, timeout): (&[_], _) =
        if launched { (&[LAUNCHED, REGISTERED], timeouts.registration) } else { (&[LAUNCHED], timeouts.launch) };
    let Some(start) = start_of(claim, stages) else { return };
    let deadline = duration::after(start, timeout);
    if pass.now < deadline {
        return pass.requeue_at(deadline);
    }

    let stalled = claim.condition(if launched { REGISTERED } else { LAUNCHED });
    let stalled = stalled.filter(|condition| condition.reason != AWAITING_RECONCILIATION);
    let detail = stalled.map(|condition| condition.message.as_str()).filter(|message| !message.is_empty());
    let detail = detail.map(|message| format!(": {message}")).unwrap_or_default();
    let (why, event, cause, message) = if launched {
        let message = format!("No node registered within {timeout:#}{detail}");
        (reason::REGISTRATION_TIMEOUT, "RegistrationTimeout", "RegistrationFailed", message)
    } else {
        let cause = stalled.map_or("LaunchFailed", |condition| &condition.reason);
        (reason::LAUNCH_TIMEOUT, "LaunchTimeout", cause, format!("No instance launched within {timeout:#}{detail}"))
    };
    pass.progress.outcome = Some(Registration::Failed { reason: cause.to_owned(), message: message.clone() });
    pass.warn(event, message);
    let (claim, Ok(permit)) = (pass.claim.clone(), gate::check_unregistered(&pass.claim)) else { return };
    let reports = pass.write("delete the claim", why, Write::delete(&claim, permit));
    reports.warn("deleted nodeclaim", json!({"reason": why}));
    reports.count(metrics::NODECLAIMS_DISRUPTED, claim.pool_name(), 1);
}
