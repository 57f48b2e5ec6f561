//! Fills one node with as much worth as it will hold.

use super::state::{Lane, Table, add, copies_in, dot, fits, lanes, tidy};
use super::{Bin, Load, Tally};

/// Each step chooses among this many of the largest items that still fit.
const WINDOW: usize = 32;
/// How many of the last items to go in are taken out again, one at a time, to see if others would do better.
const SWAPS: usize = 3;
/// One step takes at most this part of the room that is left, so that later steps can mend the balance.
const STRIDE: f64 = 1.0 / 3.0;
/// A resource that is plentiful overall still runs out on one node, so it weighs this share of the node's worth.
const LEAST_WEIGHT: f64 = 0.02;

/// An item on offer to a node.
#[derive(Clone, Copy)]
struct Lot {
    item: usize,
    left: u32,
    worth: f64,
}

pub(super) struct Filler<'a> {
    pub table: &'a Table<'a>,
    pub stock: &'a Load,
    /// Of a unit of each resource.
    pub prices: &'a [Lane],
    /// By item. Without them, an item is worth the resources that it takes, and a little more where it is urgent.
    pub worths: Option<&'a [f64]>,
}

/// A node as it fills.
#[derive(Clone)]
struct Node {
    room: Vec<Lane>,
    tally: Tally,
    load: Load,
    worth: f64,
}

