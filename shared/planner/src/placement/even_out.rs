//! Swaps pods between planned nodes, so that the room for zone-spread pods has the same ratio of CPU to memory on each
//! node.
//!
//! Joiner cannot steer such pods to a node, so kube-scheduler distributes them as it likes. If one node had mostly CPU
//! left for them, a pod that needs much memory could use up that node's memory and strand its CPU.

use std::collections::BTreeMap;

use joiner_core::labels;
use joiner_core::resources::{CPU, MEMORY};

use super::{Placement, Placer};
use crate::dimensions::add;

const SWAPS_TRIED_PER_POD: usize = 40;
const MAX_SWAPS_TRIED: usize = 200_000;

/// CPU and memory, each as a share of what all the unsteered pods at a launch target need.
type Mix = [f64; 2];

impl Placer<'_> {
    pub(super) fn even_out_unsteered_room(&mut self) {
        let shapes = self.context.shapes;
        let axis = |name| self.context.dimensions.resources.iter().position(|each| *each == name);
        let Some(axes) = axis(CPU).zip(axis(MEMORY)) else { return };
        if !shapes.iter().any(|shape| shape.needs.is_spread_over_domains()) {
            return;
        }
        let mut by_target: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (at, placement) in self.placements.iter().enumerate() {
            let node = placement.node.map(|node| &self.nodes.all[node]).filter(|node| node.room.is_some());
            if let Some(node_type) = node.and_then(|node| node.node_type) {
                by_target.entry(node_type.target).or_default().push(at);
            }
        }
        let tries_per_pod = SWAPS_TRIED_PER_POD.min(MAX_SWAPS_TRIED / self.placements.len().max(1));
        let swaps: usize = by_target.values().map(|pods| self.even_out_among(pods, axes.into(), tries_per_pod)).sum();
        if swaps > 0 {
            self.replay();
        }
    }

    /// Swaps pairs of these placements, and returns how many.
    fn even_out_among(&mut self, placements: &[usize], axes: [usize; 2], tries_per_pod: usize) -> usize {
        let shapes = self.context.shapes;
        let unsteered = |shape: usize| match shapes[shape].needs.is_spread_over_domains() {
            true => axes.map(|axis| shapes[shape].size[axis] as f64),
            false => [0.0; 2],
        };
        let total = placements.iter().fold([0.0; 2], |sum, at| plus(sum, unsteered(self.placements[*at].shape), 1.0));
        if total.contains(&0.0) {
            return 0;
        }
        let mix_of = |shape| [0, 1].map(|axis| unsteered(shape)[axis] / total[axis]);
        let mut on_node = vec![[0.0; 2]; self.nodes.all.len()];
        let mut movable = Vec::new();
        for &at in placements {
            let placement @ Placement { shape, node: Some(node), .. } = self.placements[at] else { continue };
            on_node[node] = plus(on_node[node], mix_of(shape), 1.0);
            movable.extend(self.may_change_node(placement).then(|| (at, node, mix_of(shape))));
        }
        let (mut random, mut swaps) = (fastrand::Rng::with_seed(0), 0);
        for _ in 0..movable.len() * tries_per_pod {
            let [a, b] = [(); 2].map(|()| random.usize(..movable.len()));
            let ((first, here, outgoing), (second, there, incoming)) = (movable[a], movable[b]);
            let change = plus(incoming, outgoing, -1.0);
            let after = [plus(on_node[here], change, 1.0), plus(on_node[there], change, -1.0)];
            let is_better =
                imbalance(after[0]) + imbalance(after[1]) < imbalance(on_node[here]) + imbalance(on_node[there]);
            if here != there && is_better && self.swap([first, second], [here, there]) {
                [on_node[here], on_node[there]] = after;
                (movable[a].1, movable[b].1) = (there, here);
                swaps += 1;
            }
        }
        swaps
    }

    /// Whether the pod may move to any node of its partition whose caps allow it.
    fn may_change_node(&self, placement: Placement) -> bool {
        let (constraints, needs) = (&self.constraints[placement.shape], self.context.shapes[placement.shape].needs);
        !constraints.views.iter().any(|view| self.topology.is_per_node(*view))
            && !needs.spreads.iter().any(|spread| spread.key == labels::HOSTNAME)
    }

    /// Swaps two pods if each fits on the other's node, and returns whether it did. A node keeps the caps of the pod
    /// that left, which errs on the safe side.
    fn swap(&mut self, placements: [usize; 2], nodes: [usize; 2]) -> bool {
        let shapes = self.context.shapes;
        let pods = placements.map(|at| self.placements[at]);
        let caps = pods.map(|pod| self.constraints[pod.shape].relaxations[pod.relaxation].caps.clone());
        let has_room = |(incoming, outgoing): (usize, usize)| {
            let node = &self.nodes.all[nodes[outgoing]];
            let sizes = shapes[pods[incoming].shape].size.iter().zip(&shapes[pods[outgoing].shape].size);
            node.room.iter().flatten().zip(sizes).all(|(room, (incoming, outgoing))| incoming - outgoing <= *room)
                && node.node_caps.room_for(&caps[incoming]) > 0
        };
        let ways = [(0, 1), (1, 0)];
        if !ways.into_iter().all(has_room)
            || !ways.iter().all(|&(own, other)| self.is_in_partition_of(pods[own], nodes[other]))
        {
            return false;
        }
        for (incoming, outgoing) in ways {
            let node = &mut self.nodes.all[nodes[outgoing]];
            for room in node.room.iter_mut() {
                add(room, &shapes[pods[outgoing].shape].size, 1);
                add(room, &shapes[pods[incoming].shape].size, -1);
            }
            node.node_caps.add(&caps[incoming], 1);
            self.placements[placements[incoming]].node = Some(nodes[outgoing]);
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

fn plus(mix: Mix, other: Mix, times: f64) -> Mix {
    [0, 1].map(|axis| mix[axis] + times * other[axis])
}

fn imbalance([cpu, memory]: Mix) -> f64 {
    (cpu - memory).powi(2) / (cpu + memory + 1e-6)
}
