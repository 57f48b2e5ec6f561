//! What stops removals and launches, and what disruption needs to know besides the nodes and pods.

use std::collections::BTreeMap;

use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::listed::Listed;
use joiner_core::snapshot::{Controls, Snapshot, USERS_CONFIG_MAPS, WorkloadId};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{DeleteParams, GetParams, ListParams, ObjectMeta};
use serde::Deserialize;

use crate::client::{Cluster, Object, collection};
use crate::error::Result;

/// While it exists, no pod is evicted by choice.
pub const PAUSE_CONFIG_MAP: &str = "joiner-pause";

impl Cluster {
    /// Read these after the claims: a CRD is marked as deleted before its objects are.
    pub async fn controls(&self) -> Result<Controls> {
        let (is_paused, claims, pools) =
            tokio::try_join!(self.is_paused(), self.is_crd_going::<NodeClaim>(), self.is_crd_going::<NodePool>())?;
        Ok(Controls { is_paused, is_crd_deleting: claims || pools })
    }

    pub async fn is_paused(&self) -> Result<bool> {
        Ok(self.get_in::<ConfigMap>(Some(&self.namespace), PAUSE_CONFIG_MAP).await?.is_some())
    }

    pub async fn pause(&self) -> Result<()> {
        match self.create(&self.new_config_map(PAUSE_CONFIG_MAP)).await {
            Err(error) if !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn resume(&self) -> Result<()> {
        let request =
            collection::<ConfigMap>(Some(&self.namespace)).delete(PAUSE_CONFIG_MAP, &DeleteParams::default())?;
        match self.call_for_text(request).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the kind's CRD is being deleted, or is gone.
    pub async fn is_crd_going<K: Object>(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let name = format!("{}.{}", K::plural(&()), K::group(&()));
        match self
            .call::<Head>(collection::<CustomResourceDefinition>(None).get_metadata(&name, &GetParams::default())?)
            .await
        {
            Err(error) if error.is_not_found() => Ok(true),
            outcome => Ok(outcome?.metadata.deletion_timestamp.is_some()),
        }
    }

    /// Takes a missing CRD for a kind without objects. Only for callers that ask [`Self::controls`] before they act on
    /// that, or act on EC2's word alone.
    pub async fn list_if_defined<K: Object>(&self) -> Result<Listed<K>> {
        match self.list().await {
            Err(error) if error.is_not_found() && self.is_crd_going::<K>().await? => {
                Ok(Listed { items: Vec::new(), unreadable: Vec::new() })
            }
            outcome => outcome,
        }
    }

    /// For a pool that cannot be read, returns its metadata, so that its UID and annotations still count.
    pub async fn pools_or_their_metadata(&self) -> Result<Vec<NodePool>> {
        let Listed { mut items, unreadable } = self.list_if_defined::<NodePool>().await?;
        for pool in unreadable {
            items.push(NodePool { metadata: ObjectMeta::deserialize(&pool.json["metadata"])?, ..NodePool::default() });
        }
        Ok(items)
    }

    /// Those of the limits and the commitments that exist.
    pub async fn users_config_maps(&self) -> Result<Vec<ConfigMap>> {
        let reads = USERS_CONFIG_MAPS.map(|name| self.get_in(Some(&self.namespace), name));
        Ok(futures::future::try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// Adds the cluster's limits, its commitments and what is known of the account.
    pub async fn add_limits(&self, snapshot: &mut Snapshot) -> Result<()> {
        let (config_maps, account) = tokio::try_join!(self.users_config_maps(), self.load())?;
        config_maps.iter().for_each(|config_map| _ = snapshot.add_config_map(config_map));
        snapshot.account = account.unwrap_or_default();
        Ok(())
    }

    /// Adds what only the choice of nodes to remove depends on.
    pub async fn add_controls_and_history(&self, snapshot: &mut Snapshot) -> Result<()> {
        let mut replicas = BTreeMap::new();
        let mut add = |kind, metadata: ObjectMeta, wanted: Option<i32>| {
            let (namespace, name) = (&metadata.namespace.unwrap_or_default(), &metadata.name.unwrap_or_default());
            replicas.insert(
                WorkloadId { namespace, kind, name }.to_string(),
                usize::try_from(wanted.unwrap_or(1)).unwrap_or(0),
            );
        };
        // A workload that cannot be read is judged by its pods.
        let all = ListParams::default;
        self.visit(all(), |it: Deployment| add("Deployment", it.metadata, it.spec.and_then(|it| it.replicas))).await?;
        self.visit(all(), |it: StatefulSet| add("StatefulSet", it.metadata, it.spec.and_then(|it| it.replicas)))
            .await?;
        let (controls, history) = tokio::try_join!(self.controls(), self.load())?;
        (snapshot.controls, snapshot.history) = (controls, history.unwrap_or_default());
        snapshot.replicas = replicas;
        Ok(())
    }
}
