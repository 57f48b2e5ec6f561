//! One invocation's values, and the documents that they become.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{Metric, NODE_LIFETIME};
use crate::emf::{EmfError, MAX_SAMPLES, Metrics};

const NAMESPACE: &str = "Joiner";
/// The upper bounds of Karpenter's histogram, in seconds: 15 minutes to 30 days.
pub(super) const LIFETIME_BUCKETS: [u32; 21] = [
    900, 1800, 2700, 3600, 7200, 14_400, 21_600, 28_800, 36_000, 43_200, 57_600, 72_000, 86_400, 172_800, 259_200,
    432_000, 864_000, 1_296_000, 1_728_000, 2_160_000, 2_592_000,
];

#[derive(Debug, Default)]
pub struct Tally(BTreeMap<(&'static str, String), (Metric, Vec<f64>)>);

impl Tally {
    /// Adds to a count. Zero is dropped, since a series is billed for each hour in which it has a value.
    pub fn count(&mut self, metric: Metric, dimension: Option<&str>, amount: usize) {
        if amount > 0 {
            let values = self.values(metric, dimension);
            *values = vec![values.iter().sum::<f64>() + amount as f64];
        }
    }

    /// Keeps a sample as it is, so that CloudWatch can work out percentiles.
    pub fn measure(&mut self, metric: Metric, dimension: Option<&str>, value: f64) {
        // Durations span two clocks, and CloudWatch gives no percentiles once a sample is negative.
        self.values(metric, dimension).push(value.max(0.0));
    }

    /// The lines to print. Each series has documents of its own, so that a bad value loses no other.
    pub fn lines(&self, cluster: &str, now: Timestamp) -> Vec<Result<String, EmfError>> {
        let mut lines = Vec::new();
        for ((_, dimension), (metric, values)) in &self.0 {
            for samples in values.chunks(MAX_SAMPLES) {
                match document(*metric, cluster, dimension, samples).lines(now) {
                    Ok(written) => lines.extend(written.into_iter().map(Ok)),
                    Err(error) => lines.push(Err(error)),
                }
            }
        }
        lines
    }

    fn values(&mut self, metric: Metric, dimension: Option<&str>) -> &mut Vec<f64> {
        let dimension = metric.dimension.and(dimension).unwrap_or_default().to_owned();
        &mut self.0.entry((metric.name, dimension)).or_insert((metric, Vec::new())).1
    }
}

fn document(metric: Metric, cluster: &str, dimension: &str, samples: &[f64]) -> Metrics {
    let mut document = Metrics::new(NAMESPACE);
    document.dimension("cluster", cluster);
    if let Some(key) = metric.dimension {
        document.dimension(key, dimension);
    }
    for sample in samples {
        document.record(metric.name, metric.unit, *sample);
    }
    // As plain fields the buckets make no series, and a query can sum them without unpacking the array.
    if metric == NODE_LIFETIME {
        for bound in LIFETIME_BUCKETS {
            document.property(format!("le_{bound}"), samples.iter().filter(|it| **it <= f64::from(bound)).count());
        }
        document.property("le_inf", samples.len());
    }
    document
}
