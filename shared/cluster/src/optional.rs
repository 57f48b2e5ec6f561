//! Reading the kinds that only some settings need, and that a cluster may not serve.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use joiner_core::api::{CapacityBuffer, NodeOverlay};
use joiner_core::config::Config;
use joiner_core::listed::{Listed, Unreadable};
use joiner_core::snapshot::{Buffers, PodRecord, PodSource, Snapshot, SourceId};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::core::v1::{PodTemplate, ReplicationController};
use kube::api::ListParams;

use crate::client::{Cluster, Object};
use crate::error::Result;

const READS_AT_ONCE: usize = 16;

impl Cluster {
    pub async fn overlays(&self) -> Result<Listed<NodeOverlay>> {
        self.list_if_served().await
    }

    pub async fn buffers(&self) -> Result<Listed<CapacityBuffer>> {
        self.list_if_served().await
    }

    /// Reads what [`Snapshot::prepare`] needs under these settings, for the snapshot's own pods and buffers.
    pub async fn add_optional(&self, snapshot: &mut Snapshot, config: &Config) -> Result<Vec<Unreadable>> {
        self.add_optional_with(snapshot, config, None).await
    }

    /// With `sources`, more pods will be added, and buffers that name those objects.
    pub async fn add_optional_with(
        &self,
        snapshot: &mut Snapshot,
        config: &Config,
        sources: Option<&[SourceId]>,
    ) -> Result<Vec<Unreadable>> {
        let mut unreadable = Vec::new();
        if config.capacity_buffer {
            unreadable.extend(self.add_buffers(&mut snapshot.buffers, sources.unwrap_or_default()).await?);
        }
        if !config.scheduler.default_spreads().is_empty() {
            unreadable.extend(self.add_selectors(snapshot).await?);
        }
        let may_have_claims = sources.is_some()
            || !snapshot.buffers.objects.is_empty()
            || snapshot.pods.iter().any(|pod| pod.needs.has_unresolved_claims && !pod.is_daemon);
        if !config.ignore_dra_requests && may_have_claims {
            let (classes, slices, claims, templates) = tokio::try_join!(
                self.list_if_served(),
                self.list_if_served(),
                self.list_if_served(),
                self.list_if_served()
            )?;
            let devices = &mut snapshot.devices;
            (devices.classes, devices.slices, devices.claims, devices.templates) =
                (classes.items, slices.items, claims.items, templates.items);
            unreadable
                .extend([classes.unreadable, slices.unreadable, claims.unreadable, templates.unreadable].concat());
        }
        Ok(unreadable)
    }

    async fn add_buffers(&self, buffers: &mut Buffers, others: &[SourceId]) -> Result<Vec<Unreadable>> {
        let Listed { items, unreadable } = self.buffers().await?;
        let ids = items.iter().filter_map(|buffer| SourceId::of(buffer).ok()).chain(others.iter().cloned()).collect();
        self.get_all::<PodTemplate>(&ids).await?.iter().for_each(|it| buffers.add_source(it));
        self.get_all::<Deployment>(&ids).await?.iter().for_each(|it| buffers.add_source(it));
        self.get_all::<StatefulSet>(&ids).await?.iter().for_each(|it| buffers.add_source(it));
        self.get_all::<ReplicaSet>(&ids).await?.iter().for_each(|it| buffers.add_source(it));
        buffers.objects = items;
        Ok(unreadable)
    }

    /// A Deployment stands for its ReplicaSets, of which it keeps ten old ones.
    async fn add_selectors(&self, Snapshot { pods, selectors, .. }: &mut Snapshot) -> Result<Vec<Unreadable>> {
        let all = ListParams::default;
        let mut unreadable = self.visit(all(), |service| selectors.add_service(service)).await?;
        unreadable.extend(self.visit(all(), |it: Deployment| selectors.add_owner(&it)).await?);
        unreadable.extend(self.visit(all(), |it: StatefulSet| selectors.add_owner(&it)).await?);
        let ids = pods.iter().filter_map(|pod: &PodRecord| selectors.missing_owner(pod)).collect();
        self.get_all::<ReplicaSet>(&ids).await?.iter().for_each(|it| selectors.add_owner(it));
        self.get_all::<ReplicationController>(&ids).await?.iter().for_each(|it| selectors.add_owner(it));
        Ok(unreadable)
    }

    /// The objects of this kind among `ids` that exist.
    async fn get_all<K: Object + PodSource>(&self, ids: &BTreeSet<SourceId>) -> Result<Vec<K>> {
        let own = ids.iter().filter(|id| id.kind == K::KIND);
        let reads: Vec<_> = own.map(|id| self.get_in::<K>(Some(&id.namespace), &id.name)).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn list_if_served<K: Object>(&self) -> Result<Listed<K>> {
        match self.list().await {
            Err(error) if error.is_not_found() => Ok(Listed { items: Vec::new(), unreadable: Vec::new() }),
            listed => listed,
        }
    }
}
