//! Gathers an invocation's metrics, and prints them for CloudWatch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use joiner_core::function::Function;
use joiner_core::metrics;

const MAX_ERRORS_KEPT: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Tally {
    values: Arc<Mutex<metrics::Tally>>,
    errors: Arc<Mutex<Vec<String>>>,
}

impl Tally {
    pub(crate) fn values(&self) -> MutexGuard<'_, metrics::Tally> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The first few.
    pub(crate) fn errors(&self) -> MutexGuard<'_, Vec<String>> {
        self.errors.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn report(&self, function: Function, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.count_error(function, &format!("{error:#}"));
    }

    pub(crate) fn count_error(&self, function: Function, message: &str) {
        self.errors().push(message.to_owned());
        self.errors().truncate(MAX_ERRORS_KEPT);
        self.values().count(metrics::ERRORS, Some(function.name()), 1);
    }

    /// CloudWatch EMF documents.
    pub(crate) fn lines(&self, cluster_name: &str, now: Timestamp) -> Vec<String> {
        let lines = self.values().lines(cluster_name, now).into_iter();
        lines
            .filter_map(|line| line.inspect_err(|error| tracing::warn!(%error, "cannot print a metric")).ok())
            .collect()
    }
}
