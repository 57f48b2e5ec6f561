//! What a controller tells users and the other functions. None of it changes what a later decision reads.

use std::borrow::Cow;
use std::time::Duration;

use jiff::Timestamp;
use joiner_core::api::Event;
use joiner_core::function::Function;
use joiner_core::journal::Entry;
use joiner_core::metrics::{Metric, Sample};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reports {
    pub events: Vec<Event>,
    /// Events whose cause lasts. Only a sweep publishes them, which keeps them from expiring.
    pub reminders: Vec<Event>,
    pub logs: Vec<Log>,
    pub metrics: Vec<Sample>,
    pub journal: Vec<Entry>,
    pub wake_ups: Vec<(Function, Duration)>,
    /// When to reconcile again. It counts towards the limit on a chain of wake-ups, which ends loops.
    pub requeue_at: Option<Timestamp>,
    /// When to poll a wait that ends by itself. Unlike a requeue, a poll may outlast the chain of wake-ups.
    pub poll_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Log {
    pub level: Level,
    pub message: Cow<'static, str>,
    pub fields: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Info,
    Warn,
    /// Counts towards the alarm on errors.
    Error,
}

impl Reports {
    pub fn of_events(events: impl IntoIterator<Item = Event>) -> Self {
        Self { events: events.into_iter().collect(), ..Self::default() }
    }

    pub fn log(&mut self, level: Level, message: impl Into<Cow<'static, str>>, fields: Value) {
        self.logs.push(Log { level, message: message.into(), fields });
    }

    pub fn info(&mut self, message: &'static str, fields: Value) {
        self.log(Level::Info, message, fields);
    }

    pub fn warn(&mut self, message: &'static str, fields: Value) {
        self.log(Level::Warn, message, fields);
    }

    pub fn count(&mut self, metric: Metric, dimension: Option<&str>, amount: usize) {
        self.metrics.push(Sample::count(metric, dimension, amount));
    }

    pub fn measure(&mut self, metric: Metric, dimension: Option<&str>, value: f64) {
        self.metrics.push(Sample::measure(metric, dimension, value));
    }

    pub fn wake(&mut self, function: Function) {
        self.wake_after(function, Duration::ZERO);
    }

    pub fn wake_after(&mut self, function: Function, delay: Duration) {
        match self.wake_ups.iter_mut().find(|(known, after)| *known == function && after.is_zero() == delay.is_zero()) {
            Some((_, after)) => *after = delay.min(*after),
            None => self.wake_ups.push((function, delay)),
        }
    }

    pub fn requeue(&mut self, time: Timestamp) {
        self.requeue_at = Some(self.requeue_at.map_or(time, |other| other.min(time)));
    }

    pub fn poll(&mut self, time: Timestamp) {
        self.poll_at = Some(self.poll_at.map_or(time, |other| other.min(time)));
    }

    pub fn append(&mut self, other: Self) {
        self.add_wake_ups(&other);
        self.events.extend(other.events);
        self.reminders.extend(other.reminders);
        self.logs.extend(other.logs);
        self.metrics.extend(other.metrics);
        self.journal.extend(other.journal);
    }

    pub fn add_wake_ups(&mut self, other: &Self) {
        other.wake_ups.iter().for_each(|(function, delay)| self.wake_after(*function, *delay));
        other.requeue_at.inspect(|time| self.requeue(*time));
        other.poll_at.inspect(|time| self.poll(*time));
    }
}
