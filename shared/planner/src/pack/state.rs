//! The packing problem in a layout that is fast to search, and the state of a partial packing.

use std::cell::Cell;

use super::bound::{Bound, Estimate};
use super::problem::{BinType, Cap, Caps, Item, Load, Packing, Problem};

/// What an item gains in urgency by being the largest, by having few bin types that take it, and by having required caps.
const LARGE: f64 = 0.03;
const CONFINED: f64 = 0.05;
const CAPPED: f64 = 0.1;

/// Four axes, which SIMD instructions handle at once. Amounts are whole numbers, and exact up to 2^53.
pub(super) type Lane = [f64; 4];

// The planner's innermost loops. They use no iterator adapters, which are inlined only under link-time optimisation.
#[inline]
pub(super) fn fits(size: &[Lane], room: &[Lane]) -> bool {
    let mut fits = true;
    for lane in 0..size.len() {
        let (a, b) = (&size[lane], &room[lane]);
        fits &= (a[0] <= b[0]) & (a[1] <= b[1]) & (a[2] <= b[2]) & (a[3] <= b[3]);
    }
    fits
}

#[inline]
pub(super) fn add(total: &mut [Lane], size: &[Lane], times: f64) {
    for lane in 0..total.len() {
        let (a, b) = (total[lane], &size[lane]);
        total[lane] = [a[0] + b[0] * times, a[1] + b[1] * times, a[2] + b[2] * times, a[3] + b[3] * times];
    }
}

#[inline]
pub(super) fn dot(left: &[Lane], right: &[Lane]) -> f64 {
    let mut sum = 0.0;
    for lane in 0..left.len() {
        let (a, b) = (&left[lane], &right[lane]);
        sum += (a[0] * b[0] + a[2] * b[2]) + (a[1] * b[1] + a[3] * b[3]);
    }
    sum
}

pub(super) fn copies_in(room: &[Lane], size: &[Lane]) -> f64 {
    let axes = room.as_flattened().iter().zip(size.as_flattened()).filter(|(_, size)| **size > 0.0);
    axes.map(|(room, size)| room / size).fold(f64::MAX, f64::min)
}

pub(super) fn lanes(amounts: &[i64]) -> impl Iterator<Item = Lane> {
    amounts.chunks(4).map(|chunk| std::array::from_fn(|axis| chunk.get(axis).map_or(0.0, |amount| *amount as f64)))
}

/// Subtracts `times` copies of a load from `remaining`, which must contain them.
pub(super) fn without(remaining: &Load, load: &Load, times: u32) -> Load {
    let mut taken = load.iter().peekable();
    let less = |(item, count): &(usize, u32)| {
        (*item, count - taken.next_if(|(each, _)| each == item).map_or(0, |(_, taken)| taken * times))
    };
    remaining.iter().map(less).filter(|(_, count)| *count > 0).collect()
}

/// `values` has one for each item.
pub(super) fn value_of(load: &Load, values: &[f64]) -> f64 {
    load.iter().map(|(item, count)| values[*item] * f64::from(*count)).sum()
}

/// Sorts a load, and adds up the counts of each item.
pub(super) fn normalize(load: &mut Load) {
    load.sort_unstable();
    load.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        earlier.1 += if is_same { later.1 } else { 0 };
        is_same
    });
}

/// The problem with items renumbered from the most valuable down, and bin types from the cheapest up.
pub(super) struct Table<'a> {
    pub items: Vec<&'a Item>,
    pub bin_types: Vec<&'a BinType>,
    pub costs: Vec<f64>,
    /// For each item, whether no ordinary bin type takes it, so that an exotic type may be bought.
    pub needs_exotic: Vec<bool>,
    /// A little above one for an item that is hard to place, and so should be placed early.
    pub urgency: Vec<f64>,
    /// On the cost of new nodes for all the items.
    pub lower_bound: f64,
    /// The number of lanes in a size or a room.
    pub width: usize,
    sizes: Vec<Lane>,
    /// The prices by which the items are ordered, and each item's value at those prices.
    ranking: (Vec<Lane>, Vec<f64>),
    rooms: Vec<Lane>,
    item_ids: Vec<usize>,
    bin_type_ids: Vec<usize>,
    quotas: &'a [i64],
    steps: Cell<u64>,
}

