//! A linear program that knows the commitments. Nodes and items are divisible, but each bin type's room is its own.
//!
//! It sees what `bound` cannot: that a family's plan is best spent on the items that fill that family's nodes. It has a
//! row for each commitment, and for each group of items of like proportions.

use itertools::Itertools;

use super::groups::{self, Group};
use super::simplex::{Row, Simplex, TOLERANCE};
use super::state::{Lane, State};

/// A larger program is skipped.
const MAX_ROWS: usize = 250;
/// A column enters the basis when its value for each dollar exceeds this.
const MIN_ENTERING_SCORE: f64 = 1.00001;
/// Between full passes over the bin types, only this many of the best are tried.
const BEST_FEW: usize = 16;
/// A bin type with a lower score is not worth filling.
const MIN_SCORE: f64 = 0.8;

/// What one node holds: the row of each group, and the fraction of the group.
type Mix = Vec<(usize, f64)>;

pub(super) struct Relaxation<'s, 'a> {
    state: &'s State<'a>,
    /// The first rows. Those of the commitments follow. Each row's amount is one: the whole group or commitment.
    groups: Vec<Group>,
    commitments: Vec<usize>,
    /// Each bin type and the score of its best column, the best first.
    bin_types: Vec<(usize, f64)>,
    simplex: Simplex<()>,
}

impl<'s, 'a> Relaxation<'s, 'a> {
    /// Looks for savings among `bin_types` alone. Gives up once the table has counted `stop` steps.
    pub fn solve(state: &'s State<'a>, bin_types: impl Iterator<Item = usize>, stop: u64) -> Option<Self> {
        let is_usable = |at: &usize| {
            let bin_type = state.table.bin_types[*at];
            let is_reserved = bin_type.is_prepaid && bin_type.commitment.is_none();
            !is_reserved && !bin_type.is_exotic && bin_type.warm.is_none() && state.table.can_afford(*at, &state.quotas)
        };
        let mut relaxation = Self::new(state, &(0..state.table.bin_types.len()).filter(is_usable).collect_vec())?;
        relaxation.bin_types.extend(bin_types.filter(is_usable).map(|at| (at, 0.0)));
        relaxation.improve(stop);
        (state.table.steps() < stop).then_some(relaxation)
    }

    pub fn cost(&self) -> f64 {
        self.simplex.values.iter().sum()
    }

    /// The bin types worth filling, the best first.
    pub fn promising(&self) -> impl Iterator<Item = usize> {
        self.bin_types.iter().take_while(|(_, score)| *score > MIN_SCORE).map(|(bin_type, _)| *bin_type)
    }

    /// What one more of each item would cost.
    pub fn item_values(&self) -> Vec<f64> {
        let table = self.state.table;
        let weight = |item: usize| table.value(item) + f64::EPSILON;
        let mut values = vec![0.0; table.items.len()];
        for (group, value) in self.groups.iter().zip(&self.simplex.values) {
            let whole: f64 = group.load.iter().map(|(item, count)| weight(*item) * f64::from(*count)).sum();
            group.load.iter().for_each(|(item, _)| values[*item] = value.max(f64::EPSILON) * weight(*item) / whole);
        }
        values
    }

    /// With its share of a commitment, at what that would save elsewhere.
    pub fn cost_of(&self, bin_type: usize) -> f64 {
        let drawn = self.drawn_by(bin_type).map_or(0.0, |(row, share)| -self.simplex.values[row].min(0.0) * share);
        (self.state.table.costs[bin_type] + drawn).max(f64::MIN_POSITIVE)
    }

    /// What a unit of each resource is worth on a node of this bin type.
    pub fn prices_on(&self, bin_type: usize) -> Vec<Lane> {
        let table = self.state.table;
        let mut prices = vec![Lane::default(); table.width];
        let mix = self.best_mix(bin_type).1.into_iter().filter_map(|(row, _)| {
            let (axis, _) = self.groups[row].nodes(table, bin_type)?;
            Some((axis, self.groups[row].size.as_flattened(), self.simplex.values[row]))
        });
        let all = prices.as_flattened_mut();
        match mix.collect_vec()[..] {
            [(axis, size, value)] => all[axis] = value / size[axis],
            // The prices at which each of the two groups costs just its value.
            [(i, a, a_value), (j, b, b_value)] => {
                let determinant = a[i] * b[j] - a[j] * b[i];
                all[i] = ((a_value * b[j] - b_value * a[j]) / determinant).max(0.0);
                all[j] = ((b_value * a[i] - a_value * b[i]) / determinant).max(0.0);
            }
            _ => {}
        }
        prices
    }

