//! Lists the nodes and partitions that a shape's pods might go to, before topology rules are applied pod by pod.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::Round;
use crate::node_types::TypeSetId;
use crate::placement::Placer;
use crate::placement::partitions::Partition;
use crate::topology::{Domain, Location, Rule, ViewId, domain_in};

/// Where the pods of one shape might go at one relaxation.
pub(super) struct Candidates {
    /// The nodes with room, grouped by location. The next to fill is last.
    pub nodes: Vec<(Location, Vec<usize>)>,
    /// The partitions that have a node type for the pod, by pool weight and then price.
    pub partitions: Vec<Partition>,
    /// The domains that each of the pod's spreads is measured over.
    pub domains: BTreeMap<ViewId, Vec<Domain>>,
}

impl<'a> Round<'_, 'a> {
    pub(super) fn candidates(&mut self, shape: usize, at: usize) -> Candidates {
        let context = self.placer.context;
        let size = &context.shapes[shape].size;
        let Placer { constraints, partitions, topology, .. } = &mut *self.placer;
        let (rule_set, views) = (&constraints[shape].relaxations[at], &constraints[shape].views);
        let spreads = rule_set.rules.iter().filter(|rule| matches!(rule, Rule::Spread { .. })).flat_map(Rule::counters);
        let spread_views = spreads.map(|counter| topology.view_of(*counter));
        let mut domains: BTreeMap<_, _> = spread_views.map(|view| (view, self.present[view].clone())).collect();
        let usable = partitions.of(context, topology, &rule_set.on_new_nodes, views);
        let measured = if domains.is_empty() {
            Rc::default()
        } else {
            partitions.of(context, topology, &rule_set.spread_over, views)
        };
        for partition in measured.iter().filter(|partition| self.price(partition.feasible, size).is_some()) {
            for (view, domains) in &mut domains {
                domains.extend(domain_in(&partition.location, *view).filter(|domain| !domains.contains(domain)));
            }
        }
        let mut priced: Vec<_> =
            usable.iter().filter_map(|partition| Some((self.price(partition.feasible, size)?, partition))).collect();
        priced.sort_by(|(a, first), (b, second)| second.weight.cmp(&first.weight).then(a.total_cmp(b)));
        let partitions: Vec<_> =
            priced.into_iter().map(|(_, partition)| self.without_targets_below_min_values(partition, size)).collect();
        let is_for_packer = !partitions.is_empty() && self.placer.constraints[shape].views.is_empty();
        Candidates {
            nodes: if is_for_packer { Vec::new() } else { self.nodes_by_location(shape, at) },
            partitions,
            domains,
        }
    }

    fn price(&mut self, feasible: TypeSetId, size: &'a [i64]) -> Option<f64> {
        let price = || Some(self.placer.context.supply.cost(self.placer.cheapest(feasible, size)?, size));
        *self.prices.entry((feasible, size)).or_insert_with(price)
    }

    /// The nodes that pass the shape's filter at this relaxation.
    pub(super) fn admitted(&mut self, shape: usize, relaxation: usize) -> Rc<FixedBitSet> {
        let Placer { context, constraints, partitions, nodes, .. } = &mut *self.placer;
        let filter = &constraints[shape].relaxations[relaxation].on_hosts;
        if let Some(known) = self.admitted.get(filter) {
            return known.clone();
        }
        let feasible = partitions.feasible(*context, filter);
        let admits = |at: &usize| match (&nodes.all[*at], context.cluster.hosts.get(*at)) {
            (node, Some(host)) => filter.admits(host, &node.daemons),
            (node, None) => node.node_type.is_some_and(|node_type| partitions.type_sets[feasible].contains(node_type)),
        };
        let admitted = Rc::new((0..nodes.all.len()).filter(admits).collect::<FixedBitSet>());
        self.admitted.insert(filter.clone(), admitted.clone());
        admitted
    }

    /// The packer knows nothing of `minValues`, and would keep choosing a cheap launch target that cannot meet them.
    fn without_targets_below_min_values(&mut self, partition: &Partition, size: &[i64]) -> Partition {
        let feasible = &self.placer.partitions.type_sets[partition.feasible];
        let meets_min_values = |target| self.placer.meets_min_values(partition.feasible, target, size);
        if feasible.targets().all(|(target, _)| meets_min_values(target)) {
            return partition.clone();
        }
        let kept = feasible.at_targets(meets_min_values);
        Partition { feasible: self.placer.partitions.type_sets.id(kept), ..partition.clone() }
    }

    fn nodes_by_location(&mut self, shape: usize, relaxation: usize) -> Vec<(Location, Vec<usize>)> {
        let admitted = self.admitted(shape, relaxation);
        let Placer { context, constraints, nodes, .. } = &*self.placer;
        let (constraints, size) = (&constraints[shape], &context.shapes[shape].size);
        let mut with_room: Vec<_> =
            admitted.ones().filter(|at| nodes.all[*at].fits(size, &constraints.relaxations[relaxation].caps)).collect();
        // The tightest fit goes first, which keeps large gaps for large pods.
        with_room.sort_by_key(|at| Reverse((&nodes.all[*at].room, *at)));
        let mut by_location: BTreeMap<Location, Vec<usize>> = BTreeMap::new();
        for at in with_room {
            let location = constraints.views.iter().map(|view| (*view, nodes.all[at].domains[*view]));
            by_location.entry(location.collect()).or_default().push(at);
        }
        by_location.into_iter().collect()
    }
}
