//! Searching a log group.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Aws;

impl Aws {
    /// Visits every message since then that has one of the terms, or every one if there are no terms. No term may have a
    /// quote or a backslash. `group` is a name or an ARN.
    pub(crate) async fn filter_log_events(
        &self,
        group: &str,
        since: Timestamp,
        terms: &[&str],
        mut visit: impl FnMut(&str),
    ) -> Result<()> {
        let mut request = json!({"logGroupIdentifier": group, "startTime": since.as_millisecond().max(0)});
        if !terms.is_empty() {
            request["filterPattern"] = Vec::from_iter(terms.iter().map(|term| format!("?\"{term}\""))).join(" ").into();
        }
        loop {
            let mut page = self.json("logs", &self.region, "Logs_20140328.FilterLogEvents", request.clone()).await?;
            page["events"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|it| it["message"].as_str())
                .for_each(&mut visit);
            // A page may be empty and not be the last.
            match page["nextToken"].take() {
                token @ Value::String(_) => request["nextToken"] = token,
                _ => return Ok(()),
            }
        }
    }
}
