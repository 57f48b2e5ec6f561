//! Reads the unbound pods and the claims, and waits while more pods are coming.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Context, Result};
use joiner_cluster::{ListParams, UNBOUND_PODS};
use joiner_controllers::provisioner::Demand;
use joiner_core::function::Function;
use tokio::time::{Instant, sleep};

use crate::executor::Executor;
use crate::invocation::Invocation;

/// A longer wait is a delayed wake-up.
const MAX_SLEEP: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Pauses are this many times as long as a read, so that a large burst is not read over and over.
const PAUSE_PER_READ: u32 = 10;

pub(super) async fn read(invocation: &Invocation) -> Result<Demand> {
    let cluster = &invocation.cluster;
    let demand = RefCell::new(Demand::new(invocation.settings.config.batch, invocation.now()));
    let pods =
        cluster.visit(ListParams::default().fields(UNBOUND_PODS), |pod| demand.borrow_mut().add_unbound_pod(&pod));
    let claims = cluster.visit(ListParams::default(), |claim| demand.borrow_mut().add_claim(claim));
    let (unreadable_pods, _) = tokio::try_join!(pods, claims).context("looking for pending pods")?;
    demand.borrow_mut().has_unreadable_pods = !unreadable_pods.is_empty();
    Ok(demand.into_inner())
}

/// The demand once its pods have all come, or with the plan left to a later invocation.
pub(super) async fn wait_for_batch(
    invocation: &Invocation,
    executor: &Executor<'_>,
    mut demand: Demand,
) -> Result<Demand> {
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
        demand = read(invocation).await?;
    }
    Ok(demand)
}
