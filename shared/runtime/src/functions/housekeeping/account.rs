//! Reads the account's commitments and vCPU quotas.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::OptionFuture;
use joiner_controllers::housekeeping::account::{self, Answers};
use joiner_core::account::Account;
use joiner_core::catalog::Catalog;

use crate::executor::Executor;
use crate::invocation::{Invocation, within};

/// A VPC without a way to these APIs gives no answer at all.
const READ_LIMIT: Duration = Duration::from_secs(40);

pub(super) async fn refresh(invocation: &Invocation, executor: &Executor<'_>, catalog: &Catalog) -> Result<()> {
    let Invocation { cluster, cloud, settings, .. } = invocation;
    let read = tokio::try_join!(cluster.load::<Account>(), cluster.users_config_maps(), cluster.list());
    let (stored, config_maps, pools) = read.context("reading the limits and the commitments")?;
    let (stored, now) = (stored.unwrap_or_default(), invocation.now());
    let due = account::due(&stored, &config_maps, &settings.config, catalog, now);
    let quotas = async { Ok((cloud.vcpu_quotas().await?, cloud.census().await?)) };
    let (commitments, quotas) = futures::join!(
        OptionFuture::from(due.commitments.then(|| within(READ_LIMIT, cloud.commitments()))),
        OptionFuture::from(due.quotas.then(|| within(READ_LIMIT, quotas))),
    );
    let worded = |error: anyhow::Error| format!("{error:#}");
    let answers =
        Answers { commitments: commitments.map(|it| it.map_err(worded)), quotas: quotas.map(|it| it.map_err(worded)) };
    let (job, next) = account::refresh(&stored, answers, catalog, now);
    executor.require(&job).await?;
    executor.report_if_active(&account::warnings(&next, &config_maps, &pools.items, now)).await
}