impl<'a> Table<'a> {
    pub fn new(problem: &Problem<'a>, costs: impl Iterator<Item = f64>) -> Self {
        let mut by_cost: Vec<_> = costs.enumerate().collect();
        by_cost.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (bin_type_ids, costs): (Vec<_>, Vec<_>) = by_cost.into_iter().unzip();
        let bin_types: Vec<_> = bin_type_ids.iter().map(|id| &problem.bin_types[*id]).collect();
        let mut table = Self {
            items: Vec::new(),
            rooms: bin_types.iter().flat_map(|bin_type| lanes(&bin_type.room)).collect(),
            bin_types,
            costs,
            needs_exotic: Vec::new(),
            urgency: Vec::new(),
            width: problem.items[0].size.len().div_ceil(4),
            lower_bound: 0.0,
            sizes: Vec::new(),
            ranking: Default::default(),
            item_ids: (0..problem.items.len()).collect(),
            bin_type_ids,
            quotas: problem.quotas,
            steps: Cell::new(0),
        };
        table.lay_out(problem.items);
        let Estimate { prices, cost, .. } =
            Bound::new(&table, 0..table.bin_types.len()).of(&table.size_of(&table.everything()));
        table.lower_bound = cost;
        let value: Vec<_> = (0..problem.items.len()).map(|item| dot(table.size(item), &prices)).collect();
        table.item_ids.sort_by(|a, b| value[*b].total_cmp(&value[*a]));
        table.lay_out(problem.items);
        table.ranking = (prices, table.item_ids.iter().map(|id| value[*id]).collect());

        let classes = problem.items.iter().map(|item| item.class + 1).max().unwrap_or_default();
        let choices: Vec<_> = (0..classes)
            .map(|class| table.bin_types.iter().filter(|bin_type| bin_type.classes.contains(class)).count())
            .collect();
        let (max_choices, max_value) =
            (table.bin_types.len().max(1) as f64, value[table.item_ids[0]].max(f64::MIN_POSITIVE));
        for (item, id) in table.items.iter().zip(&table.item_ids) {
            let is_ordinary = |bin_type: &&BinType| !bin_type.is_exotic && !bin_type.is_prepaid && bin_type.takes(item);
            table.needs_exotic.push(!table.bin_types.iter().rev().any(is_ordinary));
            let (size, confinement) = ((value[*id] / max_value).sqrt(), 1.0 - choices[item.class] as f64 / max_choices);
            let capped = f64::from(item.caps.as_slice().iter().any(Cap::is_required));
            table.urgency.push(1.0 + LARGE * size + CONFINED * confinement + CAPPED * capped);
        }
        table
    }

    fn lay_out(&mut self, items: &[&'a Item]) {
        self.items = self.item_ids.iter().map(|id| items[*id]).collect();
        self.sizes = self.items.iter().flat_map(|item| lanes(&item.size)).collect();
    }

    fn everything(&self) -> Load {
        self.items.iter().map(|item| item.count).enumerate().collect()
    }

    #[inline]
    pub fn size(&self, item: usize) -> &[Lane] {
        &self.sizes[item * self.width..][..self.width]
    }

    #[inline]
    pub fn room(&self, bin_type: usize) -> &[Lane] {
        &self.rooms[bin_type * self.width..][..self.width]
    }

    /// What the item's resources cost.
    pub fn value(&self, item: usize) -> f64 {
        self.ranking.1[item]
    }

    /// The items before the returned index are worth more than the room, and so cannot fit in it.
    pub fn first_that_may_fit(&self, room: &[Lane]) -> usize {
        let max = dot(room, &self.ranking.0) * (1.0 + 1e-9);
        self.ranking.1.partition_point(|value| *value > max)
    }

    pub fn size_of(&self, load: &[(usize, u32)]) -> Vec<Lane> {
        let mut size = vec![Lane::default(); self.width];
        load.iter().for_each(|(item, count)| add(&mut size, self.size(*item), f64::from(*count)));
        size
    }

    pub fn takes(&self, bin_type: usize, item: usize) -> bool {
        self.bin_types[bin_type].classes.contains(self.items[item].class) && fits(self.size(item), self.room(bin_type))
    }

    /// Whether the load's items can join a node that has these caps.
    pub fn can_join(&self, node_caps: &Caps, load: &[(usize, u32)]) -> bool {
        let mut node_caps = node_caps.clone();
        load.iter().all(|(item, count)| {
            let caps = &self.items[*item].caps;
            let has_room = node_caps.room_for(caps) >= *count;
            node_caps.add(caps, *count);
            has_room
        })
    }

    pub fn can_afford(&self, bin_type: usize, quotas: &[i64]) -> bool {
        self.bin_types[bin_type].charges.iter().all(|(quota, charge)| *charge <= quotas[*quota])
    }

    pub fn charge(&self, bin_type: usize, quotas: &mut [i64], times: i64) {
        self.bin_types[bin_type].charges.iter().for_each(|(quota, charge)| quotas[*quota] -= charge * times);
    }

    /// The cheapest bin type that fits the whole load.
    pub fn cheapest_for(&self, load: &[(usize, u32)], quotas: &[i64]) -> Option<usize> {
        let size = self.size_of(load);
        self.spend(load.len() + self.bin_types.len() / 4);
        let found = (0..self.bin_types.len()).find(|bin_type| {
            fits(&size, self.room(*bin_type))
                && load.iter().all(|(item, _)| self.bin_types[*bin_type].classes.contains(self.items[*item].class))
                && self.can_afford(*bin_type, quotas)
                && (!self.bin_types[*bin_type].is_exotic || load.iter().any(|(item, _)| self.needs_exotic[*item]))
        });
        found.filter(|_| self.can_join(&Caps::default(), load))
    }

    /// Counts effort. A step is roughly the work of examining one item.
    pub fn spend(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps as u64);
    }

