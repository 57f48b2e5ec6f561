//! Gathers an invocation's metrics and errors.

use std::cell::RefCell;

use jiff::Timestamp;
use joiner_core::function::Function;
use joiner_core::metrics::{self, Sample};

const MAX_ERRORS_KEPT: usize = 10;

#[derive(Default)]
pub(crate) struct Tally {
    values: RefCell<metrics::Tally>,
    /// The same values with all their labels, until they are added to the totals for Prometheus.
    pub samples: RefCell<Vec<Sample>>,
    /// The first few.
    pub errors: RefCell<Vec<String>>,
}

impl Tally {
    pub(crate) fn add(&self, sample: Sample) {
        let (values, dimension) = (&mut *self.values.borrow_mut(), sample.dimension.as_deref());
        match sample.is_count {
            true => values.count(sample.metric, dimension, sample.value as usize),
            false => values.measure(sample.metric, dimension, sample.value),
        }
        self.samples.borrow_mut().push(sample);
    }

    pub(crate) fn report(&self, function: Function, error: &anyhow::Error) {
        tracing::error!("{error:#}");
        self.count_error(function, &format!("{error:#}"));
    }

    pub(crate) fn count_error(&self, function: Function, message: &str) {
        self.errors.borrow_mut().push(message.to_owned());
        self.errors.borrow_mut().truncate(MAX_ERRORS_KEPT);
        self.add(Sample::count(metrics::ERRORS, Some(function.name()), 1));
    }

    /// CloudWatch EMF documents.
    pub(crate) fn lines(&self, cluster_name: &str, now: Timestamp) -> Vec<String> {
        let warn = |error: &_| tracing::warn!(%error, "cannot print a metric");
        self.values
            .borrow()
            .lines(cluster_name, now)
            .into_iter()
            .filter_map(|line| line.inspect_err(warn).ok())
            .collect()
    }
}
