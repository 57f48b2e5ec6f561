//! Keeps the catalog fresh and the status of node classes and NodePools up to date, and collects garbage.

mod account;
mod catalog;
mod classes;
mod removal;

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::garbage::{self, Facts};
use joiner_controllers::housekeeping::pools::{self, View};
use joiner_controllers::housekeeping::{self};
use joiner_core::api::{EC2NodeClass, NodeClaim};
use joiner_core::catalog::{Catalog, Shortages};
use joiner_core::function::Function;
use joiner_core::metrics;
use joiner_core::nodeclass::{self, Ledger};

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;

const LIMITS: Limits =
    Limits { jobs_at_once: 4, time_for_a_job: Duration::ZERO, retry_after: Some(Duration::from_secs(1)) };

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let stored = invocation.cluster.load_shared(&invocation.cache.catalog).await;
    let stored = stored.context("loading the catalog")?.unwrap_or_default();
    // Side by side, so that a slow price list never keeps a new class from turning ready.
    let (refreshed, classes, ()) = futures::join!(
        catalog::refresh(invocation, executor, &stored),
        update_statuses(invocation, executor, &stored),
        sweep(invocation, executor, &stored)
    );
    refreshed?;
    catalog::count_reservations(invocation, executor, &stored, &classes?).await
}

/// Returns the classes as they are now in effect.
async fn update_statuses(
    invocation: &Invocation,
    executor: &Executor<'_>,
    catalog: &Catalog,
) -> Result<Vec<EC2NodeClass>> {
    let cluster = &invocation.cluster;
    let listed = cluster.list::<EC2NodeClass>().await.context("listing node classes")?;
    if executor.is_observing().await? {
        return classes::preview(invocation, executor, listed.items).await;
    }
    let ledger: Ledger = cluster.load().await.context("reading the classes' ledger")?.unwrap_or_default();
    let (classes, outdated) = classes::update(invocation, executor, listed, &ledger, LIMITS).await;
    if invocation.is_sweep {
        let unresolved = classes.iter().filter(|it| nodeclass::uses_last_resolved(it)).count();
        invocation.count(metrics::UNRESOLVED_CLASSES, None, unresolved);
    }
    let in_effect: Vec<_> = classes.iter().cloned().map(nodeclass::in_effect).collect();
    let pools = update_pools(invocation, executor, catalog, &in_effect, &outdated).await;
    executor.publish().await;

    // No pod waits for these, and a failure waits for the next sweep.
    invocation.optional(removal::finalize(invocation, executor, &classes).await.context("finalizing node classes"));
    if invocation.is_sweep && ledger.is_tidying_due(invocation.now()) {
        invocation.optional(
            removal::tidy(invocation, executor, &ledger).await.context("removing unused templates and profiles"),
        );
    }
    pools.map(|()| in_effect)
}

async fn update_pools(
    invocation: &Invocation,
    executor: &Executor<'_>,
    catalog: &Catalog,
    classes: &[EC2NodeClass],
    outdated_classes: &[String],
) -> Result<()> {
    let (cluster, config) = (&invocation.cluster, &invocation.settings.config);
    let pools = &cluster.list().await.context("listing NodePools")?;
    let shortages = invocation.optional(cluster.load::<Shortages>().await.context("reading why launches fail"));
    let failures = shortages.map(|stored| stored.unwrap_or_default().failures);
    let view = View {
        catalog,
        classes,
        outdated_classes,
        pools,
        failures: failures.as_ref(),
        is_sweep: invocation.is_sweep,
        keeps_warm_nodes: config.warm_nodes,
    };
    executor.execute(&pools::reconcile(&view, invocation.now()), LIMITS).await?;

    if config.node_overlay
        && !catalog.is_empty()
        && let Some(overlays) = invocation.optional(cluster.overlays().await.context("listing NodeOverlays"))
    {
        executor.execute(&pools::reconcile_overlays(&view, &overlays, config, invocation.now()), LIMITS).await?;
    }
    Ok(())
}

/// `TerminateInstances` refills at five calls a second.
const GARBAGE_LIMITS: Limits = Limits { jobs_at_once: 4, time_for_a_job: Duration::from_secs(5), retry_after: None };

/// The work that only a sweep does. A failure waits for the next.
async fn sweep(invocation: &Invocation, executor: &Executor<'_>, stored: &Catalog) {
    if !invocation.is_sweep {
        return;
    }
    if let Some(heartbeats) =
        invocation.optional(invocation.cluster.heartbeats().await.context("reading the heartbeats"))
    {
        let last_sweep = |function: Function| heartbeats.get(function.name()).map(|heartbeat| heartbeat.time);
        executor.report(&housekeeping::silent_functions(last_sweep, invocation.settings.has_watcher, invocation.now()));
    }
    _ = executor.run(&housekeeping::publish_settings(&invocation.settings.config), Limits::default()).await;
    invocation.optional(catalog::follow_shifts(invocation, executor, stored).await);
    invocation.optional(measure_pools(invocation, executor, stored).await.context("measuring the pools"));
    invocation.optional(collect_garbage(invocation, executor).await.context("skipped garbage collection"));
    executor.flush().await;
    invocation.optional(account::refresh(invocation, executor, stored).await);
}

async fn measure_pools(invocation: &Invocation, executor: &Executor<'_>, catalog: &Catalog) -> Result<()> {
    let pools = invocation.cluster.list().await.context("listing NodePools")?;
    let claims = invocation.cluster.list().await.context("listing claims")?;
    executor.report(&housekeeping::pool_gauges(&pools.items, &claims.items, catalog, invocation.now()));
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
    let unreadable = nodes.unreadable.iter().chain(&claims.unreadable);
    garbage::set_aside(unreadable, &mut instances, &mut nodes.items, &mut claims.items);

    let (instances, nodes, claims) = (&instances, &nodes.items, &claims.items);
    let looked_up = &cloud.instances(&garbage::unlisted(instances, claims)).await?;
    let facts = Facts {
        cluster_name: &settings.cluster_name,
        instances,
        nodes,
        claims,
        looked_up,
        keeps_warm_nodes: settings.config.warm_nodes,
    };
    executor.execute(&garbage::decide(&facts, settings.leak_allowance, now), GARBAGE_LIMITS).await.map(drop)
}
