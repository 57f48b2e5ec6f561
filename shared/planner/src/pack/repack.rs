//! Empties a few nodes at a time, and searches for a cheaper set that holds their items.

use super::bound::Bound;
use super::fill::Filler;
use super::state::{Lane, State, Table, dot, tidy, without};
use super::{Load, greedy};

/// The search gets this many steps for each item, within these bounds.
const STEPS_PER_ITEM: u64 = 300;
const STEPS: (u64, u64) = (80_000, 1_000_000);
const STEPS_PER_TRY: u64 = 20_000;
/// It stops sooner once the cost is this close to the bound.
const GOOD_ENOUGH: f64 = 1.005;
const MAX_EMPTIED: usize = 4;
/// The first node to empty is the most wasteful of this many drawn at random, and each other one of this many.
const DRAWS: (usize, usize) = (6, 3);
/// A saving smaller than this is rounding.
const CHEAPER: f64 = 1.0 - 1e-9;

type Nodes = Vec<(usize, Load)>;

pub(super) fn improve(state: &mut State) {
    let table = state.table;
    let mut all: Load = state.packing.nodes.iter().flat_map(|(_, load)| load.iter().copied()).collect();
    tidy(&mut all);
    let estimate = Bound::new(table, 0..table.offers.len()).of(&table.size_of(&all));
    let waste = |(offer, load): &(usize, Load)| table.costs[*offer] - dot(&table.size_of(load), &estimate.prices);
    let mut wastes: Vec<_> = state.packing.nodes.iter().map(waste).collect();
    let items: u64 = all.iter().map(|(_, count)| u64::from(*count)).sum();
    let stop = table.steps() + (STEPS_PER_ITEM * items).clamp(STEPS.0, STEPS.1);
    let mut random = fastrand::Rng::with_seed(0);
    while table.steps() < stop && !wastes.is_empty() && state.cost > estimate.cost * GOOD_ENOUGH {
        let nodes = &mut state.packing.nodes;
        let (mut emptied, mut stock) = (Nodes::new(), Load::new());
        // Nodes that take the same items have the most to trade.
        let is_akin = |a: usize, b: usize| table.offers[a].classes == table.offers[b].classes;
        for _ in 0..random.usize(2..=MAX_EMPTIED).min(nodes.len()) {
            let sample = (0..if emptied.is_empty() { DRAWS.0 } else { DRAWS.1 }).map(|_| random.usize(..nodes.len()));
            let rank =
                |at: &usize| (emptied.first().is_some_and(|(first, _)| is_akin(*first, nodes[*at].0)), wastes[*at]);
            let at =
                sample.reduce(|best, next| if rank(&next) > rank(&best) { next } else { best }).unwrap_or_default();
            wastes.swap_remove(at);
            emptied.push(nodes.swap_remove(at));
        }
        for (offer, load) in &emptied {
            table.charge(*offer, &mut state.accounts, -1);
            stock.extend(load);
        }
        tidy(&mut stock);
        let cost = |nodes: &Nodes| nodes.iter().map(|(offer, _)| table.costs[*offer]).sum::<f64>();
        let before = cost(&emptied);
        let mut search = Search {
            table,
            offers: greedy::candidates(table, &stock, &state.accounts),
            accounts: &mut state.accounts,
            path: Nodes::new(),
            best: emptied,
            to_beat: before * CHEAPER,
            stop: table.steps() + STEPS_PER_TRY,
        };
        search.explore(&stock, 0.0, search.best.len() + 1);
        let best = search.best;
        best.iter().for_each(|(offer, _)| table.charge(*offer, &mut state.accounts, 1));
        state.cost += cost(&best) - before;
        wastes.extend(best.iter().map(waste));
        nodes.extend(best);
        table.spend(64);
    }
}

struct Search<'a> {
    table: &'a Table<'a>,
    offers: Vec<usize>,
    accounts: &'a mut [i64],
    path: Nodes,
    best: Nodes,
    to_beat: f64,
    stop: u64,
}

impl Search<'_> {
    /// Looks for at most `nodes` more nodes that hold the stock.
    fn explore(&mut self, stock: &Load, spent: f64, nodes: usize) {
        let table = self.table;
        let last = if stock.is_empty() { None } else { table.cheapest_for(stock, self.accounts) };
        let total = spent + last.map_or(if stock.is_empty() { 0.0 } else { f64::INFINITY }, |offer| table.costs[offer]);
        if total < self.to_beat {
            self.to_beat = total * CHEAPER;
            self.best.clone_from(&self.path);
            self.best.extend(last.map(|offer| (offer, stock.clone())));
        }
        if nodes < 2 || stock.is_empty() {
            return;
        }
        let (fewest_nodes, mut critical) = greedy::crowding(table, stock);
        if fewest_nodes as usize > nodes {
            return;
        }
        critical.retain(|_| fewest_nodes > 1);
        let demand = table.size_of(stock);
        let offers = self.offers.iter().copied().filter(|offer| spent + table.costs[*offer] < self.to_beat);
        let estimate = Bound::new(table, offers.clone()).of(&demand);
        // Some node has the largest item, and it may as well be the next.
        critical.insert(0, stock[0].0);
        let least_total = |offer: usize| {
            let beyond = |(demand, room): (&Lane, &Lane)| std::array::from_fn(|at| (demand[at] - room[at]).max(0.0));
            let rest = demand.iter().zip(table.room(offer)).map(beyond).zip(&estimate.prices);
            spent + table.costs[offer] + rest.map(|(rest, prices)| dot(&[rest], &[*prices])).sum::<f64>()
        };
        let offers = offers.filter(|offer| table.takes(*offer, stock[0].0) && table.can_afford(*offer, self.accounts));
        let mut hopes: Vec<_> =
            offers.map(|offer| (least_total(offer), offer)).filter(|(total, _)| *total < self.to_beat).collect();
        table.spend(self.offers.len());
        let waste_rate = |(total, offer): &(f64, usize)| {
            (total - spent - estimate.cost) / table.costs[*offer].max(f64::MIN_POSITIVE)
        };
        hopes.sort_by(|a, b| waste_rate(a).total_cmp(&waste_rate(b)));
        let filler = Filler { table, stock, prices: &estimate.prices, worths: None };
        for (hope, offer) in hopes {
            if table.steps() > self.stop {
                return;
            }
            if hope >= self.to_beat {
                continue;
            }
            let load = filler.fill_offer(offer, &critical);
            let (rest, spent) = (without(stock, &load, 1), spent + table.costs[offer]);
            if !load.is_empty() && spent + dot(&table.size_of(&rest), &estimate.prices) < self.to_beat {
                table.charge(offer, self.accounts, 1);
                self.path.push((offer, load));
                self.explore(&rest, spent, nodes - 1);
                self.path.pop();
                table.charge(offer, self.accounts, -1);
            }
        }
    }
}
