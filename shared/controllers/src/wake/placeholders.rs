//! Placeholders: copies of a pending pod, planned in place of the siblings that its owner is about to create. They
//! exist only in the snapshot, never in the cluster.
//!
//! A claim records placeholders under their siblings' shape, so the real pods take their places in later plans.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use joiner_core::snapshot::Snapshot;

use super::batch::is_within;
use super::owners::{OwnerId, Owners};

/// The limit for one plan. It bounds what a mistyped replica count buys before its pods exist.
pub(super) const MAX_PLACEHOLDERS: usize = 2000;
/// An owner that has made no pod for this long is stuck, whether it says so or not.
const STILL_MAKING: SignedDuration = SignedDuration::from_secs(15);

/// The owners that have a pending pod, and have made a pod just now.
#[derive(Debug)]
pub struct Placeholders {
    families: BTreeMap<OwnerId, Family>,
}

#[derive(Debug, Default)]
struct Family {
    /// Counts all of the owner's pods, bound or not.
    size: usize,
    last_made: Option<Timestamp>,
    /// The newest pending pod, by its place in the snapshot.
    model: Option<(Option<Timestamp>, usize)>,
    untried: Vec<usize>,
}

impl Placeholders {
    pub fn for_pods_of(snapshot: &Snapshot, now: Timestamp) -> Self {
        let mut families = HashMap::<_, Family>::new();
        for (at, pod) in snapshot.pods.iter().enumerate().filter(|(_, pod)| !pod.is_terminal) {
            let Some(owner) = &pod.owner else { continue };
            let family = families.entry((&pod.namespace, owner)).or_default();
            family.size += 1;
            family.last_made = family.last_made.max(pod.created);
            let is_waiting = pod.node.is_none() && pod.is_reschedulable && !pod.is_terminating && !pod.is_gated;
            if is_waiting && pod.is_provisionable {
                family.model = family.model.max(Some((pod.created, at)));
            } else if is_waiting && pod.nominated_node.is_none() {
                family.untried.push(at);
            }
        }
        let families = families.into_iter().filter(|(_, family)| {
            family.model.is_some() && family.last_made.is_some_and(|time| is_within(STILL_MAKING, time, now))
        });
        let named = families.map(|((namespace, it), family)| (OwnerId::new(namespace, &it.kind, &it.name), family));
        Self { families: named.collect() }
    }

    pub fn owners_to_read(&self) -> Vec<OwnerId> {
        OwnerId::newest(self.families.iter().map(|(id, family)| (family.last_made, id)))
    }

    /// Adds the placeholders to the snapshot, and returns how many. Siblings that the scheduler has yet to try become
    /// pending too. `owners` must be read after the snapshot, so that a scale-down is not missed.
    pub fn add_to(self, snapshot: &mut Snapshot, owners: &Owners) -> usize {
        let mut added = 0;
        for (id, family) in self.families {
            let Some((_, model)) = family.model else { continue };
            family.untried.into_iter().for_each(|at| snapshot.pods[at].is_provisionable = true);
            let mut placeholder = snapshot.pods[model].clone();
            // A sibling may get volumes of its own, in any zone.
            let is_sure = placeholder.volume_claims.is_empty() && owners.without_quota.contains(&id.namespace);
            let Some(replicas) = owners.replicas.get(&id).filter(|_| is_sure) else { continue };
            let count = replicas.wanted.saturating_sub(family.size).min(MAX_PLACEHOLDERS - added);
            (placeholder.name, placeholder.uid, placeholder.steered_to) = Default::default();
            snapshot.pods.extend(std::iter::repeat_n(placeholder, count));
            added += count;
        }
        added
    }
}

#[cfg(test)]
mod tests;
