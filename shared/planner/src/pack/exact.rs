//! The cheapest packing of a few items, by dynamic programming over how many of each are left.

use super::state::{State, fits, lanes};
use super::{Bin, Load};

/// Enough for twelve different pods, which can be split in two in 3^12 ways.
const MAX_SPLITS: u64 = 600_000;
const MAX_BINS: usize = 4;

/// Numbers every part of a load, with one digit for each item's count.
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
        for (_, most) in &items {
            strides.push(count);
            count *= *most as usize + 1;
        }
        Some(Self { items, strides, count })
    }

    fn digits(&self, part: usize) -> impl Iterator<Item = usize> {
        self.items.iter().zip(&self.strides).map(move |((_, most), stride)| part / stride % (*most as usize + 1))
    }

    fn load(&self, part: usize) -> Load {
        self.items
            .iter()
            .zip(self.digits(part))
            .filter(|(_, count)| *count > 0)
            .map(|((item, _), count)| (*item, count as u32))
            .collect()
    }

    /// Lists the parts of `whole` in ascending order, and tells where those with its last item begin.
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

/// `None` where there are too many items, or the cheapest packing overdraws an account.
pub(super) fn finish<'a>(state: &State<'a>, bins: &[Bin]) -> Option<State<'a>> {
    let parts = Parts::new(state.left.clone())?;
    let table = state.table;
    let holds = |bin: &Bin, load: &[(usize, u32)]| {
        load.iter().all(|(item, _)| table.items[*item].may_go_in(bin))
            && fits(&table.size_of(load), &lanes(bin.room).collect::<Vec<_>>())
            && table.can_join(bin.tally, load)
    };
    let useful = bins.iter().filter(|bin| parts.items.iter().any(|(item, _)| holds(bin, &[(*item, 1)])));
    let bins: Vec<_> = useful.take(MAX_BINS + 1).collect();
    if bins.len() > MAX_BINS {
        return None;
    }
    let loads: Vec<_> = (0..parts.count).map(|part| parts.load(part)).collect();
    let alone: Vec<_> = loads.iter().map(|load| table.cheapest_for(load, &state.accounts)).collect();
    let cost_alone: Vec<_> =
        alone.iter().map(|offer| offer.map_or(f64::INFINITY, |offer| table.costs[offer])).collect();

    // For each part: the least that it costs, and the part of it that goes on its first node or in the next bin.
    let mut within = Vec::new();
    let mut bought = vec![(0.0, 0); parts.count];
    for whole in 1..parts.count {
        // Some node has the last item, and it may as well be the first.
        let with_last = parts.within(whole, &mut within);
        let costs = within[with_last..].iter().rev().map(|part| (cost_alone[*part] + bought[whole - part].0, *part));
        bought[whole] = costs.fold((f64::INFINITY, whole), least);
    }
    let mut layers = vec![bought];
    for bin in bins.iter().rev() {
        let is_held: Vec<_> = loads.iter().map(|load| holds(bin, load)).collect();
        let rest = &layers[layers.len() - 1];
        let layer = (0..parts.count).map(|whole| {
            parts.within(whole, &mut within);
            let held = within.iter().rev().filter(|part| is_held[**part]);
            held.map(|part| (rest[whole - part].0, *part)).fold((f64::INFINITY, 0), least)
        });
        layers.push(layer.collect());
    }

    let mut state = state.clone();
    let mut whole = parts.count - 1;
    for (bin, layer) in bins.into_iter().zip(layers.iter().rev()) {
        state.stow(bin.id, loads[layer[whole].1].clone());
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

/// Keeps the earlier on a tie, rounding included. Larger parts come first, so ties go to fewer and fuller nodes.
fn least(best: (f64, usize), next: (f64, usize)) -> (f64, usize) {
    if next.0 < best.0 * (1.0 - 1e-12) { next } else { best }
}
