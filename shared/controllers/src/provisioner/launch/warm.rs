//! Starts a claim's warm instance in place of a launch: it is looked up, started, tagged and then recorded like any
//! other. Each step may be repeated. A start that EC2 refuses gives way to an ordinary launch at once.

use jiff::{SignedDuration, Timestamp};
use joiner_core::keys::{self, CLAIM_UID_TAG, WARM_TAG};
use joiner_core::launch::{Failure, FleetAnswer, Instance, InstanceState, LaunchRecord, Launched};
use joiner_core::warm::narrowed;
use serde_json::json;

use super::attempt::give_up;
use super::{Attempt, Launch, Launches, Stage};
use crate::effect::{ErrorKind, WriteError};
use crate::gate;

/// After these the instance may be starting all the same.
const UNCLEAR_CODES: [&str; 5] =
    [Failure::THROTTLED, "InternalError", "InternalFailure", "ServiceUnavailable", "Unavailable"];
/// How long a start is tried: past the next sweep, which carries on after a crash. Should the instance start later, it
/// is still warm and is stopped again.
const TIME_TO_START: SignedDuration = SignedDuration::from_secs(90);

impl Launch {
    pub(super) fn warm_instance(&self) -> Option<&str> {
        self.claim.annotation(keys::WARM_INSTANCE)
    }

    pub(super) fn found_warm(
        &mut self,
        found: Result<Vec<Instance>, String>,
        shared: &mut Launches,
        now: Timestamp,
    ) -> Stage {
        let (found, record) = match (found, LaunchRecord::of(&self.claim)) {
            (Ok(found), Ok(record)) => (found, record),
            (Err(error), _) => return self.fail(Failure::of(&error), shared),
            (_, Err(failure)) => return self.fail(failure, shared),
        };
        let Some(instance) = found.into_iter().find(|it| !it.is_ending() && it.tags.contains_key(WARM_TAG)) else {
            return self.leave_warm("it is gone", shared);
        };
        let is_own = instance.tags.get(CLAIM_UID_TAG) == self.claim.metadata.uid.as_ref();
        if !is_own && (!instance.is_warm() || instance.state == InstanceState::Stopping) {
            return self.leave_warm("it is not free", shared);
        }
        let is_late = self.claim.created().is_some_and(|at| now.duration_since(at) > TIME_TO_START);
        if !is_own && instance.state == InstanceState::Stopped && is_late {
            return self.leave_warm("it has not started in time", shared);
        }
        let claim = narrowed(&self.claim, &instance.instance_type, &instance.zone);
        // The labels that an earlier try has added would change the user data.
        let is_labelled = is_own && self.claim.price_at_launch().is_some();
        let prepared =
            shared.prepare(&claim, &mut Vec::new(), now).ok().filter(|it| is_labelled || instance.was_warmed_as(it));
        let types = shared.instance_types(&self.claim, now);
        let launched =
            prepared.and_then(|it| Some((Launched::new(&it.order, &(&instance).into(), &types).ok()?, it.order)));
        match launched {
            Some((launched, order)) => {
                let discard = gate::check_unregistered(&self.claim).ok();
                self.attempt = Some(Attempt { discard, is_warm: true, ..Attempt::new(record, order, None) });
                if is_labelled { Stage::SetProviderId(launched) } else { Stage::StartWarm(launched) }
            }
            // Deleting the claim terminates the instance that has its tags.
            None if is_own => {
                give_up("launch_failed", "LaunchFailed", "its warm instance went out of date as it started")
            }
            None => self.leave_warm("it is not what the claim would launch now", shared),
        }
    }

    pub(super) fn not_started(&mut self, error: &WriteError, shared: &mut Launches, now: Timestamp) -> Stage {
        let (ErrorKind::Aws { code: Some(code), detail, .. }, Some(attempt)) = (&error.kind, &self.attempt) else {
            return self.fail(Failure::of(&error.message), shared);
        };
        if UNCLEAR_CODES.contains(&code.as_str()) {
            return self.fail(Failure::of(&error.message), shared);
        }
        // Only a shortage says something of a launch too.
        let refusal = FleetAnswer::refusal(code, detail).filter(|it| !it.shortages(&attempt.order.request).is_empty());
        let has_learnt = refusal.is_some_and(|it| shared.learn(&self.claim, &attempt.order, &it, now));
        super::attempt::after_saving(has_learnt, self.leave_warm(&error.message, shared))
    }

    fn leave_warm(&self, cause: &str, shared: &mut Launches) -> Stage {
        let fields = json!({"claim": self.claim.name(), "instance": self.warm_instance(), "cause": cause});
        shared.reports.info("cannot start the warm instance, so another is launched", fields);
        Stage::LeaveWarm
    }
}
