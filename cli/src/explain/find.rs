//! From what the user typed to one pod.

use anyhow::{Result, bail};
use joiner_core::snapshot::{PodId, Snapshot};

const MOST_SUGGESTED: usize = 5;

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

fn like(snapshot: &Snapshot, name: &str) -> String {
    let mut similar: Vec<_> = snapshot.pods.iter().filter(|pod| pod.name.starts_with(name)).collect();
    similar.sort_by_key(|pod| pod.name.len());
    similar.iter().take(MOST_SUGGESTED).map(|pod| pod.full_name()).collect::<Vec<_>>().join(", ")
}
