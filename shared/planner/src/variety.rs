//! A pool's `minValues`: how many distinct values the instance types of each claim must offer.

use std::collections::BTreeSet;

use joiner_core::catalog::InstanceType;

use super::allowance::Allowance;
use super::purchase::holding;
use super::reach::Reach;
use super::supply::{Machine, Pool, Supply};

/// The distinct values that instance types offer for each key with `minValues`.
pub(super) struct Variety<'a> {
    pool: &'a Pool<'a>,
    values: Vec<BTreeSet<&'a String>>,
}

impl<'a> Variety<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self { pool, values: vec![BTreeSet::new(); pool.min_values.len()] }
    }

    /// Tells whether the type brought a value that was still needed.
    pub fn add(&mut self, instance_type: &'a InstanceType) -> bool {
        let mut is_needed = false;
        for ((key, least), values) in self.pool.min_values.iter().zip(&mut self.values) {
            let before = values.len();
            values.extend(
                instance_type.requirements.get(key).and_then(|offered| offered.finite_values()).into_iter().flatten(),
            );
            is_needed |= before < *least && values.len() > before;
        }
        is_needed
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = (&'a str, usize)> {
        let counted = self.pool.min_values.iter().zip(&self.values);
        counted
            .filter(|((_, least), values)| values.len() < *least)
            .map(|((key, _), values)| (key.as_str(), values.len()))
    }
}

/// The cheapest machines at a site that hold the pods and bring a value that the pool insists on.
pub(super) struct Assortment<'s> {
    pub machines: Vec<Machine>,
    /// The keys that are still short of values.
    pub lacking: Vec<&'s str>,
}

impl<'s> Assortment<'s> {
    pub fn of(supply: &'s Supply, allowance: &Allowance, reach: &Reach, site: usize, size: &[i64]) -> Self {
        let (pool, mut machines) = (&supply.sites[site].pool, Vec::new());
        if !supply.sites[site].needs_variety() {
            return Self { machines, lacking: Vec::new() };
        }
        let mut variety = Variety::new(pool);
        for machine in holding(supply, allowance, reach, site, size) {
            if variety.add(supply.instance_type(machine)) {
                machines.push(machine);
                if variety.shortfalls().next().is_none() {
                    break;
                }
            }
        }
        Self { machines, lacking: variety.shortfalls().map(|(key, _)| key).collect() }
    }
}

pub(super) fn is_varied(supply: &Supply, allowance: &Allowance, reach: &Reach, site: usize, size: &[i64]) -> bool {
    Assortment::of(supply, allowance, reach, site, size).lacking.is_empty()
}
