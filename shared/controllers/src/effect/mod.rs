//! What controllers return, and the executor carries out.
//!
//! A [`Decision`] has jobs, which are independent of each other. A [`Job`] has effects, which happen in order. An
//! [`Effect`] is one write with its precondition and its reason.

mod object;
mod outcome;
mod reports;
mod store;
mod write;

use std::borrow::Cow;
use std::time::Duration;

use joiner_core::api::{Event, EventType, NodeClaim};
use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::Value;

use crate::node_edit::NodeEdit;

pub use self::object::Object;
pub use self::outcome::{ErrorKind, Outcome, Output, WriteError};
pub use self::reports::{Level, Log, Reports};
pub use self::store::{CatalogAnswer, CatalogUpdate, LedgerUpdate, PreviewUpdate, Store};
pub use self::write::{PodSteer, Precondition, Removal, Write};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub jobs: Vec<Job>,
    /// Reported whatever becomes of the jobs.
    pub reports: Reports,
}

impl Decision {
    pub fn of(jobs: impl IntoIterator<Item = Job>) -> Self {
        Self { jobs: jobs.into_iter().collect(), reports: Reports::default() }
    }
}

/// A sequence of effects that stops at the first failure. A later write to an object builds on the version that the job
/// itself wrote.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// The fields of its log lines, such as `{"node": "ip-10-0-1-7"}`.
    pub subject: Value,
    /// Logged in place of the individual effects, where they are steps of one action.
    pub summary: Option<Cow<'static, str>>,
    /// Bookkeeping that observe mode need not mention.
    pub is_routine: bool,
    pub effects: Vec<Effect>,
    /// For all its effects together.
    pub time_limit: Option<Duration>,
    pub on_success: Reports,
    /// Not reported for a conflict, after which the controller simply runs again.
    pub on_error: Reports,
}

impl Job {
    pub fn new(subject: Value, effects: impl IntoIterator<Item = Effect>) -> Self {
        Self { subject, effects: effects.into_iter().collect(), ..Self::default() }
    }

    /// Changes one of Joiner's own ConfigMaps, unless there is no change.
    pub(crate) fn store(action: &'static str, change: Option<Store>) -> Self {
        Self::new(Value::Null, change.map(|store| Effect::store(action, store)))
    }

    pub(crate) fn called(self, summary: impl Into<Cow<'static, str>>) -> Self {
        Self { summary: Some(summary.into()), ..self }
    }

    pub(crate) fn routine(self) -> Self {
        Self { is_routine: true, ..self }
    }

    pub fn then(mut self, report: impl FnOnce(&mut Reports)) -> Self {
        report(&mut self.on_success);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.effects.is_empty() && self.on_success == Reports::default()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Effect {
    /// Follows "would" and "cannot" in the log, as in "taint the node".
    pub action: &'static str,
    pub reason: Cow<'static, str>,
    pub write: Write,
    /// Only one invocation can win a conditional write, so what is counted here is counted once.
    pub on_success: Reports,
    pub on_failure: OnFailure,
    pub warning: Option<Warning>,
    /// Set for a write that a hanging webhook must not delay for long.
    pub time_limit: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFailure {
    Stop,
    /// The later effects go ahead, unless the object has changed since it was read.
    SkipUnlessOutdated,
    Skip,
}

/// An event for each of the objects if the write fails. Its message is the prefix and the error.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning {
    objects: Vec<ObjectReference>,
    reason: &'static str,
    prefix: &'static str,
}

impl Warning {
    pub fn events(&self, error: &str) -> impl Iterator<Item = Event> {
        // EC2's encoded message differs at every call, and would make each repeat a new event.
        let error = error.split_once(" Encoded authorization failure message").map_or(error, |(start, _)| start);
        let message = format!("{}{error}", self.prefix);
        self.objects.iter().map(move |it| Event::new(it.clone(), EventType::Warning, self.reason, message.clone()))
    }
}

impl Effect {
    pub fn new(action: &'static str, reason: impl Into<Cow<'static, str>>, write: Write) -> Self {
        let (reason, on_success) = (reason.into(), Reports::default());
        Self { action, reason, write, on_success, on_failure: OnFailure::Stop, warning: None, time_limit: None }
    }

    pub(crate) fn edit_node(node: &str, edit: NodeEdit, reason: impl Into<Cow<'static, str>>) -> Self {
        Self::new(edit.action(), reason, Write::EditNode(node.into(), edit))
    }

    /// One effect for each part of the claim that differs, the status first.
    pub(crate) fn update_claim(before: &NodeClaim, after: &NodeClaim, reason: &'static str) -> Vec<Self> {
        let status = (before.status != after.status)
            .then(|| Self::new("set the claim's status", reason, Write::update_status(before, after)));
        let metadata = (before.metadata != after.metadata)
            .then(|| Self::new("update the claim", reason, Write::update(before, after)));
        status.into_iter().chain(metadata).collect()
    }

    pub(crate) fn store(action: &'static str, store: Store) -> Self {
        Self::new(action, "", Write::Store(store))
    }

    pub fn then(mut self, report: impl FnOnce(&mut Reports)) -> Self {
        report(&mut self.on_success);
        self
    }

    pub(crate) fn on_failure(self, on_failure: OnFailure) -> Self {
        Self { on_failure, ..self }
    }

    pub fn or_warn(
        self,
        objects: impl IntoIterator<Item = ObjectReference>,
        reason: &'static str,
        prefix: &'static str,
    ) -> Self {
        Self { warning: Some(Warning { objects: objects.into_iter().collect(), reason, prefix }), ..self }
    }
}
