//! Seats pods on the nodes that expect them, as far as kube-scheduler's rules still allow.

use std::collections::{BTreeMap, HashMap, HashSet};

use joiner_core::snapshot::PodId;

use super::{Placement, Placer, Scene};
use crate::census::Purpose;
use crate::shapes::kinship;
use crate::topology::Domain;

/// The waiting pods that have one shape key: by shape, and last first.
type Candidates = Vec<(usize, Vec<PodId>)>;

impl Placer<'_> {
    pub fn assignment_by_record(&mut self) {
        let census = self.scene.census;
        let records = census.hosts.iter().map(|host| &host.expects).enumerate();
        let records: Vec<_> =
            records.filter(|(at, record)| !record.is_empty() && !census.hosts[*at].is_closed).collect();
        if records.is_empty() {
            return;
        }
        let mut candidates = self.candidates();
        // Pods of one key may differ, such as by their volumes' zones. Those with few nodes to go to choose first.
        for (key, shapes) in candidates.iter_mut().filter(|(_, shapes)| shapes.len() > 1) {
            let berths = records.iter().filter(|(_, record)| record.contains_key(key.as_str()));
            let berths: Vec<_> = berths.map(|(berth, _)| *berth).collect();
            shapes.sort_by_cached_key(|(shape, _)| berths.iter().filter(|berth| self.suits(**berth, *shape)).count());
        }
        let mut expected: Vec<_> = (records.iter())
            .flat_map(|(berth, record)| record.iter().map(|(key, count)| (*berth, key, *count)))
            .collect();
        let present = self.berths.domains_by_view(&self.topology);
        // Records have no order, and a pod that a rule refuses now may be accepted once others have their seats.
        let mut placed = None;
        while placed.replace(self.placements.len()) != Some(self.placements.len()) {
            expected.retain_mut(|(berth, key, count)| {
                let mut is_refused = false;
                for (shape, pods) in candidates.get_mut(*key).into_iter().flatten() {
                    is_refused |= !self.assignment_expected(*berth, *shape, pods, count, &present);
                }
                is_refused
            });
        }
        let seated: HashSet<_> = self.placements.iter().map(|placement| placement.pod).collect();
        self.waiting.iter_mut().for_each(|pods| pods.retain(|pod| !seated.contains(pod)));
    }

    /// Seats up to `count` of the pods while there is room. Returns false if a rule on other pods refused one.
    fn assignment_expected(
        &mut self,
        berth: usize,
        shape: usize,
        pods: &mut Vec<PodId>,
        count: &mut usize,
        present: &[Vec<Domain>],
    ) -> bool {
        let Scene { census, shapes, .. } = self.scene;
        if *count == 0 || pods.is_empty() || !self.suits(berth, shape) {
            return true;
        }
        let (level, is_recorded) = (self.profiles[shape].levels.len() - 1, census.purpose != Purpose::Move);
        // Pods that are not nominated swap places as they land, and only the end shows who is left over.
        let is_landing = is_recorded
            && shapes[shape].needs.is_spread_over_domains()
            && census.hosts[berth].node.is_some_and(|node| node.is_settling(census.now));
        let marks = self.profiles[shape].required().marks.clone();
        while *count > 0
            && self.berths.all[berth].tally.room_for(&marks) > 0
            && (is_landing || self.berths.all[berth].holds(&shapes[shape].size, &marks))
            && self.berth_holds_mates(shape, berth)
            && let Some(&pod) = pods.last()
        {
            if census.purpose != Purpose::Steering && !self.accepts(&self.berths.ledger, shape, berth, present) {
                return false;
            }
            pods.pop();
            self.assignment(Placement { pod, shape, level, berth: None, is_recorded }, berth);
            *count -= 1;
            if shapes[shape].node_mates.is_some() {
                self.waiting[shape].retain(|other| *other != pod);
            }
        }
        true
    }

    pub(super) fn suits(&self, host: usize, shape: usize) -> bool {
        self.profiles[shape].required().on_hosts.admits(&self.scene.census.hosts[host], &self.berths.all[host].daemons)
    }

    fn candidates(&self) -> BTreeMap<String, Candidates> {
        let Scene { snapshot, shapes, .. } = self.scene;
        let mut keys = HashMap::new();
        let mut candidates: BTreeMap<String, Candidates> = BTreeMap::new();
        for (at, shape) in shapes.iter().enumerate().filter(|(_, shape)| shape.fault.is_none()) {
            for (id, pod) in shape.pods.iter().rev().map(|id| (*id, snapshot.pod(*id))) {
                let key = keys.entry((kinship(pod), &pod.owner)).or_insert_with(|| pod.shape_key());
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
