//! Reads the cluster for one pass of disruption.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_controllers::disruption::{self, Assessment, Facts, Overview, Settings};
use joiner_controllers::supply::Supply;
use joiner_core::snapshot::Snapshot;
use joiner_core::{metrics, nodeclass};
use tokio::time::Instant;

use crate::executor::Executor;
use crate::invocation::Invocation;
use crate::supply;

const TIME_FOR_EC2: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Only to learn whether there is a step to take.
    Survey,
    /// A survey in observe mode, with the node classes as the supply has them.
    Observe,
    /// Under the lease. This is the last read before a drain.
    Act,
}

/// What a pass has read.
pub(super) struct Survey {
    pub snapshot: Snapshot,
    pub overview: Overview,
    /// From before the reads.
    pub now: Timestamp,
}

pub(super) async fn assess(
    invocation: &Invocation,
    executor: &Executor<'_>,
    supply: &mut Supply,
    purpose: Purpose,
) -> Result<(Assessment, Survey)> {
    let (cluster, cache) = (&invocation.cluster, &invocation.cache);
    let (objects, placements) = (&mut *cache.objects.lock().await, &mut *cache.placements.lock().await);
    // Before the reads, so that no wait seems to have ended on facts from before its end.
    let now = invocation.now();
    let (mut snapshot, _) = cluster.snapshot_with_budgets(objects).await.context("reading the cluster")?;
    cluster
        .add_controls_and_history(&mut snapshot)
        .await
        .context("reading the workloads, the pause and the history")?;
    if purpose == Purpose::Survey {
        note_pods_left(invocation, executor, &mut snapshot).await.context("reading which pods have come and gone")?;
    }
    snapshot.classes = match purpose {
        Purpose::Observe => supply.classes().to_vec(),
        _ => snapshot.classes.into_iter().map(nodeclass::in_effect).collect(),
    };
    if purpose == Purpose::Act {
        let nodes = disruption::nodes_in_moves(&snapshot);
        cluster.reread_pods_on(&nodes, &mut snapshot).await.context("listing the pods of tainted nodes")?;
        supply::refresh(invocation, supply).await?;
    } else {
        let lookup =
            invocation.cloud.look_up(&placements.expire(&snapshot.claims, invocation.now()), TIME_FOR_EC2).await;
        placements.add(lookup.found.into_values());
        invocation.optional(lookup.error.map_or(Ok(()), Err).context("checking instances for drift"));
    }

    let config = &invocation.settings.config;
    cluster.add_optional(&mut snapshot, config).await.context("reading for optional features")?;
    cluster.add_limits(&mut snapshot).await.context("reading the limits and the commitments")?;
    snapshot.prepare(config, now);

    let facts = Facts {
        snapshot: &snapshot,
        market: &supply.market(&snapshot.devices, now),
        placements: &placements.by_instance,
    };
    let start = Instant::now();
    let assessment = disruption::assess(facts, &Settings::with_supply(config, supply), now);
    if purpose == Purpose::Act {
        invocation.measure(metrics::SEARCH_DURATION, None, start.elapsed().as_secs_f64());
    }
    let overview = assessment.overview.clone();
    Ok((assessment, Survey { snapshot, overview, now }))
}

/// For `consolidateAfter`. Where the API server's history has a gap, any node may have had a pod.
async fn note_pods_left(invocation: &Invocation, executor: &Executor<'_>, snapshot: &mut Snapshot) -> Result<()> {
    let mut history = snapshot.history.clone();
    let since = history.pods_version.take();
    if disruption::needs_pod_history(&snapshot.pools) && !snapshot.claims.is_empty() {
        let (nodes, version) = invocation.cluster.pods_left_since(since.as_deref()).await?;
        let nodes = nodes.unwrap_or_else(|| snapshot.nodes.iter().map(|node| node.name.clone()).collect());
        history.note_pods_left(nodes.iter().map(String::as_str), invocation.now());
        history.pods_version = Some(version);
    }
    executor.require(&disruption::store_history(&snapshot.history, &history)).await?;
    snapshot.history = history;
    Ok(())
}
