//! The present value of one of Prometheus's time series.

use std::collections::BTreeMap;

use itertools::Itertools;

/// No name or value in Kubernetes has it.
const SEPARATOR: &str = "\0";
/// The NaN that tells Prometheus that a series has ended.
const STALE: f64 = f64::from_bits(0x7ff0_0000_0000_0002);

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    /// Its labels and their values in one string, since a large cluster has a series for each pod.
    pub id: Box<str>,
    pub value: f64,
}

impl Series {
    /// A label with an empty value is the same to Prometheus as none.
    pub fn new<'a>(name: &'a str, labels: impl IntoIterator<Item = (&'a str, &'a str)>, value: f64) -> Self {
        let labels = labels.into_iter().chain([("__name__", name)]);
        let labels: BTreeMap<_, _> = labels.filter(|(_, it)| !it.is_empty() && !it.contains(SEPARATOR)).collect();
        Self { id: labels.into_iter().flat_map(|(name, value)| [name, value]).join(SEPARATOR).into(), value }
    }

    /// Without this, Prometheus would go on giving the last value for five minutes.
    pub fn ended(id: Box<str>) -> Self {
        Self { id, value: STALE }
    }

    /// With the name as `__name__`.
    pub fn labels(&self) -> impl Iterator<Item = (&str, &str)> {
        self.id.split(SEPARATOR).tuples()
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn name(&self) -> &str {
        self.label("__name__").unwrap_or_default()
    }
}
