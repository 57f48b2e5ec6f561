//! Lambda's quota, and calling the installer.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Method, Request};
use serde_json::Value;

use super::{Aws, escaped, unless};

const WAKE_TRIES: u32 = 100;
const WAKE_PAUSE: Duration = Duration::from_secs(3);

impl Aws {
    /// How many invocations the functions without a reservation can have at once.
    pub(crate) async fn unreserved_concurrency(&self) -> Result<u64> {
        let settings = self.rest("lambda", Method::GET, "/2016-08-19/account-settings").await?;
        settings["AccountLimit"]["UnreservedConcurrentExecutions"].as_u64().context("Lambda stated no quota")
    }

    /// Lambda takes back the network of a function that has long been idle, and refuses calls until it has made a new one.
    pub(crate) async fn wake(&self, function: &str) -> Result<()> {
        let path = format!("/2015-03-31/functions/{}", escaped(function));
        for _ in 0..WAKE_TRIES {
            match self.rest("lambda", Method::GET, &format!("{path}/configuration")).await?["State"].as_str() {
                // The call fails, and starts the function up. Should it run after all, a request to delete does nothing.
                Some("Inactive") => _ = self.invoke(function, r#"{"RequestType": "Delete"}"#).await,
                Some("Pending") => {}
                _ => return Ok(()),
            }
            tokio::time::sleep(WAKE_PAUSE).await;
        }
        bail!("Lambda has not made {function} active; try again later")
    }

    /// `None` if Lambda is still starting the function up.
    pub(crate) async fn invoke(&self, function: &str, event: &str) -> Result<Option<Value>> {
        let request = Request::post(format!("/2015-03-31/functions/{}/invocations", escaped(function)));
        let sent = self.send("lambda", &self.region, request.body(event.into())?).await;
        let Some((headers, text)) = unless("ResourceConflict", sent).context("lambda:Invoke")? else { return Ok(None) };
        let answer: Value = serde_json::from_str(&text)?;
        if headers.contains_key("x-amz-function-error") {
            bail!("{function} failed: {}", answer["errorMessage"].as_str().unwrap_or_default());
        }
        Ok(Some(answer))
    }
}
