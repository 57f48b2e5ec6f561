//! Column generation: a linear program that chooses how often to buy each load, and generates new loads as it goes.
//!
//! Unlike the lower bound in `bound`, it sees the room that whole items leave unused, which matters where items are
//! large.

use super::bound::Bound;
use super::fill::Filler;
use super::greedy;
use super::problem::{Caps, Load};
use super::simplex::{Row, Simplex, TOLERANCE};
use super::state::{Lane, State, copies_in, value_of};

/// The program's budget of steps: for each item to pack, for each node that the items fill, and in total.
const STEPS_PER_ITEM: u64 = 1000;
const STEPS_PER_NODE: u64 = 3000;
const MAX_STEPS: u64 = 30_000_000;
/// Solving takes about this many steps times the square of the rows. A program that could not finish is skipped.
const STEPS_PER_ROW_SQUARED: u64 = 400;
/// The program is also skipped where the known packing is within this factor of the lower bound.
const GOOD_ENOUGH: f64 = 1.015;
/// How often the counts are rounded to whole nodes and the program solved again for the rest.
const MAX_ROUNDINGS: usize = 6;
const ROUND_UP_FROM: f64 = 0.6;
/// A load enters the basis when its value for each dollar exceeds this.
const MIN_ENTERING_SCORE: f64 = 1.002;
/// Between full passes over the bin types, only this many of the most promising are tried.
const PROMISING: usize = 8;

#[derive(Clone, PartialEq)]
struct Column {
    bin_type: usize,
    load: Load,
}

/// Buys nodes for most of what `start` has left. `known` is a complete packing, which supplies the first columns.
pub(super) fn buy_bulk<'a>(start: &State<'a>, known: &State) -> Option<State<'a>> {
    let (table, rows) = (start.table, start.left.len() as u64);
    let nodes = &known.packing.nodes[start.packing.nodes.len()..];
    let mut steps = (STEPS_PER_ITEM * start.unpacked() + STEPS_PER_NODE * nodes.len() as u64).min(MAX_STEPS);
    let bound = Bound::new(table, 0..table.bin_types.len()).of(&table.size_of(&start.left));
    // With fewer nodes than rows most counts are fractions, and rounding loses what the program gained.
    if (nodes.len() as u64) < rows
        || STEPS_PER_ROW_SQUARED * rows * rows > steps
        || known.cost < GOOD_ENOUGH * bound.cost
    {
        return None;
    }
    let mut seeds: Vec<_> =
        nodes.iter().map(|(bin_type, load)| Column { bin_type: *bin_type, load: load.clone() }).collect();
    seeds.dedup();
    let mut state = start.clone();
    for _ in 0..MAX_ROUNDINGS {
        let Some(mut program) = Program::new(&state) else { break };
        program.solve(seeds, &bound.prices, table.steps() + steps);
        steps /= 2;
        let Simplex { basis, counts, .. } = program.simplex;
        let mut chosen: Vec<_> = basis.into_iter().zip(counts.into_iter().map(|count| count + TOLERANCE)).collect();
        let mut bought: u32 =
            chosen.iter().map(|(column, count)| state.buy(column.bin_type, &column.load, *count as u32)).sum();
        chosen.sort_by(|a, b| b.1.fract().total_cmp(&a.1.fract()));
        for (column, _) in chosen.iter().filter(|(_, count)| count.fract() >= ROUND_UP_FROM) {
            bought += state.buy(column.bin_type, &column.load, 1);
        }
        if bought == 0 {
            break;
        }
        seeds =
            chosen.into_iter().map(|(column, _)| column).filter(|column| state.copies_of(&column.load) > 0).collect();
    }
    Some(state)
}

/// Has one row for each item that is left.
struct Program<'s, 'a> {
    state: &'s State<'a>,
    bin_types: Vec<usize>,
    /// Each item's row.
    rows: Vec<usize>,
    /// What one more of each item would cost.
    values: Vec<f64>,
    simplex: Simplex<Column>,
}

impl<'s, 'a> Program<'s, 'a> {
    /// Starts with each item on nodes of its own.
    fn new(state: &'s State<'a>) -> Option<Self> {
        let (table, size) = (state.table, state.left.len());
        let bin_types = greedy::candidates(table, &state.left, &state.quotas);
        let (mut rows, mut values, mut first) = (vec![0; table.items.len()], vec![0.0; table.items.len()], Vec::new());
        for (row, (item, left)) in state.left.iter().copied().enumerate() {
            let max = left.min(Caps::default().room_for(&table.items[item].caps));
            let copies = |bin_type: usize| max.min(copies_in(table.room(bin_type), table.size(item)) as u32);
            let is_usable = |bin_type: &&usize| {
                table.takes(**bin_type, item) && (table.needs_exotic[item] || !table.bin_types[**bin_type].is_exotic)
            };
            let each = bin_types
                .iter()
                .filter(is_usable)
                .map(|bin_type| (table.costs[*bin_type] / f64::from(copies(*bin_type)), *bin_type));
            let (value, bin_type) = each.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(value, _)| value.is_finite())?;
            (rows[item], values[item]) = (row, value);
            let column = Column { bin_type, load: vec![(item, copies(bin_type))] };
            first.push(Row {
                amount: left.into(),
                column,
                entry: copies(bin_type).into(),
                cost: table.costs[bin_type],
            });
        }
        table.spend(size * bin_types.len());
        (size > 0).then(|| Self { state, bin_types, rows, values, simplex: Simplex::new(first) })
    }

    fn score(&self, column: &Column) -> f64 {
        value_of(&column.load, &self.values) / self.state.table.costs[column.bin_type].max(f64::MIN_POSITIVE)
    }

    fn solve(&mut self, mut seeds: Vec<Column>, prices: &[Lane], stop: u64) {
        let (table, remaining) = (self.state.table, &self.state.left);
        while table.steps() < stop {
            table.spend(seeds.iter().map(|column| column.load.len()).sum::<usize>() / 2);
            let best = seeds.iter().map(|column| self.score(column)).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((best, _)) = best.filter(|(_, score)| *score > MIN_ENTERING_SCORE) else { break };
            self.enter(seeds.swap_remove(best));
        }
        // Each bin type, and the score of its last load.
        let mut bin_types: Vec<_> = self.bin_types.iter().map(|bin_type| (*bin_type, 0.0)).collect();
        let mut is_thorough = true;
        while table.steps() < stop {
            let mut has_entered = false;
            for (bin_type, score) in bin_types.iter_mut().take(if is_thorough { usize::MAX } else { PROMISING }) {
                let load =
                    Filler { table, remaining, prices, values: Some(&self.values) }.fill_bin_type(*bin_type, &[]);
                let column = Column { bin_type: *bin_type, load };
                *score = self.score(&column);
                if *score > MIN_ENTERING_SCORE {
                    self.enter(Column {
                        bin_type: table.cheapest_for(&column.load, &self.state.quotas).unwrap_or(*bin_type),
                        ..column
                    });
                    has_entered = true;
                }
            }
            if is_thorough && !has_entered {
                return;
            }
            is_thorough = !has_entered;
            bin_types.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
    }

    fn enter(&mut self, column: Column) {
        let (table, cost) = (self.state.table, self.state.table.costs[column.bin_type]);
        let entries: Vec<_> = column.load.iter().map(|(item, count)| (self.rows[*item], f64::from(*count))).collect();
        self.simplex.enter(table, column, &entries, cost);
        self.state.left.iter().zip(&self.simplex.values).for_each(|((item, _), value)| self.values[*item] = *value);
    }
}
