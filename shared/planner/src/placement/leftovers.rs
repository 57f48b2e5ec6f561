//! Makes a last attempt to place the pods that the rounds left out.
//!
//! Rounds are stricter than kube-scheduler: they spread over domains that have no node yet, apply a pod's spread and
//! preferences to other pods, and cannot tell which DaemonSet pods a node will have. Here each pod is tried by the
//! exact rules, first on each node of the plan and then on a new node.

use std::collections::BTreeSet;

use super::{Placement, Placer};
use crate::dimensions::fits;
use crate::launch_target::LaunchTarget;
use crate::node_types::{NodeFilter, NodeTypeSet, TypeSetId};
use crate::pack::Caps;
use crate::selection;
use crate::supply::NodeType;
use crate::topology::{Domain, Rule};

/// The domains in which each view has a node.
type Present = [Vec<Domain>];

impl Placer<'_> {
    pub(super) fn place_leftovers(&mut self, order: &[usize]) {
        if order.iter().all(|shape| self.waiting[*shape].is_empty()) {
            return;
        }
        // Rebuild the caps from the exact rules, because only host ports and required anti-affinity restrict the pods
        // that come later.
        for (at, node) in self.nodes.all.iter_mut().enumerate() {
            node.node_caps = self.initial.all.get(at).map_or_else(Caps::default, |host| host.node_caps.clone());
        }
        for Placement { shape, node, .. } in &self.placements {
            if let Some(at) = &node {
                self.nodes.all[*at].node_caps.add(&self.constraints[*shape].exact.caps, 1);
            }
        }
        let mut present = self.nodes.domains_by_view(&self.topology);
        let mut placed = None;
        while placed.replace(self.placements.len()) != Some(self.placements.len()) {
            for &shape in order {
                while let Some(&pod) = self.waiting[shape].last() {
                    let relaxation = self.constraints[shape].relaxations.len();
                    let placement = Placement { pod, shape, relaxation, node: None, is_recorded: false };
                    let found = self.node_for(shape, &present).or_else(|| self.reopen_for(placement, &present));
                    let Some(node) = found.or_else(|| self.add_node_for(shape, &mut present)) else { break };
                    self.assign(placement, node);
                    self.waiting[shape].pop();
                }
            }
        }
    }

    fn node_for(&mut self, shape: usize, present: &Present) -> Option<usize> {
        let (context, exact) = (self.context, &self.constraints[shape].exact);
        let feasible = self.partitions.feasible(context, &exact.on_hosts);
        self.nodes.all.iter().enumerate().position(|(at, node)| {
            node.fits(&context.shapes[shape].size, &exact.caps)
                && match node.node_type {
                    Some(node_type) => self.partitions.type_sets[feasible].contains(node_type),
                    None => exact.on_hosts.admits(&context.cluster.hosts[at], &node.daemons),
                }
                && self.accepts(&self.nodes.domain_counts, shape, at, present)
        })
    }

    /// Finds a node under `minValues` that can take one more pod. Enough instance types must still fit all its pods.
    fn reopen_for(&mut self, placement: Placement, present: &Present) -> Option<usize> {
        let (supply, shape) = (self.context.supply, placement.shape);
        if !supply.targets.iter().any(LaunchTarget::enforces_min_values) {
            return None;
        }
        for (at, mut load) in self.loads().into_iter().enumerate() {
            let node = &self.nodes.all[at];
            let Some(node_type) = node.node_type.filter(|_| node.room.is_none()) else { continue };
            if node.node_caps.room_for(&self.constraints[shape].exact.caps) == 0
                || !self.accepts(&self.nodes.domain_counts, shape, at, present)
            {
                continue;
            }
            let (old_size, old_feasible) = self.needs_of(node_type, &load);
            load.push(placement);
            let (size, feasible) = self.needs_of(node_type, &load);
            self.quotas.refund(at);
            if self.partitions.type_sets[feasible].contains(node_type)
                && fits(&size, supply.room(node_type))
                && self.meets_min_values(feasible, node_type.target, &size)
            {
                self.charge(at, node_type, feasible, &size);
                return Some(at);
            }
            self.charge(at, node_type, old_feasible, &old_size);
        }
        None
    }

    /// Adds a node for one pod, unless the node's domains or DaemonSet pods would invalidate another pod's placement.
    fn add_node_for(&mut self, shape: usize, present: &mut Vec<Vec<Domain>>) -> Option<usize> {
        let supply = self.context.supply;
        for node_type in self.node_types_for(shape) {
            let node = self.add_planned_node(node_type);
            let domains = &self.nodes.all[node].domains;
            let mut domain_counts = self.nodes.domain_counts.clone();
            domain_counts.add_daemons(&self.topology, supply.daemons_on(node_type), domains);
            let mut widened = present.clone();
            for (known, domain) in widened.iter_mut().zip(domains) {
                known.extend(domain.filter(|domain| !known.contains(domain)));
            }
            if self.accepts(&domain_counts, shape, node, &widened) && self.placements_stay_valid(&widened) {
                (self.nodes.domain_counts, *present) = (domain_counts, widened);
                let equivalent_types = self.equivalent_types(shape, node_type);
                self.charge(node, node_type, equivalent_types, &self.context.shapes[shape].size);
                return Some(node);
            }
            self.nodes.all.pop();
            self.quotas.refund(node);
        }
        None
    }

    /// The cheapest node type for each combination of domains, with and without each DaemonSet that a rule counts.
    /// Pools of higher weight come first.
    fn node_types_for(&mut self, shape: usize) -> Vec<NodeType> {
        let (context, exact) = (self.context, &self.constraints[shape].exact);
        let (supply, size) = (context.supply, &context.shapes[shape].size);
        let consulted = exact.rules.iter().flat_map(Rule::counters).map(|counter| self.topology.view_of(*counter));
        let views =
            Vec::from_iter(consulted.chain(self.constraints[shape].views.iter().copied()).collect::<BTreeSet<_>>());
        let mut filters = vec![exact.on_hosts.clone()];
        for daemon in (0..context.daemons.len()).filter(|daemon| !self.topology.daemon_counters[*daemon].is_empty()) {
            let mut without = exact.on_hosts.clone();
            without.without_daemons.push(daemon);
            filters.extend([without, NodeFilter { with_daemons: vec![daemon], ..exact.on_hosts.clone() }]);
        }
        let mut node_types = BTreeSet::new();
        for filter in &filters {
            for partition in self.partitions.of(context, &mut self.topology, filter, &views).iter() {
                let targets = self.partitions.type_sets[partition.feasible]
                    .targets()
                    .map(|(target, types)| (target, types.clone()));
                // Whether `minValues` can be met differs between launch targets, so each such target is tried alone.
                let (with_min_values, others): (Vec<_>, _) =
                    targets.partition(|(target, _)| supply.targets[*target].enforces_min_values());
                let type_sets = with_min_values
                    .into_iter()
                    .map(|target| NodeTypeSet::from_iter([target]))
                    .chain([NodeTypeSet::from_iter(others)]);
                node_types.extend(
                    type_sets.filter_map(|feasible| selection::cheapest(supply, &self.quotas, &feasible, size)),
                );
            }
        }
        let weight = |node_type: &NodeType| supply.targets[node_type.target].pool.weight;
        let mut node_types = Vec::from_iter(node_types);
        node_types.retain(|node_type| {
            !supply.targets[node_type.target].enforces_min_values() || {
                let equivalent_types = self.equivalent_types(shape, *node_type);
                self.meets_min_values(equivalent_types, node_type.target, size)
            }
        });
        node_types
            .sort_by(|a, b| weight(b).cmp(&weight(a)).then(supply.cost(*a, size).total_cmp(&supply.cost(*b, size))));
        node_types
    }

    pub(super) fn placements_stay_valid(&self, present: &Present) -> bool {
        let mut domain_counts = self.initial.domain_counts.clone();
        for node in &self.nodes.all {
            let daemons = node.node_type.into_iter().flat_map(|node_type| self.context.supply.daemons_on(node_type));
            domain_counts.add_daemons(&self.topology, daemons, &node.domains);
        }
        self.placements.iter().all(|&Placement { shape, node, is_recorded, .. }| {
            node.is_none_or(|at| {
                let is_accepted = is_recorded || self.accepts(&domain_counts, shape, at, present);
                domain_counts.add_pod(&self.topology, &self.constraints[shape].counted_by, |view| {
                    self.nodes.all[at].domains[view]
                });
                is_accepted
            })
        })
    }

    /// The node types that suit the shape and that no exact rule can tell from `node_type`.
    pub(super) fn equivalent_types(&mut self, shape: usize, node_type: NodeType) -> TypeSetId {
        let supply = self.context.supply;
        let mut signature = |node_type: NodeType| {
            let views = 0..self.topology.views.len();
            let domains: Vec<_> =
                views.map(|view| self.topology.domain_of_node_type(view, supply, node_type, 0)).collect();
            let counted =
                supply.daemons_on(node_type).filter(|daemon| !self.topology.daemon_counters[*daemon].is_empty());
            (domains, counted.collect::<Vec<_>>())
        };
        let own = signature(node_type);
        let suitable = self.constraints[shape].exact.on_hosts.types_at(&supply.targets[node_type.target]);
        let mut types = suitable.clone();
        suitable.ones().for_each(|at| types.set(at, signature(NodeType { instance_type: at, ..node_type }) == own));
        self.partitions.type_sets.id(NodeTypeSet::from_iter([(node_type.target, types)]))
    }
}
