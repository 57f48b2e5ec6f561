//! Runs a [`Process`] on AWS Lambda.

mod logging;

use std::cell::Cell;
use std::io::Write;
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use joiner_cluster::{Clock, Cluster};
use joiner_core::launch::ClusterDetails;
use joiner_runtime::{Connection, Process, Settings};
use joiner_sdk::{Aws, ClusterToken};
use lambda_runtime::{Diagnostic, LambdaEvent, service_fn};
use serde_json::Value;

pub use joiner_core::function::Function;

pub use self::logging::start_logging;

/// Serves invocations until Lambda ends the process.
pub fn run(function: Function) -> Result<()> {
    start_logging()?;
    let settings = Settings::read(|name| std::env::var(name).ok())?;
    let (process, sign_in) = (Process::new(function, settings.clone(), Clock::system()), Cell::new(None));
    let service = service_fn(|LambdaEvent { payload, context }: LambdaEvent<Value>| {
        let (process, settings, sign_in) = (&process, &settings, &sign_in);
        async move {
            let time_left = context.deadline().duration_since(SystemTime::now()).unwrap_or_default();
            let response = process.invoke(connect(settings, sign_in), payload, &context.request_id, time_left).await;
            // Any error may come from a stale endpoint, CA or token.
            if response.had_error {
                sign_in.take();
            }
            // Past the logger, which would nest the document or filter it by level.
            if let Err(error) = response.metrics.iter().try_for_each(|line| writeln!(std::io::stdout(), "{line}")) {
                tracing::warn!(%error, "cannot print a metric");
            }
            response.answer.map_err(|error| Diagnostic {
                error_type: "SweepFailed".to_owned(),
                error_message: format!("{error:#}"),
            })
        }
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(lambda_runtime::run(service)).map_err(|error| anyhow!(error))
}

async fn connect(settings: &Settings, kept: &Cell<Option<SignIn>>) -> Result<Connection> {
    let cloud = Aws::from_env(&settings.cluster_name).await?;
    let sign_in = SignIn::reuse_or_renew(kept.take(), &cloud).await?;
    let SignIn { details, token } = sign_in.clone();
    kept.set(Some(sign_in));
    let cluster =
        Cluster::connect(&details.endpoint, &details.certificate_authority, &token.value, &settings.namespace)?;
    Ok(Connection { cluster, cloud: Rc::new(cloud), details })
}

/// What is kept between invocations to reach the cluster sooner.
#[derive(Clone)]
struct SignIn {
    details: ClusterDetails,
    token: ClusterToken,
}

impl SignIn {
    /// Goes by wall time, since a monotonic clock may stand still in a freeze. The details are renewed with the
    /// token because the cluster's CA can rotate.
    async fn reuse_or_renew(kept: Option<Self>, cloud: &Aws) -> Result<Self> {
        let now = Timestamp::now();
        if let Some(kept) = kept.filter(|kept| now < kept.token.renew_at) {
            return Ok(kept);
        }
        Ok(Self {
            details: cloud.describe_cluster().await.context("finding the cluster")?,
            token: cloud.cluster_token(now).await.context("signing in to the cluster")?,
        })
    }
}
