//! Buys one node at a time: the node that, for its cost, most lowers the lower bound on the remaining items.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::bound::{Bound, Estimate};
use super::fill::Filler;
use super::problem::{Bin, Load};
use super::state::{Lane, State, Table, add, dot};

/// How far above an even share of the items' value a node may go, where caps set the number of nodes.
const SHARE: f64 = 1.2;
/// A node that is limited to its share may still take this many times the largest item. No one factor suits every mix
/// of items, so each is tried.
const LEEWAYS: [f64; 2] = [2.0, 4.0];
/// Cuts the search short: each bin type that was tried raises by this much the score that the next must promise.
const MIN_GAIN_PER_TRY: f64 = 0.0005;
/// One load is repeated for at most this share of the remaining cost, before the choice is made afresh.
const MAX_REPEAT_SHARE: f64 = 0.25;
/// Choosing a node looks at every item that is left, so more items than this are packed in parts. So many fill a node
/// about as well as more would.
const MAX_ITEMS_AT_ONCE: usize = 2000;

/// Fills the existing bins and the capacity reservations, which cost nothing more.
pub(super) fn fill_free_capacity(state: &mut State, bins: &[Bin]) {
    let table = state.table;
    let prices = Bound::new(table, 0..table.bin_types.len()).of(&table.size_of(&state.left)).prices;
    for bin in bins {
        let load = Filler { table, remaining: &state.left, prices: &prices, values: None }.fill_bin(bin);
        state.put_in_bin(bin.id, load);
    }
    let is_reserved = |at: &usize| table.bin_types[*at].is_prepaid && table.bin_types[*at].commitment.is_none();
    for bin_type in (0..table.bin_types.len()).filter(is_reserved) {
        loop {
            let load =
                Filler { table, remaining: &state.left, prices: &prices, values: None }.fill_bin_type(bin_type, &[]);
            if state.buy(bin_type, &load, u32::MAX) == 0 {
                break;
            }
        }
    }
}

pub(super) fn finish(mut state: State) -> State {
    let (all, mut unpacked) = (std::mem::take(&mut state.left), Load::new());
    let parts = all.len().div_ceil(MAX_ITEMS_AT_ONCE);
    for part in 0..parts {
        // Items are sorted by size, so each part gets an even mix.
        state.left = all[part..].iter().step_by(parts).copied().collect();
        state = finish_part(state);
        unpacked.append(&mut state.left);
    }
    unpacked.sort_unstable();
    state.left = unpacked;
    state
}

fn finish_part(start: State) -> State {
    let (first, was_capped) = buy_all(start.clone(), LEEWAYS[0]);
    let second = was_capped.then(|| buy_all(start, LEEWAYS[1]).0);
    second.filter(|second| second.is_better_than(&first)).unwrap_or(first)
}

/// Also returns whether caps set the number of nodes from the start, in which case `leeway` mattered.
fn buy_all(mut state: State, leeway: f64) -> (State, bool) {
    let mut was_capped = None;
    let table = state.table;
    // The cheapest way seen to end with all that is left on one node.
    let mut shortcut: Option<State> = None;
    loop {
        let last = table.cheapest_for(&state.left, &state.quotas).filter(|_| !state.left.is_empty());
        if let Some(bin_type) = last
            .filter(|bin_type| shortcut.as_ref().is_none_or(|known| state.cost + table.costs[*bin_type] < known.cost))
        {
            shortcut.insert(state.clone()).buy(bin_type, &state.left, 1);
        }
        let step = Step::new(&state, leeway);
        was_capped.get_or_insert(step.share.is_finite());
        let is_beaten = shortcut.as_ref().is_some_and(|known| known.cost <= state.cost);
        let Some((bin_type, load)) = step.best_node(&state.left).filter(|_| !is_beaten) else { break };
        let times = step.repeats(&load, state.copies_of(&load), bin_type);
        state.buy(table.cheapest_for(&load, &state.quotas).unwrap_or(bin_type), &load, times);
    }
    (shortcut.filter(|known| known.is_better_than(&state)).unwrap_or(state), was_capped == Some(true))
}

/// The bin types that the quotas allow and that take at least one of the items.
pub(super) fn candidates(table: &Table, remaining: &Load, quotas: &[i64]) -> Vec<usize> {
    let classes: FixedBitSet = remaining.iter().map(|(item, _)| table.items[*item].class).collect();
    let any_needs_exotic = remaining.iter().any(|(item, _)| table.needs_exotic[*item]);
    table.spend(remaining.len() + table.bin_types.len());
    let is_candidate = |bin_type: &usize| {
        !table.bin_types[*bin_type].classes.is_disjoint(&classes)
            && (any_needs_exotic || !table.bin_types[*bin_type].is_exotic)
            && table.can_afford(*bin_type, quotas)
            && remaining.iter().rev().any(|(item, _)| table.takes(*bin_type, *item))
    };
    (0..table.bin_types.len()).filter(is_candidate).collect()
}

