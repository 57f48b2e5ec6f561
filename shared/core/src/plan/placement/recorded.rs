//! Seats pods on the nodes that expect them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{Placement, Placer, Scene};
use crate::plan::shapes::kinship;
use crate::snapshot::PodId;
use crate::steering::hold;

/// The waiting pods that have one shape key: by shape, and last first.
type Candidates = Vec<(usize, Vec<PodId>)>;

impl Placer<'_> {
    pub fn seat_by_record(&mut self) {
        let Scene { census, shapes, .. } = self.scene;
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
        let is_recorded = census.trusts_records;
        for (berth, record) in records {
            let is_settling =
                is_recorded && census.hosts[berth].node.is_some_and(|node| hold::is_settling(node, census.now));
            for (key, &(mut count)) in record {
                for (shape, pods) in candidates.get_mut(key).into_iter().flatten() {
                    let (shape, level) = (*shape, self.profiles[*shape].levels.len() - 1);
                    if count == 0 || pods.is_empty() || !self.suits(berth, shape) {
                        continue;
                    }
                    // Pods that are not nominated swap places as they land, and only the end shows who is left over.
                    let is_landing = is_settling && shapes[shape].needs.is_spread_over_domains();
                    let marks = self.profiles[shape].required().marks.clone();
                    while count > 0
                        && (is_landing || self.berths.all[berth].holds(&shapes[shape].size, &marks))
                        && let Some(pod) = pods.pop()
                    {
                        self.seat(Placement { pod, shape, level, berth: None, is_recorded }, berth);
                        count -= 1;
                    }
                }
            }
        }
        let seated: HashSet<_> = self.placements.iter().map(|placement| placement.pod).collect();
        self.waiting.iter_mut().for_each(|pods| pods.retain(|pod| !seated.contains(pod)));
        if !is_recorded {
            self.replay();
        }
    }

    fn suits(&self, host: usize, shape: usize) -> bool {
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
