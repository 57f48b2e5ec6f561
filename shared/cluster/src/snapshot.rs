//! Reading the whole cluster for the planner.

use joiner_core::api::{EC2NodeClass, NodeClaim, NodePool};
use joiner_core::labels;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{NodeRecord, Snapshot};
use kube::api::ListParams;

use crate::{Cluster, Memory, Result, Unreadable};

impl Cluster {
    /// Reads what a plan needs, or fails: a plan on part of the cluster would launch too much. The snapshot already
    /// allows for the objects that could not be read.
    pub async fn snapshot(&self) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.snapshot_with(&mut Memory::default()).await
    }

    /// The same, but of the nodes, pods and volumes it reads only what has changed since `memory` was last used.
    pub async fn snapshot_with(&self, memory: &mut Memory) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.read_snapshot(memory, false).await
    }

    /// A snapshot to which more pods will be added, so it has the volumes even if no pod uses one yet.
    pub async fn open_snapshot(&self) -> Result<(Snapshot, Vec<Unreadable>)> {
        self.read_snapshot(&mut Memory::default(), true).await
    }

    async fn read_snapshot(&self, memory: &mut Memory, needs_volumes: bool) -> Result<(Snapshot, Vec<Unreadable>)> {
        let mut snapshot = Snapshot::default();
        let (pools, classes, claims) =
            tokio::try_join!(self.list::<NodePool>(), self.list::<EC2NodeClass>(), self.list::<NodeClaim>())?;
        (snapshot.pools, snapshot.classes, snapshot.claims) = (pools.items, classes.items, claims.items);
        let mut unreadable = [pools.unreadable, classes.unreadable, claims.unreadable].concat();

        let all = ListParams::default;
        unreadable.extend(self.visit(all(), |set| snapshot.add_daemon_set(set)).await?);
        unreadable.extend(self.visit(all(), |namespace| snapshot.add_namespace(&namespace)).await?);
        // After the claims, so that nodes and pods are never behind what a claim says of them.
        memory.update(self).await?;
        unreadable.extend(memory.copy_nodes_and_pods(&mut snapshot));

        let uses_volumes = memory.uses_volumes();
        if needs_volumes && !uses_volumes {
            memory.update_volumes(self).await?;
        }
        if needs_volumes || uses_volumes {
            unreadable.extend(memory.copy_volumes(&mut snapshot));
            unreadable.extend(self.visit(all(), |class| snapshot.volumes.add_class(&class)).await?);
        }
        if snapshot.nodes.iter().any(|node| node.is_deleting) || snapshot.claims.iter().any(NodeClaim::is_deleting) {
            unreadable.extend(self.visit(all(), |budget| snapshot.budgets.add(budget)).await?);
        }
        for object in &mut unreadable {
            allow_for(&mut snapshot, object);
        }
        Ok((snapshot, unreadable))
    }
}

/// Keeps the planner from counting on room or limits that an unreadable object may have used up.
fn allow_for(snapshot: &mut Snapshot, object: &mut Unreadable) {
    let json = &object.json;
    let is_on_its_way = match object.reference.kind.as_deref() {
        Some("Pod") => {
            let host = json["spec"]["nodeName"].as_str();
            for node in snapshot.nodes.iter_mut().filter(|node| Some(node.name.as_str()) == host) {
                node.allocatable = Resources::default();
            }
            return;
        }
        Some("Node") => {
            let mut node = NodeRecord::default();
            node.name = object.reference.name.clone().unwrap_or_default();
            node.provider_id = json["spec"]["providerID"].as_str().map(str::to_owned);
            node.labels = serde_json::from_value(json["metadata"]["labels"].clone()).unwrap_or_default();
            snapshot.nodes.push(node);
            false
        }
        Some("NodeClaim") => json["status"]["nodeName"].is_null(),
        _ => return,
    };
    let name = json["metadata"]["labels"][labels::NODE_POOL].as_str();
    let is_affected = |pool: &NodePool| Some(pool.name()) == name && (is_on_its_way || !pool.spec.limits.is_empty());
    if let Some(index) = snapshot.pools.iter().position(is_affected) {
        let pool = snapshot.pools.remove(index);
        object.cause.insert_str(0, &format!("NodePool {} launches nothing until this is mended: ", pool.name()));
    }
}

#[cfg(test)]
mod tests;
