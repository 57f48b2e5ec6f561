//! Gathers an invocation's metrics, and prints them for CloudWatch.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use jiff::Timestamp;
use joiner_core::function::Function;
use joiner_core::metrics;

#[derive(Clone, Default)]
pub(crate) struct Tally {
    values: Arc<Mutex<metrics::Tally>>,
    first_error: Arc<OnceLock<String>>,
}

impl Tally {
    pub(crate) fn values(&self) -> MutexGuard<'_, metrics::Tally> {
        self.values.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn first_error(&self) -> Option<&str> {
        self.first_error.get().map(String::as_str)
    }

    pub(crate) fn report(&self, function: Function, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.count_error(function, &format!("{error:#}"));
    }

    pub(crate) fn count_error(&self, function: Function, message: &str) {
        self.first_error.get_or_init(|| message.to_owned());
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
