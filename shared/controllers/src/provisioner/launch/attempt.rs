//! The launch's state machine: which stage follows from each answer.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{Event, NodeClaim};
use joiner_core::function::Function;
use joiner_core::journal::{Entry, Kind, Why};
use joiner_core::launch::{
    Failure, FleetAnswer, FleetInstance, Instance, LaunchRecord, Launched, Order, Prepared, RETRY_DELAY, Refusal,
    Rejection, Verdict,
};
use joiner_core::{keys, metrics};
use serde_json::json;

use super::calls::DISCARD_PAUSE_SECONDS;
use super::{Attempt, Launch, Launches, MAX_THROTTLED, Search, Stage};
use crate::effect::{ErrorKind, Level, Outcome, Output, WriteError};
use crate::provisioner::fence::is_late;
use crate::{backoff, gate};

/// AWS does not say how long a client token lasts, so an older claim's order is never sent on trust.
const TOKEN_TRUSTED_FOR: SignedDuration = SignedDuration::from_mins(15);
const NO_CAPACITY: &str = "insufficient_capacity";

impl Attempt {
    pub(super) fn new(record: LaunchRecord, order: Order, prepared: Option<Prepared>) -> Self {
        Self {
            record,
            order,
            prepared,
            may_hide_instance: false,
            has_restored: None,
            subnet: None,
            discard: None,
            is_warm: false,
        }
    }
}

pub(super) fn give_up(reason: &'static str, event: &'static str, cause: impl Into<String>) -> Stage {
    Stage::GiveUp { reason, event, cause: cause.into() }
}

impl Launch {
    pub(super) fn start(&mut self, shared: &mut Launches, now: Timestamp) -> Stage {
        let record = match LaunchRecord::of(&self.claim) {
            Ok(record) => record,
            Err(failure) => return self.fail(failure, shared),
        };
        if let Some(rest) = record.rest(now) {
            return shared.retry_after(rest);
        }
        if let Some(order) = record.order().cloned() {
            self.attempt = Some(Attempt::new(record, order, None));
            return Stage::FindInstance(Search::Resume);
        }
        if is_late(&self.claim) {
            let cause = "it was created after its planner's lease had run out, so its pods are planned anew";
            return give_up("planned_too_late", "PlannedTooLate", cause);
        }
        if self.warm_instance().is_some() {
            return Stage::FindWarm;
        }
        match shared.prepare(&self.claim, &mut self.logged, now) {
            Ok(prepared) => {
                shared.addresses.reserve(&prepared);
                self.attempt = Some(Attempt::new(record, prepared.order.clone(), Some(prepared)));
                Stage::EnsureTemplates
            }
            // Store the shortages, or the next claim for these pods would run into them again.
            Err(Refusal::NoCapacity(cause)) => Stage::SaveShortages {
                next: give_up(NO_CAPACITY, "InsufficientCapacityError", cause).into(),
                is_required: true,
            },
            Err(Refusal::ClassNotReady(cause)) => give_up("nodeclass_not_ready", "NodeClassNotReady", cause),
            Err(Refusal::Retry(failure)) => self.fail(failure, shared),
        }
    }

