//! What is read for the decisions. Pods and volumes are read only once a drain has come to them.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use joiner_cloud::Lookup;
use joiner_cluster::{Cluster, ListParams, Position, Unreadable};
use joiner_controllers::drain::{self, Decision, Departure, Facts, Pods, Sighting, Starting, Volumes};
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::snapshot::Controls;
use k8s_openapi::api::core::v1::{Node, Pod};
use tokio::sync::{Mutex, OnceCell};

use crate::Invocation;

/// Drains go on without EC2, so they do not wait long for it.
const TIME_FOR_EC2: Duration = Duration::from_secs(3);
/// The nodes whose turns come within this time read their pods as of the same moment.
const SHARED_FOR: SignedDuration = SignedDuration::from_secs(1);

pub(crate) struct Objects {
    claims: Vec<NodeClaim>,
    nodes: Vec<Node>,
    pools: Vec<NodePool>,
    unreadable: Vec<Unreadable>,
}

impl Objects {
    pub(crate) async fn read(cluster: &Cluster) -> Result<Self> {
        // Nodes first: a claim is older than its node, so no node seems to lack one for the timing alone.
        let nodes = cluster.list_nodes().await.context("listing nodes")?;
        let claims = cluster.list_if_defined::<NodeClaim>().await.context("listing NodeClaims")?;
        // Pools last: one is deleted before its claims are.
        let is_needed = claims.items.iter().any(|claim| claim.leaving_since().is_some());
        let pools =
            if is_needed { cluster.pools_or_their_metadata().await.context("listing NodePools")? } else { Vec::new() };
        Ok(Self {
            claims: claims.items,
            nodes: nodes.items,
            pools,
            unreadable: [nodes.unreadable, claims.unreadable].concat(),
        })
    }

    /// Leaves out those whose node or claim cannot be read, which would otherwise look gone.
    pub(crate) fn departures(&self) -> Vec<Departure<'_>> {
        let ids =
            self.unreadable.iter().flat_map(|it| ["spec", "status"].map(|part| it.json[part]["providerID"].as_str()));
        let in_doubt: HashSet<_> = ids.flatten().collect();
        let mut departures = drain::departures(&self.claims, &self.nodes, &self.pools);
        departures.retain(|departure| departure.provider_id().is_none_or(|id| !in_doubt.contains(id)));
        departures
    }
}

pub(crate) struct View<'a> {
    invocation: &'a Invocation,
    departures: &'a [Departure<'a>],
    starting: Starting<'a>,
    pools: &'a [NodePool],
    controls: Option<Controls>,
    instances: Lookup,
    volumes: OnceCell<Option<Volumes>>,
    present: Mutex<Option<(Timestamp, Position)>>,
}

impl<'a> View<'a> {
    pub(crate) async fn read(
        invocation: &'a Invocation,
        objects: &'a Objects,
        departures: &'a [Departure<'a>],
    ) -> Self {
        let provider_ids = &Vec::from_iter(departures.iter().filter_map(Departure::provider_id));
        let (mut instances, controls) =
            tokio::join!(invocation.cloud.look_up(provider_ids, TIME_FOR_EC2), invocation.cluster.controls());
        instances.error.take().into_iter().for_each(|error| invocation.report(&error.into()));
        let controls = controls.context("reading the pause and the CRDs");
        Self {
            invocation,
            departures,
            starting: Starting::among(&objects.claims),
            pools: &objects.pools,
            controls: controls.inspect_err(|error| invocation.report(error)).ok(),
            instances,
            volumes: OnceCell::new(),
            present: Mutex::default(),
        }
    }

    pub(crate) async fn decide(&self, departure: &Departure<'_>) -> Decision {
        let read = if departure.needs_pods() { self.known(self.read_pods(departure).await) } else { None };
        // The decision is as of when the pods were asked for: one may have been bound since.
        let (now, pods) = read.map_or_else(|| (self.invocation.now(), None), |(asked, pods)| (asked, Some(pods)));
        let volumes = match pods.as_ref().is_some_and(|pods| pods.need_volumes(now)) {
            true => self.volumes.get_or_init(async || self.known(self.read_volumes().await)).await.as_ref(),
            false => None,
        };
        let surges = match pods.as_ref().filter(|_| departure.surges()) {
            Some(pods) => {
                self.known(self.invocation.cluster.surges(&pods.readable).await.context("reading Deployments"))
            }
            None => None,
        };
        let answer = departure.instance_id().and_then(|id| self.instances.answer(id));
        let instance = answer.map_or(Sighting::NoAnswer, |found| found.map_or(Sighting::Absent, Sighting::Listed));
        let (starting, cluster_name) = (&self.starting, &self.invocation.settings.cluster_name);
        let (pods, surges, pools, controls) = (pods.as_ref(), surges.as_ref(), self.pools, self.controls);
        drain::decide(
            departure,
            &Facts { pods, volumes, surges, instance, starting, pools, controls, cluster_name },
            now,
        )
    }

    fn known<T>(&self, read: Result<T>) -> Option<T> {
        read.inspect_err(|error| self.invocation.report(error)).ok()
    }

    async fn read_pods(&self, departure: &Departure<'_>) -> Result<(Timestamp, Pods)> {
        let (asked, position) = self.present().await?;
        let mut pods = Pods::default();
        for name in node_names(departure) {
            let listed = self.invocation.cluster.pods_on(name, &position).await;
            let listed = listed.with_context(|| format!("listing the pods of {name}"))?;
            pods.readable.extend(listed.items);
            pods.unreadable += listed.unreadable.len();
        }
        Ok((asked, pods))
    }

    async fn present(&self) -> Result<(Timestamp, Position)> {
        let (wanted, mut slot) = (self.invocation.now(), self.present.lock().await);
        if let Some(recent) = slot.clone().filter(|(asked, _)| wanted.duration_since(*asked) < SHARED_FOR) {
            return Ok(recent);
        }
        let (asked, position) = (self.invocation.now(), self.invocation.cluster.present::<Pod>().await);
        Ok(slot.insert((asked, position.context("reading the pods' resource version")?)).clone())
    }

    async fn read_volumes(&self) -> Result<Volumes> {
        let (cluster, mut volumes) = (&self.invocation.cluster, Volumes::default());
        let read = cluster.visit(ListParams::default(), |attachment| volumes.add_attachment(attachment)).await;
        ensure!(read.context("listing VolumeAttachments")?.is_empty(), "a VolumeAttachment cannot be read");
        if self.departures.iter().flat_map(node_names).any(|node| volumes.any_attached_to(node)) {
            let read = cluster.visit(ListParams::default(), |claim| volumes.add_claim(claim)).await;
            read.context("listing PersistentVolumeClaims")?;
        }
        Ok(volumes)
    }
}

fn node_names<'a>(departure: &'a Departure<'_>) -> impl Iterator<Item = &'a str> {
    departure.nodes.iter().filter_map(|node| node.metadata.name.as_deref())
}
