//! Logs and metrics go out at once. Wake-ups wait for a flush, and events and the journal for the end of the invocation.

use std::mem::take;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::future::join_all;
use joiner_controllers::effect::{Effect, Output, Reports};
use joiner_controllers::wake::Chain;
use joiner_core::function::Function;
use serde_json::Value;
use tokio::time::timeout_at;

use super::Executor;
use super::log::joined;

/// A later wake-up is left to a sweep, which will then be near enough to ask for it.
const MAX_DELAY: Duration = Duration::from_secs(60);
const MIN_REQUEUE_DELAY: Duration = Duration::from_secs(1);
/// Past the deadline, and well before Lambda's.
const TIME_FOR_EVENTS: Duration = Duration::from_secs(2);

impl Executor<'_> {
    /// An observer only logs and measures: it has done nothing that an event or another function should hear of.
    pub async fn report_if_active(&self, reports: &Reports) -> Result<()> {
        let metrics = Reports { metrics: reports.metrics.clone(), ..Reports::default() };
        if *reports != metrics && self.is_observing().await? {
            reports.logs.iter().for_each(|log| self.log_hourly(log.level, &log.message, &log.fields));
            self.record_as_observer(&reports.journal);
            self.report(&metrics);
        } else {
            self.report(reports);
        }
        Ok(())
    }

    pub fn report(&self, reports: &Reports) {
        self.report_about(&Value::Null, reports);
    }

    pub(super) fn report_about(&self, subject: &Value, reports: &Reports) {
        self.report_written(subject, reports, &Output::Done);
    }

    pub(super) fn report_written(&self, subject: &Value, reports: &Reports, output: &Output) {
        if let Some(decision) = self.dry_run {
            return decision.borrow_mut().reports.append(reports.clone());
        }
        self.record_with_name(&reports.journal, output);
        reports.logs.iter().for_each(|log| self.log(log.level, &log.message, &joined(subject, &log.fields)));
        reports.metrics.iter().for_each(|sample| self.invocation.metrics.add(sample.clone()));
        let pending = &mut *self.pending.borrow_mut();
        pending.events.extend_from_slice(&reports.events);
        pending.reminders.extend_from_slice(&reports.reminders);
        pending.add_wake_ups(reports);
    }

    /// Publishes the effect's warning, if it has one.
    pub(super) fn warn(&self, effect: &Effect, error: &str) {
        self.report(&Reports::of_events(effect.warning.iter().flat_map(|it| it.events(error))));
    }

    pub fn wake_after(&self, function: Function, delay: Duration) {
        self.report(&Reports { wake_ups: vec![(function, delay)], ..Reports::default() });
    }

    /// Sends the wake-ups that have been asked for so far.
    pub async fn flush(&self) {
        let (invocation, own) = (self.invocation, self.invocation.function);
        let (wake_ups, poll_at, requeue_at) = {
            let pending = &mut *self.pending.borrow_mut();
            (take(&mut pending.wake_ups), pending.poll_at.take(), pending.requeue_at.take())
        };
        let (mut to_self, to_others): (Vec<_>, Vec<_>) = wake_ups.into_iter().partition(|(it, _)| *it == own);
        let delay = |time| invocation.time_until(time).max(MIN_REQUEUE_DELAY);
        to_self.extend(requeue_at.map(|time| (own, delay(time))));
        let to_self = to_self.into_iter().map(|(_, delay)| (delay, invocation.chain));
        let mut to_self: Vec<_> = to_self.chain(poll_at.map(|time| (delay(time), Chain::default()))).collect();
        to_self.sort();

        let own_wake_ups = async {
            for (delay, chain) in to_self {
                // Otherwise every wake-up in a burst would start a polling chain of its own.
                let (now, next) = (invocation.now(), &invocation.cache.next_wake_up);
                if !(now < next.get() && next.get() <= now + delay) && self.send(own, chain, delay).await {
                    next.set(now + delay);
                }
            }
        };
        let others = to_others.into_iter().map(|(function, delay)| self.send(function, invocation.chain, delay));
        tokio::join!(own_wake_ups, join_all(others));
    }

    /// Returns whether the wake-up was sent. None is sent if a sweep will do as well, or if the chain has grown too
    /// long.
    async fn send(&self, function: Function, chain: Chain, delay: Duration) -> bool {
        if delay > MAX_DELAY {
            return false;
        }
        let Some(chain) = chain.next() else {
            tracing::warn!(function = function.name(), "leaving a long chain of wake-ups to the next sweep");
            return false;
        };
        let sent =
            self.invocation.send(function, chain, delay).await.inspect_err(|error| self.invocation.report(error));
        self.has_lost_a_wake_up.set(self.has_lost_a_wake_up.get() || sent.is_err());
        sent.is_ok()
    }

    /// Sends the wake-ups and then the events, which in a burst would take the API server's time from the work itself.
    pub async fn publish(&self) {
        self.flush().await;
        let (events, reminders) = {
            let pending = &mut *self.pending.borrow_mut();
            (take(&mut pending.events), take(&mut pending.reminders))
        };
        // Apart, so that many reminders crowd out no event that is sent only once.
        let both = async {
            self.invocation.cluster.publish_events(&events).await;
            if self.invocation.is_sweep {
                self.invocation.cluster.publish_events(&reminders).await;
            }
        };
        _ = timeout_at(self.invocation.deadline + TIME_FOR_EVENTS, both).await;
    }

    pub async fn finish(&self, has_failed: bool) -> Result<()> {
        self.flush().await;
        let end = self.invocation.deadline + TIME_FOR_EVENTS;
        let for_people = async {
            self.write_journal(end).await;
            self.save_totals(has_failed, end).await;
        };
        tokio::join!(self.publish(), for_people);
        ensure!(!self.has_lost_a_wake_up.get(), "a wake-up could not be sent");
        Ok(())
    }
}
