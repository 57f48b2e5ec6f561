//! Reading pods' owners. They are hints, so a read that fails is only logged.
//!
//! ReplicaSets and Jobs pile up by the thousand, so they are fetched by name and never listed.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::future::join_all;
use joiner_controllers::wake::{OwnerId, Owners, Replicas};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::api::{ListParams, ObjectList};

use crate::client::{Cluster, Object, collection};
use crate::error::Result;

const MAX_DEPLOYMENTS: u32 = 500;
const MAX_NAMESPACES_LISTED: usize = 5;
const TIME_FOR_A_HINT: Duration = Duration::from_secs(2);

impl Cluster {
    pub async fn owners(&self, ids: &[OwnerId]) -> Owners {
        let counts = ids.iter().map(|id| async move { Some((id.clone(), hint(self.replicas(id)).await??)) });
        let quotas = namespaces(ids).into_iter().map(|namespace| async move {
            hint(self.first::<ResourceQuota>(1, namespace)).await?.is_empty().then(|| namespace.to_owned())
        });
        let (counts, quotas) = tokio::join!(join_all(counts), join_all(quotas));
        let mut owners = Owners::default();
        owners.replicas.extend(counts.into_iter().flatten());
        owners.without_quota.extend(quotas.into_iter().flatten());
        owners
    }

    /// With the Deployments beside them, which may have no ReplicaSet or pod yet.
    pub async fn owners_and_neighbours(&self, ids: &[OwnerId]) -> Owners {
        let listed = namespaces(ids).into_iter().take(MAX_NAMESPACES_LISTED);
        let lists = listed.map(|namespace| hint(self.first::<Deployment>(MAX_DEPLOYMENTS, namespace)));
        let (mut owners, lists) = tokio::join!(self.owners(ids), join_all(lists));
        lists.into_iter().flatten().flatten().for_each(|deployment| owners.add_deployment(deployment));
        owners
    }

    async fn replicas(&self, id: &OwnerId) -> Result<Option<Replicas>> {
        let namespace = Some(id.namespace.as_str());
        Ok(match id.kind.as_str() {
            "ReplicaSet" => self.get_in::<ReplicaSet>(namespace, &id.name).await?.map(Into::into),
            "StatefulSet" => self.get_in::<StatefulSet>(namespace, &id.name).await?.map(Into::into),
            "Job" => self.get_in::<Job>(namespace, &id.name).await?.map(Into::into),
            _ => None,
        })
    }

    async fn first<K: Object>(&self, count: u32, namespace: &str) -> Result<Vec<K>> {
        let request = collection::<K>(Some(namespace)).list(&ListParams::default().limit(count))?;
        Ok(self.call::<ObjectList<K>>(request).await?.items)
    }
}

fn namespaces(ids: &[OwnerId]) -> BTreeSet<&str> {
    ids.iter().map(|id| id.namespace.as_str()).collect()
}

async fn hint<T>(read: impl Future<Output = Result<T>>) -> Option<T> {
    let cause = match tokio::time::timeout(TIME_FOR_A_HINT, read).await {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(error)) => error.to_string(),
        Err(elapsed) => elapsed.to_string(),
    };
    tracing::warn!(cause, "cannot tell whether more pods are coming");
    None
}
