//! Turns pending pods into NodeClaims, and NodeClaims into instances.

mod adoption;
mod backlog;
mod demand;
mod dry_runs;
mod ended;
mod launch;
mod planning;
mod replacements;

use std::time::Duration;

use anyhow::Result;
use joiner_controllers::provisioner::{Line, awaits_adoption};
use joiner_core::metrics;
use tokio::time::timeout_at;

use crate::functions::provisioner::demand::Demand;
use crate::functions::provisioner::planning::Planned;
use crate::{Function, Invocation, Supply};

/// Each round after the first replaces claims that found no capacity.
const MAX_ROUNDS: usize = 3;
const TIME_FOR_A_ROUND: Duration = Duration::from_secs(15);
const SOON: Duration = Duration::from_secs(2);

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    tokio::join!(provision(invocation), dry_runs::run_due(invocation)).0
}

async fn provision(invocation: &Invocation) -> Result<()> {
    let demand = Demand::read(invocation).await?;
    if invocation.is_sweep() {
        demand.measure(invocation);
        if demand.is_idle() {
            return planning::keep_warm(invocation).await;
        }
    }
    let mut demand = demand.settled(invocation).await?;
    for _ in 0..MAX_ROUNDS {
        if demand.is_idle() || !round(invocation, demand).await? {
            return Ok(());
        }
        if !invocation.has_time_for(TIME_FOR_A_ROUND) {
            break;
        }
        demand = Demand::read(invocation).await?;
    }
    invocation.wake_after(Function::Provisioner, SOON).await
}

/// Plans and launches. Returns whether some pods need another plan, as when their claim was given up.
async fn round(invocation: &Invocation, demand: Demand) -> Result<bool> {
    let (may_act, supply) = tokio::try_join!(invocation.may_act(), Supply::read(invocation))?;
    let Some(mut supply) = supply else {
        tracing::info!("waiting for housekeeping to fill the catalog");
        return Ok(false);
    };
    if !may_act {
        planning::observe(invocation, &mut supply, &demand).await?;
        return Ok(false);
    }
    if demand.unlaunched.iter().any(|claim| adoption::awaits(claim, &supply))
        && let Err(error) = adoption::adopt(invocation, &supply).await
    {
        invocation.report(&error);
    }
    let planned = match demand.needs_plan() {
        true => planning::create_claims(invocation, &mut supply, &demand).await,
        false => Ok(None),
    };
    // Launching waits neither for the lease nor for a plan that worked.
    let (Planned { created, mut unlaunched, mut events, mut replacements, pods, is_partial }, planned) = match planned {
        Ok(Some(planned)) => (planned, Ok(())),
        other => (Planned { unlaunched: demand.unlaunched, ..Planned::default() }, other.map(drop)),
    };
    let mut awaited = demand.replacements;
    awaited.extend(replacements.iter().flat_map(|(_, record)| record.claim_names()).map(str::to_owned));
    // A drain would take it that the pods left out have nothing to wait for.
    if is_partial {
        replacements.clear();
    }
    // To the launcher a class that cannot be read would look deleted, and it would give up the claim.
    unlaunched.retain(|claim| !supply.is_in_doubt(&claim.spec.node_class_ref.name));
    // Karpenter may have launched it already.
    unlaunched.retain(|claim| !awaits_adoption(claim));
    let line = Line::new(created, unlaunched, &awaited, invocation.now());
    if let Some(wait) = line.requeue_at
        && let Err(error) = invocation.wake_after(Function::Provisioner, wait).await
    {
        invocation.report(&error);
    }
    let (report, ()) =
        tokio::join!(launch_all(invocation, &mut supply, line), replacements::record(invocation, &replacements));
    for (claim, diagnosis) in report.iter().flat_map(|report| &report.diagnoses) {
        events.extend(pods.events(claim, diagnosis));
    }
    // Last, since in a burst they would take the API server's time from the launches.
    let _unsent = timeout_at(invocation.deadline, invocation.cluster.notify_all(&events)).await;
    let gave_up = !report?.given_up.is_empty();
    planned.map(|()| gave_up || is_partial)
}

async fn launch_all(invocation: &Invocation, supply: &mut Supply, mut line: Line) -> Result<launch::Report> {
    let lease = backlog::take_or_leave(invocation, &mut line).await;
    // Other invocations have left their claims to this one meanwhile.
    let hand_over = lease.is_some().then_some(Duration::ZERO);
    if [&line.replacements, &line.others, &line.backlog].iter().all(|claims| claims.is_empty()) {
        return Ok(launch::Report::default());
    }
    let (details, shortages) = (&invocation.details, supply.shortages().clone());
    let (config, overlays) = (&invocation.settings.config, supply.overlays(invocation.now()));
    let inputs =
        launch::Inputs { details, classes: supply.classes(), types: supply.types(), config, overlays, shortages };
    let launches = launch::launch_claims(&invocation.cluster, &*invocation.cloud, inputs, line, invocation.deadline);
    let report = backlog::holding(lease, launches).await;

    for launched in &report.launched {
        invocation.count(metrics::INSTANCES_LAUNCHED, Some(&launched.node_pool), 1);
    }
    for given_up in &report.given_up {
        invocation.count(metrics::NODECLAIMS_DISRUPTED, Some(&given_up.node_pool), 1);
    }
    invocation.count(metrics::CAPACITY_SHORTAGES, None, report.shortages as usize);
    for pool in &report.failures {
        invocation.count(metrics::LAUNCH_FAILURES, pool.as_deref(), 1);
    }

    if let Some(delay) = report.retry_after.or(hand_over) {
        invocation.wake_after(Function::Provisioner, delay).await?;
    }
    // A node may have come before its claim had the provider ID, and every claim has a timeout to keep.
    if !report.launched.is_empty() || !report.given_up.is_empty() {
        invocation.wake(Function::Lifecycle).await?;
    }
    if report.has_news_for_pools {
        invocation.wake(Function::Housekeeping).await?;
    }
    Ok(report)
}