    /// `read` is the claim as it was before the write.
    pub(super) fn written(
        &mut self,
        stage: Stage,
        outcome: Outcome,
        read: &NodeClaim,
        shared: &mut Launches,
        now: Timestamp,
    ) -> Stage {
        let name = read.name();
        match (stage, outcome) {
            (Stage::StartWarm(launched), Ok(_)) => Stage::TagWarm(launched),
            (Stage::StartWarm(_), Err(error)) => self.not_started(&error, shared, now),
            (Stage::TagWarm(launched), Ok(_)) => Stage::Label(launched),
            (Stage::LeaveWarm, Ok(_)) => Stage::Start,
            (Stage::EnsureTemplates, Ok(_)) => Stage::StoreOrder,
            (Stage::EnsureTemplates, Err(error)) => Stage::Postpone(Failure::of(&error.message)),
            (Stage::StoreOrder, Ok(_)) => {
                let fields = self.attempt.as_ref().map(|Attempt { record, order, .. }| {
                    let (capacity_type, overrides) = (order.request.market.capacity_type().as_str(), order.request.overrides().len());
                    json!({"claim": name, "attempt": record.attempt(), "capacity_type": capacity_type, "overrides": overrides})
                });
                shared.reports.info("calling CreateFleet", fields.unwrap_or_default());
                Stage::CreateFleet
            }
            (Stage::CreateFleet, Ok(Output::Fleet { answer, may_hide_instance })) => {
                let Some(mut attempt) = self.attempt.take() else { return Stage::Done };
                attempt.may_hide_instance |= may_hide_instance;
                let next = match answer {
                    Ok(answer) => self.answered(&mut attempt, &answer, shared, now),
                    Err(error) => self.refused(&mut attempt, &error, shared, now),
                };
                self.attempt = Some(attempt);
                next
            }
            (Stage::RestoreTemplates(_), outcome) => {
                if let Err(it) = outcome {
                    shared.reports.warn("cannot restore launch templates", json!({"error": it.message}))
                }
                Stage::CreateFleet
            }
            (Stage::SaveShortages { next, .. }, Ok(Output::Shortages(stored))) => {
                shared.change_shortages(|known| known.merge(&stored));
                *next
            }
            // Even unsaved, the shortages apply for the rest of this invocation.
            (Stage::SaveShortages { next, is_required: false }, Err(error)) => {
                shared.reports.warn("cannot store shortages", json!({"error": error.message}));
                *next
            }
            (Stage::Advance { failure: None, .. }, Ok(_)) => Stage::Start,
            (Stage::Advance { next, failure: Some(failure) }, Ok(_)) => {
                // Another invocation may have stored an order or an instance meanwhile.
                let is_unsent =
                    self.claim.provider_id().is_none() && LaunchRecord::of(&self.claim).is_ok_and(|it| it == next);
                match is_unsent
                    && backoff::should_replan(&self.claim, next.refusals(), &shared.shortages().failures, now)
                {
                    true => give_up("launch_failed", failure.reason, failure.message),
                    false => self.fail(failure, shared),
                }
            }
            (Stage::Postpone(failure), Ok(_)) => self.fail(failure, shared),
            (Stage::GiveUp { reason, event, cause }, Ok(_)) => {
                shared.reports.warn("gave up the claim", json!({"claim": name, "reason": reason, "cause": cause}));
                let words = match reason {
                    NO_CAPACITY => "none of the instance types that it allows can be launched now",
                    _ => &cause,
                };
                shared.reports.journal.push(Entry::new(Kind::Abandoned, read).because(Why::new(event, words)));
                shared.reports.events.push(Event::warning(read, event, cause));
                shared.reports.metrics.push(metrics::claim_disrupted(read, reason));
                shared.at_the_end.wake(Function::Lifecycle);
                shared.has_given_up = true;
                Stage::Done
            }
            (Stage::Label(launched), Ok(_)) => Stage::SetProviderId(launched),
            (Stage::SetProviderId(launched), Ok(_)) => {
                if read.provider_id().is_none() && self.claim.provider_id().is_some() {
                    announce(&self.claim, &launched, &self.logged, shared);
                }
                match self.claim.provider_id() == Some(&launched.provider_id()) {
                    true => Stage::RemoveRecord,
                    false => Stage::Discard { instance: launched.instance_id, tries: 0 },
                }
            }
            (Stage::RemoveRecord, Err(error)) => {
                shared.reports.warn("cannot remove the launch record", json!({"claim": name, "error": error.message}));
                Stage::Done
            }
            (Stage::Discard { instance, .. }, Ok(Output::Done)) => {
                shared.reports.warn("terminated an instance that no claim holds", json!({"instance": instance}));
                Stage::Done
            }
            (Stage::Discard { instance, tries }, _) if tries + 1 < DISCARD_PAUSE_SECONDS.len() => {
                Stage::Discard { instance, tries: tries + 1 }
            }
            (Stage::Discard { instance, .. }, _) => {
                shared.reports.log(
                    Level::Error,
                    "cannot terminate an instance that no claim holds",
                    json!({"instance": instance}),
                );
                Stage::Done
            }
            (_, Err(error)) => self.interrupted(&error.message, shared),
            (_, Ok(_)) => Stage::Done,
        }
    }

