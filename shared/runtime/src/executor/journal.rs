//! Entries are gathered as effects succeed, and written once the invocation's work is done.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use joiner_controllers::effect::{Job, Output};
use joiner_core::journal::{Actor, Backlog, Entry, Kind, PodRef};
use tokio::time::{Instant, timeout_at};

use super::Executor;
use crate::recent::RecentLines;

/// A queue's next wake-up may be waiting for this invocation to end.
const TIME_TO_WRITE: Duration = Duration::from_secs(2);
/// After a failure, so that a store which hangs slows few invocations.
const PAUSE: SignedDuration = SignedDuration::from_secs(50);

/// What a process keeps between invocations.
#[derive(Default)]
pub(crate) struct Journal {
    backlog: Backlog,
    recent: RecentLines,
    paused_until: Timestamp,
}

impl Journal {
    /// A cause that lasts is reported by every pass, and recorded once an hour.
    fn is_news(&mut self, entry: &mut Entry, now: Timestamp) -> bool {
        let lasts = matches!(entry.kind, Kind::Unschedulable | Kind::LaunchFailed | Kind::Blocked | Kind::Terminating);
        if !lasts && entry.actor != Actor::Observer {
            return true;
        }
        // Counts, times and prices change from one pass to the next, and make no new cause.
        let cause = (entry.kind, &entry.node.node_claim, entry.message.replace(|it: char| it.is_ascii_digit(), ""));
        let mut is_due = |pod: Option<&PodRef>| {
            self.recent.is_due((&cause, pod.map(|it| (&it.namespace, &it.name, it.created))), now)
        };
        if entry.pods.is_empty() || entry.kind == Kind::Chosen {
            return is_due(None);
        }
        let new = Vec::from_iter(entry.pods.iter().filter(|pod| is_due(Some(pod))).cloned());
        let is_news = !new.is_empty();
        // A planned node is described with all of its pods.
        if entry.kind != Kind::Planned {
            entry.pods = new;
        }
        is_news
    }
}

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
            if journal.is_news(&mut entry, now) {
                journal.backlog.push(entry);
            }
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
        let written = timeout_at(end.min(Instant::now() + TIME_TO_WRITE), self.write_backlog()).await;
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
            self.invocation.cloud.write_journal(&lines).await?;
            journal.borrow_mut().backlog.remove(lines.len());
        }
    }
}
