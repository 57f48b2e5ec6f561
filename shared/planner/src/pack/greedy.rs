//! Buys one node at a time: the one that, for its cost, most lowers the bound on the rest.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;

use super::bound::{Bound, Estimate};
use super::fill::Filler;
use super::state::{Lane, State, Table, add, dot};
use super::{Bin, Load};

/// How far above an even share of the work a node may go, where marks set the number of nodes.
const SHARE: f64 = 1.2;
/// Such a node may still be this many times the largest item. No one figure suits every mix, so each is tried.
const LEEWAYS: [f64; 2] = [2.0, 4.0];
/// With each offer that has been tried, the next must promise this much more to be worth trying too.
const IMPATIENCE: f64 = 0.0005;
/// One load is repeated for at most this part of what is left, before the choice is made afresh.
const LONGEST_RUN: f64 = 0.25;

pub(super) fn use_what_is_free(state: &mut State, bins: &[Bin]) {
    let table = state.table;
    let prices = Bound::new(table, 0..table.offers.len()).of(&table.size_of(&state.left)).prices;
    for bin in bins {
        let load = Filler { table, stock: &state.left, prices: &prices, worths: None }.fill_bin(bin);
        state.stow(bin.id, load);
    }
    for offer in (0..table.offers.len()).filter(|offer| table.offers[*offer].is_prepaid) {
        loop {
            let load = Filler { table, stock: &state.left, prices: &prices, worths: None }.fill_offer(offer, &[]);
            if state.buy(offer, &load, u32::MAX) == 0 {
                break;
            }
        }
    }
}

pub(super) fn finish(start: State) -> State {
    let (first, was_crowded) = buy_all(start.clone(), LEEWAYS[0]);
    let second = was_crowded.then(|| buy_all(start, LEEWAYS[1]).0);
    second.filter(|second| second.is_better_than(&first)).unwrap_or(first)
}

/// Also tells whether the leeway mattered from the start.
fn buy_all(mut state: State, leeway: f64) -> (State, bool) {
    let mut was_crowded = None;
    let table = state.table;
    // The cheapest way seen to end with all that is left on one node.
    let mut short_cut: Option<State> = None;
    loop {
        let last = table.cheapest_for(&state.left, &state.accounts).filter(|_| !state.left.is_empty());
        if let Some(offer) =
            last.filter(|offer| short_cut.as_ref().is_none_or(|known| state.cost + table.costs[*offer] < known.cost))
        {
            short_cut.insert(state.clone()).buy(offer, &state.left, 1);
        }
        let step = Step::new(&state, leeway);
        was_crowded.get_or_insert(step.share.is_finite());
        let is_beaten = short_cut.as_ref().is_some_and(|known| known.cost <= state.cost);
        let Some((offer, load)) = step.best_node(&state.left).filter(|_| !is_beaten) else { break };
        let times = step.repeats(&load, state.copies_of(&load), offer);
        state.buy(table.cheapest_for(&load, &state.accounts).unwrap_or(offer), &load, times);
    }
    (short_cut.filter(|known| known.is_better_than(&state)).unwrap_or(state), was_crowded == Some(true))
}

/// The offers that the accounts allow and that take one of the items.
pub(super) fn candidates(table: &Table, stock: &Load, accounts: &[i64]) -> Vec<usize> {
    let classes: FixedBitSet = stock.iter().map(|(item, _)| table.items[*item].class).collect();
    let has_anchor = stock.iter().any(|(item, _)| table.is_anchor[*item]);
    table.spend(stock.len() + table.offers.len());
    let is_candidate = |offer: &usize| {
        !table.offers[*offer].classes.is_disjoint(&classes)
            && (has_anchor || !table.offers[*offer].is_exotic)
            && table.can_afford(*offer, accounts)
            && stock.iter().rev().any(|(item, _)| table.takes(*offer, *item))
    };
    (0..table.offers.len()).filter(is_candidate).collect()
}

