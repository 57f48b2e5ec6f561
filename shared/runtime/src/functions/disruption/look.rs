//! Reading the cluster, and deciding.

use std::time::Instant;

use anyhow::{Context, Result};
use joiner_cluster::Cluster;
use joiner_controllers::disruption::{self, Decision, Facts};
use joiner_core::snapshot::{History, Snapshot};
use joiner_core::{metrics, nodeclass};

use crate::{Invocation, Supply};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// To learn whether there is a job.
    Survey,
    /// The same, with the node classes as the supply has them.
    Observe,
    /// Under the lease. This is the last look before a drain.
    Act,
}

/// Also returns the history as it was read.
pub(crate) async fn decide(
    invocation: &Invocation,
    supply: &mut Supply,
    purpose: Purpose,
) -> Result<(Decision, History)> {
    let cluster = &invocation.cluster;
    let (memory, placements) =
        (&mut *invocation.cache.objects.lock().await, &mut *invocation.cache.placements.lock().await);
    // Before the reads, so that no wait seems to have ended on facts from before its end.
    let now = invocation.now();
    let (mut snapshot, _) = cluster.snapshot_with_budgets(memory).await.context("reading the cluster")?;
    cluster
        .add_controls_and_history(&mut snapshot)
        .await
        .context("reading the workloads, the pause and the history")?;
    if purpose == Purpose::Survey {
        note_pods_left(cluster, &mut snapshot).await.context("reading which pods have come and gone")?;
    }
    if purpose == Purpose::Observe {
        snapshot.classes = supply.classes().to_vec();
    } else {
        snapshot.classes = snapshot.classes.into_iter().map(nodeclass::in_effect).collect();
    }
    if purpose == Purpose::Act {
        let nodes = disruption::nodes_in_moves(&snapshot);
        cluster.reread_pods_on(&nodes, &mut snapshot).await.context("listing the pods of tainted nodes")?;
        supply.read_lessons(cluster).await?;
    } else if let Err(error) = placements.update(invocation, &snapshot.claims).await {
        invocation.report(&error);
    }

    let mut settings = joiner_controllers::disruption::Settings::of(&invocation.settings.config);
    settings.plan = settings.plan.in_turns();
    settings.lacks_prices = supply.has_unread_prices() && !invocation.settings.config.isolated_vpc;
    settings.has_whole_catalog = true;
    settings.shifted_zones = supply.shifted_zones();
    let facts = Facts { snapshot: &snapshot, market: &supply.market(now), placements: placements.by_instance() };
    let start = Instant::now();
    let decision = disruption::decide(facts, &settings, now);
    if purpose == Purpose::Act {
        invocation.measure(metrics::SEARCH_DURATION, None, start.elapsed().as_secs_f64());
    }
    Ok((decision, snapshot.history))
}

/// For `consolidateAfter`. Where the API server's history has a gap, any node may have had a pod.
async fn note_pods_left(cluster: &Cluster, snapshot: &mut Snapshot) -> Result<()> {
    let mut history = snapshot.history.clone();
    if disruption::needs_pod_history(&snapshot.pools) && !snapshot.claims.is_empty() {
        let (nodes, version) = cluster.pods_left_since(history.pods_version.as_deref()).await?;
        let nodes = nodes.unwrap_or_else(|| snapshot.nodes.iter().map(|node| node.name.clone()).collect());
        history.note_pods_left(nodes.iter().map(String::as_str), cluster.now());
        history.pods_version = Some(version);
    } else {
        history.pods_version = None;
    }
    remember(cluster, &snapshot.history, &history).await?;
    snapshot.history = history;
    Ok(())
}

pub(crate) async fn remember(cluster: &Cluster, before: &History, after: &History) -> Result<()> {
    if before != after {
        cluster.amend(|stored: &mut History| stored.merge(before, after)).await.context("storing the history")?;
    }
    Ok(())
}
