//! Applies commitments to running instances, in the order that AWS's billing does.

use std::collections::BTreeMap;

use super::reserved::normalization_factor;
use super::{Commitments, Usage};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coverage {
    /// What is unused of each commitment, in the order of [`Commitments::all`].
    pub left: Vec<f64>,
    /// The on-demand price of all that is covered, in dollars an hour.
    pub covered: f64,
}

impl Commitments {
    /// Reserved Instances go to the smallest sizes first, and a plan to the highest discount and then the lowest rate.
    /// An instance can be covered in part.
    pub fn apply<'a>(&self, instances: impl IntoIterator<Item = Usage<'a>>) -> Coverage {
        let mut coverage = Coverage::default();
        if self.all.is_empty() {
            return coverage;
        }
        let mut uncovered = BTreeMap::new();
        for usage in instances {
            let key = (usage.instance_type, usage.zone, usage.stated_price.to_bits());
            uncovered.entry(key).or_insert((usage, 0.0)).1 += 1.0;
        }
        for commitment in &self.all {
            let charged =
                uncovered.values_mut().filter_map(|(usage, count)| Some((commitment.charge(*usage)?, *usage, count)));
            let rank = |(charge, usage, _): &(f64, Usage, &mut f64)| match commitment.kind.is_savings_plan() {
                // Rounded, so that equal discounts tie.
                true => ((charge / usage.price * 1e6).round(), *charge),
                false => (normalization_factor(usage.instance_type).unwrap_or(f64::MAX), 0.0),
            };
            let mut charged: Vec<_> = charged.map(|each| (rank(&each), each)).collect();
            charged.sort_by(|(a, _), (b, _)| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let mut left = commitment.amount;
            for (_, (charge, usage, count)) in charged {
                let taken = count.min(left / charge);
                (*count, left) = (*count - taken, (left - taken * charge).max(0.0));
                coverage.covered += taken * usage.stated_price;
            }
            coverage.left.push(left);
        }
        coverage
    }
}
