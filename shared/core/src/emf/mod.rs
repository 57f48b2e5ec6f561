//! CloudWatch's embedded metric format: metrics as JSON lines in a function's log.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Map, Value, json};

const MAX_METRICS: usize = 100;
pub(crate) const MAX_SAMPLES: usize = 100;
const MAX_DIMENSIONS: usize = 30;
const MAX_NAME: usize = 255;
const MAX_DIMENSION_NAME: usize = 250;
const MAX_DIMENSION_VALUE: usize = 1024;
/// CloudWatch Logs counts 26 bytes of its own against each event.
const MAX_DOCUMENT_BYTES: usize = 256 * 1024 - 26;
/// CloudWatch refuses values beyond 2^360.
const MAX_MAGNITUDE: f64 = 2.348_542_582_773_833e108;
const METADATA: &str = "_aws";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Unit {
    Seconds,
    Milliseconds,
    Bytes,
    Percent,
    Count,
    None,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum EmfError {
    #[error("{what} {text:?} must be printable ASCII, not blank, and at most {limit} characters")]
    BadText { what: &'static str, text: String, limit: usize },
    #[error("{0:?} is reserved, or names more than one dimension, metric or property")]
    NameTaken(String),
    #[error("{0} dimensions are more than CloudWatch's {MAX_DIMENSIONS}")]
    TooManyDimensions(usize),
    #[error("metric {name:?} has the value {value}, which CloudWatch cannot store")]
    BadValue { name: String, value: f64 },
    #[error("the properties leave no room for metric {0:?} in a document of 256 KB")]
    TooLarge(String),
}

/// Samples that share a namespace and one set of dimensions.
#[derive(Clone, Debug)]
pub(crate) struct Metrics {
    namespace: String,
    dimensions: BTreeMap<String, String>,
    properties: Map<String, Value>,
    series: BTreeMap<String, Series>,
}

#[derive(Clone, Debug)]
struct Series {
    unit: Unit,
    samples: Vec<f64>,
}

/// As much of one metric as fits in one document.
struct Slice<'a> {
    name: &'a str,
    definition: Value,
    samples: Value,
}

impl Metrics {
    pub fn new(namespace: impl Into<String>) -> Self {
        let (dimensions, properties, series) = Default::default();
        Self { namespace: namespace.into(), dimensions, properties, series }
    }

    /// Every distinct value is a billed series, so names of nodes and pods belong in [`Self::property`]. A blank
    /// value leaves the dimension out, since CloudWatch would drop the whole document.
    pub fn dimension(&mut self, name: impl Into<String>, value: impl Into<String>) -> &mut Self {
        let value = value.into();
        if !value.trim().is_empty() {
            self.dimensions.insert(name.into(), value);
        }
        self
    }

    /// A field of each document that can be searched for in the log but makes no series.
    pub fn property(&mut self, name: impl Into<String>, value: impl Into<Value>) -> &mut Self {
        self.properties.insert(name.into(), value.into());
        self
    }

    /// Adds a sample. A metric keeps the unit of its first one.
    pub fn record(&mut self, name: impl Into<String>, unit: Unit, value: f64) -> &mut Self {
        self.series.entry(name.into()).or_insert(Series { unit, samples: Vec::new() }).samples.push(value);
        self
    }

    /// The documents, each to be printed as it is on a line of its own. There are as many as CloudWatch's limits
    /// demand, and none without samples. What CloudWatch would drop in silence is an error.
    pub fn lines(&self, now: Timestamp) -> Result<Vec<String>, EmfError> {
        self.check()?;
        let room = MAX_DOCUMENT_BYTES.saturating_sub(self.document(&[], now).len());
        let mut lines = Vec::new();
        let mut unwritten: Vec<_> =
            self.series.iter().map(|(name, series)| (name, series.unit, series.samples.chunks(MAX_SAMPLES))).collect();
        // A name appears once in a document, so each round takes one slice of every metric.
        while !unwritten.is_empty() {
            let (mut batch, mut used) = (Vec::new(), 0);
            for (name, unit, chunks) in &mut unwritten {
                let slice = Slice::new(name, *unit, chunks.next().unwrap_or_default());
                let bytes = slice.bytes();
                if bytes > room {
                    return Err(EmfError::TooLarge(name.to_string()));
                }
                if batch.len() == MAX_METRICS || used + bytes > room {
                    lines.push(self.document(&batch, now));
                    (batch, used) = (Vec::new(), 0);
                }
                used += bytes;
                batch.push(slice);
            }
            lines.push(self.document(&batch, now));
            unwritten.retain(|(_, _, chunks)| chunks.len() > 0);
        }
        Ok(lines)
    }

    fn document(&self, slices: &[Slice], now: Timestamp) -> String {
        let mut fields = self.properties.clone();
        fields.extend(self.dimensions.iter().map(|(name, value)| (name.clone(), json!(value))));
        fields.extend(slices.iter().map(|slice| (slice.name.to_owned(), slice.samples.clone())));
        let directive = json!({
            "Namespace": self.namespace,
            "Dimensions": [self.dimensions.keys().collect::<Vec<_>>()],
            "Metrics": slices.iter().map(|slice| &slice.definition).collect::<Vec<_>>(),
        });
        fields.insert(METADATA.into(), json!({"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [directive]}));
        Value::Object(fields).to_string()
    }

    fn check(&self) -> Result<(), EmfError> {
        check_text("namespace", &self.namespace, MAX_NAME)?;
        if self.dimensions.len() > MAX_DIMENSIONS {
            return Err(EmfError::TooManyDimensions(self.dimensions.len()));
        }
        for (name, value) in &self.dimensions {
            check_text("dimension name", name, MAX_DIMENSION_NAME)?;
            check_text("dimension value", value, MAX_DIMENSION_VALUE)?;
        }
        for (name, series) in &self.series {
            check_text("metric name", name, MAX_NAME)?;
            if let Some(&value) = series.samples.iter().find(|value| value.is_nan() || value.abs() > MAX_MAGNITUDE) {
                return Err(EmfError::BadValue { name: name.clone(), value });
            }
        }
        let mut taken = BTreeSet::from([METADATA]);
        let mut names = self.dimensions.keys().chain(self.series.keys()).chain(self.properties.keys());
        names.find(|name| !taken.insert(name)).map_or(Ok(()), |name| Err(EmfError::NameTaken(name.clone())))
    }
}

impl<'a> Slice<'a> {
    fn new(name: &'a str, unit: Unit, samples: &[f64]) -> Self {
        let samples = if let [only] = samples { json!(only) } else { json!(samples) };
        Self { name, definition: json!({"Name": name, "Unit": unit}), samples }
    }

    /// An upper bound on the bytes that it adds to a document. The brackets that are counted cover the commas.
    fn bytes(&self) -> usize {
        json!([self.name, self.samples, self.definition]).to_string().len()
    }
}

fn check_text(what: &'static str, text: &str, limit: usize) -> Result<(), EmfError> {
    if text.trim().is_empty() || text.len() > limit || !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Err(EmfError::BadText { what, text: text.to_owned(), limit });
    }
    Ok(())
}

#[cfg(test)]
mod tests;
