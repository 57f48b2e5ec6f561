//! Reading whether a drain's pods are the only ones of their Deployments, and whether their successors are ready.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use joiner_controllers::drain::{SurgeRead, Surges};
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, ObjectList};

use crate::client::{Cluster, collection};
use crate::error::Result;

const READS_AT_ONCE: usize = 8;

enum Answer {
    Owners(Box<(ReplicaSet, Deployment)>),
    Siblings(Vec<Pod>),
}

impl Cluster {
    pub async fn surges(&self, pods: &[Pod]) -> Result<Surges> {
        let reads: BTreeSet<_> =
            pods.iter().filter_map(|pod| Some((pod.metadata.namespace.as_deref(), Surges::read_for(pod)?))).collect();
        let reads = stream::iter(&reads).map(|(namespace, read)| self.answer(*namespace, read));
        let answers: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        let mut surges = Surges::default();
        for answer in answers.into_iter().flatten() {
            match answer {
                Answer::Owners(owners) => surges.add_owners(&owners.0, &owners.1),
                Answer::Siblings(pods) => pods.iter().for_each(|pod| surges.add_sibling(pod)),
            }
        }
        Ok(surges)
    }

    async fn answer(&self, namespace: Option<&str>, read: &SurgeRead) -> Result<Option<Answer>> {
        match read {
            SurgeRead::Owners { replica_set } => {
                let Some(set) = self.get_in::<ReplicaSet>(namespace, replica_set).await? else { return Ok(None) };
                let Some(name) = Surges::deployment_of(&set) else { return Ok(None) };
                Ok(self.get_in(namespace, name).await?.map(|deployment| Answer::Owners((set, deployment).into())))
            }
            SurgeRead::Siblings { selector } => {
                let request = collection::<Pod>(namespace).list(&ListParams::default().labels(selector))?;
                Ok(Some(Answer::Siblings(self.call::<ObjectList<Pod>>(request).await?.items)))
            }
        }
    }
}
