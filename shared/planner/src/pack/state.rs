//! The problem laid out for speed, and a packing under way.

use std::cell::Cell;

use super::bound::Bound;
use super::{Item, Load, Offer, Packing, Problem, Tally};

/// What an item gains in urgency by being the largest, by having few offers that take it, and by having marks.
const LARGE: f64 = 0.03;
const CONFINED: f64 = 0.05;
const MARKED: f64 = 0.1;

/// Four axes, which the processor handles at once. Amounts are whole numbers, and exact up to 2^53.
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

/// What is left of `stock` without `times` of a load that it has.
pub(super) fn without(stock: &Load, load: &Load, times: u32) -> Load {
    let mut taken = load.iter().peekable();
    let less = |(item, count): &(usize, u32)| {
        (*item, count - taken.next_if(|(each, _)| each == item).map_or(0, |(_, taken)| taken * times))
    };
    stock.iter().map(less).filter(|(_, count)| *count > 0).collect()
}

/// Sorts a load, and adds up the counts of each item.
pub(super) fn tidy(load: &mut Load) {
    load.sort_unstable();
    load.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        earlier.1 += if is_same { later.1 } else { 0 };
        is_same
    });
}

/// Items are renumbered from the most valuable down, and offers from the cheapest up.
pub(super) struct Table<'a> {
    pub items: Vec<&'a Item>,
    pub offers: Vec<&'a Offer>,
    pub costs: Vec<f64>,
    /// Whether an exotic offer may be bought for the item.
    pub is_anchor: Vec<bool>,
    /// A little above one for an item that is hard to place, and so should be placed early.
    pub urgency: Vec<f64>,
    /// Lanes to a size or a room.
    pub width: usize,
    sizes: Vec<Lane>,
    /// The prices by which the items are ordered, and each item's worth at them.
    ranking: (Vec<Lane>, Vec<f64>),
    rooms: Vec<Lane>,
    item_ids: Vec<usize>,
    offer_ids: Vec<usize>,
    accounts: &'a [i64],
    steps: Cell<u64>,
}

impl<'a> Table<'a> {
    pub fn new(problem: &Problem<'a>, costs: impl Iterator<Item = f64>) -> Self {
        let mut by_cost: Vec<_> = costs.enumerate().collect();
        by_cost.sort_by(|a, b| a.1.total_cmp(&b.1));
        let (offer_ids, costs): (Vec<_>, Vec<_>) = by_cost.into_iter().unzip();
        let offers: Vec<_> = offer_ids.iter().map(|id| &problem.offers[*id]).collect();
        let mut table = Self {
            items: Vec::new(),
            rooms: offers.iter().flat_map(|offer| lanes(&offer.room)).collect(),
            offers,
            costs,
            is_anchor: Vec::new(),
            urgency: Vec::new(),
            width: problem.items[0].size.len().div_ceil(4),
            sizes: Vec::new(),
            ranking: Default::default(),
            item_ids: (0..problem.items.len()).collect(),
            offer_ids,
            accounts: problem.accounts,
            steps: Cell::new(0),
        };
        table.lay_out(problem.items);
        let prices = Bound::new(&table, 0..table.offers.len()).of(&table.size_of(&table.everything())).prices;
        let worth: Vec<_> = (0..problem.items.len()).map(|item| dot(table.size(item), &prices)).collect();
        table.item_ids.sort_by(|a, b| worth[*b].total_cmp(&worth[*a]));
        table.lay_out(problem.items);
        table.ranking = (prices, table.item_ids.iter().map(|id| worth[*id]).collect());

        let classes = problem.items.iter().map(|item| item.class + 1).max().unwrap_or_default();
        let choices: Vec<_> = (0..classes)
            .map(|class| table.offers.iter().filter(|offer| offer.classes.contains(class)).count())
            .collect();
        let (most_choices, most_worth) =
            (table.offers.len().max(1) as f64, worth[table.item_ids[0]].max(f64::MIN_POSITIVE));
        for (item, id) in table.items.iter().zip(&table.item_ids) {
            let is_ordinary = |offer: &&Offer| !offer.is_exotic && !offer.is_prepaid && offer.takes(item);
            table.is_anchor.push(!table.offers.iter().rev().any(is_ordinary));
            let (size, confinement) =
                ((worth[*id] / most_worth).sqrt(), 1.0 - choices[item.class] as f64 / most_choices);
            let marked = f64::from(!item.marks.is_empty());
            table.urgency.push(1.0 + LARGE * size + CONFINED * confinement + MARKED * marked);
        }
        table
    }

