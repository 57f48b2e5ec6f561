//! Registers and initialises nodes, steers their pods to them, and gives up on those that never come.

mod view;

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::effect::{Decision, Outcome, Reports};
use joiner_controllers::lifecycle::{self, Registration, View};
use joiner_controllers::{install, steering};
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::snapshot::Snapshot;

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

const LIMITS: Limits =
    Limits { jobs_at_once: 16, time_for_a_job: Duration::from_secs(3), retry_after: Some(Duration::from_secs(1)) };
/// Once pods are steered to a node, it opens to them however little time is left.
const OPENINGS: Limits = Limits { jobs_at_once: 200, time_for_a_job: Duration::ZERO, ..LIMITS };
const TIME_TO_STEER: Duration = Duration::from_secs(6);
const TIME_FOR_A_POOL: Duration = Duration::from_secs(1);

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let (_, view) = tokio::try_join!(executor.is_observing(), view::read(invocation))?;
    _ = executor.run(&view.observed_memory_job(), Limits::default()).await;
    if view.has_failed_claims() {
        invocation.optional(update_pools(invocation, executor, &view, &[]).await);
    }

    let round = lifecycle::reconcile(&view);
    let mut outcomes = executor.execute(&round.decision, LIMITS).await?;
    outcomes.extend(steer(invocation, executor, round.for_steering(&outcomes)).await?);
    // Send the wake-ups only now, or a drain would send pods to a node that is still closed.
    executor.flush().await;

    let refusals = round.refusals(&outcomes);
    if !refusals.is_empty() {
        let mut decision = Decision::of(refusals.iter().map(|it| lifecycle::node_update_refused(it, invocation.now())));
        decision.reports.events =
            lifecycle::refusal_events(&refusals, &with_pending_pods(invocation, Snapshot::default()).await.pods);
        executor.execute(&decision, Limits { retry_after: None, ..LIMITS }).await?;
    }
    update_pools(invocation, executor, &view, &round.registrations(&outcomes)).await
}

async fn steer(invocation: &Invocation, executor: &Executor<'_>, mut snapshot: Snapshot) -> Result<Vec<Outcome>> {
    if invocation.settings.steers && steering::has_work(&snapshot, invocation.now()) {
        snapshot = with_pending_pods(invocation, snapshot).await;
    }
    let plan = steering::decide(&snapshot, invocation.now());
    if !plan.reservations.is_empty() && !invocation.has_time_for(TIME_TO_STEER) {
        executor.report_if_active(&Reports { requeue_at: Some(invocation.now()), ..Reports::default() }).await?;
        return Ok(Vec::new());
    }
    _ = executor.run(&plan.pod_patches(&snapshot), OPENINGS).await;
    executor.execute(&plan.node_edits(invocation.now()), OPENINGS).await
}

/// Nodes must open even where their pods cannot be read.
async fn with_pending_pods(invocation: &Invocation, mut snapshot: Snapshot) -> Snapshot {
    let read = invocation.cluster.add_unbound_pods(&mut snapshot).await;
    if invocation.optional(read.context("listing pending pods")).is_none() {
        snapshot.pods.clear();
    }
    snapshot
}

async fn update_pools(
    invocation: &Invocation,
    executor: &Executor<'_>,
    view: &View,
    registrations: &[(&NodeClaim, Registration)],
) -> Result<()> {
    let pools = invocation.cluster.list::<NodePool>().await.context("listing NodePools")?.items;
    // The right is given at once, and taken back by a sweep.
    let needs_surge = install::needs_surge(&pools, &view.claims);
    if (needs_surge || invocation.is_sweep) && !executor.is_observing().await? {
        let binding =
            invocation.cluster.get(install::SURGE_BINDING).await.context("reading the ClusterRoleBinding for surges");
        if let Some(binding) = invocation.optional(binding).flatten() {
            _ = executor
                .run_until_current(&binding, async |it| Ok(lifecycle::surge_binding_job(it, needs_surge)))
                .await;
        }
    }
    let machines = view.machines();
    for pool in pools.iter().take_while(|_| invocation.has_time_for(TIME_FOR_A_POOL)) {
        let decide =
            async |pool: &NodePool| Ok(lifecycle::pool_job(pool, view, &machines, registrations, invocation.now()));
        _ = executor.run_until_current(pool, decide).await;
    }
    Ok(())
}
