//! Gathers an invocation's metrics, and prints them for CloudWatch.

use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use jiff::Timestamp;
use joiner_core::metrics;
use joiner_core::wake::Function;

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
        self.first_error.get_or_init(|| format!("{error:#}"));
        self.values().count(metrics::ERRORS, Some(function.name()), 1);
    }

    /// Writes past the logger, which would nest the document or filter it by level.
    pub(crate) fn print(&self, cluster_name: &str) {
        for line in self.values().lines(cluster_name, Timestamp::now()) {
            let write = || anyhow::Ok(writeln!(std::io::stdout(), "{}", line?)?);
            if let Err(error) = write() {
                tracing::warn!(%error, "cannot print a metric");
            }
        }
    }
}
