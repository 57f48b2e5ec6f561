//! Adds new nodes to the plan, charges the quotas for them, and shrinks them to fit their pods.

use std::collections::BTreeSet;

use joiner_core::commitments::Coverage;

use super::node_info::NodeInfo;
use super::{Placement, Placer};
use crate::context::Context;
use crate::dimensions::{self, Vector};
use crate::discounts::Discounts;
use crate::min_values::{MinValuesCover, meets_min_values};
use crate::node_types::TypeSetId;
use crate::supply::NodeType;
use crate::{commitments, selection};

impl Placer<'_> {
    pub(super) fn add_planned_node(&mut self, node_type: NodeType) -> usize {
        let (supply, number) = (self.context.supply, self.nodes.all.len());
        let views = 0..self.topology.views.len();
        let domains = views.map(|view| self.topology.domain_of_node_type(view, supply, node_type, number)).collect();
        self.quotas.charge(supply, number, [node_type]);
        self.nodes.all.push(NodeInfo::planned(supply, node_type, domains));
        number
    }

    /// Charges the quotas for a planned node, allowing for the larger types that its claim must list to meet
    /// `minValues`.
    pub(super) fn charge(&mut self, node: usize, node_type: NodeType, feasible: TypeSetId, size: &[i64]) {
        let supply = self.context.supply;
        self.quotas.refund(node);
        let listed =
            MinValuesCover::of(supply, &self.quotas, &self.partitions.type_sets[feasible], node_type.target, size)
                .node_types;
        self.quotas.charge(supply, node, listed.into_iter().chain([node_type]));
    }

    /// With the nodes that are planned so far.
    pub(super) fn coverage(&self) -> Coverage {
        let Context { snapshot, supply, cluster, .. } = self.context;
        let new = self.nodes.all.iter().filter_map(|node| supply.usage(node.node_type?));
        commitments::coverage(&snapshot.commitments, supply.market, &cluster.hosts, new)
    }

    pub(super) fn discounts(&self) -> Discounts<'_> {
        // A warm instance cannot change its zone to give a strict workload a second.
        let is_allowed = !self.warm.is_empty() && !self.replicas.sets.iter().any(|set| set.needs_two_zones);
        let is_free = |at: &usize| is_allowed && self.discounted.values().all(|taken| *taken != Some(*at));
        let warm = self.warm.iter().enumerate().filter(|(at, _)| is_free(at));
        let unused = self.context.snapshot.commitments.unused(&self.coverage());
        Discounts::new(self.quotas.left.clone(), unused, self.must_save, warm)
    }

    pub(super) fn cheapest(&self, feasible: TypeSetId, size: &[i64]) -> Option<NodeType> {
        selection::cheapest(self.context.supply, &self.quotas, &self.partitions.type_sets[feasible], size)
    }

    pub(super) fn meets_min_values(&self, feasible: TypeSetId, target: usize, size: &[i64]) -> bool {
        meets_min_values(self.context.supply, &self.quotas, &self.partitions.type_sets[feasible], target, size)
    }

    /// The total size of a planned node's pods, and the node types on which each pod would stay in the same domains.
    pub(super) fn needs_of(&mut self, node_type: NodeType, load: &[Placement]) -> (Vector, TypeSetId) {
        let mut size = vec![0; self.context.dimensions.len()];
        load.iter().for_each(|placement| dimensions::add(&mut size, &self.context.shapes[placement.shape].size, 1));
        let mut feasible = self.partitions.whole_pool(self.context, node_type);
        for (shape, relaxation) in
            load.iter().map(|placement| (placement.shape, placement.relaxation)).collect::<BTreeSet<_>>()
        {
            let containing = match relaxation < self.constraints[shape].relaxations.len() {
                true => self.partition_containing(shape, relaxation, node_type),
                false => self.equivalent_types(shape, node_type),
            };
            feasible = self.partitions.type_sets.intersection(feasible, containing);
        }
        (size, feasible)
    }

    /// Changes each planned node to the cheapest type that fits its pods. Returns whether any node changed.
    pub(super) fn shrink_planned_nodes(&mut self) -> bool {
        let supply = self.context.supply;
        let mut has_moved = false;
        for (node, load) in self.loads().iter().enumerate() {
            let Some(node_type) = self.nodes.all[node].node_type else { continue };
            let (size, feasible) = self.needs_of(node_type, load);
            self.quotas.refund(node);

            // The launch passes over exotic types where an ordinary one will do, whatever their price.
            let is_better = |other: &NodeType| {
                supply.cost(*other, &size) < supply.cost(node_type, &size)
                    || supply.is_exotic(node_type) != supply.is_exotic(*other)
            };
            let cheapest = self.cheapest(feasible, &size).filter(|_| !self.discounted.contains_key(&node));
            let chosen = cheapest.filter(is_better).unwrap_or(node_type);
            self.charge(node, chosen, feasible, &size);
            self.nodes.all[node].node_type = Some(chosen);
            has_moved |= chosen != node_type;
        }
        if has_moved {
            self.update_domains();
            self.replay();
        }
        has_moved
    }

    /// Follows the planned nodes' types. Returns whether any node is now in another domain.
    pub(super) fn update_domains(&mut self) -> bool {
        let mut has_changed = false;
        for (number, node) in self.nodes.all.iter_mut().enumerate() {
            let Some(node_type) = node.node_type else { continue };
            for (view, domain) in node.domains.iter_mut().enumerate() {
                let new = self.topology.domain_of_node_type(view, self.context.supply, node_type, number);
                has_changed |= std::mem::replace(domain, new) != new;
            }
        }
        has_changed
    }
}
