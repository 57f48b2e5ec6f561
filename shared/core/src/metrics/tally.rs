//! One invocation's values, and the JSON lines that they become in CloudWatch's embedded metric format.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;

use super::{LIFETIME_BUCKETS, Metric, NODE_LIFETIME};

const NAMESPACE: &str = "Joiner";
const MAX_SAMPLES: usize = 100;
const MAX_DIMENSION_VALUE: usize = 1024;
/// CloudWatch refuses values beyond 2^360.
const MAX_MAGNITUDE: f64 = 2.348_542_582_773_833e108;

/// What CloudWatch would drop in silence.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EmfError {
    #[error("dimension value {0:?} must be printable ASCII, not blank, and at most {MAX_DIMENSION_VALUE} characters")]
    BadText(String),
    #[error("metric {name:?} has the value {value}, which CloudWatch cannot store")]
    BadValue { name: &'static str, value: f64 },
}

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
        for ((_, dimension), (metric, values)) in self.0.iter().filter(|(_, (metric, _))| metric.unit.is_some()) {
            lines.extend(values.chunks(MAX_SAMPLES).map(|samples| document(*metric, cluster, dimension, samples, now)));
        }
        lines
    }

    fn values(&mut self, metric: Metric, dimension: Option<&str>) -> &mut Vec<f64> {
        let dimension = metric.dimension.and(dimension).unwrap_or_default().to_owned();
        &mut self.0.entry((metric.name, dimension)).or_insert((metric, Vec::new())).1
    }
}

fn document(metric: Metric, cluster: &str, value: &str, samples: &[f64], now: Timestamp) -> Result<String, EmfError> {
    let Metric { name, unit, dimension, .. } = metric;
    let mut dimensions = BTreeMap::from([("cluster", cluster)]);
    dimensions.extend(dimension.map(|key| (key, value)));
    // CloudWatch would drop the whole document for a blank value.
    dimensions.retain(|_, text| !text.trim().is_empty());
    let is_valid = |text: &str| text.len() <= MAX_DIMENSION_VALUE && text.bytes().all(|it| matches!(it, b' '..=b'~'));
    if let Some(text) = dimensions.values().find(|text| !is_valid(text)) {
        return Err(EmfError::BadText(text.to_string()));
    }
    if let Some(&value) = samples.iter().find(|value| value.is_nan() || value.abs() > MAX_MAGNITUDE) {
        return Err(EmfError::BadValue { name, value });
    }

    let mut fields = json!(dimensions);
    fields[name] = if let [only] = samples { json!(only) } else { json!(samples) };
    // As plain fields the buckets make no series, and a query can sum them without unpacking the array.
    if metric == NODE_LIFETIME {
        for bound in LIFETIME_BUCKETS {
            fields[format!("le_{bound}")] = samples.iter().filter(|it| **it <= bound).count().into();
        }
        fields["le_inf"] = samples.len().into();
    }
    let keys = Vec::from_iter(dimensions.keys());
    let directive = json!({"Namespace": NAMESPACE, "Dimensions": [keys], "Metrics": [{"Name": name, "Unit": unit}]});
    fields["_aws"] = json!({"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive]});
    Ok(fields.to_string())
}
