//! Removes and replaces nodes by moves: for their price, for drift, expiry, repair or maintenance, or for their pool.

mod act;
mod look;
mod observe;
mod placements;

use std::time::Duration;

use anyhow::Result;
use joiner_controllers::disruption::Decision;
use joiner_core::metrics;
use tokio::time::timeout_at;

use crate::functions::disruption::look::Purpose;
use crate::{Function, Invocation, Supply};

pub(crate) use self::placements::Placements;

const SOON: Duration = Duration::from_secs(2);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let (may_act, supply) = tokio::try_join!(invocation.may_act(), Supply::read(invocation))?;
    let Some(mut supply) = supply else {
        tracing::info!("waiting for housekeeping to fill the catalog");
        return Ok(());
    };
    if !may_act {
        return observe::report(invocation, &mut supply).await;
    }
    // Most looks find nothing to do, and those must not keep the lease from the provisioner.
    let (survey, history) = look::decide(invocation, &mut supply, Purpose::Survey).await?;
    if invocation.is_sweep() {
        invocation.measure(metrics::BLOCKED_NODES, None, survey.blocked as f64);
        invocation.measure(metrics::NODES_BLOCKED_TOO_LONG, None, survey.blocked_too_long as f64);
    }
    if survey.jobs.is_empty() {
        look::remember(&invocation.cluster, &history, &survey.history).await?;
        return conclude(invocation, survey, act::Outcome::default()).await;
    }
    let Some(mut lease) = invocation.take_lease().await? else {
        return invocation.wake_after(Function::Disruption, SOON).await;
    };
    let decided = async {
        let (decision, history) = look::decide(invocation, &mut supply, Purpose::Act).await?;
        look::remember(&invocation.cluster, &history, &decision.history).await.map(|()| decision)
    };
    let decision = match decided.await {
        Ok(decision) => decision,
        Err(error) => {
            lease.release().await;
            return Err(error);
        }
    };
    let outcome = act::do_jobs(invocation, &mut lease, &decision).await;
    // A write that got no clear answer may yet land. The lease then runs out by itself, so nobody plans meanwhile.
    if !outcome.is_in_doubt {
        lease.release().await;
    }
    conclude(invocation, decision, outcome).await
}

async fn conclude(invocation: &Invocation, decision: Decision, outcome: act::Outcome) -> Result<()> {
    for function in outcome.to_wake {
        if let Err(error) = invocation.wake(function).await {
            invocation.report(&error);
        }
    }
    if let Some(wait) = decision
        .requeue_at
        .map(|time| invocation.time_until(time))
        .into_iter()
        .chain(outcome.is_unfinished.then_some(SOON))
        .min()
    {
        let wait = wait.max(SHORTEST_PAUSE);
        // The waits between a drain's rounds grow, and so end by themselves.
        if decision.paces_drains {
            invocation.requeue_after(wait).await?
        } else {
            invocation.wake_after(Function::Disruption, wait).await?
        }
    }
    let _unsent = timeout_at(invocation.deadline, async {
        act::keep_up(invocation, &decision.upkeep).await;
        // The provisioner buys a node for the pods of a later round if their room has been taken.
        for function in [Function::Termination, Function::Provisioner].into_iter().filter(|_| decision.paces_drains) {
            invocation.wake(function).await.unwrap_or_else(|error| invocation.report(&error));
        }
        invocation.cluster.notify_all(&outcome.events).await;
        act::stamp(invocation, &decision.stamps).await;
        if invocation.is_sweep() {
            invocation.cluster.notify_all(&decision.reminders).await;
        }
    })
    .await;
    Ok(())
}
