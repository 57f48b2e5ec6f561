//! Keeps the planner from counting on room or limits that an unreadable object may have used up, and disruption from
//! removing what it may protect. Everything else goes on.

use std::collections::HashMap;

use crate::labels;
use crate::quantity::Quantity;
use crate::resources::{NODES, Resources};
use crate::snapshot::{NodeRecord, Snapshot};
use serde::Deserialize;
use serde_json::Value;

use crate::listed::Unreadable;

/// The pods of an unreadable claim without a node get another claim. This limit ends that if every new claim is
/// unreadable.
const MAX_CLAIMS_WITHOUT_NODES: usize = 10;

pub fn allow_for_unreadable(snapshot: &mut Snapshot, objects: &mut [Unreadable]) {
    let mut without_nodes: HashMap<String, usize> = HashMap::new();
    // Nodes first, so that a claim finds its own.
    objects.sort_by_key(|object| object.reference.kind.as_deref() != Some("Node"));
    for Unreadable { reference, json, cause } in objects {
        match reference.kind.as_deref() {
            Some("Pod") => allow_for_pod(snapshot, json),
            Some("PodDisruptionBudget") => snapshot.doubts.namespaces.extend(reference.namespace.clone()),
            Some("Node") => allow_for_node(snapshot, json),
            Some("NodeClaim") => {
                let has_node = allow_for_claim(snapshot, json);
                let Some(name) = pool_of(json).filter(|_| !has_node) else { continue };
                let count = without_nodes.entry(name.into()).or_default();
                *count += 1;
                if *count >= MAX_CLAIMS_WITHOUT_NODES {
                    snapshot.pools.retain(|pool| pool.name() != name);
                    cause
                        .insert_str(0, &format!("NodePool {name} launches nothing while it has {count} such claims: "));
                }
            }
            _ => {}
        }
    }
}

fn allow_for_pod(snapshot: &mut Snapshot, pod: &Value) {
    let host = pod["spec"]["nodeName"].as_str();
    for node in snapshot.nodes.iter_mut().filter(|node| Some(node.name.as_str()) == host) {
        node.allocatable = Resources::default();
    }
    snapshot.doubts.nodes.extend(host.map(Into::into));
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap_or_default());
    snapshot.doubts.pods.extend(host.map(|host| (host.into(), format!("{namespace}/{name}"))));
}

fn allow_for_node(snapshot: &mut Snapshot, json: &Value) {
    let mut node = NodeRecord {
        name: json["metadata"]["name"].as_str().unwrap_or_default().into(),
        provider_id: json["spec"]["providerID"].as_str().map(str::to_owned),
        labels: serde_json::from_value(json["metadata"]["labels"].clone()).unwrap_or_default(),
        ..NodeRecord::default()
    };
    let claim =
        snapshot.claims.iter().find(|it| node.provider_id.is_some() && it.status.provider_id == node.provider_id);
    node.capacity = claim.map(|claim| claim.status.capacity.clone()).unwrap_or_default();
    node.capacity.raise_to(&legible(&json["status"]["capacity"]));
    snapshot.doubts.nodes.insert(node.name.clone());
    // It may be leaving or not ready, and so count against its pool's disruption budgets.
    snapshot.doubts.pools.extend(pool_of(json).map(Into::into));
    snapshot.nodes.push(node);
}

/// Returns whether the claim has a node, which counts against the pool's limits by itself.
fn allow_for_claim(snapshot: &mut Snapshot, claim: &Value) -> bool {
    let (metadata, status) = (&claim["metadata"], &claim["status"]);
    let is_its = |node: &&NodeRecord| {
        status["nodeName"] == node.name || node.provider_id.as_ref().is_some_and(|id| status["providerID"] == *id)
    };
    let node = snapshot.nodes.iter().find(is_its);
    snapshot.doubts.nodes.extend(node.map(|node| node.name.clone()));
    let Some(pool) = snapshot.pools.iter_mut().find(|pool| Some(pool.name()) == pool_of(claim)) else { return true };
    // Budgets and replicas are counted over a pool's claims, and would be wrong without this one.
    let is_at_rest =
        metadata["deletionTimestamp"].is_null() && node.is_some_and(|it| it.is_ready && it.taints.is_empty());
    if !is_at_rest || pool.spec.replicas.is_some() {
        snapshot.doubts.pools.insert(pool.name().into());
    }
    if node.is_none() {
        let mut used = legible(&status["capacity"]);
        used.raise_to(&legible(&claim["spec"]["resources"]["requests"]));
        used.set(NODES, Quantity::from_units(1));
        pool.spec.limits = pool.spec.limits.iter().map(|(name, limit)| (name, limit - used.get(name))).collect();
    }
    node.is_some()
}

fn pool_of(object: &Value) -> Option<&str> {
    object["metadata"]["labels"][labels::NODE_POOL].as_str()
}

/// The entries of a resource list that can be read.
fn legible(list: &Value) -> Resources {
    let entries = list.as_object().into_iter().flatten();
    entries.filter_map(|(name, amount)| Some((name, Quantity::deserialize(amount).ok()?))).collect()
}

#[cfg(test)]
mod tests;
