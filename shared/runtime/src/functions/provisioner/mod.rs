//! Turns pending pods into NodeClaims, and NodeClaims into instances.

mod dry_runs;
mod launch;
mod planning;
mod warm;

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use joiner_cluster::{ListParams, UNBOUND_PODS};
use joiner_controllers::adoption;
use joiner_controllers::provisioner::{Demand, Planned};
use joiner_core::function::Function;
use joiner_core::snapshot::Buffers;
use tokio::time::{Instant, sleep};

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;
use crate::supply;

/// Each round after the first replaces claims that found no capacity.
const MAX_ROUNDS: usize = 3;
const TIME_FOR_A_ROUND: Duration = Duration::from_secs(15);

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let (provisioned, ()) = tokio::join!(provision(invocation, executor), dry_runs::run_due(invocation, executor));
    invocation.optional(warm::keep(invocation, executor).await.context("keeping the warm nodes"));
    provisioned
}

async fn provision(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let demand = read_demand(invocation).await?;
    if invocation.is_sweep {
        executor.report(&demand.levels());
        if demand.is_idle() {
            return planning::keep_cache_warm(invocation).await;
        }
    }
    let mut demand = wait_for_batch(invocation, executor, demand).await?;
    for _ in 0..MAX_ROUNDS {
        if demand.is_idle() || !round(invocation, executor, &demand).await? {
            return Ok(());
        }
        if !invocation.has_time_for(TIME_FOR_A_ROUND) {
            break;
        }
        executor.publish().await;
        demand = read_demand(invocation).await?;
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
    let (launches, noted, described) = tokio::join!(
        launch::launch_all(invocation, executor, &supply, queue),
        note_replacements,
        executor.execute(&planned.buffers, Limits::default())
    );
    executor.flush().await;
    executor.report(&planned.explain(&launches.diagnoses));
    failure.and(noted).and(described).map(|_| launches.has_given_up || planned.is_partial || planned.has_filled_buffers)
}

/// A longer wait is a delayed wake-up.
const MAX_SLEEP: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Pauses are this many times as long as a read, so that a large burst is not read over and over.
const PAUSE_PER_READ: u32 = 10;

async fn read_demand(invocation: &Invocation) -> Result<Demand> {
    let cluster = &invocation.cluster;
    let demand = RefCell::new(Demand::new(invocation.settings.config.batch, invocation.now()));
    let pods =
        cluster.visit(ListParams::default().fields(UNBOUND_PODS), |pod| demand.borrow_mut().add_unbound_pod(&pod));
    let claims = async {
        let objects = &mut *invocation.cache.objects.lock().await;
        objects.recent_claims(cluster).await.map(|claims| claims.for_each(|claim| demand.borrow_mut().add_claim(claim)))
    };
    let (unreadable_pods, _) = tokio::try_join!(pods, claims).context("looking for pending pods")?;
    demand.borrow_mut().has_unreadable_pods = !unreadable_pods.is_empty();
    if invocation.settings.config.capacity_buffer {
        let buffers = cluster.buffers().await.context("listing CapacityBuffers")?;
        demand.borrow_mut().has_buffers = buffers.items.iter().any(Buffers::is_ours) || !buffers.unreadable.is_empty();
    }
    Ok(demand.into_inner())
}

/// The demand once its pods have all come, or with the plan left to a later invocation.
async fn wait_for_batch(invocation: &Invocation, executor: &Executor<'_>, mut demand: Demand) -> Result<Demand> {
    let start = Instant::now();
    let (mut read_began, mut pause) = (start, FIRST_PAUSE);
    while !demand.is_urgent()
        && let Some(end) = demand.wait_until(&invocation.cluster.owners_and_neighbours(&demand.owners_to_read()).await)
    {
        let wait = invocation.time_until(end);
        pause = pause.max(read_began.elapsed() * PAUSE_PER_READ);
        if start.elapsed() + pause.min(wait) > MAX_SLEEP {
            executor.wake_after(Function::Provisioner, wait);
            demand.is_deferred = true;
            break;
        }
        sleep(pause.min(wait)).await;
        (read_began, pause) = (Instant::now(), pause * 2);
        demand = read_demand(invocation).await?;
    }
    Ok(demand)
}
