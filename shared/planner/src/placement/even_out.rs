//! Gives the room for pods under a zone spread the same ratio of CPU to memory on every planned node.
//!
//! Such pods cannot be steered, so kube-scheduler deals them into that room as it likes. Where one node has only CPU
//! left for them, a pod that needs much memory would use up the little there is, and strand the rest.

use std::collections::BTreeMap;

use joiner_core::labels;
use joiner_core::resources::{CPU, MEMORY};

use super::{Placement, Placer};
use crate::dimensions::add;

const SWAPS_TRIED_PER_POD: usize = 40;
const MAX_SWAPS_TRIED: usize = 200_000;

/// CPU and memory, each as a share of what all the unsteered pods at a site need.
type Mix = [f64; 2];

impl Placer<'_> {
    pub(super) fn even_out_unsteered_room(&mut self) {
        let shapes = self.scene.shapes;
        let axis = |name| self.scene.dimensions.resources.iter().position(|each| *each == name);
        let Some(axes) = axis(CPU).zip(axis(MEMORY)) else { return };
        if !shapes.iter().any(|shape| shape.needs.is_spread_over_domains()) {
            return;
        }
        let mut by_site: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (at, placement) in self.placements.iter().enumerate() {
            let berth = placement.berth.map(|berth| &self.berths.all[berth]).filter(|berth| berth.room.is_some());
            if let Some(machine) = berth.and_then(|berth| berth.machine) {
                by_site.entry(machine.site).or_default().push(at);
            }
        }
        let tries_per_pod = SWAPS_TRIED_PER_POD.min(MAX_SWAPS_TRIED / self.placements.len().max(1));
        let swaps: usize = by_site.values().map(|pods| self.even_out_among(pods, axes.into(), tries_per_pod)).sum();
        if swaps > 0 {
            self.replay();
        }
    }

    /// Swaps pairs of these placements, and returns how many.
    fn even_out_among(&mut self, placements: &[usize], axes: [usize; 2], tries_per_pod: usize) -> usize {
        let shapes = self.scene.shapes;
        let unsteered = |shape: usize| match shapes[shape].needs.is_spread_over_domains() {
            true => axes.map(|axis| shapes[shape].size[axis] as f64),
            false => [0.0; 2],
        };
        let total = placements.iter().fold([0.0; 2], |sum, at| plus(sum, unsteered(self.placements[*at].shape), 1.0));
        if total.contains(&0.0) {
            return 0;
        }
        let mix_of = |shape| [0, 1].map(|axis| unsteered(shape)[axis] / total[axis]);
        let mut on_berth = vec![[0.0; 2]; self.berths.all.len()];
        let mut movable = Vec::new();
        for &at in placements {
            let placement @ Placement { shape, berth: Some(berth), .. } = self.placements[at] else { continue };
            on_berth[berth] = plus(on_berth[berth], mix_of(shape), 1.0);
            movable.extend(self.may_change_node(placement).then(|| (at, berth, mix_of(shape))));
        }
        let (mut random, mut swaps) = (fastrand::Rng::with_seed(0), 0);
        for _ in 0..movable.len() * tries_per_pod {
            let [a, b] = [(); 2].map(|()| random.usize(..movable.len()));
            let ((first, here, goes), (second, there, comes)) = (movable[a], movable[b]);
            let change = plus(comes, goes, -1.0);
            let after = [plus(on_berth[here], change, 1.0), plus(on_berth[there], change, -1.0)];
            let is_better = lopsidedness(after[0]) + lopsidedness(after[1])
                < lopsidedness(on_berth[here]) + lopsidedness(on_berth[there]);
            if here != there && is_better && self.swap([first, second], [here, there]) {
                [on_berth[here], on_berth[there]] = after;
                (movable[a].1, movable[b].1) = (there, here);
                swaps += 1;
            }
        }
        swaps
    }

    /// Whether the pod's marks say all that matters about its node within a cell.
    fn may_change_node(&self, placement: Placement) -> bool {
        let (profile, needs) = (&self.profiles[placement.shape], self.scene.shapes[placement.shape].needs);
        !profile.views.iter().any(|view| self.topology.is_per_node(*view))
            && !needs.spreads.iter().any(|spread| spread.key == labels::HOSTNAME)
    }

    /// Tells whether each pod had a place on the other's berth. A berth keeps the marks of the pod that left it.
    fn swap(&mut self, placements: [usize; 2], berths: [usize; 2]) -> bool {
        let shapes = self.scene.shapes;
        let pods = placements.map(|at| self.placements[at]);
        let marks = pods.map(|pod| self.profiles[pod.shape].levels[pod.level].marks.clone());
        let has_room = |(comes, goes): (usize, usize)| {
            let berth = &self.berths.all[berths[goes]];
            let sizes = shapes[pods[comes].shape].size.iter().zip(&shapes[pods[goes].shape].size);
            berth.room.iter().flatten().zip(sizes).all(|(room, (comes, goes))| comes - goes <= *room)
                && berth.tally.room_for(&marks[comes]) > 0
        };
        let ways = [(0, 1), (1, 0)];
        if !ways.into_iter().all(has_room)
            || !ways.iter().all(|&(own, other)| self.is_in_cell_of(pods[own], berths[other]))
        {
            return false;
        }
        for (comes, goes) in ways {
            let berth = &mut self.berths.all[berths[goes]];
            for room in berth.room.iter_mut() {
                add(room, &shapes[pods[goes].shape].size, 1);
                add(room, &shapes[pods[comes].shape].size, -1);
            }
            berth.tally.add(&marks[comes], 1);
            self.placements[placements[comes]].berth = Some(berths[goes]);
        }
        true
    }

    fn is_in_cell_of(&mut self, Placement { shape, level, berth, .. }: Placement, other: usize) -> bool {
        let own = berth.and_then(|berth| self.berths.all[berth].machine);
        own.zip(self.berths.all[other].machine).is_some_and(|(own, other)| {
            let cell = self.cells.around(self.scene, &mut self.topology, &self.profiles[shape], (shape, level), own);
            self.cells.reaches[cell].contains(other)
        })
    }
}

fn plus(mix: Mix, other: Mix, times: f64) -> Mix {
    [0, 1].map(|axis| mix[axis] + times * other[axis])
}

fn lopsidedness([cpu, memory]: Mix) -> f64 {
    (cpu - memory).powi(2) / (cpu + memory + 1e-6)
}
