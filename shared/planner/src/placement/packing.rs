//! Hands a round's pods to the packer as items, and places the pods on the nodes that the packer returns.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;

use super::{Placement, Placer};
use crate::dimensions::Vector;
use crate::node_types::TypeSetId;
use crate::pack::{self, Bin, Caps, Item, Load, Problem};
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

/// The placements behind one of the packer's items. Each copy of the item stands for `width` placements.
struct Contents {
    placements: Vec<usize>,
    width: usize,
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
        let (items, contents, type_sets) = self.into_items(placer);
        if items.is_empty() {
            return;
        }
        let type_sets: Vec<_> = type_sets.iter().map(|id| &placer.partitions.type_sets[*id]).collect();
        let (node_types, bin_types) = selection::undominated(placer.context.supply, &placer.quotas, &type_sets, &items);
        let open = placer.nodes.all.iter().enumerate();
        let bins =
            open.filter_map(|(id, node)| Some(Bin { id, room: node.room.as_ref()?, node_caps: &node.node_caps }));
        let packing = pack::pack(&Problem {
            items: &items,
            bin_types: &bin_types,
            bins: &bins.collect::<Vec<_>>(),
            quotas: &placer.quotas.left,
        });

        let mut loads = packing.bins;
        let planned: Vec<_> = packing.nodes.into_iter().map(|(bin_type, load)| (node_types[bin_type], load)).collect();
        let first_planned = loads.len();
        loads.extend(planned.iter().map(|(node_type, load)| (placer.add_planned_node(*node_type), load.clone())));
        let distributed = distribute(&loads, &contents);
        for (at, ((node, _), mut copies)) in loads.iter().zip(distributed).enumerate() {
            if let Some((node_type, _)) = at.checked_sub(first_planned).map(|at| &planned[at]) {
                trim_for_min_values(placer, *node, *node_type, &mut copies);
            }
            copies.into_iter().flatten().for_each(|placement| placer.placements[*placement].node = Some(*node));
        }
    }

    /// Groups that the packer could not tell apart become one item. An item's class is an index into the returned sets
    /// of node types.
    fn into_items(self, placer: &Placer) -> (Vec<Item>, Vec<Contents>, IndexSet<TypeSetId>) {
        let (mut items, mut contents, mut type_sets) = (Vec::<Item>::new(), Vec::<Contents>::new(), IndexSet::new());
        let mut class_of = |feasible| type_sets.insert_full(feasible).0;
        let mut known = HashMap::new();
        for (((shape, relaxation), feasible), PodGroup { placements, nodes }) in self.groups {
            let (size, caps) =
                (&placer.context.shapes[shape].size, &placer.constraints[shape].relaxations[relaxation].caps);
            let bins = nodes.filter(|nodes| !nodes.is_clear());
            let at = *known.entry((size, caps, feasible, bins.as_ref().map(Rc::as_ptr))).or_insert_with(|| {
                let class = class_of(feasible);
                items.push(Item { size: size.clone(), count: 0, caps: (**caps).clone(), class, bins });
                contents.push(Contents { placements: Vec::new(), width: 1 });
                items.len() - 1
            });
            items[at].count += placements.len() as u32;
            contents[at].placements.extend(placements);
        }
        for Bundle { placements, size, caps, feasible } in self.bundles {
            items.push(Item { size, count: 1, caps, class: class_of(feasible), bins: None });
            contents.push(Contents { width: placements.len(), placements });
        }
        (items, contents, type_sets)
    }
}

/// Distributes each item's copies round-robin, so that one workload's pods are not all put on one node.
fn distribute<'c>(loads: &[(usize, Load)], contents: &'c [Contents]) -> Vec<Vec<&'c [usize]>> {
    let mut recipients = vec![Vec::new(); contents.len()];
    for (at, (_, load)) in loads.iter().enumerate() {
        load.iter().for_each(|(item, count)| recipients[*item].push((at, *count)));
    }
    let mut distributed = vec![Vec::new(); loads.len()];
    for (mut recipients, Contents { placements, width }) in recipients.into_iter().zip(contents) {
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
