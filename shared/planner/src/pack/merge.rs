//! Joins nodes where one larger node costs all but the same. Each launch takes a turn at EC2's rate limit.

use std::collections::BTreeMap;

use super::Load;
use super::state::{State, tidy};

/// What one node may cost beyond those that it replaces. It covers list prices that were rounded.
const ALL_BUT_EQUAL: f64 = 1.001;
/// How many are joined at a time. Sizes within a family mostly differ by these factors.
const FACTORS: [usize; 3] = [2, 3, 4];

pub(super) fn fewer_nodes(state: &mut State) {
    let table = state.table;
    let mut by_offer: BTreeMap<usize, Vec<Load>> = BTreeMap::new();
    state.packing.nodes.drain(..).for_each(|(offer, load)| by_offer.entry(offer).or_default().push(load));
    // Cheapest first, so a joined node is met again among the dearer ones.
    while let Some((offer, mut loads)) = by_offer.pop_first() {
        loads.sort_unstable();
        for factor in FACTORS {
            let (mut kept, mut refused) = (Vec::new(), None);
            for group in loads.chunks(factor) {
                let joined = (group.len() == factor && refused != Some(group)).then(|| join(state, offer, group));
                match joined.flatten() {
                    Some((larger, load)) => {
                        state.cost += table.costs[larger] - table.costs[offer] * factor as f64;
                        by_offer.entry(larger).or_default().push(load);
                    }
                    None => {
                        kept.extend_from_slice(group);
                        refused = Some(group);
                    }
                }
            }
            loads = kept;
        }
        state.packing.nodes.extend(loads.into_iter().map(|load| (offer, load)));
    }
}

/// Moves the charges to the node that it returns.
fn join(state: &mut State, offer: usize, loads: &[Load]) -> Option<(usize, Load)> {
    let (table, count) = (state.table, loads.len());
    let mut load = loads.concat();
    tidy(&mut load);
    table.charge(offer, &mut state.accounts, -(count as i64));
    let is_cheap = |larger: &usize| table.costs[*larger] <= ALL_BUT_EQUAL * table.costs[offer] * count as f64;
    let larger = table.cheapest_for(&load, &state.accounts).filter(is_cheap);
    table.charge(larger.unwrap_or(offer), &mut state.accounts, if larger.is_some() { 1 } else { count as i64 });
    Some((larger?, load))
}
