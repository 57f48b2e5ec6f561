//! From what the user typed to one pod or node.

use anyhow::{Result, bail};
use joiner_core::snapshot::{NodeRecord, PodId, Snapshot};

const MAX_SUGGESTED: usize = 5;

/// With no namespace asked for, `usual` is tried first, and then any other that alone has the name.
pub(super) fn pod(snapshot: &Snapshot, typed: &str, flag: Option<&str>, usual: &str) -> Result<PodId> {
    let find = |namespace: &str, name: &str| {
        snapshot.pods().find(|(_, pod)| *pod.namespace == *namespace && *pod.name == *name).map(|(id, _)| id)
    };
    let (asked, name) = match typed.split_once('/') {
        // A namespace may itself be called `pod`.
        Some((first @ ("pod" | "pods" | "po"), name)) if flag.is_some() || find(first, name).is_none() => (flag, name),
        Some((namespace, name)) => (Some(namespace), name),
        None => (flag, typed),
    };
    if let Some(id) = find(asked.unwrap_or(usual), name) {
        return Ok(id);
    }
    let namesakes: Vec<_> = snapshot.pods().filter(|(_, pod)| *pod.name == *name).collect();
    match (asked, &namesakes[..]) {
        (None, [(id, _)]) => Ok(*id),
        (None, [_, _, ..]) => bail!("several pods are called {name}: {}", like(snapshot, name)),
        _ => match like(snapshot, name) {
            similar if similar.is_empty() => bail!("found no pod {typed}; finished pods are not read"),
            similar => bail!("found no pod {typed}; did you mean {similar}?"),
        },
    }
}

/// A node's name. `None` if nothing says that a node is meant.
pub(super) fn node(snapshot: &Snapshot, typed: &str) -> Result<Option<String>> {
    let (is_meant, name) = match typed.split_once('/') {
        Some(("node" | "nodes" | "no" | "nodeclaim" | "nodeclaims", name)) => (true, name),
        Some(_) => return Ok(None),
        None => (false, typed),
    };
    let claim = snapshot.claims.iter().find(|claim| claim.name() == name);
    let instance = claim.and_then(|claim| claim.provider_id());
    let is_it =
        |node: &&NodeRecord| node.name == name || (instance.is_some() && node.provider_id.as_deref() == instance);
    match snapshot.nodes.iter().find(is_it) {
        None if claim.is_some() => bail!("NodeClaim {name} has no node; `joiner status` shows how far it has come"),
        None if is_meant => bail!("found no node or NodeClaim {name}"),
        found => Ok(found.map(|node| node.name.clone())),
    }
}

fn like(snapshot: &Snapshot, name: &str) -> String {
    let mut similar: Vec<_> = snapshot.pods.iter().filter(|pod| pod.name.starts_with(name)).collect();
    similar.sort_by_key(|pod| pod.name.len());
    similar.iter().take(MAX_SUGGESTED).map(|pod| pod.full_name()).collect::<Vec<_>>().join(", ")
}
