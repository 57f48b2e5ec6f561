//! What the provisioner does under the planner's lease.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::adoption;
use joiner_controllers::effect::Decision;
use joiner_controllers::provisioner::{Demand, Draft, EndedInstance, Planned};
use joiner_controllers::supply::Supply;
use joiner_controllers::wake::Placeholders;
use joiner_core::api::NodePool;
use joiner_core::function::Function;
use tokio::time::Instant;

use crate::executor::{Executor, Limits};
use crate::invocation::{Invocation, within};
use crate::supply;

pub(super) const SOON: Duration = Duration::from_secs(2);
const LIMITS: Limits = Limits { jobs_at_once: 20, time_for_a_job: Duration::from_secs(5), retry_after: Some(SOON) };
/// A plan waits for this.
const TIME_FOR_EC2: Duration = Duration::from_secs(2);

/// For a sweep with nothing to plan. The API server soon forgets its changes, and the next pod would wait for a list.
pub(super) async fn keep_cache_warm(invocation: &Invocation) -> Result<()> {
    let mut objects = invocation.cache.objects.lock().await;
    if !objects.is_small() {
        objects.update(&invocation.cluster).await.context("following the cluster")?;
    }
    Ok(())
}

/// An observer plans without the lease.
pub(super) async fn observe(
    invocation: &Invocation,
    executor: &Executor<'_>,
    supply: &mut Supply,
    demand: &Demand,
) -> Result<()> {
    executor.report_if_active(&demand.preview()).await?;
    if demand.needs_plan() {
        supply::apply_preview(invocation, supply).await?;
        let (_, decision) = plan(invocation, executor, supply, read(invocation).await?).await?;
        executor.execute(&decision, Limits::default()).await?;
    }
    Ok(())
}

/// Under the lease, so that two invocations cannot give one instance to two claims.
pub(super) async fn adopt(invocation: &Invocation, executor: &Executor<'_>, supply: &Supply) -> Result<()> {
    executor.wake_after(Function::Provisioner, SOON);
    let Some(lease) = executor.take_lease().await? else { return Ok(()) };
    let read =
        async { anyhow::Ok((invocation.cloud.cluster_instances().await?, invocation.cluster.list().await?)) }.await;
    let jobs = read.map(|(instances, claims)| {
        adoption::adoption_jobs(&instances, &claims, supply, &invocation.details, invocation.now())
    });
    executor.run_and_release(lease, jobs.as_deref().unwrap_or_default(), LIMITS).await;
    executor.wake_after(Function::Lifecycle, Duration::ZERO);
    jobs.map(drop).context("adopting claims")
}

/// `None` if another planner is at work, or has just been.
pub(super) async fn create_claims(
    invocation: &Invocation,
    executor: &Executor<'_>,
    supply: &mut Supply,
    demand: &Demand,
) -> Result<Option<Planned>> {
    // Listing a large cluster under the lease would block other planners, and could outlast the lease.
    if invocation.cache.objects.lock().await.is_cold(invocation.now()) {
        keep_cache_warm(invocation).await?;
    }
    let Some(lease) = executor.take_lease().await? else {
        // The holder may have read the pods before the ones that this wake-up is about.
        executor.wake_after(Function::Provisioner, SOON);
        return Ok(None);
    };
    let drafted = async {
        let draft = read(invocation).await?;
        if demand.is_overtaken_in(&draft.snapshot) {
            executor.wake_after(Function::Provisioner, Duration::ZERO);
            return Ok(None);
        }
        let noted = note_ended_instances(invocation, executor, &draft.snapshot.pools, supply).await;
        invocation.optional(noted.context("asking why instances have ended"));
        plan(invocation, executor, supply, draft).await.map(Some)
    };
    match drafted.await {
        Ok(Some((draft, decision))) => {
            executor.report(&decision.reports);
            Ok(Some(draft.conclude(executor.run_and_release(lease, &decision.jobs, LIMITS).await)))
        }
        other => {
            lease.release().await;
            other.map(|_| None)
        }
    }
}

async fn read(invocation: &Invocation) -> Result<Draft> {
    let (objects, now) = (&mut *invocation.cache.objects.lock().await, invocation.now());
    let (cluster, config) = (&invocation.cluster, &invocation.settings.config);
    let (mut snapshot, mut unreadable) = cluster.snapshot_with(objects).await.context("reading the cluster")?;
    unreadable.extend(cluster.add_optional(&mut snapshot, config).await.context("reading for optional features")?);
    cluster.add_limits(&mut snapshot).await.context("reading the limits and the commitments")?;
    Ok(Draft::new(snapshot, unreadable, now))
}

async fn plan(
    invocation: &Invocation,
    executor: &Executor<'_>,
    supply: &mut Supply,
    mut draft: Draft,
) -> Result<(Draft, Decision)> {
    let placeholders = Placeholders::for_pods_of(&draft.snapshot, invocation.now());
    let owners = invocation.cluster.owners(&placeholders.owners_to_read()).await;
    let pods = placeholders.add_to(&mut draft.snapshot, &owners);
    if pods > 0 {
        tracing::info!(pods, "planning for pods that their owners are about to make");
    }
    supply::refresh(invocation, supply).await?;

    let config = &invocation.settings.config;
    draft.snapshot.prepare(config, invocation.now());
    let timed = |draft: &mut Draft| {
        let start = Instant::now();
        draft.plan(supply, config);
        start.elapsed().as_secs_f64()
    };
    let mut seconds = timed(&mut draft);
    let back_off = draft.back_off(config);
    if !back_off.jobs.is_empty() {
        executor.execute(&back_off, Limits::default()).await?;
        seconds = timed(&mut draft);
    }
    draft.size_for_growth(supply, config);
    draft.plan_buffers(supply, config);
    let decision = draft.create_claims(seconds);
    Ok((draft, decision))
}

/// Asks EC2 why a pool's instances end before they join.
async fn note_ended_instances(
    invocation: &Invocation,
    executor: &Executor<'_>,
    pools: &[NodePool],
    supply: &Supply,
) -> Result<()> {
    let (known, now) = (supply.shortages(), invocation.now());
    let pools: Vec<_> = pools.iter().filter(|pool| EndedInstance::is_sought_for(pool, known, now)).collect();
    if pools.is_empty() {
        return Ok(());
    }
    let ended = within(TIME_FOR_EC2, invocation.cloud.ended_instances()).await?;
    executor.require(&EndedInstance::job(&ended, &pools, known, now)).await
}