    fn lay_out(&mut self, items: &'a [Item]) {
        self.items = self.item_ids.iter().map(|id| &items[*id]).collect();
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
    pub fn room(&self, offer: usize) -> &[Lane] {
        &self.rooms[offer * self.width..][..self.width]
    }

    /// The items before this one are worth more than the room, and so do not fit in it.
    pub fn first_that_may_fit(&self, room: &[Lane]) -> usize {
        let most = dot(room, &self.ranking.0) * (1.0 + 1e-9);
        self.ranking.1.partition_point(|worth| *worth > most)
    }

    pub fn size_of(&self, load: &[(usize, u32)]) -> Vec<Lane> {
        let mut size = vec![Lane::default(); self.width];
        load.iter().for_each(|(item, count)| add(&mut size, self.size(*item), f64::from(*count)));
        size
    }

    pub fn takes(&self, offer: usize, item: usize) -> bool {
        self.offers[offer].classes.contains(self.items[item].class) && fits(self.size(item), self.room(offer))
    }

    /// Whether the marks of the load's items let them join the tally.
    pub fn can_join(&self, tally: &Tally, load: &[(usize, u32)]) -> bool {
        let mut tally = tally.clone();
        load.iter().all(|(item, count)| {
            let marks = &self.items[*item].marks;
            let has_room = tally.room_for(marks) >= *count;
            tally.add(marks, *count);
            has_room
        })
    }

    pub fn can_afford(&self, offer: usize, accounts: &[i64]) -> bool {
        self.offers[offer].charges.iter().all(|(account, charge)| *charge <= accounts[*account])
    }

    pub fn charge(&self, offer: usize, accounts: &mut [i64], times: i64) {
        self.offers[offer].charges.iter().for_each(|(account, charge)| accounts[*account] -= charge * times);
    }

    /// The cheapest offer that holds the whole load.
    pub fn cheapest_for(&self, load: &[(usize, u32)], accounts: &[i64]) -> Option<usize> {
        let size = self.size_of(load);
        self.spend(load.len() + self.offers.len() / 4);
        let found = (0..self.offers.len()).find(|offer| {
            fits(&size, self.room(*offer))
                && load.iter().all(|(item, _)| self.offers[*offer].classes.contains(self.items[*item].class))
                && self.can_afford(*offer, accounts)
                && (!self.offers[*offer].is_exotic || load.iter().any(|(item, _)| self.is_anchor[*item]))
        });
        found.filter(|_| self.can_join(&Tally::default(), load))
    }

    /// A step is about one look at one item.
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
    pub accounts: Vec<i64>,
    pub packing: Packing,
    pub cost: f64,
}

impl<'a> State<'a> {
    pub fn new(table: &'a Table) -> Self {
        Self {
            table,
            left: table.everything(),
            accounts: table.accounts.to_vec(),
            packing: Packing::default(),
            cost: 0.0,
        }
    }

    /// How many times over what is left holds the load.
    pub fn copies_of(&self, load: &Load) -> u32 {
        let left =
            |item: &usize| self.left.binary_search_by_key(item, |(each, _)| *each).map_or(0, |at| self.left[at].1);
        load.iter().map(|(item, count)| left(item) / count).min().unwrap_or_default()
    }

    pub fn stow(&mut self, bin: usize, load: Load) {
        if !load.is_empty() {
            self.left = without(&self.left, &load, 1);
            self.packing.bins.push((bin, load));
        }
    }

    /// Buys as many as the items and the accounts allow, up to `most`, and tells how many.
    pub fn buy(&mut self, offer: usize, load: &Load, most: u32) -> u32 {
        let (most, mut bought) = (most.min(self.copies_of(load)), 0);
        while bought < most && self.table.can_afford(offer, &self.accounts) {
            self.table.charge(offer, &mut self.accounts, 1);
            self.cost += self.table.costs[offer];
            self.packing.nodes.push((offer, load.clone()));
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

    /// In the problem's own numbering.
    pub fn into_packing(mut self) -> Packing {
        self.packing.nodes.iter_mut().for_each(|(offer, _)| *offer = self.table.offer_ids[*offer]);
        for (_, load) in self.packing.bins.iter_mut().chain(&mut self.packing.nodes) {
            load.iter_mut().for_each(|(item, _)| *item = self.table.item_ids[*item]);
            load.sort_unstable();
        }
        self.packing
    }
}
