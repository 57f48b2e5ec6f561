//! Launches an instance for a claim. This needs no lease: the record on the claim limits any number of invocations to
//! one instance between them.
//!
//! A launch is a state machine. [`Launch::next`] names one call, and [`Launch::answer`] takes its result. Normally a
//! launch ensures the launch templates, stores the order on the claim, calls `CreateFleet`, and records the instance.

mod attempt;
mod calls;
mod shared;
mod warm;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::launch::{
    Failure, Instance, LaunchRecord, Launched, Order, Prepared, RETRY_DELAY, Rejection, Template,
};
use serde_json::json;

use crate::effect::{Effect, Outcome, Output};
use crate::gate::Permit;

pub use self::shared::Launches;

/// A launch that EC2 has throttled for this long is reported on its claim.
pub const MAX_THROTTLED: SignedDuration = SignedDuration::from_secs(30);
/// The limit for one claim in one invocation.
const MAX_STARTS: usize = 20;
/// The limit for one write to a claim.
const MAX_CONFLICTS: usize = 8;

#[derive(Debug)]
pub enum Call {
    Write {
        effect: Box<Effect>,
        after: Duration,
    },
    /// Lists the instances that have the claim's tags.
    ListInstances {
        claim: String,
        uid: String,
    },
    GetClaim(String),
    /// Answered like a listing.
    GetInstance(String),
}

pub enum Answer {
    Written(Outcome),
    Instances(Result<Vec<Instance>, String>),
    Claim(Result<Option<Box<NodeClaim>>, String>),
}

pub struct Launch {
    /// The claim as it was last read or written.
    claim: NodeClaim,
    stage: Stage,
    attempt: Option<Attempt>,
    /// Somebody else has written the claim, so it is read again before anything else.
    is_outdated: bool,
    conflicts: usize,
    starts: usize,
    throttled_since: Option<Timestamp>,
    /// What the filters rejected, as last logged.
    logged: Vec<Rejection>,
}

/// One order to EC2, under one client token.
struct Attempt {
    /// The record as it was before this invocation sent the order.
    record: LaunchRecord,
    order: Order,
    /// `None` for an order that an earlier invocation stored.
    prepared: Option<Prepared>,
    /// Whether some try has failed without a clear answer.
    may_hide_instance: bool,
    /// Set once the templates have been recreated: whether the class still yields them all.
    has_restored: Option<bool>,
    /// Where the instance was launched.
    subnet: Option<String>,
    /// The permit to terminate the instance if the claim turns out to be gone, or to have another instance.
    discard: Option<Permit>,
    /// The order is never sent: it only describes the warm instance.
    is_warm: bool,
}

/// The next call.
#[derive(Clone)]
enum Stage {
    Start,
    FindWarm,
    StartWarm(Launched),
    /// From here on the instance is the claim's, and never warm again.
    TagWarm(Launched),
    /// Takes the warm instance's ID off the claim.
    LeaveWarm,
    EnsureTemplates,
    StoreOrder,
    CreateFleet,
    RestoreTemplates(Vec<Template>),
    FindInstance(Search),
    SaveShortages {
        next: Box<Stage>,
        is_required: bool,
    },
    /// Moves the record on to the next attempt, unless another invocation has.
    Advance {
        next: LaunchRecord,
        failure: Option<Failure>,
    },
    /// Delays a claim that has no order, so that the next wake-up does not repeat the failing call at once.
    Postpone(Failure),
    /// Says on the claim why it has no instance yet. The launch timeout ends the retries.
    Explain(Failure),
    GiveUp {
        reason: &'static str,
        event: &'static str,
        cause: String,
    },
    Label(Launched),
    /// A claim that is being deleted gets its provider ID too, so that finalising it ends the instance.
    SetProviderId(Launched),
    /// Comes last, because a claim with neither a record nor a provider ID would be launched again.
    RemoveRecord,
    Discard {
        instance: String,
        tries: usize,
    },
    Done,
}

