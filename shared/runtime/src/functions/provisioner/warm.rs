//! Reads what keeping the warm instances needs, once a sweep.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_cluster::ListParams;
use joiner_controllers::warm::{self, View};
use joiner_core::labels;

use crate::executor::{Executor, Limits};
use crate::invocation::Invocation;
use crate::supply;

const LIMITS: Limits = Limits { jobs_at_once: 4, time_for_a_job: Duration::from_secs(8), retry_after: None };

pub(super) async fn keep(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    let Invocation { cluster, cloud, details, settings, .. } = invocation;
    if !invocation.is_sweep || !settings.config.warm_nodes || executor.is_observing().await? {
        return Ok(());
    }
    // One after another, in the order that the view demands.
    let (now, instances) = (invocation.now(), &cloud.warm_instances().await?);
    let pools = &cluster.list_if_defined().await.context("listing NodePools")?;
    if !warm::is_in_use(&pools.items, instances) {
        return Ok(());
    }
    let (mut nodes, unregistered) = (Vec::new(), format!("{},!{}", labels::NODE_POOL, labels::REGISTERED));
    cluster
        .visit(ListParams::default().labels(&unregistered), |node| nodes.push(node))
        .await
        .context("listing nodes")?;
    let mut pods = Vec::new();
    for node in instances.iter().filter(|it| it.is_warm()).filter_map(|it| warm::node_of(&nodes, it)) {
        let name = node.metadata.name.as_deref().unwrap_or_default();
        pods.extend(cluster.cached_pods_on(name).await.context("listing a warm instance's pods")?);
    }
    let is_sought = instances.iter().any(|it| warm::has_ended_early(it, now));
    let ended = &if is_sought { cloud.ended_instances().await? } else { Vec::new() };
    let account = &cluster.load().await.context("reading the account's quotas")?.unwrap_or_default();
    let claims = &cluster.list().await.context("listing claims")?;
    let Some(supply) = &supply::read(invocation).await? else { return Ok(()) };
    let view = View {
        instances,
        nodes: &nodes,
        pods: &pods,
        ended,
        account,
        pools,
        claims,
        supply,
        cluster: details,
        config: &settings.config,
        namespace: cluster.namespace(),
    };
    let (decision, refills) = warm::decide(&view, now);
    executor.execute(&decision, LIMITS).await?;
    for refill in &refills {
        let outcome = executor.run(&refill.job, LIMITS).await;
        executor.execute(&warm::after_refill(refill, outcome, invocation.now()), LIMITS).await?;
    }
    executor.flush().await;
    Ok(())
}
