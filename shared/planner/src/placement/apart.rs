//! Packs with a cap on each workload's replicas for each node, unless that costs too much or leaves pods without a node.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::iter::{once, successors};
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::Placer;
use super::packing::Piece;
use super::replicas::Layout;
use crate::cluster_state::Purpose;
use crate::dimensions::fits;
use crate::pack::{self, Bin, BinType, Cap, Caps, Packing, Problem};
use crate::supply::NodeType;

/// The share of a plan's cost that is paid to keep replicas apart, unless their pool is strict.
const MAX_PREMIUM: f64 = 0.05;
/// If parting every set costs more, so many packings part ever fewer of them.
const MAX_RETRIES: usize = 3;

pub(super) struct Packed {
    /// The items that the packing refers to.
    pub pieces: Vec<Piece>,
    pub packing: Packing,
    /// What is left of the premium, in dollars an hour.
    pub allowance: f64,
}

pub(super) fn pack(
    placer: &Placer,
    pieces: &[Piece],
    node_types: &[NodeType],
    bin_types: &[BinType],
    quotas: &[i64],
    layout: &Layout,
) -> Packed {
    let buys_spot = |it: &Packing| it.nodes.iter().any(|(at, _)| placer.context.supply.is_spot(node_types[*at]));
    let packer = Packer { placer, pieces, bin_types, quotas, layout };
    let all = packer.sets_to_part();
    let strict: FixedBitSet = all.ones().filter(|set| placer.replicas.sets[*set].is_strict).collect();

    let mut best = packer.pack(&all);
    // The premium is a share of what the nodes are worth, however little the commitments leave to pay.
    let covered: f64 = best.packing.nodes.iter().map(|(at, _)| bin_types[*at].covered).sum();
    let budget = |base: f64| (1.0 + MAX_PREMIUM) * base + MAX_PREMIUM * covered;
    let is_affordable = |cost: f64, base: f64| cost <= budget(base);
    let mut base = best.packing.cost;
    if strict.count_ones(..) < all.count_ones(..) {
        base = best.packing.lower_bound;
        // The bound saves a second packing, but understates what is left to pay for a second zone.
        if !is_affordable(best.packing.cost, base) || buys_spot(&best.packing) {
            let other = packer.pack(&strict);
            base = other.packing.cost;
            let is_acceptable = |it: &Packed| match it.packing.unpacked.cmp(&other.packing.unpacked) {
                Ordering::Equal => is_affordable(it.packing.cost, base),
                order => order.is_lt(),
            };
            let fewer = successors(Some(all), |sets| packer.fewer(sets)).skip(1).take(MAX_RETRIES);
            best = once(best).chain(fewer.map(|sets| packer.pack(&sets))).find(is_acceptable).unwrap_or(other);
        }
    }
    if best.packing.unpacked > 0 && !strict.is_clear() {
        let other = packer.pack(&FixedBitSet::new());
        best = if other.packing.unpacked < best.packing.unpacked { other } else { best };
    }
    // A move must not spend its saving.
    if placer.context.cluster.purpose != Purpose::Move {
        best.allowance = (budget(base) - best.packing.cost).max(0.0);
    }
    best
}

struct Packer<'p, 'a> {
    placer: &'p Placer<'a>,
    pieces: &'p [Piece],
    bin_types: &'p [BinType],
    quotas: &'p [i64],
    layout: &'p Layout,
}

impl Packer<'_, '_> {
    /// A pod that waits for a node takes the room that a host has, whatever the plan says.
    fn is_capped(&self, node: usize) -> bool {
        let cluster = self.placer.context.cluster;
        cluster.purpose == Purpose::Move || node >= cluster.hosts.len()
    }

    /// A piece's placements by their replica set. Pods that must share a node are left as they are.
    fn by_set(&self, piece: &Piece) -> BTreeMap<Option<usize>, Vec<usize>> {
        let set_of =
            |at: &usize| self.placer.replicas.set_of(self.placer.placements[*at].pod).filter(|_| piece.width == 1);
        let mut sets: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for run in piece.placements.chunk_by(|a, b| set_of(a) == set_of(b)) {
            sets.entry(set_of(&run[0])).or_default().extend(run);
        }
        sets
    }

    /// The sets that the packer could otherwise crowd together. Each becomes an item of its own, which takes time.
    fn sets_to_part(&self) -> FixedBitSet {
        let Placer { replicas, placements, context, .. } = self.placer;
        let mut found = FixedBitSet::with_capacity(replicas.sets.len());
        for piece @ Piece { item, .. } in self.pieces {
            for (id, own) in self.by_set(piece).into_iter().filter_map(|(set, own)| Some((set?, own))) {
                let set = &replicas.sets[id];
                // The rest of such a set is in other zones.
                let is_spread = context.shapes[placements[own[0]].shape].needs.is_spread_over_domains();
                let together = if is_spread { own.len() as u32 } else { set.waiting };
                let present = self.layout[id]
                    .iter()
                    .filter(|(node, _)| self.is_capped(**node))
                    .map(|(_, count)| count)
                    .max()
                    .filter(|_| item.bins.is_some());
                let too_many: Vec<_> = item.size.iter().map(|it| it.saturating_mul((set.limit + 1).into())).collect();
                let can_crowd = together.min(Caps::default().room_for(&item.caps)) + present.unwrap_or(&0) > set.limit
                    && (item.bins.is_some() || self.bin_types.iter().rev().any(|it| fits(&too_many, &it.room)));
                if can_crowd || (set.needs_two_zones && item.bins.is_some()) {
                    found.insert(id);
                }
            }
        }
        found
    }