    /// `CreateFleet` has failed as a whole.
    fn refused(&mut self, attempt: &mut Attempt, error: &WriteError, shared: &mut Launches, now: Timestamp) -> Stage {
        let failure = Failure::of(&error.message);
        if failure.reason == Failure::TEMPLATE_NOT_FOUND && attempt.has_restored.is_none() {
            // The templates of an earlier invocation can be recreated only if the class still yields them.
            let prepared = attempt.prepared.clone().or_else(|| shared.prepare(&self.claim, &mut self.logged, now).ok());
            let mut templates = prepared.map(|it| it.templates).unwrap_or_default();
            let names: std::collections::BTreeSet<_> = attempt.order.request.template_names().collect();
            templates.retain(|template| names.contains(template.name().as_str()));
            attempt.has_restored = Some(templates.len() == names.len());
            return Stage::RestoreTemplates(templates);
        }
        if failure.reason == Failure::TEMPLATE_NOT_FOUND && attempt.has_restored == Some(false) {
            let cause = "a launch template was deleted, and the node class has changed since it was made";
            return Stage::FindInstance(Search::Abandon(Failure::new(Failure::TEMPLATE_NOT_FOUND, cause)));
        }
        let ErrorKind::Aws { code: Some(code), detail, .. } = &error.kind else {
            return Stage::FindInstance(Search::Doubt(failure));
        };
        match FleetAnswer::refusal(code, detail) {
            // A refusal of this call says nothing of an earlier one with the same token.
            Some(refusal) if attempt.record.order().is_some() || attempt.may_hide_instance => {
                let has_learnt = shared.learn(&self.claim, &attempt.order, &refusal, now);
                after_saving(has_learnt, Stage::FindInstance(Search::Abandon(failure)))
            }
            Some(refusal) => self.answered(attempt, &refusal, shared, now),
            None => Stage::FindInstance(Search::Doubt(failure)),
        }
    }

    fn answered(
        &mut self,
        attempt: &mut Attempt,
        answer: &FleetAnswer,
        shared: &mut Launches,
        now: Timestamp,
    ) -> Stage {
        let has_learnt = shared.learn(&self.claim, &attempt.order, answer, now);
        // EC2 would give the same token the same answer, so even a throttled order needs a new attempt.
        let next = match answer.verdict(&attempt.order.request) {
            Verdict::Launched(instance) => self.succeed(attempt, &instance, shared, now),
            Verdict::Doubt(failure) => Stage::FindInstance(Search::Doubt(failure)),
            Verdict::SoldOut(failure) => {
                shared.reports.info(
                    "no capacity; trying what is left",
                    json!({"claim": self.claim.name(), "cause": failure.message}),
                );
                Stage::Advance { next: attempt.record.advanced(None), failure: None }
            }
            Verdict::Throttled(failure) => {
                let is_long = now.duration_since(*self.throttled_since.get_or_insert(now)) > MAX_THROTTLED;
                Stage::Advance {
                    next: attempt.record.advanced(is_long.then_some(now)),
                    failure: is_long.then_some(failure),
                }
            }
            Verdict::Refused(failure) => Stage::Advance { next: attempt.record.refused(now), failure: Some(failure) },
            Verdict::Failed(failure) => {
                Stage::Advance { next: attempt.record.advanced(Some(now)), failure: Some(failure) }
            }
        };
        after_saving(has_learnt, next)
    }

