//! EventBridge.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Aws;

impl Aws {
    /// On the default bus, where EC2 sends its own.
    pub(crate) async fn put_event(&self, source: &str, detail_type: &str, detail: Value) -> Result<()> {
        let entry = json!({"Source": source, "DetailType": detail_type, "Detail": detail.to_string()});
        let answer = self.json("events", &self.region, "AWSEvents.PutEvents", json!({"Entries": [entry]})).await?;
        let refusal = &answer["Entries"][0]["ErrorMessage"];
        ensure!(refusal.is_null(), "EventBridge refused the event: {refusal}");
        Ok(())
    }
}
