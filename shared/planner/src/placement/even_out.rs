//! Swaps pods between planned nodes, so that the room for zone-spread pods has the same ratio of CPU to memory on each
//! node.
//!
//! Joiner cannot steer such pods to a node, so kube-scheduler distributes them as it likes. If one node had mostly CPU
//! left for them, a pod that needs much memory could use up that node's memory and strand its CPU.

use std::collections::BTreeMap;

use joiner_core::labels;
use joiner_core::resources::{CPU, MEMORY};

use super::replicas::Layout;
use super::{Placement, Placer};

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
        let mut layout = self.layout();
        let even_out = |pods: &Vec<usize>| self.even_out_among(pods, axes.into(), tries_per_pod, &mut layout);
        let swaps: usize = by_target.values().map(even_out).sum();
        if swaps > 0 {
            self.replay();
        }
    }

    /// Swaps pairs of these placements, and returns how many.
    fn even_out_among(
        &mut self,
        placements: &[usize],
        axes: [usize; 2],
        tries_per_pod: usize,
        layout: &mut Layout,
    ) -> usize {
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
            let (a, b) = (random.usize(..movable.len()), random.usize(..movable.len()));
            let ((first, here, outgoing), (second, there, incoming)) = (movable[a], movable[b]);
            let change = plus(incoming, outgoing, -1.0);
            let after = [plus(on_node[here], change, 1.0), plus(on_node[there], change, -1.0)];
            let is_better =
                imbalance(after[0]) + imbalance(after[1]) < imbalance(on_node[here]) + imbalance(on_node[there]);
            if here != there && is_better && self.relocate(&[(first, there), (second, here)], layout) {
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
}

fn plus(mix: Mix, other: Mix, times: f64) -> Mix {
    [mix[0] + times * other[0], mix[1] + times * other[1]]
}

fn imbalance([cpu, memory]: Mix) -> f64 {
    (cpu - memory).powi(2) / (cpu + memory + 1e-6)
}
