//! The revised simplex method, for callers that generate columns as they go. Each row is an equation.

use super::state::Table;

pub(super) const TOLERANCE: f64 = 1e-7;

/// A row, with a first column that meets it alone.
pub(super) struct Row<C> {
    pub amount: f64,
    pub column: C,
    /// The column's entry in this row.
    pub entry: f64,
    pub cost: f64,
}

pub(super) struct Simplex<C> {
    /// The dual values: what one more unit in each row would cost.
    pub values: Vec<f64>,
    pub basis: Vec<C>,
    pub counts: Vec<f64>,
    /// The basis's inverse, transposed: one run of numbers for each row.
    inverse: Vec<f64>,
}

impl<C> Simplex<C> {
    pub fn new(rows: Vec<Row<C>>) -> Self {
        let size = rows.len();
        let mut inverse = vec![0.0; size * size];
        rows.iter().enumerate().for_each(|(at, row)| inverse[at * size + at] = 1.0 / row.entry);
        Self {
            values: rows.iter().map(|row| row.cost / row.entry).collect(),
            counts: rows.iter().map(|row| row.amount / row.entry).collect(),
            basis: rows.into_iter().map(|row| row.column).collect(),
            inverse,
        }
    }

    /// `entries` are the column's rows and amounts.
    pub fn enter(&mut self, table: &Table, column: C, entries: &[(usize, f64)], cost: f64) {
        let size = self.basis.len();
        let mut direction = vec![0.0; size];
        for (row, amount) in entries {
            let run = &self.inverse[row * size..][..size];
            direction.iter_mut().zip(run).for_each(|(total, each)| *total += each * amount);
        }
        // Among equal steps the largest pivot wins, which keeps rounding errors small.
        let steps =
            (0..size).filter(|at| direction[*at] > TOLERANCE).map(|at| ((self.counts[at] + 1e-9) / direction[at], at));
        let Some((_, leaving)) = steps.min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
        let saving = entries.iter().map(|(row, amount)| self.values[*row] * amount).sum::<f64>() - cost;
        let eliminate = |run: &mut [f64]| {
            let factor = run[leaving] / direction[leaving];
            if factor.abs() > 1e-14 {
                run.iter_mut().zip(&direction).for_each(|(each, by)| *each -= factor * by);
                table.spend(size / 16);
            }
            run[leaving] = factor;
            factor
        };
        eliminate(&mut self.counts);
        self.counts.iter_mut().for_each(|count| *count = count.max(0.0));
        for (run, value) in self.inverse.chunks_exact_mut(size).zip(&mut self.values) {
            *value -= saving * eliminate(run);
        }
        self.basis[leaving] = column;
    }
}
