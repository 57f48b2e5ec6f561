//! Buys one node at a time, as `greedy` does, but by the values of the linear program in `relaxation`.

use itertools::Itertools;

use super::fill::Filler;
use super::problem::Load;
use super::relaxation::Relaxation;
use super::state::{State, value_of};

/// Fewer items are left to `commitments` alone. Consolidation packs that many again and again.
const MIN_ITEMS: u64 = 100;
/// One run's budget of steps: for each item, and in total.
const STEPS_PER_ITEM: u64 = 10_000;
const MAX_STEPS: u64 = 20_000_000;
/// An item's urgency is raised to this power. No one power suits every mix of items, so each has a run.
const EMPHASES: [i32; 2] = [1, 3];
/// This many of the most promising bin types are filled for each choice.
const FILLED: usize = 40;
/// For this many of the best loads, the program is solved again to see what the rest would cost.
const FORESEEN: usize = 6;
/// A load must be worth this share of its cost. The last few items seldom are, and other searches place them better.
const MIN_SCORE: f64 = 0.8;
/// One load is repeated for at most this share of the remaining cost, before the choice is made afresh.
const MAX_REPEAT_SHARE: f64 = 0.05;

struct Choice {
    bin_type: usize,
    load: Load,
    cost: f64,
    score: f64,
}

/// Each run buys nodes for most of the items.
pub(super) fn runs<'a>(start: &State<'a>) -> impl Iterator<Item = State<'a>> {
    let run = |emphasis: i32| {
        let mut state = start.clone();
        let stop = start.table.steps() + (STEPS_PER_ITEM * start.unpacked()).min(MAX_STEPS);
        while let Some((Choice { bin_type, load, .. }, times)) = choose(&state, emphasis, stop) {
            state.buy(bin_type, &load, times);
        }
        state
    };
    let emphases = EMPHASES.into_iter().filter(|_| start.unpacked() >= MIN_ITEMS);
    emphases.map(run).filter(|state| state.unpacked() < start.unpacked())
}

/// The next node, and how many of it to buy.
fn choose(state: &State, emphasis: i32, stop: u64) -> Option<(Choice, u32)> {
    let table = state.table;
    let relaxation = Relaxation::solve(state, 0..table.bin_types.len(), stop)?;
    let plain = relaxation.item_values();
    let values = plain.iter().zip(&table.urgency).map(|(value, urgency)| value * urgency.powi(emphasis)).collect_vec();
    let fill = |bin_type: usize| {
        let (prices, cost) = (&relaxation.prices_on(bin_type), relaxation.cost_of(bin_type));
        let load = Filler { table, remaining: &state.left, prices, values: Some(&values) }.fill_bin_type(bin_type, &[]);
        Choice { bin_type, cost, score: value_of(&load, &values) / cost, load }
    };
    // The values do not show that a load takes items which other nodes need to balance theirs.
    let foresee = |choice: Choice| {
        let mut after = state.clone();
        after.buy(choice.bin_type, &choice.load, 1);
        let is_done = after.left.iter().all(|(item, _)| table.needs_exotic[*item]);
        let rest = if is_done { 0.0 } else { Relaxation::solve(&after, relaxation.promising(), stop)?.cost() };
        let loss = table.costs[choice.bin_type] + rest - relaxation.cost();
        let for_urgency = value_of(&choice.load, &values) - value_of(&choice.load, &plain);
        Some(Choice { score: (for_urgency - loss) / choice.cost, ..choice })
    };
    let by_score = |a: &Choice, b: &Choice| a.score.total_cmp(&b.score);
    let filled = relaxation.promising().take(FILLED).map(fill).filter(|choice| choice.score > MIN_SCORE);
    let choice = filled.k_largest_by(FORESEEN, by_score).filter_map(foresee).max_by(by_score)?;
    let times = MAX_REPEAT_SHARE * relaxation.cost() / choice.cost;
    Some((choice, (times as u32).max(1)))
}
