//! One value of a metric.

use std::collections::BTreeMap;

use super::Metric;

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub metric: Metric,
    pub dimension: Option<String>,
    /// For Prometheus alone, since CloudWatch bills each series. One may take the dimension's place.
    labels: Vec<(&'static str, String)>,
    pub value: f64,
    /// A count is summed. Any other sample is kept as it is, for percentiles.
    pub is_count: bool,
}

impl Sample {
    pub fn count(metric: Metric, dimension: Option<&str>, amount: usize) -> Self {
        Self { is_count: true, ..Self::measure(metric, dimension, amount as f64) }
    }

    pub fn measure(metric: Metric, dimension: Option<&str>, value: f64) -> Self {
        Self { metric, dimension: dimension.map(Into::into), labels: Vec::new(), value, is_count: false }
    }

    pub fn with_label(mut self, name: &'static str, value: Option<&str>) -> Self {
        self.labels.extend(value.map(|value| (name, value.into())));
        self
    }

    pub(super) fn prometheus_labels(&self) -> BTreeMap<String, String> {
        let dimension = self.metric.dimension.zip(self.dimension.clone());
        let all = dimension.into_iter().chain(self.labels.iter().cloned());
        all.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value)).collect()
    }
}

/// By nearest rank. `None` if there are no values.
pub fn quantile(sorted: &[f64], share: f64) -> Option<f64> {
    sorted.get(((share * sorted.len() as f64).ceil() as usize).saturating_sub(1)).copied()
}
