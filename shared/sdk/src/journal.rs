//! Writes the journal to CloudWatch Logs.

use joiner_cloud::Result;
use joiner_core::journal::{self, Line};
use serde_json::{Value, json};

use crate::client::Aws;
use crate::http::Post;

impl Aws {
    pub(crate) async fn write_journal(&self, lines: &[Line]) -> Result<()> {
        let events = lines.iter().map(|line| json!({"timestamp": line.time.as_millisecond(), "message": line.text}));
        let body = json!({
            "logGroupName": journal::log_group(&self.cluster_name),
            "logStreamName": journal::LOG_STREAM,
            "logEvents": Vec::from_iter(events),
        });
        let usual = self.regional_endpoint("logs");
        let answer = self.post(Post {
            operation: "PutLogEvents",
            url: self.endpoint_url.unwrap_or(&usual),
            headers: &[("content-type", "application/x-amz-json-1.1"), ("x-amz-target", "Logs_20140328.PutLogEvents")],
            body: body.to_string().into(),
            signed_for: Some(("logs", &self.region)),
        });
        let answer: Value = serde_json::from_str(&answer.await?).unwrap_or_default();
        if let Some(rejected) = answer.get("rejectedLogEventsInfo") {
            tracing::warn!(%rejected, "CloudWatch Logs rejected some of the journal's entries for their time");
        }
        Ok(())
    }
}
