//! A linear program that chooses how often to buy each load, and invents loads as it goes (column generation).
//!
//! Unlike the pooled bound, it sees the room that whole pods leave unused. That matters where pods are large.

use super::bound::Bound;
use super::fill::Filler;
use super::state::{Lane, State, copies_in};
use super::{Load, Tally, greedy};

/// The steps that it may take, for each item to pack and each node that they fill, and in all.
const STEPS_PER_ITEM: u64 = 1000;
const STEPS_PER_NODE: u64 = 3000;
const MAX_STEPS: u64 = 30_000_000;
/// It takes about this many steps times the square of its rows, and is not begun where it could not end.
const STEPS_PER_ROW_SQUARED: u64 = 400;
/// It is not begun either where a packing is this close to the bound already.
const GOOD_ENOUGH: f64 = 1.015;
/// How often the counts are rounded to whole nodes and the program solved again for the rest.
const MAX_ROUNDINGS: usize = 6;
const ROUND_UP_FROM: f64 = 0.6;
/// A load enters when it is worth this much for each dollar.
const WORTH_ENTERING: f64 = 1.002;
/// Between looks at every offer, only this many of the most promising are asked for a load.
const PROMISING: usize = 8;
const TOLERANCE: f64 = 1e-7;

#[derive(Clone, PartialEq)]
struct Column {
    offer: usize,
    load: Load,
}

/// Buys most of what `start` has left. `known` is a packing of all of it, which supplies the first loads.
pub(super) fn buy_bulk<'a>(start: &State<'a>, known: &State) -> Option<State<'a>> {
    let (table, rows) = (start.table, start.left.len() as u64);
    let nodes = &known.packing.nodes[start.packing.nodes.len()..];
    let mut steps = (STEPS_PER_ITEM * start.unpacked() + STEPS_PER_NODE * nodes.len() as u64).min(MAX_STEPS);
    let bound = Bound::new(table, 0..table.offers.len()).of(&table.size_of(&start.left));
    // With fewer nodes than rows most counts are fractions, and rounding loses what the program gained.
    if (nodes.len() as u64) < rows
        || STEPS_PER_ROW_SQUARED * rows * rows > steps
        || known.cost < GOOD_ENOUGH * bound.cost
    {
        return None;
    }
    let mut seeds: Vec<_> = nodes.iter().map(|(offer, load)| Column { offer: *offer, load: load.clone() }).collect();
    seeds.dedup();
    let mut state = start.clone();
    for _ in 0..MAX_ROUNDINGS {
        let Some(mut program) = Program::new(&state) else { break };
        program.solve(seeds, &bound.prices, table.steps() + steps);
        steps /= 2;
        let mut chosen: Vec<_> =
            program.basis.into_iter().zip(program.counts.into_iter().map(|count| count + TOLERANCE)).collect();
        let mut bought: u32 =
            chosen.iter().map(|(column, count)| state.buy(column.offer, &column.load, *count as u32)).sum();
        chosen.sort_by(|a, b| b.1.fract().total_cmp(&a.1.fract()));
        for (column, _) in chosen.iter().filter(|(_, count)| count.fract() >= ROUND_UP_FROM) {
            bought += state.buy(column.offer, &column.load, 1);
        }
        if bought == 0 {
            break;
        }
        seeds =
            chosen.into_iter().map(|(column, _)| column).filter(|column| state.copies_of(&column.load) > 0).collect();
    }
    Some(state)
}

/// The revised simplex method, with one row for each item that is left.
struct Program<'s, 'a> {
    state: &'s State<'a>,
    offers: Vec<usize>,
    /// Each item's row.
    rows: Vec<usize>,
    /// What one more of each item would cost.
    worths: Vec<f64>,
    basis: Vec<Column>,
    counts: Vec<f64>,
    /// The basis's inverse, transposed: one run of numbers for each row.
    inverse: Vec<f64>,
}