    pub(super) fn searched(
        &mut self,
        search: Search,
        found: Result<Vec<Instance>, String>,
        shared: &mut Launches,
        now: Timestamp,
    ) -> Stage {
        let is_young = self.claim.created().is_some_and(|made| now.duration_since(made) < TOKEN_TRUSTED_FOR);
        match (found, search) {
            (Ok(instances), _) if !instances.is_empty() => self.adopt(&instances, shared, now),
            (Err(error), Search::Resume) if !is_young => self.fail(Failure::of(&error), shared),
            // While one zone is impaired no search by tag works, and the token alone must prevent a second instance.
            (_, Search::Resume) => Stage::StoreOrder,
            (_, Search::Doubt(failure)) => self.fail(failure, shared),
            (Ok(_), Search::Abandon(failure)) => give_up("launch_failed", failure.reason, failure.message),
            (Err(error), Search::Abandon(_)) => self.fail(Failure::of(&error), shared),
        }
    }

    fn adopt(&mut self, instances: &[Instance], shared: &mut Launches, now: Timestamp) -> Stage {
        let Some(instance) = instances.iter().find(|instance| !instance.is_ending()) else {
            let cause = format!("instance {} ended before it was recorded", instances[0].id);
            return give_up("launch_failed", "LaunchFailed", cause);
        };
        shared.reports.info(
            "found the claim's instance by its tag",
            json!({"claim": self.claim.name(), "instance": instance.id}),
        );
        let Some(mut attempt) = self.attempt.take() else { return Stage::Done };
        let next = self.succeed(&mut attempt, &instance.into(), shared, now);
        self.attempt = Some(attempt);
        next
    }

    fn succeed(&self, attempt: &mut Attempt, instance: &FleetInstance, shared: &mut Launches, now: Timestamp) -> Stage {
        match Launched::new(&attempt.order, instance, &shared.instance_types(&self.claim, now)) {
            Ok(launched) => {
                (attempt.subnet, attempt.discard) =
                    (Some(launched.subnet.clone()), gate::check_unregistered(&self.claim).ok());
                Stage::Label(launched)
            }
            // The next attempt finds the instance by its tag, with its type and zone.
            Err(failure) => self.fail(failure, shared),
        }
    }

    pub(super) fn fail(&self, failure: Failure, shared: &mut Launches) -> Stage {
        let fields = json!({"claim": self.claim.name(), "reason": failure.reason, "cause": failure.message});
        shared.reports.warn("launch failed; it will be tried again", fields);
        shared.reports.events.push(Event::warning(&self.claim, failure.reason, &failure.message));
        if !shared.diagnoses.contains_key(self.claim.name()) {
            let why = Why::new(failure.reason, &failure.message);
            shared.reports.journal.push(Entry::new(Kind::LaunchFailed, &self.claim).because(why));
        }
        shared.count_failure(&self.claim);
        shared.retry_after(RETRY_DELAY);
        Stage::Explain(failure)
    }
}

pub(super) fn after_saving(has_learnt: bool, next: Stage) -> Stage {
    if has_learnt { Stage::SaveShortages { next: next.into(), is_required: false } } else { next }
}

fn announce(claim: &NodeClaim, launched: &Launched, rejections: &[Rejection], shared: &mut Launches) {
    let fields = json!({
        "claim": claim.name(),
        "node_pool": claim.pool_name(),
        "instance": launched.instance_id,
        "instance_type": launched.instance_type,
        "zone": launched.zone,
        "capacity_type": launched.capacity_type.as_str(),
        "price_per_hour": launched.price_per_hour,
    });
    shared.reports.info("launched", fields);
    let mut entry = Entry::new(Kind::Launched, claim).priced(Some(0.0), Some(launched.price_per_hour));
    if claim.annotation(keys::WARM_INSTANCE).is_some() {
        entry = entry.because(Why::new(Why::WARM, "it was kept stopped and ready"));
    }
    shared
        .reports
        .journal
        .push(Entry { rejected: rejections.iter().filter_map(Rejection::in_words).collect(), ..entry });
    shared.reports.count(metrics::INSTANCES_LAUNCHED, claim.pool_name(), 1);
    // A node may have come before its claim had the provider ID, and every claim has a timeout to keep.
    shared.at_the_end.wake(Function::Lifecycle);
}
