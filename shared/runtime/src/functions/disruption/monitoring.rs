//! The end of a sweep. Disruption has just read every node and pod, so it also feeds the journal and Prometheus.

use anyhow::{Context, Result};
use joiner_controllers::monitoring::{self, Facts};
use joiner_controllers::supply::Supply;

use super::view::Survey;
use crate::executor::{Executor, Limits, Mode};
use crate::invocation::Invocation;

pub(super) async fn run(
    invocation: &Invocation,
    executor: &Executor<'_>,
    supply: &Supply,
    survey: &Survey,
) -> Result<()> {
    let (settings, mode) = (&invocation.settings, executor.mode().await?);
    if matches!(mode, Mode::DryRun(_)) || !(settings.has_journal || settings.keeps_totals) {
        return Ok(());
    }
    let facts = Facts {
        snapshot: &survey.snapshot,
        market: &supply.market(&survey.snapshot.devices, survey.now),
        overview: &survey.overview,
        cluster_arn: &invocation.details.arn,
        is_observing: matches!(mode, Mode::Observe),
    };
    if let Some(progress) =
        invocation.optional(invocation.cluster.load().await.context("reading the journal's progress"))
    {
        _ = executor
            .run(&monitoring::record(facts, &progress.unwrap_or_default(), survey.now), Limits::default())
            .await;
    }
    if settings.prometheus.is_some() {
        executor.send_to_prometheus(monitoring::gauges(facts), facts.is_observing).await?;
    }
    Ok(())
}
