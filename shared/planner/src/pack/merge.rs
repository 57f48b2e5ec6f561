//! Merges nodes where one larger node costs almost the same, because each launch counts against EC2's rate limit.

use std::collections::BTreeMap;

use super::problem::Load;
use super::state::{State, normalize};

/// The factor by which a node may cost more than the nodes that it replaces. It allows for rounded list prices.
const MAX_COST_RATIO: f64 = 1.001;
/// How many nodes are merged at a time. Sizes within an instance family mostly differ by these factors.
const FACTORS: [usize; 3] = [2, 3, 4];

pub(super) fn fewer_nodes(state: &mut State) {
    let table = state.table;
    let mut by_bin_type: BTreeMap<usize, Vec<Load>> = BTreeMap::new();
    state.packing.nodes.drain(..).for_each(|(bin_type, load)| by_bin_type.entry(bin_type).or_default().push(load));
    // Cheapest first, so that a merged node can be merged again.
    while let Some((bin_type, mut loads)) = by_bin_type.pop_first() {
        loads.sort_unstable();
        for factor in FACTORS {
            let (mut kept, mut refused) = (Vec::new(), None);
            for group in loads.chunks(factor) {
                let joined = (group.len() == factor && refused != Some(group)).then(|| join(state, bin_type, group));
                match joined.flatten() {
                    Some((larger, load)) => {
                        state.cost += table.costs[larger] - table.costs[bin_type] * factor as f64;
                        by_bin_type.entry(larger).or_default().push(load);
                    }
                    None => {
                        kept.extend_from_slice(group);
                        refused = Some(group);
                    }
                }
            }
            loads = kept;
        }
        state.packing.nodes.extend(loads.into_iter().map(|load| (bin_type, load)));
    }
}

/// Merges the loads onto one larger node if that costs no more, and moves their quota charges to that node.
fn join(state: &mut State, bin_type: usize, loads: &[Load]) -> Option<(usize, Load)> {
    let (table, count) = (state.table, loads.len());
    let mut load = loads.concat();
    normalize(&mut load);
    table.charge(bin_type, &mut state.quotas, -(count as i64));
    let is_cheap = |larger: &usize| table.costs[*larger] <= MAX_COST_RATIO * table.costs[bin_type] * count as f64;
    let larger = table.cheapest_for(&load, &state.quotas).filter(is_cheap);
    table.charge(larger.unwrap_or(bin_type), &mut state.quotas, if larger.is_some() { 1 } else { count as i64 });
    Some((larger?, load))
}