impl Filler<'_> {
    #[inline]
    fn worth(&self, item: usize) -> f64 {
        let by_price = || (dot(self.table.size(item), self.prices) + f64::EPSILON) * self.table.urgency[item];
        self.worths.map_or_else(by_price, |worths| worths[item])
    }

    pub fn fill_bin(&self, bin: &Bin) -> Load {
        let room: Vec<_> = lanes(bin.room).collect();
        self.fill(&room, bin.tally, &[], |item| self.table.items[item].may_go_in(bin))
    }

    /// Begins with one of each of `first` that fits.
    pub fn fill_offer(&self, at: usize, first: &[usize]) -> Load {
        let (table, offer) = (self.table, self.table.offers[at]);
        let takes = |item: usize| offer.classes.contains(table.items[item].class);
        let is_anchored = |load: &Load| !offer.is_exotic || load.iter().any(|(item, _)| table.is_anchor[*item]);
        let is_anchor = |item: &usize| table.is_anchor[*item] && table.takes(at, *item);
        let anchor = offer.is_exotic.then(|| self.stock.iter().map(|(item, _)| *item).find(is_anchor));
        if anchor == Some(None) {
            return Load::new();
        }
        let load = self.fill(table.room(at), &Tally::default(), first, takes);
        if is_anchored(&load) {
            return load;
        }
        let anchored = self.fill(table.room(at), &Tally::default(), anchor.flatten().as_slice(), takes);
        if is_anchored(&anchored) { anchored } else { Load::new() }
    }

    fn fill(&self, room: &[Lane], tally: &Tally, first: &[usize], takes: impl Fn(usize) -> bool) -> Load {
        let table = self.table;
        table.spend(self.stock.len() + 16);
        let mut lots = Vec::with_capacity(self.stock.len());
        for &(item, left) in self.stock {
            let worth = if fits(table.size(item), room) && takes(item) { self.worth(item) } else { 0.0 };
            if worth > 0.0 {
                lots.push(Lot { item, left, worth });
            }
        }
        let mut node = Node { room: room.to_vec(), tally: tally.clone(), load: Load::new(), worth: 0.0 };
        for at in
            first.iter().filter_map(|item| lots.binary_search_by_key(item, |lot| lot.item).ok()).collect::<Vec<_>>()
        {
            if lots[at].left > 0
                && fits(table.size(lots[at].item), &node.room)
                && node.tally.room_for(&table.items[lots[at].item].marks) > 0
            {
                self.put(&mut node, &mut lots[at], 1);
            }
        }
        let (kept, start) = (node.load.len(), node.tally.clone());
        let floor = LEAST_WEIGHT * dot(self.prices, room).max(f64::MIN_POSITIVE);
        let weights: Vec<Lane> = (0..table.width)
            .map(|lane| std::array::from_fn(|at| self.prices[lane][at] * room[lane][at] + floor))
            .collect();
        let mut taken = Load::new();
        self.top_up(&mut node, &lots, &weights, None, &mut taken);
        taken.iter().for_each(|(at, count)| lots[*at].left -= count);

        let mut node = self.swap(node, &mut lots, &weights, (kept, &start));
        tidy(&mut node.load);
        node.load
    }

    /// `kept` is how many of the first entries in the load must stay, and the tally with just those.
    fn swap(&self, mut node: Node, lots: &mut [Lot], weights: &[Lane], (kept, start): (usize, &Tally)) -> Node {
        let (table, mut taken) = (self.table, Load::new());
        let mut tried = Vec::new();
        while tried.len() < SWAPS {
            let Some(out) = (kept..node.load.len()).rev().find(|at| !tried.contains(&node.load[*at].0)) else { break };
            let item = node.load[out].0;
            tried.push(item);
            let mut other = node.clone();
            other.load[out].1 -= 1;
            other.load.retain(|(_, count)| *count > 0);
            add(&mut other.room, table.size(item), 1.0);
            other.worth -= self.worth(item);
            if !table.items[item].marks.is_empty() {
                other.tally.clone_from(start);
                other.load[kept..].iter().for_each(|(item, count)| other.tally.add(&table.items[*item].marks, *count));
            }
            self.top_up(&mut other, lots, weights, Some(item), &mut taken);
            if other.worth > node.worth * (1.0 + 1e-9) {
                taken.iter().for_each(|(at, count)| lots[*at].left -= count);
                lots.iter_mut().filter(|lot| lot.item == item).for_each(|lot| lot.left += 1);
                node = other;
            }
        }
        node
    }

    fn put(&self, node: &mut Node, lot: &mut Lot, count: u32) {
        add(&mut node.room, self.table.size(lot.item), -f64::from(count));
        node.tally.add(&self.table.items[lot.item].marks, count);
        node.worth += lot.worth * f64::from(count);
        node.load.push((lot.item, count));
        lot.left -= count;
    }

    /// Adds items until none fits, and lists the lots that they came from in `taken`.
    fn top_up(&self, node: &mut Node, lots: &[Lot], weights: &[Lane], barred: Option<usize>, taken: &mut Load) {
        let table = self.table;
        taken.clear();
        let mut next = 0;
        // Worths that do not follow size can make any item the best.
        let width = if self.worths.is_some() { lots.len() } else { WINDOW.min(lots.len()) };
        let mut window: Vec<(usize, Lot)> = Vec::with_capacity(width);
        let mut scarcity = weights.to_vec();
        table.spend(lots.len() + 8);
        loop {
            let fits = |(_, lot): &(usize, Lot)| {
                lot.left > 0
                    && fits(table.size(lot.item), &node.room)
                    && node.tally.room_for(&table.items[lot.item].marks) > 0
            };
            window.retain(fits);
            if window.len() < width && lots.len() - next > WINDOW {
                let first = table.first_that_may_fit(&node.room);
                next += lots[next..].partition_point(|lot| lot.item < first);
            }
            while window.len() < width && next < lots.len() {
                let entry = (next, lots[next]);
                if fits(&entry) && Some(entry.1.item) != barred {
                    window.push(entry);
                }
                next += 1;
            }
            table.spend(window.len() + 4);
            // The less is left of a resource, the more an item pays for it, which keeps the node in balance.
            for ((scarcity, weight), room) in scarcity.iter_mut().zip(weights).zip(&node.room) {
                *scarcity = std::array::from_fn(|at| weight[at] / room[at].max(1.0));
            }
            let merits = window.iter().map(|(_, lot)| lot.worth / dot(table.size(lot.item), &scarcity)).enumerate();
            let Some((best, _)) = merits.reduce(|best, next| if next.1 > best.1 { next } else { best }) else { return };
            let (at, lot) = &mut window[best];
            let copies = copies_in(&node.room, table.size(lot.item));
            let count =
                ((copies * STRIDE) as u32).max(1).min(lot.left).min(node.tally.room_for(&table.items[lot.item].marks));
            self.put(node, lot, count);
            taken.push((*at, count));
        }
    }
}
