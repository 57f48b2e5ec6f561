//! CloudFormation's custom resource: applies the manifests of `deploy`, and lets the node roles into the cluster.
//!
//! It deletes nothing, since deleting a CRD would delete every node. An empty event applies the manifests again.

mod answer;
mod install;
mod request;

use std::panic::AssertUnwindSafe;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use futures::FutureExt;
use joiner_core::config::Config;
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;
use tokio::time::Instant;

use crate::install::{Findings, Stack};
use crate::request::Request;

/// Serves requests until Lambda ends the process.
pub fn run() -> Result<()> {
    joiner_lambda::start_logging()?;
    let service = service_fn(|event| async {
        handle(event).await.map_err(|error| {
            tracing::error!("{error:#}");
            Diagnostic { error_type: "InstallFailed".to_owned(), error_message: format!("{error:#}") }
        })
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(lambda_runtime::run(service)).map_err(|error| anyhow!(error))
}

/// Fails only where CloudFormation could not be told, so that Lambda tries again.
async fn handle(event: LambdaEvent<Value>) -> Result<Findings> {
    let left = event.context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
    let deadline = Instant::now() + left.saturating_sub(answer::LONGEST + Duration::from_secs(1));
    let request = Request::new(event.payload);
    let work = AssertUnwindSafe(carry_out(&request, deadline)).catch_unwind();
    let outcome = work.await.unwrap_or_else(|_| Err(anyhow!("the installer panicked; its log has the place")));
    let Some(url) = request.response_url() else { return outcome };
    if let Err(error) = &outcome {
        tracing::error!("{error:#}");
    }
    answer::send(url, &answer::of(&request, &outcome)).await.context("answering CloudFormation")?;
    Ok(outcome.unwrap_or_default())
}

async fn carry_out(request: &Request, deadline: Instant) -> Result<Findings> {
    if request.is_delete() {
        tracing::info!("leaving the nodes, CRDs, RBAC and access entries as they are");
        return Ok(Findings::default());
    }
    let variable = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let stack = Stack {
        cluster_name: variable("CLUSTER_NAME")?,
        steering: variable("STEERING")? == "on",
        config: Config::read(|name| std::env::var(name).ok())?,
        applies_as: std::env::var("INSTALLER_ROLE_ARN").ok(),
    };
    stack.config.class_kind().serve();
    install::until(deadline, &stack, &request.properties()?).await
}
