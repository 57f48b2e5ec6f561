//! Entries are gathered as effects succeed, and written once the invocation's work is done.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::TryFutureExt;
use jiff::{SignedDuration, Timestamp};
use joiner_controllers::effect::{Job, Output};
use joiner_core::journal::{Actor, Entry, Kind};
use tokio::time::{Instant, timeout_at};

use super::Executor;

/// A queue's next wake-up may be waiting for this invocation to end.
const TIME_TO_WRITE: Duration = Duration::from_secs(1);
const TIME_TO_WRITE_IN_A_SWEEP: Duration = Duration::from_secs(5);
/// After a failure, so that a store which hangs slows few invocations.
const PAUSE: SignedDuration = SignedDuration::from_secs(50);

impl Executor<'_> {
    pub(super) fn record(&self, entries: impl IntoIterator<Item = Entry>) {
        if !self.invocation.settings.has_journal {
            return;
        }
        let (journal, now) = (&mut *self.invocation.cache.journal.borrow_mut(), self.invocation.now());
        for mut entry in entries {
            if entry.time == Timestamp::default() {
                entry.time = now;
            }
            journal.add(entry, now);
        }
    }

    /// Only the API server's answer has the name of a new claim.
    pub(super) fn record_with_name(&self, entries: &[Entry], output: &Output) {
        let name = if let Output::Stored(object) = output { object.metadata().name.clone() } else { None };
        self.record(entries.iter().cloned().map(|mut entry| {
            entry.node.node_claim = entry.node.node_claim.or(name.clone().filter(|_| entry.kind == Kind::Planned));
            entry
        }));
    }

    /// An observer records its own decisions. The later steps would be about nodes that Karpenter has launched.
    pub(super) fn record_as_observer<'e>(&self, entries: impl IntoIterator<Item = &'e Entry>) {
        let own =
            entries.into_iter().filter(|it| matches!(it.kind, Kind::Planned | Kind::Chosen | Kind::Unschedulable));
        self.record(own.cloned().map(|mut entry| {
            // A move's claims get other names in each pass.
            entry.node.node_claim.take_if(|_| entry.kind == Kind::Planned);
            Entry { actor: Actor::Observer, ..entry }
        }));
    }

    pub(super) fn record_what_would_happen(&self, job: &Job) {
        self.record_as_observer(job.effects.iter().flat_map(|effect| &effect.on_success.journal));
    }

    /// What cannot be written is kept for a later invocation. Only a sweep counts that as an error, for the alarm.
    pub(super) async fn write_journal(&self, end: Instant) {
        let (invocation, journal) = (self.invocation, &self.invocation.cache.journal);
        if journal.borrow().backlog.is_empty()
            || (invocation.now() < journal.borrow().paused_until && !invocation.is_sweep)
        {
            return;
        }
        let limit = if invocation.is_sweep { TIME_TO_WRITE_IN_A_SWEEP } else { TIME_TO_WRITE };
        let written = timeout_at(end.min(Instant::now() + limit), self.write_backlog()).await;
        if let Err(error) = written.context("no answer in time").flatten().context("writing the journal") {
            journal.borrow_mut().paused_until = invocation.now() + PAUSE;
            match invocation.is_sweep {
                true => invocation.report(&error),
                false => tracing::warn!("{error:#}"),
            }
        }
        let entries = journal.borrow_mut().backlog.take_dropped();
        if entries > 0 {
            tracing::warn!(entries, "dropped entries of the journal that could not be written");
        }
    }

    async fn write_backlog(&self) -> Result<()> {
        let journal = &self.invocation.cache.journal;
        loop {
            let lines = journal.borrow_mut().backlog.next_batch(self.invocation.now());
            if lines.is_empty() {
                return Ok(());
            }
            // Lambda may never use this process again, so one error is not left to a later invocation.
            let write = || self.invocation.cloud.write_journal(&lines);
            write().or_else(|_| write()).await?;
            journal.borrow_mut().backlog.remove(lines.len());
        }
    }
}