/// The fewest nodes that the items' caps allow, and the items that set that number or come near it.
pub(super) fn min_nodes_for_caps(table: &Table, remaining: &Load) -> (u32, Vec<usize>) {
    let capped =
        |item: &usize| table.items[*item].caps.as_slice().iter().filter(|cap| cap.count > 0 && cap.limit < u32::MAX);
    let mut nodes: BTreeMap<usize, f64> = BTreeMap::new();
    for (cap, count) in remaining.iter().flat_map(|(item, count)| capped(item).map(move |cap| (cap, count))) {
        *nodes.entry(cap.key).or_default() += f64::from(count * cap.count) / f64::from(cap.limit.max(1));
    }
    let max = nodes.values().copied().fold(0.0, f64::max);
    let critical =
        remaining.iter().map(|(item, _)| *item).filter(|item| capped(item).any(|cap| nodes[&cap.key] > max - 1.0));
    ((max - 1e-9).ceil() as u32, critical.collect())
}

/// The inputs for choosing the next node.
struct Step<'a> {
    table: &'a Table<'a>,
    bin_types: Vec<usize>,
    demand: Vec<Lane>,
    bound: Bound<'a>,
    estimate: Estimate,
    /// The most value that counts towards one node's score.
    share: f64,
    /// The items that force the number of nodes. The next node must take at least one.
    critical: Vec<usize>,
}

impl<'a> Step<'a> {
    fn new(state: &State<'a>, leeway: f64) -> Self {
        let table = state.table;
        let demand = table.size_of(&state.left);
        let bin_types = candidates(table, &state.left, &state.quotas);
        let bound = Bound::new(table, bin_types.iter().copied());
        let estimate = bound.of(&demand);
        let mut step = Self { table, bin_types, demand, bound, estimate, share: f64::INFINITY, critical: Vec::new() };
        // Where caps call for more nodes than the resources do, each node gets an even share. Large nodes now would
        // leave the last nodes nearly empty.
        let (min_nodes, critical) = min_nodes_for_caps(table, &state.left);
        let takes_one = |bin_type: &usize| critical.iter().any(|item| table.takes(*bin_type, *item));
        if f64::from(min_nodes) > step.estimate.nodes.max(1.0) && step.bin_types.iter().any(takes_one) {
            let largest = dot(table.size(state.left[0].0), &step.estimate.prices);
            step.share = (SHARE * step.estimate.cost / f64::from(min_nodes)).max(leeway * largest);
            step.bin_types.retain(takes_one);
            step.critical = critical;
        }
        step
    }

    /// How much the lower bound falls once `times` loads of this size are packed.
    fn bound_reduction(&self, size: &[Lane], times: u32) -> f64 {
        let mut rest = self.demand.clone();
        add(&mut rest, size, -f64::from(times));
        self.estimate.cost - self.bound.of(&rest).cost
    }

    fn best_node(&self, remaining: &Load) -> Option<(usize, Load)> {
        let (table, prices) = (self.table, &self.estimate.prices);
        let score = |value: f64, bin_type: usize| value.min(self.share) / table.costs[bin_type].max(f64::MIN_POSITIVE);
        let best_case = |bin_type: usize| {
            let useful = table
                .room(bin_type)
                .as_flattened()
                .iter()
                .zip(self.demand.as_flattened())
                .map(|(room, all)| room.min(*all));
            score(useful.zip(prices.as_flattened()).map(|(room, price)| room * price).sum(), bin_type)
        };
        let mut prospects: Vec<_> = self.bin_types.iter().map(|bin_type| (best_case(*bin_type), *bin_type)).collect();
        // Of equal nodes in several zones, the one whose zone has most left to pack goes first. Otherwise the items
        // that can go anywhere would all end in the first zone.
        let mut by_class = BTreeMap::<_, f64>::new();
        for (item, count) in remaining {
            *by_class.entry(table.items[*item].class).or_default() +=
                f64::from(*count) * dot(table.size(*item), prices);
        }
        let left_for = |bin_type: usize| -> f64 {
            by_class
                .iter()
                .filter(|(class, _)| table.bin_types[bin_type].classes.contains(**class))
                .map(|it| it.1)
                .sum()
        };
        prospects.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| left_for(b.1).total_cmp(&left_for(a.1))));
        let filler = Filler { table, remaining, prices, values: None };
        let (mut best, mut to_beat) = (None, f64::NEG_INFINITY);
        for (tried, (best_case, bin_type)) in prospects.into_iter().enumerate() {
            if best_case <= to_beat + MIN_GAIN_PER_TRY * tried as f64 {
                break;
            }
            let load = filler.fill_bin_type(bin_type, &self.critical);
            let size = table.size_of(&load);
            // The bound never falls by more than the load's value, which is quicker to compute.
            if !load.is_empty() && score(dot(&size, prices), bin_type) > to_beat {
                let score = score(self.bound_reduction(&size, 1), bin_type);
                if score > to_beat {
                    (best, to_beat) = (Some((bin_type, load)), score);
                }
            }
        }
        best
    }

    /// How many times to buy a load: for as long as the prices that chose it stay valid.
    fn repeats(&self, load: &Load, max: u32, bin_type: usize) -> u32 {
        let size = self.table.size_of(load);
        let value = dot(&size, &self.estimate.prices);
        let mut times = max.min((MAX_REPEAT_SHARE * self.estimate.cost / self.table.costs[bin_type]) as u32);
        while times > 1 && self.bound_reduction(&size, times) < 0.999 * value * f64::from(times) {
            times /= 2;
        }
        times.max(1)
    }
}
