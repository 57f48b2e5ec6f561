//! Assigns pods to the hosts that were planned for them, as far as kube-scheduler's rules still allow.

use std::collections::{BTreeMap, HashMap, HashSet};

use joiner_core::snapshot::PodId;

use super::{Placement, Placer};
use crate::cluster_state::Purpose;
use crate::context::Context;
use crate::pod_keys::identity_key;
use crate::topology::Domain;

/// The waiting pods that have one shape key, grouped by shape. The next to place is last.
type PodsByShape = Vec<(usize, Vec<PodId>)>;

impl Placer<'_> {
    pub fn assign_recorded(&mut self) {
        let cluster = self.context.cluster;
        let records = cluster.hosts.iter().map(|host| &host.expected_pods).enumerate();
        let records: Vec<_> =
            records.filter(|(at, record)| !record.is_empty() && !cluster.hosts[*at].is_closed).collect();
        if records.is_empty() {
            return;
        }
        let mut candidates = self.pods_by_shape_key();
        // Pods with one shape key may still differ, such as by their volumes' zones. The pods with the fewest suitable
        // nodes choose first.
        for (key, shapes) in candidates.iter_mut().filter(|(_, shapes)| shapes.len() > 1) {
            let nodes = records.iter().filter(|(_, record)| record.contains_key(key.as_str()));
            let nodes: Vec<_> = nodes.map(|(node, _)| *node).collect();
            shapes.sort_by_cached_key(|(shape, _)| nodes.iter().filter(|node| self.suits(**node, *shape)).count());
        }
        let mut expected: Vec<_> = (records.iter())
            .flat_map(|(node, record)| record.iter().map(|(key, count)| (*node, key, *count)))
            .collect();
        let present = self.nodes.domains_by_view(&self.topology);
        // Records have no order, and a pod that a rule refuses now may be accepted once other pods are assigned.
        let mut placed = None;
        while placed.replace(self.placements.len()) != Some(self.placements.len()) {
            expected.retain_mut(|(node, key, count)| {
                let mut is_refused = false;
                for (shape, pods) in candidates.get_mut(*key).into_iter().flatten() {
                    is_refused |= !self.assign_expected(*node, *shape, pods, count, &present);
                }
                is_refused
            });
        }
        let assigned: HashSet<_> = self.placements.iter().map(|placement| placement.pod).collect();
        self.waiting.iter_mut().for_each(|pods| pods.retain(|pod| !assigned.contains(pod)));
    }

    /// Assigns up to `count` of the pods while there is room. Returns false if a rule on other pods refused a pod.
    fn assign_expected(
        &mut self,
        node: usize,
        shape: usize,
        pods: &mut Vec<PodId>,
        count: &mut usize,
        present: &[Vec<Domain>],
    ) -> bool {
        let Context { cluster, shapes, .. } = self.context;
        if *count == 0 || pods.is_empty() || !self.suits(node, shape) {
            return true;
        }
        let (relaxation, is_recorded) =
            (self.constraints[shape].relaxations.len() - 1, cluster.purpose != Purpose::Move);
        let caps = self.constraints[shape].required().caps.clone();
        while *count > 0
            && self.nodes.all[node].node_caps.room_for(&caps) > 0
            && self.nodes.all[node].fits(&shapes[shape].size, &caps)
            && self.node_fits_colocated(shape, node)
            && let Some(&pod) = pods.last()
        {
            if cluster.purpose != Purpose::Steering && !self.accepts(&self.nodes.domain_counts, shape, node, present) {
                return false;
            }
            pods.pop();
            self.assign(Placement { pod, shape, relaxation, node: None, is_recorded }, node);
            *count -= 1;
            if shapes[shape].colocated.is_some() {
                self.waiting[shape].retain(|other| *other != pod);
            }
        }
        true
    }

    fn pods_by_shape_key(&self) -> BTreeMap<String, PodsByShape> {
        let Context { snapshot, shapes, .. } = self.context;
        let mut keys = HashMap::new();
        let mut candidates: BTreeMap<String, PodsByShape> = BTreeMap::new();
        for (at, shape) in shapes.iter().enumerate().filter(|(_, shape)| shape.error.is_none()) {
            for (id, pod) in shape.pods.iter().rev().map(|id| (*id, snapshot.pod(*id))) {
                let key = keys.entry((identity_key(pod), &pod.owner)).or_insert_with(|| pod.shape_key());
                let shapes = candidates.entry(key.clone()).or_default();
                match shapes.last_mut().filter(|(shape, _)| *shape == at) {
                    Some((_, pods)) => pods.push(id),
                    None => shapes.push((at, vec![id])),
                }
            }
        }
        candidates
    }
}
