//! Drains the nodes that are being deleted, ends their instances, and lets their objects go.

mod view;

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, future, stream};
use joiner_controllers::drain;
use joiner_controllers::effect::{Job, Write};
use joiner_core::function::Function;
use tokio::time::timeout_at;

use self::view::{Objects, View};
use crate::executor::{Executor, Limits, Mode};
use crate::invocation::Invocation;

const LIMITS: Limits =
    Limits { jobs_at_once: 32, time_for_a_job: Duration::from_secs(10), retry_after: Some(Duration::from_secs(1)) };

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let objects = Objects::read(&invocation.cluster).await?;
    let departures = drain::departures(&objects.claims, &objects.nodes, &objects.unreadable, &objects.pools);
    if departures.is_empty() {
        return Ok(());
    }
    let (mode, view) = tokio::join!(executor.mode(), View::read(invocation, &objects, &departures));
    let is_acting = matches!(mode?, Mode::Act);
    // Each node's pods are read just before its job, so that they are fresh and one slow node delays no other.
    let turn = async |departure| {
        let mut job =
            if invocation.has_time_for(LIMITS.time_for_a_job) { view.decide(departure).await } else { Job::default() };
        // A last `Terminate` becomes a job of its own, so that a slow EC2 takes up no node's turn.
        let terminate = job.effects.pop_if(|last| is_acting && matches!(last.write, Write::Terminate { .. }));
        executor.run(&job, LIMITS).await.ok()?;
        Some(Job::new(job.subject, [terminate?]))
    };
    let turns = stream::iter(&departures).map(turn).buffer_unordered(LIMITS.jobs_at_once).filter_map(future::ready);
    let all = turns.for_each_concurrent(None, async |terminate| _ = executor.run(&terminate, Limits::default()).await);
    if timeout_at(invocation.deadline, all).await.is_err() {
        invocation.report(&anyhow!("ran out of time for some nodes"));
        executor.wake_after(Function::Termination, Duration::ZERO);
    }
    Ok(())
}
