//! Pods, and the controllers that keep their number. A workload goes by the name of its pods' owner.

use std::collections::BTreeMap;

use super::Simulation;
use crate::snapshot::{PodId, PodRecord, Snapshot};

fn workload(pod: &PodRecord) -> Option<&str> {
    pod.owner.as_ref().filter(|_| pod.is_reschedulable).map(|owner| owner.name.as_str())
}

pub(super) fn models(snapshot: &Snapshot) -> BTreeMap<String, PodRecord> {
    snapshot.pods.iter().filter_map(|pod| Some((workload(pod)?.to_owned(), pod.clone()))).collect()
}

impl Simulation {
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
            pods.extend((0..count).map(|_| self.pending_like(&model)));
        }
        // As the API server lists them.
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

    pub(super) fn evict_from(&mut self, node: &str) {
        for at in 0..self.snapshot.pods.len() {
            let pod = &self.snapshot.pods[at];
            if pod.node.as_deref() == Some(node) && pod.is_reschedulable {
                self.snapshot.pods[at] = self.pending_like(&pod.clone());
                self.totals.evictions += 1;
            }
        }
    }
}
