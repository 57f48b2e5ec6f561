//! A cache of the kinds that grow with the cluster: claims, nodes, pods and volumes.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::listed::Unreadable;
use joiner_core::pod;
use joiner_core::snapshot::{NodeRecord, PodReader, PodRecord, Snapshot, Volumes};
use k8s_openapi::api::core::v1::{Node, Pod};

use crate::client::Cluster;
use crate::error::Result;
use crate::kind_cache::{Check, Entry, KindCache, Made};

const UNBOUND_PODS: &str = "spec.nodeName=,status.phase!=Succeeded,status.phase!=Failed";
/// How far back the API server tries to keep the changes that a watch can replay.
const HISTORY: SignedDuration = SignedDuration::from_secs(75);

/// What one snapshot leaves for the next. The cache only saves time: every snapshot checks it against fresh lists.
#[derive(Default)]
pub struct ObjectCache {
    claims: KindCache<NodeClaim>,
    nodes: KindCache<NodeRecord>,
    /// A finished pod has no record, but it is counted.
    pods: KindCache<Option<PodRecord>>,
    reader: PodReader,
    volume_claims: KindCache<Volumes>,
    volumes: KindCache<Volumes>,
    csi_nodes: KindCache<Volumes>,
    updated: Option<Timestamp>,
}

impl ObjectCache {
    /// Whether the next update may have to list everything.
    pub fn is_cold(&self, now: Timestamp) -> bool {
        !self.is_small() && self.updated.is_none_or(|updated| now.duration_since(updated) > HISTORY)
    }

    /// Whether the cluster was last seen so small that listing it is as quick as caching it.
    pub fn is_small(&self) -> bool {
        self.nodes.is_small() && self.pods.is_small()
    }

    /// Enough to tell whether there is work: none is missing, but one may lack a change of the last moment.
    pub async fn recent_claims(&mut self, cluster: &Cluster) -> Result<impl Iterator<Item = &NodeClaim>> {
        self.claims.update(cluster, &[Check::Count], |claim: &NodeClaim| Ok(claim.clone())).await?;
        Ok(self.claims.records())
    }

    pub async fn update(&mut self, cluster: &Cluster) -> Result<()> {
        // Claims come first, so that nodes and pods are never behind what a claim says of them.
        self.update_claims(cluster).await?;
        self.update_nodes_and_pods(cluster).await
    }

    pub(crate) async fn update_claims(&mut self, cluster: &Cluster) -> Result<()> {
        self.claims.update(cluster, &[Check::All], |claim: &NodeClaim| Ok(claim.clone())).await
    }

    pub(crate) async fn update_nodes_and_pods(&mut self, cluster: &Cluster) -> Result<()> {
        // Check every node, since a claim whose node is missing or still tainted would have its pods planned again.
        let nodes = self.nodes.update(cluster, &[Check::All], |node: &Node| node.try_into());
        // Bound and unbound pods come from one history, so a pod that is being bound is seen exactly once.
        let checks = [Check::Selected(UNBOUND_PODS, is_unbound), Check::Count];
        let record = |pod: &Pod| (!pod::is_terminal(pod)).then(|| self.reader.read(pod)).transpose();
        tokio::try_join!(nodes, self.pods.update(cluster, &checks, record))?;
        self.reader.forget_unused();
        if self.uses_volumes() {
            self.update_volumes(cluster).await?;
        }
        self.updated = Some(cluster.now());
        Ok(())
    }

    pub(crate) fn uses_volumes(&self) -> bool {
        self.pods.records().flatten().any(|pod| !pod.volume_claims.is_empty())
    }

    pub(crate) async fn update_volumes(&mut self, cluster: &Cluster) -> Result<()> {
        tokio::try_join!(
            self.volume_claims.update(cluster, &[Check::Count], alone(Volumes::add_claim)),
            self.volumes.update(cluster, &[Check::Count], alone(Volumes::add_volume)),
            self.csi_nodes.update(cluster, &[Check::Count], alone(Volumes::add_csi_node)),
        )?;
        Ok(())
    }

    /// Returns the objects that could not be read.
    pub(crate) fn copy_into(&self, snapshot: &mut Snapshot) -> Vec<Unreadable> {
        snapshot.claims = self.claims.records().cloned().collect();
        snapshot.nodes = self.nodes.records().cloned().collect();
        snapshot.set_pods(self.pods.records().flatten().cloned().collect(), self.reader.clone());
        let pods = self.pods.unreadable().filter(|pod| !is_finished(pod));
        self.claims.unreadable().chain(self.nodes.unreadable()).chain(pods).cloned().collect()
    }

    pub(crate) fn copy_volumes(&self, snapshot: &mut Snapshot) -> Vec<Unreadable> {
        let caches = [&self.volume_claims, &self.volumes, &self.csi_nodes];
        caches.into_iter().flat_map(KindCache::records).for_each(|record| snapshot.volumes.merge(record));
        caches.into_iter().flat_map(KindCache::unreadable).cloned().collect()
    }
}

/// Makes the record of a single object.
fn alone<K>(add: fn(&mut Volumes, &K)) -> impl Fn(&K) -> Made<Volumes> {
    move |object| {
        let mut volumes = Volumes::default();
        add(&mut volumes, object);
        Ok(volumes)
    }
}

/// Picks what [`UNBOUND_PODS`] does.
fn is_unbound(pod: &Entry<Option<PodRecord>>) -> bool {
    match pod {
        Ok(record) => record.as_ref().is_some_and(|pod| pod.node.is_none()),
        Err(pod) => pod.json["spec"]["nodeName"].as_str().is_none_or(str::is_empty) && !is_finished(pod),
    }
}

fn is_finished(pod: &Unreadable) -> bool {
    matches!(pod.json["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

#[cfg(test)]
mod tests;
