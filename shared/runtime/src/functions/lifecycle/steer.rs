//! Nominates pods to their held nodes, and opens those.

use anyhow::{Context, Result};
use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use joiner_cluster::Cluster;
use joiner_controllers::steering::{self, Opening};
use joiner_core::api::NodeClaim;
use joiner_core::snapshot::{PodRecord, Snapshot};
use k8s_openapi::api::core::v1::Node;
use tokio::time::{Instant, sleep, timeout_at};

use crate::functions::lifecycle::TIME_FOR_A_CLAIM;
use crate::{Function, Invocation};

const PODS_AT_ONCE: usize = 32;
const NODES_AT_ONCE: usize = 200;

/// Returns when to look again. Stale nominations are found by the sweep, and whenever a node is due.
pub(crate) async fn steer<'a>(
    invocation: &Invocation,
    claims: impl Iterator<Item = &'a NodeClaim>,
    nodes: impl Iterator<Item = &'a Node>,
) -> Result<Option<Timestamp>> {
    let mut snapshot = Snapshot::default();
    snapshot.nodes = nodes
        .filter(|node| joiner_core::records::hold::is_held(node))
        .filter_map(|node| node.try_into().ok())
        .collect();
    if !snapshot.nodes.is_empty() {
        snapshot.claims = claims.cloned().collect();
    }
    // Nodes must open even where their pods cannot be read.
    if (steering::has_work(&snapshot, invocation.now()) || invocation.is_sweep())
        && let Err(error) = invocation.cluster.add_unbound_pods(&mut snapshot).await.context("listing pending pods")
    {
        invocation.report(&error);
        snapshot.pods.clear();
    }
    let decision = steering::decide(&snapshot, invocation.now());
    let mut opened = Ok(());
    for (at, group) in decision.openings.chunks(if decision.pause.is_some() { 1 } else { NODES_AT_ONCE }).enumerate() {
        if let Some(pause) = decision.pause.filter(|_| at > 0) {
            sleep(pause).await;
        }
        if !invocation.has_time_for(2 * TIME_FOR_A_CLAIM) {
            return Ok(Some(invocation.now()));
        }
        opened = opened.and(open(invocation, &snapshot, group).await);
    }
    let prolongations = stream::iter(&decision.prolonged).map(|node| async move {
        let edit = invocation.cluster.edit(node, |node| joiner_core::records::hold::prolonged(node, invocation.now()));
        edit.await.with_context(|| format!("Node {node}: cannot prolong the hold"))
    });
    opened = prolongations.buffer_unordered(PODS_AT_ONCE).fold(opened, |all, one| async { all.and(one) }).await;
    if let Some(wait) = decision.plan_after {
        invocation.wake_after(Function::Provisioner, wait).await?;
    }
    let stale = decision.stale.iter().map(|pod| (snapshot.pod(*pod), None));
    nominate(invocation, stale, invocation.deadline).await;
    opened.map(|()| decision.requeue_at)
}

async fn open(invocation: &Invocation, snapshot: &Snapshot, openings: &[Opening]) -> Result<()> {
    if invocation.settings.steers {
        let will_open = join_all(openings.iter().map(|it| is_worth_nominating_to(&invocation.cluster, it))).await;
        let opening = openings.iter().zip(will_open).filter_map(|(opening, will_open)| will_open.then_some(opening));
        let pods = opening.flat_map(|it| it.pods.iter().map(|pod| (snapshot.pod(*pod), Some(it.node.as_str()))));
        nominate(invocation, pods, invocation.deadline - TIME_FOR_A_CLAIM).await;
    }
    let lifts = openings.iter().map(|Opening { node, pods, .. }| async move {
        let lift = invocation.cluster.edit(node, |node| joiner_core::records::hold::lifted(node, invocation.now()));
        lift.await.with_context(|| format!("Node {node}: cannot lift the hold"))?;
        tracing::info!(node, pods = pods.len(), "opened node");
        Ok(())
    });
    join_all(lifts).await.into_iter().collect()
}

/// A pod that is nominated to a node which stays cordoned would get no other until its nomination is stale.
async fn is_worth_nominating_to(cluster: &Cluster, opening: &Opening) -> bool {
    let stays_cordoned = |node| joiner_core::records::hold::lifted(&node, cluster.now()).spec?.unschedulable;
    !opening.pods.is_empty() && cluster.get(&opening.node).await.ok().flatten().and_then(stays_cordoned) != Some(true)
}

/// A nomination is only a hint, so one that fails stops nothing.
async fn nominate<'a>(
    invocation: &Invocation,
    pods: impl Iterator<Item = (&'a PodRecord, Option<&'a str>)>,
    deadline: Instant,
) {
    let writes = stream::iter(pods).map(|(pod, node)| invocation.cluster.nominate(pod, node));
    let errors = writes.buffer_unordered(PODS_AT_ONCE).filter_map(|outcome| async { outcome.err() });
    match timeout_at(deadline, errors.collect::<Vec<_>>()).await.as_deref() {
        Ok([]) => {}
        Ok(errors @ [error, ..]) => tracing::warn!(pods = errors.len(), %error, "could not nominate pod(s)"),
        Err(_) => tracing::warn!("ran out of time to nominate pod(s)"),
    }
}
