//! Reads the claims, their nodes and, where it matters, their instances and pods.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use joiner_cluster::{Cluster, ListParams, Object, UNBOUND_PODS};
use joiner_controllers::lifecycle::{self, NodePods, View};
use joiner_core::api::NodeClaim;
use joiner_core::launch::Instance;
use k8s_openapi::api::storage::v1::CSINode;
use tokio::time::{sleep, timeout};

use crate::invocation::{Invocation, within};

const TIME_FOR_EC2: Duration = Duration::from_secs(10);
const NODES_AT_ONCE: usize = 8;
const TIME_FOR_A_READ: Duration = Duration::from_secs(3);
/// Every DaemonSet pod has it.
const DAEMON_LABEL: &str = "pod-template-generation";

pub(super) async fn read(invocation: &Invocation) -> Result<View> {
    let (cluster, settings) = (&invocation.cluster, &invocation.settings);
    let now = invocation.now();
    let claims = cluster.list::<NodeClaim>().await.context("listing NodeClaims")?;
    let mut view = View {
        now,
        cluster_name: settings.cluster_name.clone(),
        steers: settings.steers,
        timeouts: settings.config.timeouts,
        reviews_daemon_sets: invocation.is_sweep,
        instances: read_instances(invocation, &claims.items).await,
        claims: claims.items,
        unreadable: claims.unreadable,
        ..View::default()
    };
    // Read the nodes after EC2, so that a claim is never given up for lack of a node that joined while EC2 was slow. A
    // held node may have outlived the last claim.
    if !view.claims.is_empty() || invocation.is_sweep {
        let nodes = cluster.list_nodes().await.context("listing nodes")?;
        view.nodes = nodes.items;
        view.unreadable.extend(nodes.unreadable);
    }
    // From here on, a failed read blocks no node.
    let daemons = read_daemons(cluster, &mut view).await.context("listing DaemonSets and their pods");
    view.reviews_daemon_sets &= invocation.optional(daemons).is_some();
    invocation.optional(read_devices(cluster, &mut view).await.context("listing DRA devices"));
    view.node_pods = read_pods(cluster, &view).await;
    Ok(view)
}

async fn read_daemons(cluster: &Cluster, view: &mut View) -> Result<()> {
    if view.needs_daemon_sets() {
        view.daemon_sets = list(cluster, ListParams::default()).await?;
        if view.needs_pending_daemon_pods() {
            view.pending_daemon_pods =
                list(cluster, ListParams::default().fields(UNBOUND_PODS).labels(DAEMON_LABEL)).await?;
        }
    }
    Ok(())
}

async fn read_devices(cluster: &Cluster, view: &mut View) -> Result<()> {
    if view.needs_devices() {
        view.device_classes = list(cluster, ListParams::default()).await?;
    }
    if !view.device_classes.is_empty() {
        view.slices = list(cluster, ListParams::default()).await?;
    }
    Ok(())
}

async fn read_pods(cluster: &Cluster, view: &View) -> BTreeMap<String, NodePods> {
    let needs_limits = view.needs_volume_limits();
    let read = async |node: &str| {
        let pods = cluster.cached_pods_on(node).await?;
        let lacks_volume_limit = needs_limits
            && lifecycle::runs_ebs_driver(&pods)
            && !cluster.get::<CSINode>(node).await?.as_ref().is_some_and(lifecycle::has_ebs_limit);
        joiner_cluster::Result::<_>::Ok(NodePods { pods, lacks_volume_limit })
    };
    let reads = stream::iter(view.nodes_needing_pods()).map(async |node: String| {
        let pods =
            read(&node).await.inspect_err(|error| tracing::warn!(node, %error, "could not read the node's pods"));
        Some((node, pods.ok()?))
    });
    let reads = reads.buffer_unordered(NODES_AT_ONCE).take_until(sleep(TIME_FOR_A_READ));
    reads.collect::<Vec<_>>().await.into_iter().flatten().collect()
}

/// Empty where the cluster does not serve the kind.
async fn list<K: Object>(cluster: &Cluster, select: ListParams) -> Result<Vec<K>> {
    let mut items = Vec::new();
    match timeout(TIME_FOR_A_READ, cluster.visit(select, |item| items.push(item))).await.context("no answer in time")? {
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(items),
    }
}

/// A failure is reported and leaves its claims out, so that registration goes on without EC2.
async fn read_instances(invocation: &Invocation, claims: &[NodeClaim]) -> BTreeMap<String, Vec<Instance>> {
    let cloud = &invocation.cloud;
    let wanted = claims.iter().filter(|claim| lifecycle::needs_instances(claim));
    let (with_id, without_id): (Vec<_>, Vec<_>) = wanted.partition(|claim| claim.instance_id().is_some());
    let mut instances = BTreeMap::new();

    let uid = |claim: &NodeClaim| claim.metadata.uid.clone().unwrap_or_default();
    let uids: Vec<_> = without_id.iter().map(|claim| uid(claim)).collect();
    // Two separate reads, since the search by tag can fail as a whole while one zone is impaired.
    let provider_ids = Vec::from_iter(with_id.iter().filter_map(|claim| claim.provider_id()));
    let by_id = cloud.look_up(&provider_ids, TIME_FOR_EC2);
    let (by_id, by_tag) = tokio::join!(by_id, within(TIME_FOR_EC2, cloud.instances_of_claims(&uids)));
    for claim in &with_id {
        if let Some(listed) = claim.instance_id().and_then(|id| by_id.answer(id)) {
            instances.insert(claim.name().to_owned(), Vec::from_iter(listed.cloned()));
        }
    }
    if let Some(error) = by_id.error {
        invocation.report(&error.into());
    }
    if let Some(mut found) = invocation.optional(by_tag) {
        let own = |claim: &&NodeClaim| (claim.name().to_owned(), found.remove(&uid(claim)).unwrap_or_default());
        instances.extend(without_id.iter().map(own));
    }
    instances
}