impl<'s, 'a> Program<'s, 'a> {
    /// Starts with each item on nodes of its own.
    fn new(state: &'s State<'a>) -> Option<Self> {
        let (table, size) = (state.table, state.left.len());
        let mut program = Self {
            state,
            offers: greedy::candidates(table, &state.left, &state.accounts),
            rows: vec![0; table.items.len()],
            worths: vec![0.0; table.items.len()],
            basis: Vec::new(),
            counts: Vec::new(),
            inverse: vec![0.0; size * size],
        };
        for (row, (item, left)) in state.left.iter().copied().enumerate() {
            let most = left.min(Tally::default().room_for(&table.items[item].marks));
            let copies = |offer: usize| most.min(copies_in(table.room(offer), table.size(item)) as u32);
            let is_usable = |offer: &&usize| {
                table.takes(**offer, item) && (table.is_anchor[item] || !table.offers[**offer].is_exotic)
            };
            let each = program
                .offers
                .iter()
                .filter(is_usable)
                .map(|offer| (table.costs[*offer] / f64::from(copies(*offer)), *offer));
            let (worth, offer) = each.min_by(|a, b| a.0.total_cmp(&b.0)).filter(|(worth, _)| worth.is_finite())?;
            (program.rows[item], program.worths[item]) = (row, worth);
            program.basis.push(Column { offer, load: vec![(item, copies(offer))] });
            program.counts.push(f64::from(left) / f64::from(copies(offer)));
            program.inverse[row * size + row] = 1.0 / f64::from(copies(offer));
        }
        table.spend(size * program.offers.len());
        (size > 0).then_some(program)
    }

    fn worth_of(&self, load: &Load) -> f64 {
        load.iter().map(|(item, count)| self.worths[*item] * f64::from(*count)).sum()
    }

    fn merit(&self, column: &Column) -> f64 {
        self.worth_of(&column.load) / self.state.table.costs[column.offer].max(f64::MIN_POSITIVE)
    }

    fn solve(&mut self, mut seeds: Vec<Column>, prices: &[Lane], stop: u64) {
        let (table, stock) = (self.state.table, &self.state.left);
        while table.steps() < stop {
            table.spend(seeds.iter().map(|column| column.load.len()).sum::<usize>() / 2);
            let best = seeds.iter().map(|column| self.merit(column)).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
            let Some((best, _)) = best.filter(|(_, merit)| *merit > WORTH_ENTERING) else { break };
            self.enter(seeds.swap_remove(best));
        }
        // Each offer, and the merit of its last load.
        let mut offers: Vec<_> = self.offers.iter().map(|offer| (*offer, 0.0)).collect();
        let mut is_thorough = true;
        while table.steps() < stop {
            let mut has_entered = false;
            for (offer, merit) in offers.iter_mut().take(if is_thorough { usize::MAX } else { PROMISING }) {
                let load = Filler { table, stock, prices, worths: Some(&self.worths) }.fill_offer(*offer, &[]);
                let column = Column { offer: *offer, load };
                *merit = self.merit(&column);
                if *merit > WORTH_ENTERING {
                    self.enter(Column {
                        offer: table.cheapest_for(&column.load, &self.state.accounts).unwrap_or(*offer),
                        ..column
                    });
                    has_entered = true;
                }
            }
            if is_thorough && !has_entered {
                return;
            }
            is_thorough = !has_entered;
            offers.sort_by(|a, b| b.1.total_cmp(&a.1));
        }
    }

    fn enter(&mut self, column: Column) {
        let (table, size) = (self.state.table, self.basis.len());
        let mut direction = vec![0.0; size];
        for (item, count) in &column.load {
            let run = &self.inverse[self.rows[*item] * size..][..size];
            direction.iter_mut().zip(run).for_each(|(total, each)| *total += each * f64::from(*count));
        }
        // Among equal steps the largest pivot wins, which keeps rounding errors small.
        let steps =
            (0..size).filter(|at| direction[*at] > TOLERANCE).map(|at| ((self.counts[at] + 1e-9) / direction[at], at));
        let Some((_, leaving)) = steps.min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
        let (pivot, saving) = (direction[leaving], self.worth_of(&column.load) - table.costs[column.offer]);
        let eliminate = |run: &mut [f64]| {
            let factor = run[leaving] / pivot;
            if factor.abs() > 1e-14 {
                run.iter_mut().zip(&direction).for_each(|(each, by)| *each -= factor * by);
                table.spend(size / 16);
            }
            run[leaving] = factor;
            factor
        };
        eliminate(&mut self.counts);
        self.counts.iter_mut().for_each(|count| *count = count.max(0.0));
        for (run, (item, _)) in self.inverse.chunks_exact_mut(size).zip(&self.state.left) {
            self.worths[*item] -= saving * eliminate(run);
        }
        self.basis[leaving] = column;
    }
}
