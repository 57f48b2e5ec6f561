//! Reads the pods, devices and volume limits of the nodes whose decisions depend on them.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use jiff::Timestamp;
use joiner_cluster::{Cluster, ListParams, Object, UNBOUND_PODS};
use joiner_controllers::drain;
use joiner_controllers::lifecycle::{self, Decision, NodeFacts};
use joiner_core::api::{NodeClaim, condition};
use joiner_core::records::moves::is_moving;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceSlice};
use k8s_openapi::api::storage::v1::CSINode;
use tokio::time::{Instant, sleep_until, timeout};

use crate::Invocation;
use crate::functions::lifecycle::view::View;

const NODES_AT_ONCE: usize = 8;
const TIME_FOR_A_READ: Duration = Duration::from_secs(3);
/// Every DaemonSet pod has it.
const DAEMON_LABEL: &str = "pod-template-generation";

/// The lists that the nodes' facts share. One that cannot be read is reported, and holds up no node.
#[derive(Default)]
pub(crate) struct Lists<'a> {
    starting: Vec<(&'a NodeClaim, &'a Node)>,
    /// Initialised without some DaemonSet. Only a sweep returns to them.
    incomplete: Vec<(&'a NodeClaim, &'a Node)>,
    daemon_sets: Vec<DaemonSet>,
    pending_daemon_pods: Vec<Pod>,
    device_classes: Vec<DeviceClass>,
    slices: Vec<ResourceSlice>,
}

impl<'a> Lists<'a> {
    pub(crate) async fn read(invocation: &Invocation, view: &'a View) -> Self {
        let mut lists = Self::default();
        for (claim, nodes) in view.claims_with_nodes().filter(|(claim, _)| claim.is_managed() && !claim.is_deleting()) {
            let [node] = nodes[..] else { continue };
            if !claim.is_true(condition::INITIALIZED) {
                lists.starting.push((claim, node));
            } else if invocation.is_sweep() && lifecycle::missing_daemon_sets(claim).next().is_some() {
                lists.incomplete.push((claim, node));
            }
        }
        if let Err(error) = lists.read_daemons(&invocation.cluster).await.context("listing DaemonSets and their pods") {
            invocation.report(&error);
            lists.incomplete.clear();
        }
        if let Err(error) = lists.read_devices(&invocation.cluster).await.context("listing DRA devices") {
            invocation.report(&error);
        }
        lists
    }

    async fn read_daemons(&mut self, cluster: &Cluster) -> Result<()> {
        if !self.starting.is_empty() || !self.incomplete.is_empty() {
            self.daemon_sets = list(cluster, ListParams::default()).await?;
        }
        if !self.incomplete.is_empty() {
            let select = ListParams::default().fields(UNBOUND_PODS).labels(DAEMON_LABEL);
            self.pending_daemon_pods = list(cluster, select).await?;
        }
        Ok(())
    }

    async fn read_devices(&mut self, cluster: &Cluster) -> Result<()> {
        if self.starting.iter().any(|(claim, node)| lifecycle::unregistered_resources(claim, node).next().is_some()) {
            self.device_classes = list(cluster, ListParams::default()).await?;
        }
        if !self.device_classes.is_empty() {
            self.slices = list(cluster, ListParams::default()).await?;
        }
        Ok(())
    }

    /// By claim name, and as yet without the nodes' pods.
    pub(crate) fn facts(&'a self, view: &'a View, now: Timestamp) -> HashMap<&'a str, NodeFacts<'a>> {
        let failing = lifecycle::failing_daemon_sets(&view.claims, now);
        let urgent = lifecycle::urgent_claims(&view.claims, now);
        let facts = |claim: &NodeClaim, node| NodeFacts {
            daemon_sets: &self.daemon_sets,
            failing_daemon_sets: failing.clone(),
            pending_daemon_pods: &self.pending_daemon_pods,
            is_urgent: urgent.contains(claim.name()),
            dra_resources: lifecycle::dra_resources(node, &self.device_classes, &self.slices),
            ..NodeFacts::default()
        };
        self.starting.iter().chain(&self.incomplete).map(|(claim, node)| (claim.name(), facts(claim, node))).collect()
    }

    /// Adds the pods where the decision, made without DaemonSets, calls for them. Those not read in time stay unknown.
    pub(crate) async fn add_pods(
        &self,
        invocation: &Invocation,
        view: &View,
        facts: &mut HashMap<&str, NodeFacts<'_>>,
        decide: impl Fn(&NodeClaim, &Node, &NodeFacts) -> Decision,
    ) {
        let starting = self.starting.iter().filter(|(claim, node)| {
            let devices = NodeFacts { dra_resources: facts[claim.name()].dra_resources.clone(), ..Default::default() };
            lifecycle::needs_pods(&decide(claim, node, &devices), node, &self.daemon_sets)
        });
        let wanted: Vec<_> = starting.chain(&self.incomplete).collect();
        // Steering waits for a volume limit on behalf of pending pods, but cannot see those that are yet to be evicted.
        let expects_evictions = view.claims.iter().any(|it| drain::needs_room(it) || is_moving(it));
        let reads = stream::iter(wanted).map(|(claim, node)| async move {
            let name = node.metadata.name.as_deref().unwrap_or_default();
            let read = read_node(&invocation.cluster, name, expects_evictions).await;
            (
                claim.name(),
                read.inspect_err(|error| tracing::warn!(node = name, %error, "could not read the node's pods")),
            )
        });
        let reads = reads.buffer_unordered(NODES_AT_ONCE).take_until(sleep_until(Instant::now() + TIME_FOR_A_READ));
        for (claim, read) in reads.collect::<Vec<_>>().await {
            if let (Some(facts), Ok((pods, lacks_volume_limit))) = (facts.get_mut(claim), read) {
                (facts.pods, facts.lacks_volume_limit) = (Some(pods), lacks_volume_limit);
            }
        }
    }
}

/// The node's pods, and whether it lacks a volume limit that it needs.
async fn read_node(cluster: &Cluster, node: &str, needs_limit: bool) -> joiner_cluster::Result<(Vec<Pod>, bool)> {
    let pods = cluster.cached_pods_on(node).await?;
    let lacks_limit = needs_limit
        && lifecycle::runs_ebs_driver(&pods)
        && !cluster.get::<CSINode>(node).await?.as_ref().is_some_and(lifecycle::has_ebs_limit);
    Ok((pods, lacks_limit))
}

/// Empty where the cluster does not serve the kind.
async fn list<K: Object>(cluster: &Cluster, select: ListParams) -> Result<Vec<K>> {
    let mut items = Vec::new();
    match timeout(TIME_FOR_A_READ, cluster.visit(select, |item| items.push(item))).await.context("no answer in time")? {
        Err(error) if !error.is_not_found() => Err(error.into()),
        _ => Ok(items),
    }
}
