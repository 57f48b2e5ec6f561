//! Hands the pods that a round has settled to the packer, and puts them on the nodes that it returns.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::{Placement, Placer};
use crate::dimensions::Vector;
use crate::pack::{self, Bin, Item, Load, Problem, Tally};
use crate::purchase;
use crate::reach::ReachId;
use crate::supply::Machine;
use crate::variety::is_varied;

/// Pods that go on one node together.
pub(super) struct Bundle {
    pub placements: Vec<usize>,
    pub size: Vector,
    pub marks: Tally,
    pub reach: ReachId,
}

/// Pods of one shape and level, bound for one cell.
struct Parcel {
    placements: Vec<usize>,
    berths: Option<Rc<FixedBitSet>>,
}

#[derive(Default)]
pub(super) struct Parcels {
    pub bundles: Vec<Bundle>,
    loose: BTreeMap<((usize, usize), ReachId), Parcel>,
}

/// The placements behind one of the packer's items, `width` of them to each copy.
struct Contents {
    placements: Vec<usize>,
    width: usize,
}

impl Parcels {
    pub fn add(
        &mut self,
        level: (usize, usize),
        reach: ReachId,
        berths: Option<Rc<FixedBitSet>>,
        placements: Range<usize>,
    ) {
        self.loose
            .entry((level, reach))
            .or_insert(Parcel { placements: Vec::new(), berths })
            .placements
            .extend(placements);
    }

    pub fn pack(self, placer: &mut Placer) {
        let (items, contents, reaches) = self.into_items(placer);
        if items.is_empty() {
            return;
        }
        let reaches: Vec<_> = reaches.iter().map(|reach| &placer.cells.reaches[*reach]).collect();
        let (machines, offers) = purchase::worth_buying(placer.scene.supply, &placer.allowance, &reaches, &items);
        let open = placer.berths.all.iter().enumerate();
        let bins = open.filter_map(|(id, berth)| Some(Bin { id, room: berth.room.as_ref()?, tally: &berth.tally }));
        let packing = pack::pack(&Problem {
            items: &items,
            offers: &offers,
            bins: &bins.collect::<Vec<_>>(),
            accounts: &placer.allowance.left,
        });

        let mut loads = packing.bins;
        let planned: Vec<_> = packing.nodes.into_iter().map(|(offer, load)| (machines[offer], load)).collect();
        let first_planned = loads.len();
        loads.extend(planned.iter().map(|(machine, load)| (placer.add_planned_node(*machine), load.clone())));
        let dealt = deal(&loads, &contents);
        for (at, ((berth, _), mut copies)) in loads.iter().zip(dealt).enumerate() {
            if let Some((machine, _)) = at.checked_sub(first_planned).map(|at| &planned[at]) {
                trim_for_variety(placer, *berth, *machine, &mut copies);
            }
            copies.into_iter().flatten().for_each(|placement| placer.placements[*placement].berth = Some(*berth));
        }
    }

    /// Parcels that the packer could not tell apart become one item. An item's class is its place among the reaches.
    fn into_items(self, placer: &Placer) -> (Vec<Item>, Vec<Contents>, Vec<ReachId>) {
        let (mut items, mut contents, mut reaches) = (Vec::<Item>::new(), Vec::<Contents>::new(), Vec::new());
        let mut classes = HashMap::new();
        let mut class_of = |reach: ReachId| {
            *classes.entry(reach).or_insert_with(|| {
                reaches.push(reach);
                reaches.len() - 1
            })
        };
        let mut known = HashMap::new();
        for (((shape, level), reach), Parcel { placements, berths }) in self.loose {
            let (size, marks) = (&placer.scene.shapes[shape].size, &placer.profiles[shape].levels[level].marks);
            let bins = berths.filter(|berths| !berths.is_clear());
            let at = *known.entry((size, marks, reach, bins.as_ref().map(Rc::as_ptr))).or_insert_with(|| {
                items.push(Item {
                    size: size.clone(),
                    count: 0,
                    marks: (**marks).clone(),
                    class: class_of(reach),
                    bins,
                });
                contents.push(Contents { placements: Vec::new(), width: 1 });
                items.len() - 1
            });
            items[at].count += placements.len() as u32;
            contents[at].placements.extend(placements);
        }
        for Bundle { placements, size, marks, reach } in self.bundles {
            items.push(Item { size, count: 1, marks, class: class_of(reach), bins: None });
            contents.push(Contents { width: placements.len(), placements });
        }
        (items, contents, reaches)
    }
}

/// Deals each item's copies out in turn, so that one workload's pods are not all put on one node.
fn deal<'c>(loads: &[(usize, Load)], contents: &'c [Contents]) -> Vec<Vec<&'c [usize]>> {
    let mut takers = vec![Vec::new(); contents.len()];
    for (at, (_, load)) in loads.iter().enumerate() {
        load.iter().for_each(|(item, count)| takers[*item].push((at, *count)));
    }
    let mut dealt = vec![Vec::new(); loads.len()];
    for (mut takers, Contents { placements, width }) in takers.into_iter().zip(contents) {
        let mut copies = placements.chunks(*width);
        while !takers.is_empty() {
            takers.retain_mut(|(at, count)| {
                dealt[*at].extend(copies.next());
                *count -= 1;
                *count > 0
            });
        }
    }
    dealt
}

/// Leaves pods for the next round until enough instance types hold the rest to meet the pool's `minValues`.
fn trim_for_variety(placer: &mut Placer, berth: usize, machine: Machine, copies: &mut Vec<&[usize]>) {
    let scene = placer.scene;
    if !scene.supply.sites[machine.site].needs_variety() {
        return;
    }
    placer.allowance.refund(berth);
    let needs_of = |placer: &mut Placer, copies: &[&[usize]]| {
        let load: Vec<Placement> = copies.iter().copied().flatten().map(|at| placer.placements[*at]).collect();
        placer.needs_of(machine, &load)
    };
    let lengths: Vec<_> = (1..=copies.len()).collect();
    let kept = lengths.partition_point(|length| {
        let (size, reach) = needs_of(placer, &copies[..*length]);
        is_varied(scene.supply, &placer.allowance, &placer.cells.reaches[reach], machine.site, &size)
    });
    copies.truncate(kept);
    if kept > 0 {
        let (size, reach) = needs_of(placer, copies);
        placer.charge(berth, machine, reach, &size);
    }
}
