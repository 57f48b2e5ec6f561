//! What a test can read of Joiner's logs, metrics and calls. Each list is oldest first.

use serde_json::Value;

use super::Sim;
use crate::{Fleet, Invocation, LogLine, records};

impl Sim {
    /// As [`Sim::new`], and keeps what the other methods of this file return.
    pub fn recording() -> Self {
        let sim = Self::new();
        records::start();
        sim
    }

    pub fn logs(&self, function: &str) -> Vec<LogLine> {
        records::read(|records| records.logs.iter().filter(|it| it.function == function).cloned().collect())
    }

    /// The fields of each line with just that message.
    pub fn logged(&self, function: &str, message: &str) -> Vec<Value> {
        self.logs(function).into_iter().map(|line| line.fields).filter(|it| it["message"] == message).collect()
    }

    pub fn invocations(&self) -> Vec<Invocation> {
        records::read(|records| records.invocations.clone())
    }

    pub fn sweeps(&self, function: &str) -> usize {
        records::read(|records| records.invocations.iter().filter(|it| it.function == function && it.is_sweep).count())
    }

    /// The function's EMF documents that have the metric.
    pub fn metric_documents(&self, function: &str, metric: &str) -> Vec<Value> {
        records::read(|records| {
            let documents = records.invocations.iter().filter(|it| it.function == function).flat_map(|it| &it.metrics);
            documents.filter(|document| document.get(metric).is_some()).cloned().collect()
        })
    }

    pub fn metric(&self, function: &str, metric: &str) -> Vec<f64> {
        let samples = self.metric_documents(function, metric).into_iter().flat_map(|mut it| match it[metric].take() {
            Value::Array(samples) => samples,
            sample => vec![sample],
        });
        samples.map(|sample| sample.as_f64().expect("a sample is a number")).collect()
    }

    /// How many calls have the text in their name, such as `SendMessage` or `/eviction`.
    pub fn calls(&self, text: &str) -> usize {
        records::read(|records| records.calls.iter().filter(|name| name.contains(text)).count())
    }

    pub fn fleets(&self) -> Vec<Fleet> {
        records::read(|records| records.fleets.clone())
    }
}
