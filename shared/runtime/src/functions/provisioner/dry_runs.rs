//! Makes the dry runs that are due. Housekeeping sends a wake-up for as long as one is.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::provisioner::dry_runs;
use joiner_core::function::Function;
use joiner_core::nodeclass::Ledger;
use tokio::time::timeout_at;

use crate::executor::Executor;
use crate::invocation::Invocation;
use crate::supply;

const TIME_FOR_A_CLASS: Duration = Duration::from_secs(10);

pub(super) async fn run_due(invocation: &Invocation, executor: &Executor<'_>) {
    if !invocation.is_sweep
        && invocation.settings.classes.dry_runs
        && let Ok(outcome) = timeout_at(invocation.deadline, run(invocation, executor)).await
    {
        invocation.optional(outcome.context("trying the node classes"));
    }
}

async fn run(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let Invocation { cluster, details, settings, .. } = invocation;
    let (classes, ledger) = tokio::try_join!(cluster.list(), cluster.load::<Ledger>())?;
    let (classes, mut ledger, now) = (classes.items, ledger.unwrap_or_default(), invocation.now());
    let due = dry_runs::due(&classes, &ledger, now);
    if !due.is_empty() && !executor.is_observing().await? {
        let Some(supply) = supply::read(invocation).await? else { return Ok(()) };
        let pools = cluster.list().await?.items;
        for class in due.into_iter().take_while(|_| invocation.has_time_for(TIME_FOR_A_CLASS)) {
            let mut outcomes = Vec::new();
            for sample in dry_runs::samples(class, &pools, &supply, details, &settings.config, invocation.now()) {
                if !dry_runs::is_refused(outcomes.push_mut(executor.call(sample).await)) {
                    break;
                }
            }
            executor.require(&dry_runs::conclude(class, &outcomes, &mut ledger, invocation.now())).await?;
        }
        executor.flush().await;
    }
    let retry = dry_runs::next_after(&classes, &ledger, now);
    if let Some(at) = retry {
        executor.wake_after(Function::Provisioner, invocation.time_until(at));
    }
    Ok(())
}
