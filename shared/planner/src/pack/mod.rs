//! Variable-sized vector bin packing: packs items into existing bins and the cheapest set of new nodes. This module
//! works on numbers, and knows nothing of Kubernetes.
//!
//! A few items are packed exactly (`exact`). Otherwise a small linear program gives each resource a price (`bound`),
//! and `greedy` keeps buying the node that fits the most value for its cost (`fill`). Where nodes are many and distinct
//! items few, column generation may do better (`columns`). Then `repack` empties a few nodes at a time and searches for
//! a cheaper set, and `merge` joins nodes where that costs no more.
//!
//! What is paid for already is bought first (`commitments`). With many items, a linear program that knows the
//! commitments (`relaxation`) leads to a better choice of nodes (`guided`).
//!
//! Effort is counted in steps, so no result depends on the clock.

mod bound;
mod columns;
mod commitments;
mod exact;
mod fill;
mod greedy;
mod groups;
mod guided;
mod merge;
mod problem;
mod relaxation;
mod repack;
mod simplex;
mod state;

pub(crate) use problem::{Bin, BinType, Cap, Caps, Charge, Item, Load, Packing, Problem};

use self::state::{State, Table};

/// Scales the surcharge for using a quota, so that a node's share of the quota outweighs its price.
const SCARCITY: f64 = 100.0;

pub(crate) fn pack(problem: &Problem) -> Packing {
    let table = Table::new(problem, problem.bin_types.iter().map(|bin_type| bin_type.cost));
    let cheapest = solve(&table, problem.bins);
    if cheapest.left.is_empty() {
        let is_bounded = problem.bins.is_empty() && problem.bin_types.iter().all(|bin_type| !bin_type.is_prepaid);
        return Packing { lower_bound: if is_bounded { table.lower_bound } else { 0.0 }, ..cheapest.into_packing() };
    }
    // A quota has shut items out, so try again and favour the nodes that use the least of it.
    let share = |(quota, charge): &Charge| *charge as f64 / problem.quotas[*quota].max(1) as f64;
    let surcharge = |bin_type: &BinType| SCARCITY * cheapest.cost * bin_type.charges.iter().map(share).sum::<f64>();
    let table = Table::new(problem, problem.bin_types.iter().map(|bin_type| bin_type.cost + surcharge(bin_type)));
    let fullest = solve(&table, problem.bins);
    if fullest.unpacked() < cheapest.unpacked() { fullest.into_packing() } else { cheapest.into_packing() }
}

fn solve<'a>(table: &'a Table, bins: &[Bin]) -> State<'a> {
    let mut start = State::new(table);
    if let Some(best) = exact::finish(&start, bins) {
        return best;
    }
    greedy::fill_free_capacity(&mut start, bins);
    if commitments::usable(&start).is_empty() {
        return buy_the_rest(start);
    }
    let guided = guided::runs(&start).map(spend_and_finish);
    guided.fold(spend_and_finish(start.clone()), |best, next| if next.is_better_than(&best) { next } else { best })
}

fn spend_and_finish(mut state: State) -> State {
    commitments::spend(&mut state);
    // Set aside, or their low cost would hide what there is to gain on the rest.
    let table = state.table;
    let is_covered = |(at, _): &mut (usize, Load)| table.bin_types[*at].commitment.is_some();
    let covered: Vec<_> = state.packing.nodes.extract_if(.., is_covered).collect();
    let cost: f64 = covered.iter().map(|(at, _)| table.costs[*at]).sum();
    state.cost -= cost;
    let mut best = buy_the_rest(state);
    best.packing.nodes.extend(covered);
    best.cost += cost;
    best
}

fn buy_the_rest(start: State) -> State {
    if let Some(best) = exact::finish(&start, &[]) {
        return best;
    }
    let mut best = greedy::finish(start.clone());
    if let Some(better) =
        columns::buy_bulk(&start, &best).map(greedy::finish).filter(|other| other.is_better_than(&best))
    {
        best = better;
    }
    repack::improve(&mut best);
    merge::fewer_nodes(&mut best);
    best
}
