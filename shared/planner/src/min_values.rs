//! Checks a NodePool's `minValues`: how many distinct values of a label the instance types of each claim must offer.

use std::collections::BTreeSet;

use joiner_core::catalog::InstanceType;

use crate::node_pool::Pool;
use crate::node_types::NodeTypeSet;
use crate::quotas::Quotas;
use crate::supply::{NodeType, Supply};

/// The distinct values that instance types offer for each key with `minValues`.
pub(crate) struct DistinctValues<'a> {
    pool: &'a Pool<'a>,
    values: Vec<BTreeSet<&'a String>>,
}

impl<'a> DistinctValues<'a> {
    pub fn new(pool: &'a Pool) -> Self {
        Self { pool, values: vec![BTreeSet::new(); pool.min_values.len()] }
    }

    /// Returns whether the type added a value for a key that was still below its minimum.
    pub fn add(&mut self, instance_type: &'a InstanceType) -> bool {
        let mut is_needed = false;
        for ((key, min), values) in self.pool.min_values.iter().zip(&mut self.values) {
            let before = values.len();
            values.extend(
                instance_type.requirements.get(key).and_then(|offered| offered.finite_values()).into_iter().flatten(),
            );
            is_needed |= before < *min && values.len() > before;
        }
        is_needed
    }

    /// The keys that are below their minimum, and how many values each has.
    pub fn shortfalls(&self) -> impl Iterator<Item = (&'a str, usize)> {
        let counted = self.pool.min_values.iter().zip(&self.values);
        counted.filter(|((_, min), values)| values.len() < *min).map(|((key, _), values)| (key.as_str(), values.len()))
    }
}

/// The cheapest node types at a launch target that fit the pods and together meet `minValues`, as far as any can.
pub(crate) struct MinValuesCover<'s> {
    pub node_types: Vec<NodeType>,
    /// The keys that stay below their minimum.
    pub lacking: Vec<&'s str>,
}

impl<'s> MinValuesCover<'s> {
    pub fn of(supply: &'s Supply, quotas: &Quotas, feasible: &NodeTypeSet, target: usize, size: &[i64]) -> Self {
        let (pool, mut node_types) = (&supply.targets[target].pool, Vec::new());
        if !supply.targets[target].enforces_min_values() {
            return Self { node_types, lacking: Vec::new() };
        }
        let mut distinct = DistinctValues::new(pool);
        for node_type in feasible.fitting(supply, quotas, target, size) {
            if distinct.add(supply.instance_type(node_type)) {
                node_types.push(node_type);
                if distinct.shortfalls().next().is_none() {
                    break;
                }
            }
        }
        Self { node_types, lacking: distinct.shortfalls().map(|(key, _)| key).collect() }
    }
}

pub(crate) fn meets_min_values(
    supply: &Supply,
    quotas: &Quotas,
    feasible: &NodeTypeSet,
    target: usize,
    size: &[i64],
) -> bool {
    MinValuesCover::of(supply, quotas, feasible, target, size).lacking.is_empty()
}
