//! The cheapest packing of a few items, by dynamic programming over how many of each are left.

use super::problem::{Bin, Load};
use super::state::{State, fits, lanes};

/// Enough for twelve different pods, which can be split in two in 3^12 ways.
const MAX_SPLITS: u64 = 600_000;
const MAX_BINS: usize = 4;

/// Numbers every sub-multiset of a load in mixed radix, with one digit for each item's count.
struct Parts {
    items: Load,
    strides: Vec<usize>,
    count: usize,
}

impl Parts {
    fn new(items: Load) -> Option<Self> {
        let splits = |count: u64| (count + 1).saturating_mul(count + 2) / 2;
        items.iter().try_fold(1_u64, |all, (_, count)| {
            all.checked_mul(splits((*count).into())).filter(|all| *all <= MAX_SPLITS)
        })?;
        let (mut strides, mut count) = (Vec::new(), 1);
        for (_, max) in &items {
            strides.push(count);
            count *= *max as usize + 1;
        }
        Some(Self { items, strides, count })
    }

    fn digits(&self, part: usize) -> impl Iterator<Item = usize> {
        self.items.iter().zip(&self.strides).map(move |((_, max), stride)| part / stride % (*max as usize + 1))
    }

    fn load(&self, part: usize) -> Load {
        self.items
            .iter()
            .zip(self.digits(part))
            .filter(|(_, count)| *count > 0)
            .map(|((item, _), count)| (*item, count as u32))
            .collect()
    }

    /// Lists the parts of `whole` in ascending order, and returns the index of the first part that includes its last
    /// item.
    fn within(&self, whole: usize, parts: &mut Vec<usize>) -> usize {
        parts.clear();
        parts.push(0);
        let mut known = 0;
        for (count, stride) in self.digits(whole).zip(&self.strides).filter(|(count, _)| *count > 0) {
            known = parts.len();
            for at in 0..known * count {
                parts.push(parts[at] + stride);
            }
        }
        known
    }
}

/// `None` if there are too many items, or if the cheapest packing exceeds a quota.
pub(super) fn finish<'a>(state: &State<'a>, bins: &[Bin]) -> Option<State<'a>> {
    let parts = Parts::new(state.left.clone())?;
    let table = state.table;
    let fits_in_bin = |bin: &Bin, load: &[(usize, u32)]| {
        load.iter().all(|(item, _)| table.items[*item].may_go_in(bin))
            && fits(&table.size_of(load), &lanes(bin.room).collect::<Vec<_>>())
            && table.can_join(bin.node_caps, load)
    };
    let useful = bins.iter().filter(|bin| parts.items.iter().any(|(item, _)| fits_in_bin(bin, &[(*item, 1)])));
    let bins: Vec<_> = useful.take(MAX_BINS + 1).collect();
    if bins.len() > MAX_BINS {
        return None;
    }
    let loads: Vec<_> = (0..parts.count).map(|part| parts.load(part)).collect();
    let alone: Vec<_> = loads.iter().map(|load| table.cheapest_for(load, &state.quotas)).collect();
    let cost_alone: Vec<_> =
        alone.iter().map(|bin_type| bin_type.map_or(f64::INFINITY, |bin_type| table.costs[bin_type])).collect();

    // For each part: its least cost, and the sub-part that goes on its first node or in the next bin.
    let mut within = Vec::new();
    let mut bought = vec![(0.0, 0); parts.count];
    for whole in 1..parts.count {
        // Some node must take the last item, so trying only first nodes with that item loses no solution.
        let with_last = parts.within(whole, &mut within);
        let costs = within[with_last..].iter().rev().map(|part| (cost_alone[*part] + bought[whole - part].0, *part));
        bought[whole] = costs.fold((f64::INFINITY, whole), cheaper);
    }
    let mut layers = vec![bought];
    for bin in bins.iter().rev() {
        let fits_here: Vec<_> = loads.iter().map(|load| fits_in_bin(bin, load)).collect();
        let rest = &layers[layers.len() - 1];
        let layer = (0..parts.count).map(|whole| {
            parts.within(whole, &mut within);
            let fitting = within.iter().rev().filter(|part| fits_here[**part]);
            fitting.map(|part| (rest[whole - part].0, *part)).fold((f64::INFINITY, 0), cheaper)
        });
        layers.push(layer.collect());
    }

    let mut state = state.clone();
    let mut whole = parts.count - 1;
    for (bin, layer) in bins.into_iter().zip(layers.iter().rev()) {
        state.put_in_bin(bin.id, loads[layer[whole].1].clone());
        whole -= layer[whole].1;
    }
    while whole > 0 {
        let part = layers[0][whole].1;
        if state.buy(alone[part]?, &loads[part], 1) == 0 {
            return None;
        }
        whole -= part;
    }
    Some(state)
}

/// Keeps the earlier on a tie, allowing for rounding. Larger parts come first, so ties go to fewer and fuller nodes.
fn cheaper(best: (f64, usize), next: (f64, usize)) -> (f64, usize) {
    if next.0 < best.0 * (1.0 - 1e-12) { next } else { best }
}
