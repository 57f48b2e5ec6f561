//! Reading the whole cluster for the planner.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use joiner_core::api::{EC2NodeClass, NodePool};
use joiner_core::listed::{Listed, Unreadable};
use joiner_core::manifest::Templates;
use joiner_core::snapshot::Snapshot;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ListParams;

use crate::cache::ObjectCache;
use crate::client::Cluster;
use crate::error::{Error, Result};

const READS_AT_ONCE: usize = 16;

/// What is read even where a plan for the waiting pods could do without it.
#[derive(Clone, Copy, PartialEq)]
enum Extra {
    Nothing,
    Volumes,
    Budgets,
}

impl Cluster {
    /// Reads what a plan needs, or fails: a plan on part of the cluster would launch too much. The snapshot already
    /// allows for the objects that could not be read.
    pub async fn snapshot(&self) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.snapshot_with(&mut ObjectCache::default()).await
    }

    /// Like [`Self::snapshot`], but reads only the claims, nodes, pods and volumes that have changed since `cache` was last
    /// used.
    pub async fn snapshot_with(&self, cache: &mut ObjectCache) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.read_snapshot(cache, Extra::Nothing).await
    }

    /// Like [`Self::snapshot_with`], and also reads every PodDisruptionBudget.
    pub async fn snapshot_with_budgets(&self, cache: &mut ObjectCache) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.read_snapshot(cache, Extra::Budgets).await
    }

    /// Replaces the snapshot's pods on these nodes by those of consistent lists.
    pub async fn reread_pods_on(&self, nodes: &BTreeSet<String>, snapshot: &mut Snapshot) -> Result<()> {
        let lists = stream::iter(nodes).map(|node| async move {
            let (mut pods, select) = (Vec::new(), ListParams::default().fields(&format!("spec.nodeName={node}")));
            let unreadable = self.visit(select, |pod: Pod| pods.push(pod)).await?;
            Result::<_>::Ok((node, pods, unreadable))
        });
        let lists: Vec<_> = lists.buffered(READS_AT_ONCE).try_collect().await?;
        // The snapshot may still have one of them as unbound.
        let uids: HashSet<_> =
            lists.iter().flat_map(|it| &it.1).filter_map(|pod| pod.metadata.uid.as_deref()).collect();
        snapshot
            .pods
            .retain(|pod| !uids.contains(&*pod.uid) && pod.node.as_deref().is_none_or(|it| !nodes.contains(it)));
        for (node, pods, unreadable) in &lists {
            if !unreadable.is_empty() || pods.iter().any(|pod| snapshot.add_pod(pod).is_err()) {
                snapshot.doubts.nodes.insert((*node).clone());
            }
        }
        Ok(())
    }

    /// A snapshot to which more pods will be added, so it has the volumes even if no pod uses one yet.
    pub async fn open_snapshot(&self) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.read_snapshot(&mut ObjectCache::default(), Extra::Volumes).await
    }

    async fn read_snapshot(&self, cache: &mut ObjectCache, extra: Extra) -> Result<(Snapshot, Vec<Unreadable>)> {
        let mut snapshot = Snapshot::default();
        // The CLI also plans for a cluster that has none of the CRDs yet.
        let lacks_crd = async |error: &Error, api| extra == Extra::Volumes && self.lacks_api(error, api).await;
        let (pools, classes) = match tokio::join!(self.list::<NodePool>(), self.list::<EC2NodeClass>()) {
            (Err(error), _) if lacks_crd(&error, NodePool::api_version(&())).await => Default::default(),
            (pools, Err(error)) if lacks_crd(&error, EC2NodeClass::api_version(&())).await => {
                (pools?, Listed::default())
            }
            (pools, classes) => (pools?, classes?),
        };
        (snapshot.pools, snapshot.classes) = (pools.items, classes.items);
        let mut unreadable = [pools.unreadable, classes.unreadable].concat();

        let all = ListParams::default;
        unreadable.extend(self.visit(all(), |set| snapshot.add_daemon_set(set)).await?);
        unreadable.extend(self.visit(all(), |namespace| snapshot.add_namespace(&namespace)).await?);
        match cache.update_claims(self).await {
            Err(error) if lacks_crd(&error, NodePool::api_version(&())).await => {}
            outcome => outcome?,
        }
        cache.update_nodes_and_pods(self).await?;
        unreadable.extend(cache.copy_into(&mut snapshot));

        let (uses_volumes, needs_volumes) = (cache.uses_volumes(), extra == Extra::Volumes);
        if needs_volumes && !uses_volumes {
            cache.update_volumes(self).await?;
        }
        if needs_volumes || uses_volumes {
            unreadable.extend(cache.copy_volumes(&mut snapshot));
            unreadable.extend(self.visit(all(), |class| snapshot.volumes.add_class(&class)).await?);
        }
        let is_draining = snapshot.nodes.iter().any(|node| node.is_deleting)
            || snapshot.claims.iter().any(|claim| claim.leaving_since().is_some());
        if is_draining || extra == Extra::Budgets {
            unreadable.extend(self.visit(all(), |budget| snapshot.budgets.add(budget)).await?);
        }
        if extra != Extra::Nothing {
            match self.templates(&snapshot).await {
                // A user of the CLI may lack the right.
                Err(error @ Error::Refused { code: 403, .. }) => tracing::warn!(%error, "cannot read pod templates"),
                templates => templates?.apply_to(&mut snapshot),
            }
        }
        joiner_core::snapshot::allow_for_unreadable(&mut snapshot, &mut unreadable);
        Ok((snapshot, unreadable))
    }

    /// A user without the right to list a kind is refused whether or not it exists. Anyone may ask which groups do.
    async fn lacks_api(&self, error: &Error, api_version: Cow<'_, str>) -> bool {
        let Ok(request) = http::Request::get(format!("/apis/{api_version}")).body(Vec::new()) else { return false };
        matches!(error, Error::Refused { code: 403 | 404, .. })
            && self.call_for_text(request).await.is_err_and(|it| it.is_not_found())
    }

    /// The pod templates from which a running pod's successor might come out different.
    async fn templates(&self, snapshot: &Snapshot) -> Result<Templates> {
        let pods = snapshot.pods.iter().filter(|pod| pod.may_differ_from_template());
        let owners: BTreeSet<_> = pods.filter_map(|pod| Some((&*pod.namespace, &**pod.owner.as_ref()?))).collect();
        let mut templates = Templates::default();
        if owners.iter().any(|(_, owner)| owner.kind == "StatefulSet") {
            self.visit(ListParams::default(), |set| templates.add_stateful_set(&set)).await?;
        }
        let wanted = owners.iter().filter(|(_, owner)| owner.kind == "ReplicaSet");
        let reads: Vec<_> =
            wanted.map(|(namespace, owner)| self.get_in::<ReplicaSet>(Some(namespace), &owner.name)).collect();
        let sets: Vec<_> = stream::iter(reads).buffer_unordered(READS_AT_ONCE).try_collect().await?;
        sets.iter().flatten().for_each(|set| templates.add_replica_set(set));
        Ok(templates)
    }
}
