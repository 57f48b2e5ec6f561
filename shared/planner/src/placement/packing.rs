//! Hands a round's pods to the packer as items, and places the pods on the nodes that the packer returns.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;

use super::apart::{self, Packed};
use super::fleet::Fleet;
use super::replicas::Layout;
use super::{Placement, Placer, components};
use crate::dimensions::Vector;
use crate::node_types::TypeSetId;
use crate::pack::{BinType, Caps, Item, Load};
use crate::selection;
use crate::supply::NodeType;

/// Pods that must go on one node together, because of pod affinity by hostname or a shared volume.
pub(super) struct Bundle {
    pub placements: Vec<usize>,
    pub size: Vector,
    pub caps: Caps,
    pub feasible: TypeSetId,
}

/// Pods of one shape and relaxation that go to one partition.
struct PodGroup {
    placements: Vec<usize>,
    /// The nodes that the packer may put the pods on, besides new nodes.
    nodes: Option<Rc<FixedBitSet>>,
}

/// The pods of a round that have a partition but no node yet.
#[derive(Default)]
pub(super) struct PackerInput {
    pub bundles: Vec<Bundle>,
    groups: BTreeMap<((usize, usize), TypeSetId), PodGroup>,
}

/// One of the packer's items, and the placements behind it. Each copy of the item stands for `width` placements.
#[derive(Clone)]
pub(super) struct Piece {
    pub item: Item,
    pub feasible: TypeSetId,
    pub placements: Vec<usize>,
    pub width: usize,
}

impl PackerInput {
    pub fn add(
        &mut self,
        shape_and_relaxation: (usize, usize),
        feasible: TypeSetId,
        nodes: Option<Rc<FixedBitSet>>,
        placements: Range<usize>,
    ) {
        self.groups
            .entry((shape_and_relaxation, feasible))
            .or_insert(PodGroup { placements: Vec::new(), nodes })
            .placements
            .extend(placements);
    }

    pub fn pack(self, placer: &mut Placer) {
        let pieces = self.into_pieces(placer);
        if !pieces.is_empty() {
            let layout = placer.layout();
            // A commitment must go to the pods that save the most by it, whichever their pool.
            let parts =
                if placer.discounts().has_commitments() { vec![pieces] } else { components::split(placer, pieces) };
            parts.into_iter().for_each(|pieces| pack_together(placer, pieces, &layout));
        }
    }

    /// Groups that the packer could not tell apart become one item.
    fn into_pieces(self, placer: &Placer) -> Vec<Piece> {
        let (mut pieces, mut known) = (Vec::<Piece>::new(), HashMap::new());
        for (((shape, relaxation), feasible), PodGroup { placements, nodes }) in self.groups {
            let (size, caps) =
                (&placer.context.shapes[shape].size, &placer.constraints[shape].relaxations[relaxation].caps);
            let bins = nodes.filter(|nodes| !nodes.is_clear());
            let at = *known.entry((size, caps, feasible, bins.as_ref().map(Rc::as_ptr))).or_insert_with(|| {
                let item = Item { size: size.clone(), count: 0, caps: (**caps).clone(), class: 0, bins };
                pieces.push(Piece { item, feasible, placements: Vec::new(), width: 1 });
                pieces.len() - 1
            });
            pieces[at].item.count += placements.len() as u32;
            pieces[at].placements.extend(placements);
        }
        for Bundle { placements, size, caps, feasible } in self.bundles {
            let item = Item { size, count: 1, caps, class: 0, bins: None };
            pieces.push(Piece { item, feasible, width: placements.len(), placements });
        }
        pieces
    }
}

