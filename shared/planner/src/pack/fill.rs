//! A knapsack heuristic that fills one node with as much value as fits.

use super::problem::{Bin, Caps, Load};
use super::state::{Lane, Table, add, copies_in, dot, fits, lanes, normalize};

/// Each step chooses among this many of the largest items that still fit.
const WINDOW: usize = 32;
/// How many of the last items to go in are taken out again, one at a time, to see if other items would do better.
const SWAPS: usize = 3;
/// One step takes at most this share of the remaining room, so that later steps can restore the balance.
const MAX_STEP_SHARE: f64 = 1.0 / 3.0;
/// A resource that is plentiful overall can still run out on one node, so it weighs at least this share of the node's
/// value.
const MIN_WEIGHT: f64 = 0.02;

/// An item that may go on the node, and how many copies are left.
#[derive(Clone, Copy)]
struct Candidate {
    item: usize,
    left: u32,
    value: f64,
}

pub(super) struct Filler<'a> {
    pub table: &'a Table<'a>,
    pub remaining: &'a Load,
    /// The price of a unit of each resource.
    pub prices: &'a [Lane],
    /// The value of each item. With `None`, an item is valued at the price of its resources, times its urgency.
    pub values: Option<&'a [f64]>,
}

/// A node as it fills.
#[derive(Clone)]
struct Node {
    room: Vec<Lane>,
    node_caps: Caps,
    load: Load,
    value: f64,
}