/// Why the claim's instance is sought by its tags.
#[derive(Clone)]
enum Search {
    /// An earlier invocation stored the order, and may have sent it.
    Resume,
    /// The call got no clear answer.
    Doubt(Failure),
    /// The order can never be sent again, and a new order could launch a second instance. Deleting the claim terminates
    /// any instance that shows up late, and its pods get a new claim.
    Abandon(Failure),
}

impl Launch {
    pub fn new(claim: NodeClaim) -> Self {
        let (stage, logged) = (Stage::Start, Vec::new());
        Self { claim, stage, attempt: None, is_outdated: false, conflicts: 0, starts: 0, throttled_since: None, logged }
    }

    /// `None` once nothing is left to do in this invocation. Without `has_time`, no further attempt starts.
    pub fn next(&mut self, shared: &mut Launches, has_time: bool, now: Timestamp) -> Option<Call> {
        if self.is_outdated {
            return Some(Call::GetClaim(self.claim.name().into()));
        }
        if matches!(self.stage, Stage::Start | Stage::Done)
            && let Some(Attempt { prepared: Some(prepared), subnet, .. }) = self.attempt.take()
        {
            shared.addresses.release(&prepared, subnet.as_deref());
        }
        if let Stage::Start = self.stage {
            self.starts += 1;
            self.stage = match super::demand::is_unlaunched(&self.claim) {
                true if has_time && self.starts <= MAX_STARTS => self.start(shared, now),
                true => shared.retry_after(SignedDuration::ZERO),
                false => Stage::Done,
            };
        }
        self.call(shared, now)
    }

    pub fn answer(&mut self, answer: Answer, shared: &mut Launches, now: Timestamp) {
        let stage = std::mem::replace(&mut self.stage, Stage::Done);
        self.stage = match (answer, stage) {
            (Answer::Claim(read), stage) => self.resume_after_conflict(stage, read, shared),
            (Answer::Instances(found), Stage::FindInstance(search)) => self.searched(search, found, shared, now),
            (Answer::Instances(found), Stage::FindWarm) => self.found_warm(found, shared, now),
            (Answer::Instances(_), stage) => stage,
            // A conflict there is with another writer of the ConfigMap, and says nothing of the claim.
            (Answer::Written(outcome), stage @ Stage::SaveShortages { .. }) => {
                self.written(stage, outcome, &self.claim.clone(), shared, now)
            }
            (Answer::Written(Err(error)), stage) if error.is_outdated() && self.conflicts < MAX_CONFLICTS => {
                (self.is_outdated, self.conflicts) = (true, self.conflicts + 1);
                stage
            }
            (Answer::Written(outcome), stage) => {
                let read = self.claim.clone();
                self.conflicts = 0;
                if let Some(stored) = outcome.clone().ok().and_then(Output::into_claim) {
                    self.claim = stored;
                }
                self.written(stage, outcome, &read, shared, now)
            }
        };
    }

    fn resume_after_conflict(
        &mut self,
        stage: Stage,
        read: Result<Option<Box<NodeClaim>>, String>,
        shared: &mut Launches,
    ) -> Stage {
        self.is_outdated = false;
        match (read.map(|stored| stored.filter(|it| it.metadata.uid == self.claim.metadata.uid)), stage) {
            (Err(error), _) => self.interrupted(&error, shared),
            (Ok(None), Stage::Label(launched) | Stage::SetProviderId(launched)) => {
                Stage::Discard { instance: launched.instance_id, tries: 0 }
            }
            (Ok(None), _) => Stage::Done,
            (Ok(Some(stored)), stage) => {
                self.claim = *stored;
                // These writes are valid whatever has changed. The others were conditional on what was read.
                use Stage::{Advance, Explain, Label, RemoveRecord, SetProviderId};
                if matches!(stage, Advance { .. } | Explain(_) | Label(_) | SetProviderId(_) | RemoveRecord) {
                    return stage;
                }
                self.conflicts = 0;
                Stage::Start
            }
        }
    }

    fn interrupted(&self, error: &str, shared: &mut Launches) -> Stage {
        shared.reports.warn("launch interrupted", json!({"claim": self.claim.name(), "error": error}));
        shared.count_failure(&self.claim);
        shared.retry_after(RETRY_DELAY)
    }
}

#[cfg(test)]
mod tests;