    /// Leaves out the sets of large pods, which cost the most to part, or half of the sets if their pods are alike.
    /// `None` once only strict sets would be left.
    fn fewer(&self, sets: &FixedBitSet) -> Option<FixedBitSet> {
        let all = &self.placer.replicas.sets;
        let (strict, mut optional): (Vec<_>, Vec<_>) = sets.ones().partition(|set| all[*set].is_strict);
        optional.sort_by(|a, b| all[*a].pod_cpus.total_cmp(&all[*b].pod_cpus));
        let largest = all[*optional.last()?].pod_cpus;
        let small = optional.partition_point(|set| all[*set].pod_cpus < largest / 2.0);
        optional.truncate(if small > 0 { small } else { optional.len() / 2 });
        (!optional.is_empty()).then(|| strict.into_iter().chain(optional).collect())
    }

    fn pack(&self, sets: &FixedBitSet) -> Packed {
        let mut has_second_zone = FixedBitSet::with_capacity(sets.len());
        let pieces: Vec<_> = self.pieces.iter().flat_map(|it| self.parted(it, sets, &mut has_second_zone)).collect();
        let mut usable = FixedBitSet::new();
        pieces.iter().filter_map(|piece| piece.item.bins.as_ref()).for_each(|bins| usable.union_with(bins));
        let nodes = &self.placer.nodes.all;
        let mut caps: BTreeMap<_, _> = usable.ones().map(|node| (node, nodes[node].node_caps.clone())).collect();
        caps.iter_mut().for_each(|(node, caps)| caps.waives_optional = !self.is_capped(*node));
        for set in sets.ones() {
            for (node, count) in &self.layout[set] {
                caps.entry(*node)
                    .and_modify(|it| it.insert(Cap { key: Caps::optional_key(set), count: *count, limit: u32::MAX }));
            }
        }
        let bins =
            caps.iter().filter_map(|(id, node_caps)| Some(Bin { id: *id, room: nodes[*id].room.as_ref()?, node_caps }));
        let packing = pack::pack(&Problem {
            items: &pieces.iter().map(|piece| &piece.item).collect::<Vec<_>>(),
            bin_types: self.bin_types,
            bins: &bins.collect::<Vec<_>>(),
            quotas: self.quotas,
        });
        Packed { pieces, packing, allowance: 0.0 }
    }

    /// Gives each of these sets its own piece, with its cap.
    fn parted(&self, piece: &Piece, sets: &FixedBitSet, has_second_zone: &mut FixedBitSet) -> Vec<Piece> {
        if sets.is_clear() || piece.width > 1 {
            return vec![piece.clone()];
        }
        let with = |placements: Vec<usize>| {
            let mut part = Piece { item: piece.item.clone(), placements, ..*piece };
            part.item.count = part.placements.len() as u32;
            part
        };
        let (mut parts, mut rest) = (Vec::new(), Vec::new());
        for (set, mut placements) in self.by_set(piece) {
            let Some(set) = set.filter(|set| sets.contains(*set)) else {
                rest.append(&mut placements);
                continue;
            };
            let first = parts.len();
            if let Some(bins) = piece.item.bins.as_ref().filter(|_| !has_second_zone.put(set)) {
                for (bins, placement) in
                    self.bins_in_two_zones(set, bins).into_iter().zip(std::iter::from_fn(|| placements.pop()))
                {
                    parts.push_mut(with(vec![placement])).item.bins = Some(Rc::new(bins));
                }
            }
            parts.extend((!placements.is_empty()).then(|| with(placements)));
            let cap = Cap { key: Caps::optional_key(set), count: 1, limit: self.placer.replicas.sets[set].limit };
            parts[first..].iter_mut().for_each(|part| part.item.caps.insert(cap));
        }
        parts.extend((!rest.is_empty()).then(|| with(rest)));
        parts
    }

    /// For each pod that a moved set needs to keep two zones, the existing nodes that would do. A new node will do too,
    /// since its zone is chosen later.
    fn bins_in_two_zones(&self, set: usize, bins: &FixedBitSet) -> Vec<FixedBitSet> {
        let (before, staying) = (&self.placer.replicas.sets[set].zones_before, self.placer.zones_of(&self.layout[set]));
        let is_needed = self.placer.replicas.sets[set].needs_two_zones && before.len() > 1 && staying.len() < 2;
        let Some(zone) = staying.first().or(before.first()).filter(|_| is_needed) else { return Vec::new() };
        let (inside, outside): (Vec<_>, Vec<_>) =
            bins.ones().partition(|node| self.placer.zone_of(*node) == Some(zone));
        [outside].into_iter().chain(staying.is_empty().then_some(inside)).map(FixedBitSet::from_iter).collect()
    }
}
