//! Gives a workload that is still in one zone a second, by moving one of its pods to a new node there.

use std::collections::HashMap;

use crate::placement::replicas::Layout;
use crate::placement::{Placement, Placer};

/// Bounds the work for a whole plan, and for one workload.
const MAX_TRIES: usize = 200_000;
const MAX_TRIES_PER_SET: usize = 5000;

impl Placer<'_> {
    /// Returns whether any pod moved.
    pub(super) fn swap_into_second_zones(&mut self) -> bool {
        let mut layout = self.layout();
        let is_in_one_zone = |placer: &Self, layout: &Layout, set: usize| {
            placer.replicas.sets[set].wants_two_zones && placer.zones_of(&layout[set]).len() == 1
        };
        let mut sets: Vec<_> = (0..layout.len()).map(|set| is_in_one_zone(self, &layout, set).then(Vec::new)).collect();
        if sets.iter().all(Option::is_none) {
            return false;
        }
        // A pod that a rule counts by its domain is where that rule needs it.
        let is_free = |placement: &Placement| {
            placement.node.is_some_and(|node| self.nodes.all[node].node_type.is_some())
                && self.constraints[placement.shape].views.is_empty()
                && placement.relaxation < self.constraints[placement.shape].relaxations.len()
        };
        let free: Vec<_> = (0..self.placements.len()).filter(|at| is_free(&self.placements[*at])).collect();
        for at in &free {
            let set = self.replicas.set_of(self.placements[*at].pod);
            set.and_then(|set| sets[set].as_mut()).into_iter().for_each(|own| own.push(*at));
        }
        let sets: Vec<_> = sets
            .into_iter()
            .enumerate()
            .filter_map(|(set, own)| Some((set, own.filter(|it| !it.is_empty())?)))
            .collect();
        let (tries, mut has_moved) = (MAX_TRIES_PER_SET.min(MAX_TRIES / sets.len().max(1)), false);
        let (shapes, mut random) = (self.context.shapes, fastrand::Rng::with_seed(0));
        let mut by_size = HashMap::<_, Vec<_>>::new();
        free.iter().for_each(|at| by_size.entry(&shapes[self.placements[*at].shape].size).or_default().push(*at));
        for (set, own) in sets {
            has_moved |= is_in_one_zone(self, &layout, set)
                && (0..tries.min(4 * own.len() * free.len())).any(|number| {
                    // On full nodes only a pod of the same size is sure to fit.
                    let own = own[random.usize(..own.len())];
                    let others =
                        if number % 2 == 0 { &by_size[&shapes[self.placements[own].shape].size] } else { &free };
                    self.try_swap(own, others[random.usize(..others.len())], &mut layout)
                });
        }
        has_moved
    }

    /// Moves the pod to the other's node if that is in another zone, and swaps the two if there is no room.
    fn try_swap(&mut self, own: usize, other: usize, layout: &mut Layout) -> bool {
        let Some((here, there)) = self.placements[own].node.zip(self.placements[other].node) else { return false };
        let zone = self.zone_of(here);
        if zone == self.zone_of(there) {
            return false;
        }
        // The other's workload must keep a pod outside the zone that this one goes to.
        let stays_spread = |set: usize| {
            let mut nodes = layout[set].iter().filter(|(node, count)| **count > u32::from(**node == there));
            !self.replicas.sets[set].wants_two_zones || nodes.any(|(node, _)| self.zone_of(*node) != zone)
        };
        let may_swap = self.replicas.set_of(self.placements[other].pod).is_none_or(stays_spread);
        self.relocate(&[(own, there)], layout) || (may_swap && self.relocate(&[(own, there), (other, here)], layout))
    }
}