/// The fewest nodes that the items' marks allow, and the items that set that number or come near it.
pub(super) fn crowding(table: &Table, stock: &Load) -> (u32, Vec<usize>) {
    let capped =
        |item: &usize| table.items[*item].marks.marks().iter().filter(|mark| mark.count > 0 && mark.limit < u32::MAX);
    let mut nodes: BTreeMap<usize, f64> = BTreeMap::new();
    for (mark, count) in stock.iter().flat_map(|(item, count)| capped(item).map(move |mark| (mark, count))) {
        *nodes.entry(mark.token).or_default() += f64::from(count * mark.count) / f64::from(mark.limit.max(1));
    }
    let most = nodes.values().copied().fold(0.0, f64::max);
    let critical =
        stock.iter().map(|(item, _)| *item).filter(|item| capped(item).any(|mark| nodes[&mark.token] > most - 1.0));
    ((most - 1e-9).ceil() as u32, critical.collect())
}

/// What the choice of the next node rests on.
struct Step<'a> {
    table: &'a Table<'a>,
    offers: Vec<usize>,
    demand: Vec<Lane>,
    bound: Bound<'a>,
    estimate: Estimate,
    /// The most worth that counts on one node.
    share: f64,
    /// Items of which the node must take one.
    critical: Vec<usize>,
}

impl<'a> Step<'a> {
    fn new(state: &State<'a>, leeway: f64) -> Self {
        let table = state.table;
        let demand = table.size_of(&state.left);
        let offers = candidates(table, &state.left, &state.accounts);
        let bound = Bound::new(table, offers.iter().copied());
        let estimate = bound.of(&demand);
        let mut step = Self { table, offers, demand, bound, estimate, share: f64::INFINITY, critical: Vec::new() };
        // Where marks call for more nodes than the resources do, each gets its share. Large nodes now would leave the
        // last ones nearly empty.
        let (fewest_nodes, critical) = crowding(table, &state.left);
        let takes_one = |offer: &usize| critical.iter().any(|item| table.takes(*offer, *item));
        if f64::from(fewest_nodes) > step.estimate.nodes.max(1.0) && step.offers.iter().any(takes_one) {
            let largest = dot(table.size(state.left[0].0), &step.estimate.prices);
            step.share = (SHARE * step.estimate.cost / f64::from(fewest_nodes)).max(leeway * largest);
            step.offers.retain(takes_one);
            step.critical = critical;
        }
        step
    }

    /// How much the bound falls once `times` of a size are packed.
    fn relief(&self, size: &[Lane], times: u32) -> f64 {
        let mut rest = self.demand.clone();
        add(&mut rest, size, -f64::from(times));
        self.estimate.cost - self.bound.of(&rest).cost
    }

    fn best_node(&self, stock: &Load) -> Option<(usize, Load)> {
        let (table, prices) = (self.table, &self.estimate.prices);
        let merit = |worth: f64, offer: usize| worth.min(self.share) / table.costs[offer].max(f64::MIN_POSITIVE);
        let hope = |offer: usize| {
            let useful = table
                .room(offer)
                .as_flattened()
                .iter()
                .zip(self.demand.as_flattened())
                .map(|(room, all)| room.min(*all));
            merit(useful.zip(prices.as_flattened()).map(|(room, price)| room * price).sum(), offer)
        };
        let mut hopes: Vec<_> = self.offers.iter().map(|offer| (hope(*offer), *offer)).collect();
        hopes.sort_by(|a, b| b.0.total_cmp(&a.0));
        let filler = Filler { table, stock, prices, worths: None };
        let (mut best, mut to_beat) = (None, f64::NEG_INFINITY);
        for (tried, (hope, offer)) in hopes.into_iter().enumerate() {
            if hope <= to_beat + IMPATIENCE * tried as f64 {
                break;
            }
            let load = filler.fill_offer(offer, &self.critical);
            let size = table.size_of(&load);
            // The bound never falls by more than the load is worth, which is quicker to work out.
            if !load.is_empty() && merit(dot(&size, prices), offer) > to_beat {
                let merit = merit(self.relief(&size, 1), offer);
                if merit > to_beat {
                    (best, to_beat) = (Some((offer, load)), merit);
                }
            }
        }
        best
    }

    /// A load is bought again for as long as the prices that chose it still hold.
    fn repeats(&self, load: &Load, most: u32, offer: usize) -> u32 {
        let size = self.table.size_of(load);
        let worth = dot(&size, &self.estimate.prices);
        let mut times = most.min((LONGEST_RUN * self.estimate.cost / self.table.costs[offer]) as u32);
        while times > 1 && self.relief(&size, times) < 0.999 * worth * f64::from(times) {
            times /= 2;
        }
        times.max(1)
    }
}