fn pack_together(placer: &mut Placer, mut pieces: Vec<Piece>, layout: &Layout) {
    let mut type_sets = IndexSet::new();
    pieces.iter_mut().for_each(|piece| piece.item.class = type_sets.insert_full(piece.feasible).0);
    let type_sets: Vec<_> = type_sets.iter().map(|id| &placer.partitions.type_sets[*id]).collect();
    let items: Vec<_> = pieces.iter().map(|piece| &piece.item).collect();
    let (supply, discounts) = (placer.context.supply, placer.discounts());
    let pack = |is_allowed: &dyn Fn(NodeType) -> bool| {
        let (node_types, bin_types) =
            selection::undominated(supply, &placer.quotas, &discounts, &type_sets, &items, is_allowed);
        let packed = apart::pack(placer, &pieces, &node_types, &bin_types, &discounts.quotas, layout);
        (node_types, packed, bin_types)
    };
    let mut best = pack(&|_| true);
    // No choice of pools can keep a spot node within its share if it is too large for that.
    let spot = best.1.packing.nodes.iter().map(|(bin_type, _)| best.0[*bin_type]).filter(|it| supply.is_spot(*it));
    if spot.clone().next().is_some() {
        let fleet =
            Fleet::new(placer.context, placer.nodes.all.iter().filter_map(|it| it.node_type).chain(spot.clone()));
        if spot.clone().any(|it| fleet.is_too_large(it)) {
            let other = pack(&|it| !fleet.is_too_large(it));
            // A pod that fits only such a node gets it, and not an on-demand one.
            let on_demand = |(types, packed, bin_types): &(Vec<NodeType>, Packed, Vec<BinType>)| {
                let uncovered = packed.packing.nodes.iter().filter(|(at, _)| bin_types[*at].commitment.is_none());
                uncovered.filter(|(at, _)| !supply.is_spot(types[*at])).count()
            };
            if other.1.packing.unpacked <= best.1.packing.unpacked && on_demand(&other) <= on_demand(&best) {
                best = other;
            }
        }
    }
    let (node_types, Packed { pieces, packing, allowance }, bin_types) = best;
    placer.spread_allowance += allowance;

    let mut loads = packing.bins;
    for (node, (at, _)) in (placer.nodes.all.len()..).zip(&packing.nodes) {
        let BinType { commitment, warm, .. } = bin_types[*at];
        placer.discounted.extend(commitment.or(warm).map(|_| (node, warm)));
    }
    let planned: Vec<_> = packing.nodes.into_iter().map(|(bin_type, load)| (node_types[bin_type], load)).collect();
    let first_planned = loads.len();
    loads.extend(planned.iter().map(|(node_type, load)| (placer.add_planned_node(*node_type), load.clone())));
    let distributed = distribute(&loads, &pieces);
    for (at, ((node, _), mut copies)) in loads.iter().zip(distributed).enumerate() {
        if let Some((node_type, _)) = at.checked_sub(first_planned).map(|at| &planned[at]) {
            trim_for_min_values(placer, *node, *node_type, &mut copies);
        }
        copies.into_iter().flatten().for_each(|placement| placer.placements[*placement].node = Some(*node));
    }
}

/// Distributes each item's copies round-robin, so that one workload's pods are not all put on one node.
fn distribute<'c>(loads: &[(usize, Load)], pieces: &'c [Piece]) -> Vec<Vec<&'c [usize]>> {
    let mut recipients = vec![Vec::new(); pieces.len()];
    for (at, (_, load)) in loads.iter().enumerate() {
        load.iter().for_each(|(item, count)| recipients[*item].push((at, *count)));
    }
    let mut distributed = vec![Vec::new(); loads.len()];
    for (mut recipients, Piece { placements, width, .. }) in recipients.into_iter().zip(pieces) {
        let mut copies = placements.chunks(*width);
        while !recipients.is_empty() {
            recipients.retain_mut(|(at, count)| {
                distributed[*at].extend(copies.next());
                *count -= 1;
                *count > 0
            });
        }
    }
    distributed
}

/// Leaves pods for the next round until enough instance types fit the rest to meet the pool's `minValues`.
fn trim_for_min_values(placer: &mut Placer, node: usize, node_type: NodeType, copies: &mut Vec<&[usize]>) {
    if !placer.context.supply.targets[node_type.target].enforces_min_values() {
        return;
    }
    placer.quotas.refund(node);
    let needs_of = |placer: &mut Placer, copies: &[&[usize]]| {
        let load: Vec<Placement> = copies.iter().copied().flatten().map(|at| placer.placements[*at]).collect();
        placer.needs_of(node_type, &load)
    };
    let lengths: Vec<_> = (1..=copies.len()).collect();
    let kept = lengths.partition_point(|length| {
        let (size, feasible) = needs_of(placer, &copies[..*length]);
        placer.meets_min_values(feasible, node_type.target, &size)
    });
    copies.truncate(kept);
    if kept > 0 {
        let (size, feasible) = needs_of(placer, copies);
        placer.charge(node, node_type, feasible, &size);
    }
}
