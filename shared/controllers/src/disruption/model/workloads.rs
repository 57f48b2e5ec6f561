//! Pods, and the controllers that keep their number. A workload goes by the name of its pods' owner.

use std::collections::BTreeMap;

use joiner_core::records::moves::Deferred;
use joiner_core::snapshot::{PodId, PodRecord, Snapshot};

use super::Model;

fn workload(pod: &PodRecord) -> Option<&str> {
    pod.owner.as_ref().filter(|_| pod.is_reschedulable).map(|owner| owner.name.as_str())
}

pub(super) fn models(snapshot: &Snapshot) -> BTreeMap<String, PodRecord> {
    snapshot.pods.iter().filter_map(|pod| Some((workload(pod)?.to_owned(), pod.clone()))).collect()
}

impl Model {
    pub fn replicas(&self) -> BTreeMap<String, usize> {
        let mut replicas: BTreeMap<_, _> = self.models.keys().map(|name| (name.clone(), 0)).collect();
        self.snapshot.pods.iter().filter_map(workload).for_each(|name| *replicas.entry(name.into()).or_default() += 1);
        replicas
    }

    /// The pods that go are chosen at random. A workload that is not named keeps its pods.
    pub fn scale(&mut self, wanted: &BTreeMap<String, usize>) {
        let mut missing = wanted.clone();
        let mut pods = std::mem::take(&mut self.snapshot.pods);
        self.random.shuffle(&mut pods);
        pods.retain(|pod| match workload(pod).and_then(|name| missing.get_mut(name)) {
            Some(missing) => missing.checked_sub(1).map(|fewer| *missing = fewer).is_some(),
            None => true,
        });
        for (name, count) in missing {
            let Some(model) = self.models.get(&name).cloned() else { continue };
            self.snapshot.replicas.extend(model.workload().map(|id| (id.to_string(), wanted[&name])));
            pods.extend((0..count).map(|_| self.pending_like(&model)));
        }
        // Sorted as the API server lists them.
        pods.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        self.snapshot.pods = pods;
    }

    fn pending_like(&mut self, model: &PodRecord) -> PodRecord {
        let name: Box<str> = self.unique(&format!("{}-x", workload(model).unwrap_or_default())).into();
        let mut pod = model.clone();
        (pod.uid, pod.name, pod.created) = (name.clone(), name, Some(self.now));
        (pod.node, pod.is_provisionable) = (None, true);
        pod
    }

    pub(super) fn bind(&mut self, id: PodId, node: &str) {
        let pod = &mut self.snapshot.pods[id.0 as usize];
        if pod.node.is_none() {
            (pod.node, pod.is_provisionable) = (Some(node.into()), false);
        }
    }

    /// Returns whether a pod is left.
    pub(super) fn evict_from(&mut self, node: &str, deferred: &Deferred) -> bool {
        let is_there = |pod: &PodRecord| pod.node.as_deref() == Some(node) && pod.is_reschedulable;
        let (kept, evicted): (Vec<_>, Vec<_>) = (0..self.snapshot.pods.len())
            .filter(|at| is_there(&self.snapshot.pods[*at]))
            .partition(|at| deferred.contains(&self.snapshot.pods[*at].full_name()));
        self.totals.evictions += evicted.len();
        for at in evicted.into_iter().rev() {
            match self.successors {
                Successors::Refused => _ = self.snapshot.pods.remove(at),
                fate => {
                    let successor = self.pending_like(&self.snapshot.pods[at].clone());
                    self.snapshot.pods[at] = successor;
                    self.snapshot.pods[at].is_unready = fate == Successors::NeverReady;
                }
            }
        }
        !kept.is_empty()
    }
}

/// What becomes of the pods that take the place of evicted ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Successors {
    Ready,
    NeverReady,
    Refused,
}
