//! Moves pods between planned nodes after the packing.

use super::replicas::Layout;
use super::{Placement, Placer};
use crate::dimensions::add;

impl Placer<'_> {
    /// Gives each placement its new node if all of them fit, and returns whether it did. There is one, or two that
    /// swap nodes. A node keeps the caps of a pod that left, which errs on the safe side.
    pub(super) fn relocate(&mut self, moves: &[(usize, usize)], layout: &mut Layout) -> bool {
        let shapes = self.context.shapes;
        let size = |at: usize| &shapes[self.placements[at].shape].size;
        let has_room = |&(at, to): &(usize, usize)| {
            let (pod, node) = (self.placements[at], &self.nodes.all[to]);
            let freed = |axis: usize| moves.iter().find(|other| other.0 != at).map_or(0, |other| size(other.0)[axis]);
            let is_crowded =
                |set: usize| layout[set].get(&to).is_some_and(|count| *count >= self.replicas.sets[set].limit);
            node.room
                .as_ref()
                .is_some_and(|room| (0..room.len()).all(|axis| size(at)[axis] - freed(axis) <= room[axis]))
                && node.node_caps.room_for(&self.constraints[pod.shape].relaxations[pod.relaxation].caps) > 0
                && !self.replicas.set_of(pod.pod).is_some_and(is_crowded)
        };
        if !moves.iter().all(has_room)
            || !moves.iter().all(|&(at, to)| self.is_in_partition_of(self.placements[at], to))
        {
            return false;
        }
        for &(at, to) in moves {
            let Placement { pod, shape, relaxation, node: Some(from), .. } = self.placements[at] else { continue };
            for (node, sign) in [(from, 1), (to, -1)] {
                self.nodes.all[node].room.iter_mut().for_each(|room| add(room, &shapes[shape].size, sign));
            }
            self.nodes.all[to].node_caps.add(&self.constraints[shape].relaxations[relaxation].caps, 1);
            if let Some(set) = self.replicas.set_of(pod) {
                layout[set].entry(from).and_modify(|count| *count -= 1);
                *layout[set].entry(to).or_default() += 1;
            }
            self.placements[at].node = Some(to);
        }
        true
    }

    fn is_in_partition_of(&mut self, Placement { shape, relaxation, node, .. }: Placement, other: usize) -> bool {
        let own = node.and_then(|node| self.nodes.all[node].node_type);
        own.zip(self.nodes.all[other].node_type).is_some_and(|(own, other)| {
            let partition = self.partition_containing(shape, relaxation, own);
            self.partitions.type_sets[partition].contains(other)
        })
    }
}
