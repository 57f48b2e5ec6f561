//! Large neighbourhood search: empties a few nodes at a time, and searches for a cheaper set of nodes for their items.

use super::bound::Bound;
use super::fill::Filler;
use super::greedy;
use super::problem::Load;
use super::state::{Lane, State, Table, dot, normalize, without};

/// The search gets this many steps for each item, within these bounds.
const STEPS_PER_ITEM: u64 = 300;
const STEPS: (u64, u64) = (80_000, 1_000_000);
/// It gives up after this many without a saving.
const MAX_STEPS_IN_VAIN: u64 = 100_000;
const STEPS_PER_TRY: u64 = 20_000;
/// The search stops early once the cost is within this factor of the lower bound.
const GOOD_ENOUGH: f64 = 1.005;
const MAX_EMPTIED: usize = 4;
/// Each node to empty is the most wasteful of a random sample. These are the sample sizes for the first node and for
/// the others.
const SAMPLE_SIZES: (usize, usize) = (6, 3);
/// A cost must be below this share of the old cost to count as a saving rather than a rounding error.
const CHEAPER: f64 = 1.0 - 1e-9;

type Nodes = Vec<(usize, Load)>;

pub(super) fn improve(state: &mut State) {
    let table = state.table;
    let mut all: Load = state.packing.nodes.iter().flat_map(|(_, load)| load.iter().copied()).collect();
    normalize(&mut all);
    let estimate = Bound::new(table, 0..table.bin_types.len()).of(&table.size_of(&all));
    let waste = |(bin_type, load): &(usize, Load)| table.costs[*bin_type] - dot(&table.size_of(load), &estimate.prices);
    let mut wastes: Vec<_> = state.packing.nodes.iter().map(waste).collect();
    let items: u64 = all.iter().map(|(_, count)| u64::from(*count)).sum();
    let stop = table.steps() + (STEPS_PER_ITEM * items).clamp(STEPS.0, STEPS.1);
    let mut random = fastrand::Rng::with_seed(0);
    let mut last_saving = table.steps();
    while table.steps() < stop.min(last_saving + MAX_STEPS_IN_VAIN)
        && !wastes.is_empty()
        && state.cost > estimate.cost * GOOD_ENOUGH
    {
        let nodes = &mut state.packing.nodes;
        let (mut emptied, mut remaining) = (Nodes::new(), Load::new());
        // Nodes that take the same items have the most to trade.
        let has_same_classes = |a: usize, b: usize| table.bin_types[a].classes == table.bin_types[b].classes;
        for _ in 0..random.usize(2..=MAX_EMPTIED).min(nodes.len()) {
            let sample = (0..if emptied.is_empty() { SAMPLE_SIZES.0 } else { SAMPLE_SIZES.1 })
                .map(|_| random.usize(..nodes.len()));
            let rank = |at: &usize| {
                (emptied.first().is_some_and(|(first, _)| has_same_classes(*first, nodes[*at].0)), wastes[*at])
            };
            let at =
                sample.reduce(|best, next| if rank(&next) > rank(&best) { next } else { best }).unwrap_or_default();
            wastes.swap_remove(at);
            emptied.push(nodes.swap_remove(at));
        }
        for (bin_type, load) in &emptied {
            table.charge(*bin_type, &mut state.quotas, -1);
            remaining.extend(load);
        }
        normalize(&mut remaining);
        let cost = |nodes: &Nodes| nodes.iter().map(|(bin_type, _)| table.costs[*bin_type]).sum::<f64>();
        let before = cost(&emptied);
        let mut search = Search {
            table,
            bin_types: greedy::candidates(table, &remaining, &state.quotas),
            quotas: &mut state.quotas,
            path: Nodes::new(),
            best: emptied,
            to_beat: before * CHEAPER,
            stop: table.steps() + STEPS_PER_TRY,
        };
        search.explore(&remaining, 0.0, search.best.len() + 1);
        let best = search.best;
        best.iter().for_each(|(bin_type, _)| table.charge(*bin_type, &mut state.quotas, 1));
        state.cost += cost(&best) - before;
        if cost(&best) < before * CHEAPER {
            last_saving = table.steps();
        }
        wastes.extend(best.iter().map(waste));
        nodes.extend(best);
        table.spend(64);
    }
}

struct Search<'a> {
    table: &'a Table<'a>,
    bin_types: Vec<usize>,
    quotas: &'a mut [i64],
    path: Nodes,
    best: Nodes,
    to_beat: f64,
    stop: u64,
}

impl Search<'_> {
    /// Searches for at most `nodes` more nodes that fit the remaining items.
    fn explore(&mut self, remaining: &Load, spent: f64, nodes: usize) {
        let table = self.table;
        let last = if remaining.is_empty() { None } else { table.cheapest_for(remaining, self.quotas) };
        let total = spent
            + last.map_or(if remaining.is_empty() { 0.0 } else { f64::INFINITY }, |bin_type| table.costs[bin_type]);
        if total < self.to_beat {
            self.to_beat = total * CHEAPER;
            self.best.clone_from(&self.path);
            self.best.extend(last.map(|bin_type| (bin_type, remaining.clone())));
        }
        if nodes < 2 || remaining.is_empty() {
            return;
        }
        let (min_nodes, mut critical) = greedy::min_nodes_for_caps(table, remaining);
        if min_nodes as usize > nodes {
            return;
        }
        critical.retain(|_| min_nodes > 1);
        let demand = table.size_of(remaining);
        let bin_types = self.bin_types.iter().copied().filter(|bin_type| spent + table.costs[*bin_type] < self.to_beat);
        let estimate = Bound::new(table, bin_types.clone()).of(&demand);
        // Some node must take the largest item, so trying only next nodes with that item loses no solution.
        critical.insert(0, remaining[0].0);
        let min_total = |bin_type: usize| {
            let beyond = |(demand, room): (&Lane, &Lane)| std::array::from_fn(|at| (demand[at] - room[at]).max(0.0));
            let rest = demand.iter().zip(table.room(bin_type)).map(beyond).zip(&estimate.prices);
            spent + table.costs[bin_type] + rest.map(|(rest, prices)| dot(&[rest], &[*prices])).sum::<f64>()
        };
        let bin_types = bin_types
            .filter(|bin_type| table.takes(*bin_type, remaining[0].0) && table.can_afford(*bin_type, self.quotas));
        let mut prospects: Vec<_> = bin_types
            .map(|bin_type| (min_total(bin_type), bin_type))
            .filter(|(total, _)| *total < self.to_beat)
            .collect();
        table.spend(self.bin_types.len());
        let waste_rate = |(total, bin_type): &(f64, usize)| {
            (total - spent - estimate.cost) / table.costs[*bin_type].max(f64::MIN_POSITIVE)
        };
        prospects.sort_by(|a, b| waste_rate(a).total_cmp(&waste_rate(b)));
        let filler = Filler { table, remaining, prices: &estimate.prices, values: None };
        for (best_case, bin_type) in prospects {
            if table.steps() > self.stop {
                return;
            }
            if best_case >= self.to_beat {
                continue;
            }
            let load = filler.fill_bin_type(bin_type, &critical);
            let (rest, spent) = (without(remaining, &load, 1), spent + table.costs[bin_type]);
            if !load.is_empty() && spent + dot(&table.size_of(&rest), &estimate.prices) < self.to_beat {
                table.charge(bin_type, self.quotas, 1);
                self.path.push((bin_type, load));
                self.explore(&rest, spent, nodes - 1);
                self.path.pop();
                table.charge(bin_type, self.quotas, -1);
            }
        }
    }
}
