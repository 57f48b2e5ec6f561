//! The work that only a sweep does. A failure waits for the next.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::garbage::{self, Facts};
use joiner_controllers::housekeeping::levels;
use joiner_core::api::NodeClaim;
use joiner_core::catalog::Catalog;
use joiner_core::function::Function;
use joiner_core::metrics;

use super::catalog;
use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

/// `TerminateInstances` refills at five calls a second.
const LIMITS: Limits = Limits { jobs_at_once: 4, time_for_a_job: Duration::from_secs(5), retry_after: None };

pub(super) async fn run(invocation: &Invocation, executor: &Executor<'_>, stored: &Catalog) {
    if !invocation.is_sweep {
        return;
    }
    if let Some(heartbeats) =
        invocation.optional(invocation.cluster.heartbeats().await.context("reading the heartbeats"))
    {
        let last_sweep = |function: Function| heartbeats.get(function.name()).map(|heartbeat| heartbeat.time);
        executor.report(&levels::of_functions(last_sweep, invocation.settings.has_watcher, invocation.now()));
    }
    _ = executor.run(&levels::publish_settings(&invocation.settings.config), Limits::default()).await;
    invocation.optional(catalog::follow_shifts(invocation, executor, stored).await);
    invocation.optional(measure_pools(invocation, executor, stored).await.context("measuring the pools"));
    invocation.optional(collect_garbage(invocation, executor).await.context("skipped garbage collection"));
    executor.flush().await;
}

async fn measure_pools(invocation: &Invocation, executor: &Executor<'_>, catalog: &Catalog) -> Result<()> {
    let pools = invocation.cluster.list().await.context("listing NodePools")?;
    let claims = invocation.cluster.list().await.context("listing claims")?;
    executor.report(&levels::of_pools(&pools.items, &claims.items, catalog, invocation.now()));
    Ok(())
}

async fn collect_garbage(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let Invocation { cluster, cloud, settings, .. } = invocation;
    // One after another, in the order that `Facts` demands.
    let now = invocation.now();
    let mut instances = cloud.cluster_instances().await?;
    let mut nodes = cluster.list_nodes().await.context("listing nodes")?;
    let claims = cluster.list::<NodeClaim>().await;
    // Unlike other failed reads, a missing CRD lasts until someone acts.
    if claims.as_ref().is_err_and(joiner_cluster::Error::is_not_found) {
        invocation.measure(metrics::COLLECTION_HALTED, None, 1.0);
    }
    let mut claims = claims.context("listing claims")?;
    garbage::set_aside(
        nodes.unreadable.iter().chain(&claims.unreadable),
        &mut instances,
        &mut nodes.items,
        &mut claims.items,
    );

    let (instances, nodes, claims) = (&instances, &nodes.items, &claims.items);
    let looked_up = &cloud.instances(&garbage::unlisted(instances, claims)).await?;
    let facts = Facts { cluster_name: &settings.cluster_name, instances, nodes, claims, looked_up };
    executor.execute(&garbage::decide(&facts, settings.leak_allowance, now), LIMITS).await.map(drop)
}
