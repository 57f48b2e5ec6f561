//! Telling CloudFormation the outcome. It takes no notice of what the function returns.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

use crate::install::Findings;
use crate::request::Request;

const TRIES: u32 = 3;
const TIME_PER_TRY: Duration = Duration::from_secs(4);
const PAUSE: Duration = Duration::from_secs(1);
pub(crate) const LONGEST: Duration = TIME_PER_TRY.saturating_add(PAUSE).saturating_mul(TRIES);
/// An answer may have 4,096 bytes. This leaves room for the IDs, even if JSON doubles each character.
const MAX_TEXT_BYTES: usize = 1500;

pub(crate) fn of(request: &Request, outcome: &Result<Findings>) -> Value {
    let mut answer = json!({"PhysicalResourceId": request.physical_id()});
    for id in ["StackId", "RequestId", "LogicalResourceId"] {
        answer[id] = request.field(id).into();
    }
    match outcome {
        Ok(findings) => {
            // An output needs a value.
            let warnings = if findings.warnings.is_empty() { "none".to_owned() } else { findings.warnings.join(" ") };
            let word = |found| if found { "yes" } else { "no" };
            answer["Status"] = "SUCCESS".into();
            answer["Data"] = json!({
                "KarpenterFound": word(findings.karpenter_found),
                "ClusterAutoscalerFound": word(findings.cluster_autoscaler_found),
                "Warnings": shortened(&warnings),
            });
        }
        Err(error) => {
            answer["Status"] = "FAILED".into();
            answer["Reason"] = shortened(&format!("{error:#}")).into();
        }
    }
    answer
}

fn shortened(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace(char::is_control, " ")
}

/// Sends no content type, since the URL is signed for none.
pub(crate) async fn send(url: &str, answer: &Value) -> Result<()> {
    let client = reqwest::Client::builder().timeout(TIME_PER_TRY).build()?;
    let mut tries = 0;
    loop {
        tries += 1;
        match client.put(url).body(answer.to_string()).send().await.and_then(|reply| reply.error_for_status()) {
            Ok(_) => return Ok(()),
            // The URL is a credential.
            Err(error) if tries == TRIES => return Err(error.without_url().into()),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}
