//! NodeOverlays: a user's corrections to the prices and resources of instance types, pool by pool.

mod rule;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use self::rule::Rule;
use crate::api::condition::VALIDATION_SUCCEEDED;
use crate::api::{ConditionStatus, Event, NodeOverlay, NodePool};
use crate::catalog::InstanceType;
use crate::quantity::Quantity;
use crate::resources::{MEMORY, Resources};

/// A cluster's overlays, validated against its pools.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overlays {
    /// In order of precedence.
    rules: Vec<Rule>,
    /// The pools that any accepted rule selects.
    by_pool: BTreeMap<String, Selection>,
    rejected: BTreeMap<String, Rejection>,
}

/// A pool's class, and the indexes of the rules that select the pool. Pools with equal selections have equal types.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selection {
    pub class: String,
    rules: Vec<usize>,
}

/// Why no part of an overlay is applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Invalid(String),
    #[error("NodeOverlay {with} has the same weight, and sets the same price or resource on {instance_type}")]
    Conflict { with: String, instance_type: Arc<str> },
}

/// What the overlays change among some instance types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OverlayChanges {
    pub price: bool,
    pub capacity: bool,
}

impl Overlays {
    /// `types_of` gives a node class's instance types. It is asked once at most for each class, and only where two
    /// overlays have the same weight.
    pub fn judge<T: AsRef<[InstanceType]>>(
        overlays: &[NodeOverlay],
        pools: &[NodePool],
        types_of: impl FnMut(&str) -> Option<T>,
    ) -> Self {
        let mut judged = Self::default();
        for overlay in overlays {
            match Rule::of(overlay) {
                Ok(rule) => judged.rules.push(rule),
                Err(fault) => _ = judged.rejected.insert(overlay.name().into(), Rejection::Invalid(fault)),
            }
        }
        // As in Karpenter, the later name wins a tie.
        judged.rules.sort_by_cached_key(|rule| Reverse((rule.weight, rule.name.clone())));
        for pool in pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2()) {
            let rules = (0..judged.rules.len()).filter(|at| judged.rules[*at].selects_pool(pool)).collect();
            let class = pool.spec.template.spec.node_class_ref.name.clone();
            judged.by_pool.insert(pool.name().into(), Selection { class, rules });
        }
        let mut losers = BTreeSet::new();
        for ((later, earlier), instance_type) in judged.contradictions(types_of) {
            if !losers.contains(&earlier) && losers.insert(later) {
                let conflict = Rejection::Conflict { with: judged.rules[earlier].name.clone(), instance_type };
                judged.rejected.insert(judged.rules[later].name.clone(), conflict);
            }
        }
        judged.by_pool.retain(|_, selection| {
            selection.rules.retain(|at| !losers.contains(at));
            !selection.rules.is_empty()
        });
        judged
    }

    /// The indexes of each two rules that conflict, the later first, and a type on which they differ.
    fn contradictions<T: AsRef<[InstanceType]>>(
        &self,
        mut types_of: impl FnMut(&str) -> Option<T>,
    ) -> BTreeMap<(usize, usize), Arc<str>> {
        let has_tie =
            |it: &&Selection| it.rules.windows(2).any(|two| self.rules[two[0]].weight == self.rules[two[1]].weight);
        let tied = Vec::from_iter(self.by_pool.values().filter(has_tie).collect::<BTreeSet<_>>());
        let mut found = BTreeMap::new();
        for of_class in tied.chunk_by(|a, b| a.class == b.class) {
            let Some(types) = types_of(&of_class[0].class) else { continue };
            for (instance_type, selection) in types.as_ref().iter().flat_map(|it| of_class.iter().map(move |s| (it, s)))
            {
                let rules: Vec<_> = self.selecting(selection, instance_type).collect();
                for (count, (later, rule)) in rules.iter().enumerate() {
                    for (earlier, other) in &rules[..count] {
                        if !found.contains_key(&(*later, *earlier)) && rule.contradicts(other, instance_type) {
                            found.insert((*later, *earlier), instance_type.name.clone());
                        }
                    }
                }
            }
        }
        found
    }

    fn selecting<'a>(&'a self, selection: &Selection, it: &InstanceType) -> impl Iterator<Item = (usize, &'a Rule)> {
        selection.rules.iter().map(|at| (*at, &self.rules[*at])).filter(|(_, rule)| rule.selects_type(it))
    }

    pub fn selections(&self) -> impl Iterator<Item = (&str, &Selection)> {
        self.by_pool.iter().map(|(pool, selection)| (pool.as_str(), selection))
    }

    pub fn selects(&self, pool: &str) -> bool {
        self.by_pool.contains_key(pool)
    }

    /// Turns a class's types into the pool's. Overlays do not add up: each price and resource is set by one.
    pub fn apply(&self, pool: &str, types: &mut [InstanceType]) {
        let Some(selection) = self.by_pool.get(pool) else { return };
        for instance_type in types {
            let rules: Vec<_> = self.selecting(selection, instance_type).map(|(_, rule)| rule).collect();
            for offering in &mut instance_type.offerings {
                if let Some(change) = rules.iter().find_map(|rule| rule.price.filter(|_| rule.selects(offering))) {
                    offering.price = change.applied_to(offering.price);
                }
            }
            let mut capacity = Resources::new();
            rules.iter().rev().flat_map(|rule| rule.capacity.iter()).for_each(|(name, it)| capacity.set(name, it));
            capacity.iter().for_each(|(name, amount)| set_resource(instance_type, name, amount));
        }
    }

    pub(crate) fn changes_to(&self, pool: &str, types: &[InstanceType]) -> OverlayChanges {
        let selection = self.by_pool.get(pool);
        let rules = || selection.into_iter().flat_map(|its| types.iter().flat_map(|it| self.selecting(its, it)));
        OverlayChanges {
            price: rules().any(|(_, rule)| rule.price.is_some()),
            capacity: rules().any(|(_, rule)| !rule.capacity.is_empty()),
        }
    }

    /// By the overlay's name.
    pub fn rejections(&self) -> impl Iterator<Item = (&str, &Rejection)> {
        self.rejected.iter().map(|(name, rejection)| (name.as_str(), rejection))
    }

    /// The overlay with the status to store, and a warning if it is rejected.
    pub fn assess(&self, overlay: &NodeOverlay, now: Timestamp) -> (NodeOverlay, Option<Event>) {
        let mut assessed = overlay.clone();
        let Some(rejection) = self.rejected.get(overlay.name()) else {
            assessed.set_true(VALIDATION_SUCCEEDED, now);
            return (assessed, None);
        };
        let reason = match rejection {
            Rejection::Invalid(_) => "RuntimeValidation",
            Rejection::Conflict { .. } => "Conflict",
        };
        let message = rejection.to_string();
        assessed.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::False, reason, &message, now);
        (assessed, Some(Event::warning(overlay, reason, message)))
    }
}

fn set_resource(instance_type: &mut InstanceType, name: &str, amount: Quantity) {
    let allocatable = Arc::make_mut(&mut instance_type.allocatable);
    // The kubelet sets huge pages aside from the memory that other pods may have.
    if name.starts_with("hugepages-") {
        let left = allocatable.get(MEMORY) - (amount - instance_type.capacity.get(name));
        allocatable.set(MEMORY, left.max(Quantity::ZERO));
    }
    allocatable.set(name, amount);
    Arc::make_mut(&mut instance_type.capacity).set(name, amount);
}

#[cfg(test)]
mod tests;