    pub fn steps(&self) -> u64 {
        self.steps.get()
    }
}

#[derive(Clone)]
pub(super) struct State<'a> {
    pub table: &'a Table<'a>,
    pub left: Load,
    pub quotas: Vec<i64>,
    pub packing: Packing,
    pub cost: f64,
}

impl<'a> State<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self { table, left: table.everything(), quotas: table.quotas.to_vec(), packing: Packing::default(), cost: 0.0 }
    }

    /// How many copies of the load the remaining items can make.
    pub fn copies_of(&self, load: &Load) -> u32 {
        let left =
            |item: &usize| self.left.binary_search_by_key(item, |(each, _)| *each).map_or(0, |at| self.left[at].1);
        load.iter().map(|(item, count)| left(item) / count).min().unwrap_or_default()
    }

    pub fn put_in_bin(&mut self, bin: usize, load: Load) {
        if !load.is_empty() {
            self.left = without(&self.left, &load, 1);
            self.packing.bins.push((bin, load));
        }
    }

    /// Buys as many nodes as the items and the quotas allow, up to `max`, and returns how many.
    pub fn buy(&mut self, bin_type: usize, load: &Load, max: u32) -> u32 {
        let (max, mut bought) = (max.min(self.copies_of(load)), 0);
        while bought < max && self.table.can_afford(bin_type, &self.quotas) {
            self.table.charge(bin_type, &mut self.quotas, 1);
            self.cost += self.table.costs[bin_type];
            self.packing.nodes.push((bin_type, load.clone()));
            bought += 1;
        }
        if bought > 0 {
            self.left = without(&self.left, load, bought);
        }
        bought
    }

    pub fn unpacked(&self) -> u64 {
        self.left.iter().map(|(_, count)| u64::from(*count)).sum()
    }

    /// Packing more items counts before costing less.
    pub fn is_better_than(&self, other: &Self) -> bool {
        self.unpacked().cmp(&other.unpacked()).then(self.cost.total_cmp(&other.cost)).is_lt()
    }

    /// The packing, with items and bin types numbered as in the problem.
    pub fn into_packing(mut self) -> Packing {
        self.packing.cost = self.packing.nodes.iter().map(|(bin_type, _)| self.table.bin_types[*bin_type].cost).sum();
        self.packing.unpacked = self.unpacked();
        self.packing.nodes.iter_mut().for_each(|(bin_type, _)| *bin_type = self.table.bin_type_ids[*bin_type]);
        for (_, load) in self.packing.bins.iter_mut().chain(&mut self.packing.nodes) {
            load.iter_mut().for_each(|(item, _)| *item = self.table.item_ids[*item]);
            load.sort_unstable();
        }
        self.packing
    }
}
