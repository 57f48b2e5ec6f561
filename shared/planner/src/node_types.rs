//! Filters hosts and node types by a pod's selectors, node affinity and tolerations, like kube-scheduler's Filter step.

use std::collections::{BTreeMap, HashMap};
use std::ops::Index;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use joiner_core::api::taints;
use joiner_core::requirements::{Requirement, Requirements};
use joiner_core::snapshot::NodeRules;
use k8s_openapi::api::core::v1::Taint;

use crate::dimensions::fits;
use crate::hosts::Host;
use crate::launch_target::LaunchTarget;
use crate::quotas::Quotas;
use crate::supply::{NodeType, Supply};

/// The conditions on a node that do not depend on which other pods are placed.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter<'a> {
    /// A node must meet at least one term of each list.
    pub terms: Vec<&'a [Requirements]>,
    /// Label keys that a node must have.
    pub keys: Vec<&'a str>,
    /// The pod whose tolerations apply. With `None`, taints are ignored.
    pub tolerations: Option<&'a NodeRules>,
    pub respects_prefer_no_schedule: bool,
    /// DaemonSets that must run on the node, because the pod has affinity to their pods.
    pub with_daemons: Vec<usize>,
    /// DaemonSets that must not run on the node, because of a host port or an anti-affinity.
    pub without_daemons: Vec<usize>,
    /// Pools whose new nodes are ruled out. Their existing nodes still pass.
    pub without_pools: Vec<&'a str>,
}

impl NodeFilter<'_> {
    pub fn untolerated<'t>(&self, taints: &'t [Taint]) -> Option<&'t Taint> {
        let rules = self.tolerations?;
        let matters = |taint: &Taint| self.respects_prefer_no_schedule || taint.effect != taints::PREFER_NO_SCHEDULE;
        taints.iter().find(|taint| matters(taint) && !rules.accepts(taint))
    }

    pub fn admits(&self, host: &Host, daemons: &FixedBitSet) -> bool {
        self.untolerated(&host.taints).is_none()
            && self.terms.iter().all(|terms| host.meets_any(terms))
            && self.keys.iter().all(|key| host.label(key).is_some())
            && self.with_daemons.iter().all(|daemon| daemons.contains(*daemon))
            && !self.without_daemons.iter().any(|daemon| daemons.contains(*daemon))
    }

    pub fn types_at(&self, target: &LaunchTarget) -> FixedBitSet {
        if self.untolerated(target.pool.taints()).is_some() || self.without_pools.contains(&target.pool.object.name()) {
            return target.pool.catalog.no_types();
        }
        let mut types = target.types.clone();
        self.terms.iter().for_each(|terms| types.intersect_with(&target.types_meeting_any(terms)));
        self.keys.iter().for_each(|key| target.narrow(&mut types, key, &Requirement::exists()));
        self.with_daemons.iter().for_each(|daemon| types.intersect_with(&target.daemons[*daemon]));
        self.without_daemons.iter().for_each(|daemon| types.difference_with(&target.daemons[*daemon]));
        types
    }
}

/// A set of node types, stored as a bitset of instance types for each launch target.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeTypeSet(BTreeMap<usize, FixedBitSet>);

impl NodeTypeSet {
    pub fn of(filter: &NodeFilter, supply: &Supply) -> Self {
        supply.targets.iter().map(|target| filter.types_at(target)).enumerate().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn targets(&self) -> impl Iterator<Item = (usize, &FixedBitSet)> {
        self.0.iter().map(|(target, types)| (*target, types))
    }

    pub fn types_at(&self, target: usize) -> Option<&FixedBitSet> {
        self.0.get(&target)
    }

    pub fn contains(&self, node_type: NodeType) -> bool {
        self.types_at(node_type.target).is_some_and(|types| types.contains(node_type.instance_type))
    }

    /// The node types at one launch target that fit `size` and that the quotas allow, cheapest first.
    pub fn fitting<'s>(
        &'s self,
        supply: &'s Supply,
        quotas: &'s Quotas,
        target: usize,
        size: &'s [i64],
    ) -> impl Iterator<Item = NodeType> + 's {
        let types = self.types_at(target);
        let by_price = types.map_or(&[][..], |_| &supply.targets[target].by_price);
        let node_types = by_price.iter().filter(move |each| types.is_some_and(|types| types.contains(**each)));
        let node_types = node_types.map(move |each| NodeType { target, instance_type: *each });
        node_types.filter(move |node_type| fits(size, supply.room(*node_type)) && quotas.covers(supply, *node_type))
    }

    pub fn at_targets(&self, keep: impl Fn(usize) -> bool) -> Self {
        self.targets().filter(|(target, _)| keep(*target)).map(|(target, types)| (target, types.clone())).collect()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.targets().filter_map(|(target, types)| Some((target, types & other.types_at(target)?))).collect()
    }

    pub fn insert(&mut self, target: usize, types: FixedBitSet) {
        if !types.is_clear() {
            self.0.entry(target).and_modify(|present| present.union_with(&types)).or_insert(types);
        }
    }
}

impl FromIterator<(usize, FixedBitSet)> for NodeTypeSet {
    fn from_iter<I: IntoIterator<Item = (usize, FixedBitSet)>>(targets: I) -> Self {
        Self(targets.into_iter().filter(|(_, types)| !types.is_clear()).collect())
    }
}

pub(crate) type TypeSetId = usize;

/// Interns sets of node types, so that comparing two sets, or intersecting them again, costs only a look-up by id.
#[derive(Default)]
pub(crate) struct TypeSets {
    all: IndexSet<NodeTypeSet>,
    intersections: HashMap<(TypeSetId, TypeSetId), TypeSetId>,
}

impl TypeSets {
    pub fn id(&mut self, feasible: NodeTypeSet) -> TypeSetId {
        self.all.insert_full(feasible).0
    }

    pub fn intersection(&mut self, a: TypeSetId, b: TypeSetId) -> TypeSetId {
        if a == b {
            return a;
        }
        if let Some(known) = self.intersections.get(&(a, b)) {
            return *known;
        }
        let both = self.id(self[a].intersection(&self[b]));
        self.intersections.insert((a, b), both);
        both
    }
}

impl Index<TypeSetId> for TypeSets {
    type Output = NodeTypeSet;

    fn index(&self, id: TypeSetId) -> &NodeTypeSet {
        &self.all[id]
    }
}
