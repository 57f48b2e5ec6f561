//! Whether a pool's load keeps changing. If so, a tight layout will not last, and a move must save much more.
//!
//! One change does not count, so that a pool which has shrunk once is consolidated at once and in full.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use joiner_core::snapshot::{History, Load, Snapshot};

use super::fleet::Candidate;

/// A change is at least this share of the load, and more than so many of its average pods.
const LEAST_SHARE: f64 = 0.05;
const LEAST_PODS: f64 = 1.5;
const CHANGES: usize = 4;
/// Changes that are further apart are no pattern.
const MEMORY: SignedDuration = SignedDuration::from_hours(12);
/// The load is settling once the next change is this many times overdue.
const PATIENCE: f64 = 3.0;

/// Adds each pool's load to its history, if it has changed.
pub(super) fn note(history: &mut History, candidates: &[Candidate], snapshot: &Snapshot, now: Timestamp) {
    let totals = totals(candidates, snapshot);
    history.load.retain(|pool, _| totals.contains_key(pool.as_str()));
    for (pool, (cpus, pods)) in totals {
        let loads = history.load.entry(pool.to_owned()).or_default();
        let least = cpus * LEAST_SHARE.max(LEAST_PODS / pods.max(1) as f64);
        let millicores = (cpus * 1000.0) as u64;
        if loads.last().is_none_or(|last| last.millicores.abs_diff(millicores) as f64 > least * 1000.0) {
            loads.push(Load { since: now, millicores });
            loads.drain(..loads.len().saturating_sub(CHANGES + 1));
        }
    }
}

/// Each pool's requests in CPUs, and its pods.
fn totals<'a>(candidates: &[Candidate<'a>], snapshot: &'a Snapshot) -> BTreeMap<&'a str, (f64, usize)> {
    // A pod without a node counts where its owner has others, or each drain would look like two changes.
    let mut unbound: HashMap<_, Vec<_>> = HashMap::new();
    for pod in snapshot.pods.iter().filter(|pod| pod.node.is_none() && pod.owner.is_some()) {
        unbound.entry((&pod.namespace, &pod.owner)).or_default().push(pod);
    }
    let mut totals = BTreeMap::<_, (f64, usize)>::new();
    for candidate in candidates {
        let Some(pool) = candidate.stored.pool_name() else { continue };
        let total = totals.entry(pool).or_default();
        for (_, pod) in &candidate.pods {
            let siblings = if unbound.is_empty() { None } else { unbound.remove(&(&pod.namespace, &pod.owner)) };
            let pods = siblings.into_iter().flatten().chain([*pod]);
            for pod in pods.filter(|pod| pod.is_reschedulable && !pod.is_terminating) {
                *total = (total.0 + pod.requests().in_cpus(), total.1 + 1);
            }
        }
    }
    totals
}

/// How a pool's load keeps changing.
#[derive(Clone, Copy)]
pub(super) struct Change {
    /// 1 while it does. It falls towards 0 as the load holds still.
    pub volatility: f64,
    /// The mean time between its last changes.
    pub interval: SignedDuration,
}

impl Change {
    pub fn of(loads: &[Load], now: Timestamp) -> Option<Self> {
        // The first entry may be only the first that was seen.
        let [_, first, .., last] = loads else { return None };
        let interval = last.since.duration_since(first.since) / (CHANGES - 1) as i32;
        let still_for = now.duration_since(last.since).as_secs_f64().max(1.0);
        let is_pattern = loads.len() > CHANGES && now.duration_since(first.since) <= MEMORY && interval.is_positive();
        is_pattern.then(|| Self { volatility: (PATIENCE * interval.as_secs_f64() / still_for).min(1.0), interval })
    }
}