    /// Starts with each group on nodes of its own, and every commitment unused.
    fn new(state: &'s State<'a>, bin_types: &[usize]) -> Option<Self> {
        let table = state.table;
        let commitments =
            bin_types.iter().filter_map(|at| table.bin_types[*at].commitment).sorted().dedup().collect_vec();
        let paid = bin_types.iter().copied().filter(|at| !table.bin_types[*at].is_prepaid).collect_vec();
        let groups = groups::of(table, &state.left, &paid);
        if groups.is_empty() || groups.len() + commitments.len() > MAX_ROWS {
            return None;
        }
        let alone = |group: &Group| {
            let cost = |at: &usize| group.nodes(table, *at).map(|(axis, nodes)| table.costs[*at] * nodes[axis]);
            paid.iter().filter_map(cost).reduce(f64::min)
        };
        let costs = groups.iter().map(alone).chain(commitments.iter().map(|_| Some(0.0)));
        let rows = costs.map(|cost| Some(Row { amount: 1.0, column: (), entry: 1.0, cost: cost? }));
        let simplex = Simplex::new(rows.collect::<Option<_>>()?);
        table.spend(groups.len() * paid.len());
        Some(Self { state, groups, commitments, bin_types: Vec::new(), simplex })
    }

    fn improve(&mut self, stop: u64) {
        let table = self.state.table;
        let mut is_thorough = true;
        while table.steps() < stop {
            let mut has_entered = false;
            for row in self.groups.len()..self.simplex.values.len() {
                // Leaving some of the commitment unused would cost less.
                if self.simplex.values[row] > TOLERANCE {
                    self.simplex.enter(table, (), &[(row, 1.0)], 0.0);
                    has_entered = true;
                }
            }
            for at in 0..self.bin_types.len().min(if is_thorough { usize::MAX } else { BEST_FEW }) {
                let bin_type = self.bin_types[at].0;
                let (value, mut entries) = self.best_mix(bin_type);
                self.bin_types[at].1 = value / self.cost_of(bin_type);
                if self.bin_types[at].1 > MIN_ENTERING_SCORE {
                    entries.extend(self.drawn_by(bin_type));
                    self.simplex.enter(table, (), &entries, table.costs[bin_type]);
                    has_entered = true;
                }
            }
            self.bin_types.sort_by(|a, b| b.1.total_cmp(&a.1));
            if is_thorough && !has_entered {
                return;
            }
            is_thorough = !has_entered;
        }
    }

    /// The row of the bin type's commitment, and the fraction of it that one node takes.
    fn drawn_by(&self, bin_type: usize) -> Option<(usize, f64)> {
        let bin_type = self.state.table.bin_types[bin_type];
        let (at, quota) = self.commitments.iter().find_position(|it| Some(**it) == bin_type.commitment)?;
        Some((self.groups.len() + at, bin_type.commitment_charge() / self.state.quotas[*quota] as f64))
    }

    /// The most valuable fill of one node: one group, or two that run out on different axes, mixed so that both do.
    fn best_mix(&self, bin_type: usize) -> (f64, Mix) {
        let (table, values) = (self.state.table, &self.simplex.values);
        let valued = self.groups.iter().enumerate().filter(|(row, _)| values[*row] > 0.0);
        let usable = valued.filter_map(|(row, it)| it.nodes(table, bin_type).map(|(axis, nodes)| (row, axis, nodes)));
        let usable = usable.collect_vec();
        let mut best = (0.0, Mix::new());
        let mut offer = |mix: &[(usize, f64)]| {
            let value: f64 = mix.iter().map(|(row, share)| values[*row] * share).sum();
            if value > best.0 && value.is_finite() {
                best = (value, mix.to_vec());
            }
        };
        for (at, (row, axis, nodes)) in usable.iter().enumerate() {
            offer(&[(*row, 1.0 / nodes[*axis])]);
            for (other_row, other_axis, others) in usable[..at].iter().filter(|other| other.1 != *axis) {
                let (share, other_share) = (others[*other_axis] - others[*axis], nodes[*axis] - nodes[*other_axis]);
                let fullest = nodes.iter().zip(others).map(|(a, b)| a * share + b * other_share).fold(0.0, f64::max);
                offer(&[(*row, share / fullest), (*other_row, other_share / fullest)]);
            }
        }
        table.spend(2 * self.groups.len() + usable.len() * usable.len() / 4 + 8);
        best
    }
}
