//! Spends what is left of the commitments, each on the items that would cost the most without it.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::bound::Bound;
use super::fill::Filler;
use super::greedy;
use super::problem::Load;
use super::state::{Lane, State, dot, value_of};

/// One load is repeated for at most this share of what is left, before the items are valued afresh.
const MAX_REPEAT_SHARE: f64 = 0.1;
/// Cuts the search short: each bin type that was tried raises by this factor the score that the next must promise.
const MIN_GAIN_PER_TRY: f64 = 1.0005;

/// Those with something left. The narrowest come first, as in AWS's billing.
pub(super) fn usable(state: &State) -> Vec<usize> {
    let bin_types = state.table.bin_types.iter().enumerate();
    let affordable = bin_types.filter(|(at, it)| it.commitment.is_some() && state.table.can_afford(*at, &state.quotas));
    affordable.filter_map(|(_, bin_type)| bin_type.commitment).sorted_unstable().dedup().collect()
}

pub(super) fn spend(state: &mut State) {
    for commitment in usable(state) {
        while let Some((bin_type, load, times)) = best_node(state, commitment) {
            state.buy(bin_type, &load, times);
        }
    }
}

/// The node that saves the most for what it takes of the commitment, and how many of it to buy.
fn best_node(state: &State, commitment: usize) -> Option<(usize, Load, u32)> {
    let table = state.table;
    let mut bin_types = greedy::candidates(table, &state.left, &state.quotas);
    let all = bin_types.clone();
    bin_types.retain(|bin_type| table.bin_types[*bin_type].commitment == Some(commitment));
    if bin_types.is_empty() {
        return None;
    }
    let prices = prices_by_class(state, &all);
    let mut values = vec![0.0; table.items.len()];
    for (item, _) in &state.left {
        values[*item] = dot(table.size(*item), &prices[&table.items[*item].class]) + f64::EPSILON;
    }
    let demand = table.size_of(&state.left);
    let charge = |bin_type: usize| table.bin_types[bin_type].commitment_charge();
    let score = |value: f64, bin_type: usize| (value - table.costs[bin_type]) / charge(bin_type);
    let best_case = |bin_type: usize| {
        let useful = |(room, all): (&Lane, &Lane)| std::array::from_fn(|axis| room[axis].min(all[axis]));
        let useful: Vec<Lane> = table.room(bin_type).iter().zip(&demand).map(useful).collect();
        let taken = prices.iter().filter(|(class, _)| table.bin_types[bin_type].classes.contains(**class));
        let (value, prices) = taken.map(|(_, it)| (dot(&useful, it), it)).max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((score(value, bin_type), bin_type, prices))
    };
    let prospects = bin_types.into_iter().filter_map(best_case).sorted_by(|a, b| b.0.total_cmp(&a.0));
    let (mut best, mut to_beat) = (None, 0.0);
    for (tried, (best_case, bin_type, prices)) in (0..).zip(prospects) {
        if best_case <= to_beat * MIN_GAIN_PER_TRY.powi(tried) {
            break;
        }
        let load = Filler { table, remaining: &state.left, prices, values: Some(&values) }.fill_bin_type(bin_type, &[]);
        let score = score(value_of(&load, &values), bin_type);
        if score > to_beat {
            (best, to_beat) = (Some((bin_type, load)), score);
        }
    }
    let (bin_type, load) = best?;
    let affordable = state.quotas[commitment] as f64 / charge(bin_type);
    let times = MAX_REPEAT_SHARE * affordable.min(state.copies_of(&load).into());
    Some((bin_type, load, (times as u32).max(1)))
}

/// What each resource costs each class of items without commitments. Those that cannot use spot pay the most.
fn prices_by_class(state: &State, bin_types: &[usize]) -> BTreeMap<usize, Vec<Lane>> {
    let table = state.table;
    let mut classes = BTreeMap::<_, Load>::new();
    state.left.iter().for_each(|each| classes.entry(table.items[each.0].class).or_default().push(*each));
    let prices = |class: usize, load: &Load| {
        let taking = bin_types.iter().copied().filter(|bin_type| table.bin_types[*bin_type].classes.contains(class));
        Bound::new(table, taking).of(&table.size_of(load)).prices
    };
    classes.iter().map(|(class, load)| (*class, prices(*class, load))).collect()
}
