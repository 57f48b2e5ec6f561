//! Drains the nodes that are being deleted, ends their instances, and lets their objects go.

mod view;

use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use joiner_controllers::drain;
use joiner_controllers::effect::Job;
use tokio::time::timeout_at;

use self::view::{Objects, View};
use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

const LIMITS: Limits =
    Limits { jobs_at_once: 32, time_for_a_job: Duration::from_secs(10), retry_after: Some(Duration::from_secs(1)) };

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let objects = Objects::read(&invocation.cluster).await?;
    let departures = drain::departures(&objects.claims, &objects.nodes, &objects.unreadable, &objects.pools);
    if departures.is_empty() {
        return Ok(());
    }
    let (mode, view) = tokio::join!(executor.is_observing(), View::read(invocation, &objects, &departures));
    mode?;
    // Each node's pods are read just before its job, so that they are fresh and one slow node delays no other.
    let drains = stream::iter(&departures).for_each_concurrent(LIMITS.jobs_at_once, async |departure| {
        let job = match invocation.has_time_for(LIMITS.time_for_a_job) {
            true => timeout_at(invocation.deadline, view.decide(departure)).await.unwrap_or_default(),
            false => Job::default(),
        };
        _ = executor.run(&job, LIMITS).await;
    });
    drains.await;
    Ok(())
}
