//! Which pod took an evicted pod's place. Kubernetes keeps no such link, so it is inferred from owners and times.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use joiner_core::journal::{Actor, Entry, Kind, PodRef};

use super::{Index, PodKey, key_of};

/// A creation time has whole seconds, and is by the API server's clock.
const SKEW: SignedDuration = SignedDuration::from_secs(2);
/// A ReplicaSet makes the successor as soon as the pod is told to stop.
const AT_ONCE: SignedDuration = SignedDuration::from_mins(1);
/// Other owners wait until the pod is gone, and so does a ReplicaSet for a pod that ended with its node.
const AFTER_IT_STOPS: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub(crate) struct Successors<'a> {
    after: HashMap<PodKey<'a>, &'a PodRef>,
    /// By successor: the pod that it replaced, and the place of the entry that ended that.
    before: HashMap<PodKey<'a>, (&'a PodRef, usize)>,
}

impl<'a> Successors<'a> {
    /// `others` are pods that the entries may not name.
    pub(crate) fn among(index: &'a Index, others: impl Iterator<Item = &'a PodRef>) -> Self {
        let mut unmatched = HashMap::<_, BTreeMap<(Timestamp, &str), &PodRef>>::new();
        for pod in index.entries.iter().flat_map(|(entry, _)| &entry.pods).chain(others) {
            if let Some((owner, created)) = pod.owner.as_deref().zip(pod.created) {
                unmatched.entry((&*pod.namespace, owner)).or_default().insert((created, &pod.name), pod);
            }
        }
        let mut found = Self::default();
        let ends = |entry: &Entry| {
            matches!(entry.kind, Kind::Surged | Kind::Evicted | Kind::Terminating) && entry.actor == Actor::Joiner
        };
        for (at, (entry, _)) in index.entries.iter().enumerate().filter(|(_, (entry, _))| ends(entry)) {
            for pod in &entry.pods {
                let Some(owner) = pod.owner.as_deref().filter(|_| !found.after.contains_key(&key_of(pod))) else {
                    continue;
                };
                let Some(siblings) = unmatched.get_mut(&(&*pod.namespace, owner)) else { continue };
                let is_prompt = entry.kind != Kind::Terminating
                    && (owner.starts_with("Deployment/") || owner.starts_with("ReplicaSet/"));
                let end = entry.time + if is_prompt { AT_ONCE } else { AFTER_IT_STOPS };
                let later = siblings.range((entry.time - SKEW, "")..).take_while(|((created, _), _)| *created <= end);
                let mut fitting = later.filter(|(_, it)| {
                    it.created > pod.created && (it.name == pod.name || !owner.starts_with("StatefulSet/"))
                });
                if let Some((&place, &successor)) = fitting.next() {
                    siblings.remove(&place);
                    found.after.insert(key_of(pod), successor);
                    found.before.insert(key_of(successor), (pod, at));
                }
            }
        }
        found
    }

    pub(crate) fn of(&self, pod: &'a PodRef) -> Option<&'a PodRef> {
        self.after.get(&key_of(pod)).copied()
    }

    pub(crate) fn predecessor(&self, pod: &'a PodRef) -> Option<(&'a PodRef, usize)> {
        self.before.get(&key_of(pod)).copied()
    }
}
