//! Turns pending pods into NodeClaims, and NodeClaims into instances.

mod demand;
mod dry_runs;
mod launch;
mod planning;

use std::time::Duration;

use anyhow::Result;
use joiner_controllers::adoption;
use joiner_controllers::provisioner::{Demand, Planned};
use joiner_core::function::Function;

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;
use crate::supply;

/// Each round after the first replaces claims that found no capacity.
const MAX_ROUNDS: usize = 3;
const TIME_FOR_A_ROUND: Duration = Duration::from_secs(15);

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    tokio::join!(provision(invocation, executor), dry_runs::run_due(invocation, executor)).0
}

async fn provision(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let demand = demand::read(invocation).await?;
    if invocation.is_sweep {
        executor.report(&demand.levels());
        if demand.is_idle() {
            return planning::keep_cache_warm(invocation).await;
        }
    }
    let mut demand = demand::wait_for_batch(invocation, executor, demand).await?;
    for _ in 0..MAX_ROUNDS {
        if demand.is_idle() || !round(invocation, executor, &demand).await? {
            return Ok(());
        }
        if !invocation.has_time_for(TIME_FOR_A_ROUND) {
            break;
        }
        executor.publish().await;
        demand = demand::read(invocation).await?;
    }
    executor.wake_after(Function::Provisioner, planning::SOON);
    Ok(())
}

/// Plans and launches. Returns whether some pods need another plan, as when their claim was given up.
async fn round(invocation: &Invocation, executor: &Executor<'_>, demand: &Demand) -> Result<bool> {
    let (is_observing, supply) = tokio::try_join!(executor.check_for_karpenter_again(), supply::read(invocation))?;
    let Some(mut supply) = supply else { return Ok(false) };
    if is_observing {
        return planning::observe(invocation, executor, &mut supply, demand).await.map(|()| false);
    }
    if demand.unlaunched.iter().any(|claim| adoption::needs_adoption(claim, &supply)) {
        invocation.optional(planning::adopt(invocation, executor, &supply).await);
    }

    let planned = if demand.needs_plan() {
        planning::create_claims(invocation, executor, &mut supply, demand).await
    } else {
        Ok(None)
    };
    let (mut planned, failure) = match planned {
        Ok(Some(planned)) => (planned, Ok(())),
        other => (Planned::nothing_for(demand), other.map(drop)),
    };
    executor.report(&planned.reports);
    let queue = planned.take_queue(demand, &supply, invocation.now());
    if let Some(wait) = queue.requeue_at {
        executor.wake_after(Function::Provisioner, wait);
    }

    let note_replacements = async {
        let noted = executor.execute(&planned.note_replacements(), Limits::default()).await;
        executor.flush().await;
        noted
    };
    let (launches, noted) = tokio::join!(launch::launch_all(invocation, executor, &supply, queue), note_replacements);
    executor.flush().await;
    executor.report(&planned.explain(&launches.diagnoses));
    failure.and(noted).map(|_| launches.has_given_up || planned.is_partial)
}
