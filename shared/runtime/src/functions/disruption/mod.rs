//! Removes and replaces nodes by moves: for their price, for drift, expiry, repair or maintenance, or for their pool.

mod monitoring;
mod view;

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::disruption::{self, Assessment, Step};
use joiner_controllers::effect::Decision;
use joiner_controllers::supply::Supply;
use joiner_core::function::Function;
use joiner_core::snapshot::History;
use tokio::time::timeout_at;

use self::view::{Purpose, assess};
use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;
use crate::supply;

const SOON: Duration = Duration::from_secs(2);
const LIMITS: Limits = Limits { jobs_at_once: 16, time_for_a_job: Duration::from_secs(10), retry_after: Some(SOON) };

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let (is_observing, supply) = tokio::try_join!(executor.is_observing(), supply::read(invocation))?;
    let Some(mut supply) = supply else { return Ok(()) };
    let (outcome, survey) = if is_observing {
        let preview = supply::apply_preview(invocation, &mut supply).await?;
        let (assessment, survey) = assess(invocation, executor, &mut supply, Purpose::Observe).await?;
        (executor.execute(&assessment.preview(preview.as_ref()), Limits::default()).await.map(drop), survey)
    } else {
        // Most passes find nothing to do, and those must not keep the lease from the provisioner.
        let (assessment, survey) = assess(invocation, executor, &mut supply, Purpose::Survey).await?;
        (act(invocation, executor, &mut supply, assessment, &survey.snapshot.history).await, survey)
    };
    if invocation.is_sweep {
        // Prometheus may be slow, and the next try is not to wait for it.
        if outcome.is_err() {
            executor.wake_after(Function::Disruption, SOON);
        }
        executor.publish().await;
        let monitored = timeout_at(invocation.deadline, monitoring::run(invocation, executor, &supply, &survey)).await;
        invocation.optional(monitored.context("no time was left").flatten().context("monitoring"));
    }
    outcome
}

async fn act(
    invocation: &Invocation,
    executor: &Executor<'_>,
    supply: &mut Supply,
    mut assessment: Assessment,
    history: &History,
) -> Result<()> {
    if invocation.is_sweep {
        executor.report(&assessment.levels());
    }
    if assessment.steps.is_empty() {
        executor.require(&disruption::store_history(history, &assessment.history)).await?;
    } else {
        let Some(lease) = executor.take_lease().await? else {
            executor.wake_after(Function::Disruption, SOON);
            return Ok(());
        };
        let again = async {
            let (assessment, read) = assess(invocation, executor, supply, Purpose::Act).await?;
            executor
                .require(&disruption::store_history(&read.snapshot.history, &assessment.history))
                .await
                .map(|()| assessment)
        };
        assessment = match again.await {
            Ok(assessment) => assessment,
            Err(error) => {
                lease.release().await;
                return Err(error);
            }
        };
        executor.run_and_release(lease, &Vec::from_iter(assessment.steps.iter().map(Step::to_job)), LIMITS).await;
    }
    executor.report(&assessment.after_steps());
    executor.flush().await;

    let upkeep = Decision::of(std::mem::take(&mut assessment.upkeep));
    let _unfinished = timeout_at(invocation.deadline, executor.execute(&upkeep, Limits::default())).await;
    executor.report(&assessment.after_upkeep());
    Ok(())
}
