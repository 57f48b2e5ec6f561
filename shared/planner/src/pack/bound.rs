//! A lower bound on the cost of a packing: the linear relaxation in which nodes are divisible and their room is pooled.

use super::state::{Lane, Table, add};

const TOLERANCE: f64 = 1e-9;

pub(super) struct Bound<'a> {
    table: &'a Table<'a>,
    bin_types: Vec<usize>,
}

pub(super) struct Estimate {
    pub cost: f64,
    /// The dual prices: what a unit of each resource adds to the cost. At these prices, no bin type's room is worth
    /// more than the bin type costs.
    pub prices: Vec<Lane>,
    pub nodes: f64,
}

impl<'a> Bound<'a> {
    pub fn new(table: &'a Table, bin_types: impl Iterator<Item = usize>) -> Self {
        let mut bin_types: Vec<_> = bin_types.filter(|bin_type| !table.bin_types[*bin_type].is_prepaid).collect();
        // The same instance type in several zones needs only one row.
        bin_types.dedup_by(|a, b| table.room(*a) == table.room(*b));
        Self { table, bin_types }
    }

    /// The simplex method on a tableau with a column for each resource, so that a pivot is linear in the bin types.
    pub fn of(&self, demand: &[Lane]) -> Estimate {
        let Self { table, bin_types } = self;
        let (lanes, width) = (table.width, 4 * table.width);
        let scales: Vec<Lane> =
            demand.iter().map(|lane| lane.map(|amount| if amount > 0.0 { 1.0 / amount } else { 0.0 })).collect();
        let scaled = |bin_type: &usize| {
            table
                .room(*bin_type)
                .iter()
                .zip(&scales)
                .map(|(room, scale)| std::array::from_fn(|at| room[at] * scale[at]))
        };
        let mut rows: Vec<Lane> = bin_types.iter().flat_map(scaled).collect();
        let mut slacks: Vec<_> = bin_types.iter().map(|bin_type| table.costs[*bin_type]).collect();
        let entry = |rows: &[Lane], row: usize, column: usize| rows.as_flattened()[row * width + column];
        let mut gains = vec![Lane::default(); lanes];
        for (column, gain) in gains.as_flattened_mut().iter_mut().enumerate() {
            *gain = f64::from((0..bin_types.len()).any(|row| entry(&rows, row, column) > 0.0));
        }
        // The variable of each column, and then of each row.
        let mut variables: Vec<usize> = (0..width + bin_types.len()).collect();
        for _ in 0..4 * variables.len() {
            let gain = |column: &usize| gains.as_flattened()[*column];
            let Some(column) =
                (0..width).filter(|column| gain(column) > TOLERANCE).max_by(|a, b| gain(a).total_cmp(&gain(b)))
            else {
                break;
            };
            let steps = (0..bin_types.len())
                .filter(|row| entry(&rows, *row, column) > TOLERANCE)
                .map(|row| (slacks[row] / entry(&rows, row, column), row));
            let Some((step, leaving)) = steps.reduce(|best, next| if next.0 < best.0 { next } else { best }) else {
                break;
            };
            let mut pivot = rows[leaving * lanes..][..lanes].to_vec();
            let scale = std::mem::replace(&mut pivot.as_flattened_mut()[column], 1.0);
            pivot.as_flattened_mut().iter_mut().for_each(|each| *each /= scale);
            let eliminate = |row: &mut [Lane]| {
                let factor = std::mem::take(&mut row.as_flattened_mut()[column]);
                add(row, &pivot, -factor);
                factor
            };
            eliminate(&mut gains);
            for (row, slack) in rows.chunks_exact_mut(lanes).zip(&mut slacks) {
                *slack = (*slack - eliminate(row) * step).max(0.0);
            }
            rows[leaving * lanes..][..lanes].copy_from_slice(&pivot);
            slacks[leaving] = step;
            variables.swap(column, width + leaving);
            table.spend(bin_types.len());
        }
        let mut estimate = Estimate { cost: 0.0, prices: vec![Lane::default(); lanes], nodes: 0.0 };
        for (axis, value) in variables[width..].iter().zip(slacks).filter(|(variable, _)| **variable < width) {
            estimate.prices.as_flattened_mut()[*axis] = value * scales.as_flattened()[*axis];
            estimate.cost += value;
        }
        let bought = variables.iter().zip(gains.as_flattened()).filter(|(variable, _)| **variable >= width);
        estimate.nodes = bought.map(|(_, gain)| -gain).sum();
        estimate
    }
}
