//! Splits the node types that a pod can use into partitions, such as one for each zone. No topology rule cares which
//! type within a partition the pod gets, so the packer is free to choose.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use joiner_core::labels;
use joiner_core::requirements::Requirement;

use super::Placer;
use crate::context::Context;
use crate::node_types::{NodeFilter, NodeTypeSet, TypeSetId, TypeSets};
use crate::supply::NodeType;
use crate::topology::{Location, Topology, ViewId};

/// Node types that have the same rank, and the same domain in each view.
#[derive(Clone)]
pub(super) struct Partition {
    /// The rank, derived from the pool's weight. Price only decides among the partitions that rank highest.
    pub weight: i32,
    pub location: Location,
    pub feasible: TypeSetId,
}

/// Computes and caches partitions.
#[derive(Default)]
pub(super) struct Partitions<'a> {
    pub type_sets: TypeSets,
    by_filter: HashMap<NodeFilter<'a>, TypeSetId>,
    by_type_set: HashMap<(TypeSetId, Vec<ViewId>), Rc<[Partition]>>,
    by_relaxation: HashMap<(usize, usize), [Rc<[Partition]>; 2]>,
    by_pool: HashMap<usize, TypeSetId>,
}

impl<'a> Partitions<'a> {
    pub fn feasible(&mut self, context: Context<'a>, filter: &NodeFilter<'a>) -> TypeSetId {
        self.by_filter.get(filter).copied().unwrap_or_else(|| {
            let feasible = self.type_sets.id(NodeTypeSet::of(filter, context.supply));
            self.by_filter.insert(filter.clone(), feasible);
            feasible
        })
    }

    pub fn of(
        &mut self,
        context: Context<'a>,
        topology: &mut Topology,
        filter: &NodeFilter<'a>,
        views: &[ViewId],
    ) -> Rc<[Partition]> {
        let feasible = self.feasible(context, filter);
        let partitions = self.by_type_set.entry((feasible, views.to_vec())).or_insert_with(|| {
            let mut tiers: BTreeMap<i32, NodeTypeSet> = BTreeMap::new();
            for (target, types) in self.type_sets[feasible].targets() {
                // A pod that asks for a GPU seldom means an eighth of one, so fractional GPUs rank just below the
                // pool's other types.
                let at = &context.supply.targets[target];
                let mut whole = types.clone();
                if !at.is_reserved() {
                    at.narrow(&mut whole, labels::INSTANCE_GPU_FRACTIONAL, &Requirement::absent());
                }
                for (rank, part) in [(2 * at.pool.weight - 1, types ^ &whole), (2 * at.pool.weight, whole)] {
                    if !part.is_clear() {
                        tiers.entry(rank).or_default().insert(target, part);
                    }
                }
            }
            let mut parts: Vec<_> =
                tiers.into_iter().map(|(weight, feasible)| (weight, Location::new(), feasible)).collect();
            for view in views {
                let refined = parts.iter().flat_map(|(weight, location, feasible)| {
                    let located = |(domain, part)| (*weight, [location.as_slice(), &[(*view, domain)]].concat(), part);
                    topology.split(*view, context.supply, feasible).into_iter().map(located).collect::<Vec<_>>()
                });
                parts = refined.collect();
            }
            let partition =
                |(weight, location, types)| Partition { weight, location, feasible: self.type_sets.id(types) };
            parts.into_iter().map(partition).collect()
        });
        partitions.clone()
    }

    pub fn whole_pool(&mut self, context: Context, node_type: NodeType) -> TypeSetId {
        let targets = &context.supply.targets;
        *self.by_pool.entry(targets[node_type.target].pool.id).or_insert_with_key(|pool| {
            let own = targets.iter().enumerate().filter(|(_, target)| target.pool.id == *pool);
            self.type_sets.id(own.map(|(at, target)| (at, target.types.clone())).collect())
        })
    }
}

impl Placer<'_> {
    /// The node types of the partition that contains `node_type`, for a shape at one relaxation.
    pub(super) fn partition_containing(&mut self, shape: usize, relaxation: usize, node_type: NodeType) -> TypeSetId {
        let Self { context, constraints, partitions, topology, .. } = self;
        let (key, views) = ((shape, relaxation), &constraints[shape].views);
        if !partitions.by_relaxation.contains_key(&key) {
            let rule_set = &constraints[shape].relaxations[relaxation];
            let both =
                [&rule_set.on_new_nodes, &rule_set.on_hosts].map(|it| partitions.of(*context, topology, it, views));
            partitions.by_relaxation.insert(key, both);
        }
        let mut type_sets = partitions.by_relaxation[&key].iter().flat_map(|it| it.iter()).map(|it| it.feasible);
        let found = type_sets.find(|feasible| partitions.type_sets[*feasible].contains(node_type));
        found.unwrap_or_else(|| partitions.type_sets.id(NodeTypeSet::default()))
    }
}