impl Filler<'_> {
    #[inline]
    fn value(&self, item: usize) -> f64 {
        let by_price = || (dot(self.table.size(item), self.prices) + f64::EPSILON) * self.table.urgency[item];
        self.values.map_or_else(by_price, |values| values[item])
    }

    pub fn fill_bin(&self, bin: &Bin) -> Load {
        let room: Vec<_> = lanes(bin.room).collect();
        self.fill(&room, bin.node_caps, &[], |item| self.table.items[item].may_go_in(bin))
    }

    /// Fills a new node of a bin type, starting with one copy of each item in `first` that fits.
    pub fn fill_bin_type(&self, at: usize, first: &[usize]) -> Load {
        let (table, bin_type) = (self.table, self.table.bin_types[at]);
        let takes = |item: usize| bin_type.classes.contains(table.items[item].class);
        let is_justified = |load: &Load| !bin_type.is_exotic || load.iter().any(|(item, _)| table.needs_exotic[*item]);
        let needs_exotic = |item: &usize| table.needs_exotic[*item] && table.takes(at, *item);
        let exotic_item = bin_type.is_exotic.then(|| self.remaining.iter().map(|(item, _)| *item).find(needs_exotic));
        if exotic_item == Some(None) {
            return Load::new();
        }
        let load = self.fill(table.room(at), &Caps::default(), first, takes);
        if is_justified(&load) {
            return load;
        }
        let with_exotic_item = self.fill(table.room(at), &Caps::default(), exotic_item.flatten().as_slice(), takes);
        if is_justified(&with_exotic_item) { with_exotic_item } else { Load::new() }
    }

    fn fill(&self, room: &[Lane], node_caps: &Caps, first: &[usize], takes: impl Fn(usize) -> bool) -> Load {
        let table = self.table;
        table.spend(self.remaining.len() + 16);
        let mut candidates = Vec::with_capacity(self.remaining.len());
        for &(item, left) in self.remaining {
            let value = if fits(table.size(item), room) && takes(item) { self.value(item) } else { 0.0 };
            if value > 0.0 {
                candidates.push(Candidate { item, left, value });
            }
        }
        let mut node = Node { room: room.to_vec(), node_caps: node_caps.clone(), load: Load::new(), value: 0.0 };
        for at in first
            .iter()
            .filter_map(|item| candidates.binary_search_by_key(item, |candidate| candidate.item).ok())
            .collect::<Vec<_>>()
        {
            if candidates[at].left > 0
                && fits(table.size(candidates[at].item), &node.room)
                && node.node_caps.room_for(&table.items[candidates[at].item].caps) > 0
            {
                self.put(&mut node, &mut candidates[at], 1);
            }
        }
        let (kept, start) = (node.load.len(), node.node_caps.clone());
        let floor = MIN_WEIGHT * dot(self.prices, room).max(f64::MIN_POSITIVE);
        let weights: Vec<Lane> = (0..table.width)
            .map(|lane| std::array::from_fn(|at| self.prices[lane][at] * room[lane][at] + floor))
            .collect();
        let mut taken = Load::new();
        self.top_up(&mut node, &candidates, &weights, None, &mut taken);
        taken.iter().for_each(|(at, count)| candidates[*at].left -= count);

        let mut node = self.swap(node, &mut candidates, &weights, (kept, &start));
        normalize(&mut node.load);
        node.load
    }

    /// Local search by replacing single items. The first `kept` entries of the load must remain, and `start` is the
    /// node's caps with only those entries.
    fn swap(
        &self,
        mut node: Node,
        candidates: &mut [Candidate],
        weights: &[Lane],
        (kept, start): (usize, &Caps),
    ) -> Node {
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
            other.value -= self.value(item);
            if !table.items[item].caps.is_empty() {
                other.node_caps.clone_from(start);
                other.load[kept..]
                    .iter()
                    .for_each(|(item, count)| other.node_caps.add(&table.items[*item].caps, *count));
            }
            self.top_up(&mut other, candidates, weights, Some(item), &mut taken);
            if other.value > node.value * (1.0 + 1e-9) {
                taken.iter().for_each(|(at, count)| candidates[*at].left -= count);
                candidates
                    .iter_mut()
                    .filter(|candidate| candidate.item == item)
                    .for_each(|candidate| candidate.left += 1);
                node = other;
            }
        }
        node
    }

    fn put(&self, node: &mut Node, candidate: &mut Candidate, count: u32) {
        add(&mut node.room, self.table.size(candidate.item), -f64::from(count));
        node.node_caps.add(&self.table.items[candidate.item].caps, count);
        node.value += candidate.value * f64::from(count);
        node.load.push((candidate.item, count));
        candidate.left -= count;
    }

    /// Adds items until none fits, and lists in `taken` the candidates that they came from.
    fn top_up(
        &self,
        node: &mut Node,
        candidates: &[Candidate],
        weights: &[Lane],
        excluded: Option<usize>,
        taken: &mut Load,
    ) {
        let table = self.table;
        taken.clear();
        let mut next = 0;
        // Given values need not follow size, so any item can be the best and the window must cover them all.
        let width = if self.values.is_some() { candidates.len() } else { WINDOW.min(candidates.len()) };
        let mut window: Vec<(usize, Candidate)> = Vec::with_capacity(width);
        let mut scarcity = weights.to_vec();
        table.spend(candidates.len() + 8);
        loop {
            let fits = |(_, candidate): &(usize, Candidate)| {
                candidate.left > 0
                    && fits(table.size(candidate.item), &node.room)
                    && node.node_caps.room_for(&table.items[candidate.item].caps) > 0
            };
            window.retain(fits);
            if window.len() < width && candidates.len() - next > WINDOW {
                let first = table.first_that_may_fit(&node.room);
                next += candidates[next..].partition_point(|candidate| candidate.item < first);
            }
            while window.len() < width && next < candidates.len() {
                let entry = (next, candidates[next]);
                if fits(&entry) && Some(entry.1.item) != excluded {
                    window.push(entry);
                }
                next += 1;
            }
            table.spend(window.len() + 4);
            // The less is left of a resource, the more an item pays for it, which keeps the node in balance.
            for ((scarcity, weight), room) in scarcity.iter_mut().zip(weights).zip(&node.room) {
                *scarcity = std::array::from_fn(|at| weight[at] / room[at].max(1.0));
            }
            let scores = window
                .iter()
                .map(|(_, candidate)| candidate.value / dot(table.size(candidate.item), &scarcity))
                .enumerate();
            let Some((best, _)) = scores.reduce(|best, next| if next.1 > best.1 { next } else { best }) else { return };
            let (at, candidate) = &mut window[best];
            let copies = copies_in(&node.room, table.size(candidate.item));
            let count = ((copies * MAX_STEP_SHARE) as u32)
                .max(1)
                .min(candidate.left)
                .min(node.node_caps.room_for(&table.items[candidate.item].caps));
            self.put(node, candidate, count);
            taken.push((*at, count));
        }
    }
}
