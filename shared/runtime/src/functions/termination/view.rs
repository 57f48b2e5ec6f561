//! What is read for the decisions. Pods and volumes are read only once a drain has come to them.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};
use joiner_cloud::Lookup;
use joiner_cluster::{Cluster, ListParams, Position};
use joiner_controllers::drain::{self, Departure, Facts, InstanceLookup, Pods, Starting, Volumes};
use joiner_controllers::effect::Job;
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::listed::Unreadable;
use joiner_core::snapshot::{Budgets, Controls};
use k8s_openapi::api::core::v1::{Node, Pod};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;

use crate::invocation::Invocation;

/// Drains go on without EC2, so they do not wait long for it.
const TIME_FOR_EC2: Duration = Duration::from_secs(3);
const TIME_FOR_BUDGETS: Duration = Duration::from_millis(300);
/// Nodes that are processed within this time read their pods as of the same moment.
const SHARED_FOR: SignedDuration = SignedDuration::from_secs(1);

pub(crate) struct Objects {
    pub claims: Vec<NodeClaim>,
    pub nodes: Vec<Node>,
    pub pools: Vec<NodePool>,
    pub unreadable: Vec<Unreadable>,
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
}

pub(crate) struct View<'a> {
    invocation: &'a Invocation,
    departures: &'a [Departure<'a>],
    starting: Starting<'a>,
    pools: &'a [NodePool],
    controls: Option<Controls>,
    instances: Lookup,
    volumes: OnceCell<Option<Volumes>>,
    budgets: OnceCell<Option<Budgets>>,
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
        if let Some(error) = instances.error.take() {
            invocation.report(&error.into());
        }
        let controls = controls.context("reading the pause and the CRDs");
        Self {
            invocation,
            departures,
            starting: Starting::among(&objects.claims),
            pools: &objects.pools,
            controls: invocation.optional(controls),
            instances,
            volumes: OnceCell::new(),
            budgets: OnceCell::new(),
            present: Mutex::default(),
        }
    }

    pub(crate) async fn decide(&self, departure: &Departure<'_>) -> Job {
        let read =
            if departure.needs_pods() { self.invocation.optional(self.read_pods(departure).await) } else { None };
        // The decision is as of when the pods were asked for: one may have been bound since.
        let (now, pods) = read.map_or_else(|| (self.invocation.now(), None), |(asked, pods)| (asked, Some(pods)));
        let volumes = match pods.as_ref().is_some_and(|pods| pods.need_volumes(now)) {
            true => {
                self.volumes.get_or_init(async || self.invocation.optional(self.read_volumes().await)).await.as_ref()
            }
            false => None,
        };
        let surges = match pods.as_ref().filter(|_| departure.surges()) {
            Some(pods) => self
                .invocation
                .optional(self.invocation.cluster.surges(&pods.readable).await.context("reading Deployments")),
            None => None,
        };
        let budgets = match pods.as_ref().is_some_and(|pods| !pods.need_volumes(now)) && departure.needs_budgets(now) {
            true => self.budgets.get_or_init(async || self.read_budgets().await).await.as_ref(),
            false => None,
        };
        let answer = departure.instance_id().and_then(|id| self.instances.answer(id));
        let instance = answer
            .map_or(InstanceLookup::NoAnswer, |found| found.map_or(InstanceLookup::Absent, InstanceLookup::Listed));
        let (starting, cluster_name) = (&self.starting, &self.invocation.settings.cluster_name);
        let (pods, surges, pools, controls) = (pods.as_ref(), surges.as_ref(), self.pools, self.controls);
        drain::decide(
            departure,
            &Facts { pods, volumes, surges, budgets, instance, starting, pools, controls, cluster_name },
            now,
        )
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

    /// They only improve a message, so no eviction waits long for them, and a failure is no error.
    async fn read_budgets(&self) -> Option<Budgets> {
        let mut budgets = Budgets::default();
        let read = self.invocation.cluster.visit(ListParams::default(), |budget| budgets.add(budget));
        matches!(timeout(TIME_FOR_BUDGETS, read).await, Ok(Ok(_))).then_some(budgets)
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
