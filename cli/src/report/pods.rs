//! What the journal says of pods: their evictions, and how long they took to start.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use joiner_core::journal::Kind;

use crate::journal::{Index, key_of};

pub(super) struct Evictions<'a> {
    pub reason: &'a str,
    /// That of the latest.
    pub message: &'a str,
    pub pods: usize,
    /// Those with the most pods first.
    pub workloads: Vec<String>,
}

/// The most first. Pods that ended with their node count too.
pub(super) fn evictions(index: &Index, since: Timestamp) -> Vec<Evictions<'_>> {
    let (mut by_reason, mut seen) = (BTreeMap::<&str, (&str, BTreeMap<String, usize>)>::new(), HashSet::new());
    let ends =
        index.entries.iter().filter(|(it, _)| matches!(it.kind, Kind::Evicted | Kind::Terminating) && it.time >= since);
    for (entry, node) in ends {
        let why = index.explaining(entry, *node);
        let (message, workloads) = by_reason.entry(&why.reason).or_default();
        *message = &why.message;
        // A pod's grace period may be cut short after its eviction. DaemonSets' pods only go with their node.
        let pods = entry.pods.iter().filter(|pod| !pod.is_daemon() && seen.insert(key_of(pod)));
        pods.for_each(|pod| {
            *workloads.entry(format!("{}/{}", pod.namespace, pod.owner.as_ref().unwrap_or(&pod.name))).or_default() += 1
        });
    }
    let all = by_reason.into_iter().filter(|(_, (_, workloads))| !workloads.is_empty()).map(
        |(reason, (message, workloads))| {
            let most_first = workloads.iter().sorted_by_key(|(_, pods)| std::cmp::Reverse(**pods));
            let names = most_first.map(|(name, pods)| format!("{name} ({pods})")).collect();
            Evictions { reason, message, pods: workloads.values().sum(), workloads: names }
        },
    );
    all.sorted_by_key(|it| std::cmp::Reverse(it.pods)).collect()
}

/// Seconds from creation to start, in order: of the pods whose node was not yet ready at their creation, and of the rest.
pub(super) fn waits(index: &Index, since: Timestamp) -> [Vec<f64>; 2] {
    let joined = |node| index.first(node, Kind::Initialized).or_else(|| index.first(node, Kind::Launched));
    let (joined, mut by_pod) = (Vec::from_iter((0..index.nodes.len()).map(joined)), HashMap::new());
    // An eviction has the start of a pod that no sweep saw.
    for (entry, node) in index.entries.iter().filter(|(it, _)| matches!(it.kind, Kind::Started | Kind::Evicted)) {
        let ready = node.and_then(|node| joined[node]);
        for pod in entry.pods.iter().filter(|pod| !pod.is_daemon()) {
            let Some((created, started)) = pod.created.zip(pod.started).filter(|(_, started)| *started >= since) else {
                continue;
            };
            let has_waited = ready.is_some_and(|ready| ready.time >= created);
            by_pod.insert(key_of(pod), (has_waited, started.duration_since(created).as_secs_f64().max(0.0)));
        }
    }
    [true, false]
        .map(|wanted| by_pod.values().filter(|it| it.0 == wanted).map(|it| it.1).sorted_by(f64::total_cmp).collect())
}
