//! One round of placement: gives each waiting pod a node, or a partition of node types, that its topology rules allow.

mod candidates;

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use self::candidates::Candidates;
use super::packing::{Bundle, PackerInput};
use super::partitions::Partition;
use super::{Placement, Placer};
use crate::dimensions;
use crate::node_types::{NodeFilter, TypeSetId};
use crate::topology::{CounterId, Domain, Rule, ViewId, domain_in};

pub(super) struct Round<'p, 'a> {
    placer: &'p mut Placer<'a>,
    to_pack: PackerInput,
    /// For each per-node counter, the bundles that have a pod which it counts.
    bundles_with: HashMap<CounterId, BTreeSet<usize>>,
    /// The domains in which each view has a node.
    present: Vec<Vec<Domain>>,
    /// Caches the nodes that pass each filter.
    admitted: HashMap<NodeFilter<'a>, Rc<FixedBitSet>>,
    /// Caches the price of the cheapest node for a pod size. `None` if no type fits.
    prices: HashMap<(TypeSetId, &'a [i64]), Option<f64>>,
}

impl<'p, 'a> Round<'p, 'a> {
    pub fn new(placer: &'p mut Placer<'a>) -> Self {
        let present = placer.nodes.domains_by_view(&placer.topology);
        Self {
            placer,
            to_pack: PackerInput::default(),
            bundles_with: HashMap::new(),
            present,
            admitted: HashMap::new(),
            prices: HashMap::new(),
        }
    }

    pub fn run(mut self, order: &[usize]) {
        let mut open: Vec<(usize, Vec<Candidates>)> = order.iter().map(|shape| (*shape, Vec::new())).collect();
        // Placing one pod can open a domain to another, so repeat until no more pods are placed.
        for allow_last_resort in [false, true] {
            let mut placed = None;
            while placed.replace(self.placer.placements.len()) != Some(self.placer.placements.len()) {
                open.retain_mut(|(shape, by_relaxation)| {
                    while !self.placer.waiting[*shape].is_empty()
                        && self.place_next(*shape, by_relaxation, allow_last_resort)
                    {}
                    !self.placer.waiting[*shape].is_empty()
                });
            }
        }
        self.to_pack.pack(self.placer);
    }

    /// Places the shape's next pod at the strictest relaxation that allows it, and returns whether any did.
    fn place_next(&mut self, shape: usize, by_relaxation: &mut Vec<Candidates>, allow_last_resort: bool) -> bool {
        (0..self.placer.constraints[shape].relaxations.len()).any(|relaxation| {
            if self.placer.constraints[shape].relaxations[relaxation].is_last_resort && !allow_last_resort {
                return false;
            }
            if by_relaxation.len() == relaxation {
                by_relaxation.push(self.candidates(shape, relaxation));
            }
            let candidates = &mut by_relaxation[relaxation];
            match candidates.partitions.first() {
                Some(partition) if self.placer.constraints[shape].views.is_empty() => {
                    self.leave_to_packer(shape, relaxation, partition)
                }
                _ => {
                    self.try_nodes(shape, relaxation, candidates)
                        || self.try_bundles(shape, relaxation, candidates)
                        || self.try_partitions(shape, relaxation, candidates)
                }
            }
        })
    }

    fn allows(
        &self,
        shape: usize,
        relaxation: usize,
        candidates: &Candidates,
        domain: impl Fn(ViewId) -> Option<Domain>,
    ) -> bool {
        let Placer { constraints, nodes, topology, .. } = &*self.placer;
        nodes
            .domain_counts
            .violated_rule(topology, &constraints[shape].relaxations[relaxation].rules, domain, |view| {
                &candidates.domains[&view]
            })
            .is_none()
    }

    /// The domain of a pod that goes into this partition and bundle. In a per-node view, each bundle is a domain.
    fn domain_in_partition(&self, partition: &Partition, bundle: usize, view: ViewId) -> Option<Domain> {
        let is_per_node = self.placer.topology.is_per_node(view);
        domain_in(&partition.location, view)
            .map(|domain| if is_per_node { self.placer.nodes.all.len() + bundle } else { domain })
    }

    fn take(&mut self, shape: usize, relaxation: usize) -> Option<Placement> {
        let pod = self.placer.waiting[shape].pop()?;
        Some(Placement { pod, shape, relaxation, node: None, is_recorded: false })
    }

    /// Places the shape's next pod in a partition, with no node yet, and returns the index of the placement.
    fn send_to_partition(&mut self, shape: usize, relaxation: usize, partition: &Partition, bundle: usize) -> usize {
        let placement = self.take(shape, relaxation);
        self.placer.placements.extend(placement);
        let mut domain_counts = std::mem::take(&mut self.placer.nodes.domain_counts);
        domain_counts.add_pod(&self.placer.topology, &self.placer.constraints[shape].counted_by, |view| {
            self.domain_in_partition(partition, bundle, view)
        });
        self.placer.nodes.domain_counts = domain_counts;
        let Placer { constraints, topology, .. } = &*self.placer;
        let is_per_node = |view| topology.is_per_node(view) && constraints[shape].views.contains(&view);
        for counter in constraints[shape].counted_by.iter().filter(|counter| is_per_node(topology.view_of(**counter))) {
            self.bundles_with.entry(*counter).or_default().insert(bundle);
        }
        self.placer.placements.len() - 1
    }

    /// No topology rule cares where these pods go, so the packer chooses among the existing nodes as well.
    fn leave_to_packer(&mut self, shape: usize, relaxation: usize, partition: &Partition) -> bool {
        let first = self.placer.placements.len();
        while let Some(placement) = self.take(shape, relaxation) {
            self.placer.placements.push(placement);
        }
        let admitted = self.admitted(shape, relaxation);
        self.to_pack.add((shape, relaxation), partition.feasible, Some(admitted), first..self.placer.placements.len());
        true
    }

    fn try_nodes(&mut self, shape: usize, relaxation: usize, candidates: &mut Candidates) -> bool {
        let Placer { context, constraints, nodes, .. } = &*self.placer;
        let is_full = |at: &mut usize| {
            !nodes.all[*at].fits(&context.shapes[shape].size, &constraints[shape].relaxations[relaxation].caps)
        };
        candidates.nodes.retain_mut(|(_, nodes)| {
            while nodes.pop_if(is_full).is_some() {}
            !nodes.is_empty()
        });
        let allowed = candidates
            .nodes
            .iter()
            .filter(|(location, _)| self.allows(shape, relaxation, candidates, |view| domain_in(location, view)));
        let node = allowed
            .filter_map(|(_, nodes)| nodes.last().copied())
            .find(|at| self.placer.node_fits_colocated(shape, *at));
        node.and_then(|node| self.take(shape, relaxation).map(|placement| self.placer.assign(placement, node)))
            .is_some()
    }

    /// A pod that must share a node with other pods joins the smallest bundle of them that still fits on a new node.
    fn try_bundles(&mut self, shape: usize, at: usize, candidates: &Candidates) -> bool {
        let (context, topology) = (self.placer.context, &self.placer.topology);
        let rule_set = &self.placer.constraints[shape].relaxations[at];
        let counters = rule_set.rules.iter().flat_map(Rule::counters);
        let mut on_node = counters.filter(|counter| topology.is_per_node(topology.view_of(**counter)));
        let Some(bundles) = on_node.find_map(|counter| self.bundles_with.get(counter)) else { return false };
        let caps = rule_set.caps.clone();
        let mut bundles = Vec::from_iter(bundles.iter().copied());
        bundles.sort_by_key(|bundle| self.to_pack.bundles[*bundle].placements.len());
        for (number, partition) in bundles
            .into_iter()
            .flat_map(|bundle| candidates.partitions.iter().map(move |partition| (bundle, partition)))
        {
            let bundle = &self.to_pack.bundles[number];
            if bundle.caps.room_for(&caps) == 0
                || !self.allows(shape, at, candidates, |view| self.domain_in_partition(partition, number, view))
            {
                continue;
            }
            let feasible = self.placer.partitions.type_sets.intersection(bundle.feasible, partition.feasible);
            let mut size = bundle.size.clone();
            dimensions::add(&mut size, &context.shapes[shape].size, 1);
            if self.placer.cheapest(feasible, &size).is_some() {
                let placement = self.send_to_partition(shape, at, partition, number);
                let bundle = &mut self.to_pack.bundles[number];
                bundle.placements.push(placement);
                bundle.caps.add(&caps, 1);
                (bundle.size, bundle.feasible) = (size, feasible);
                return true;
            }
        }
        false
    }

    fn try_partitions(&mut self, shape: usize, relaxation: usize, candidates: &Candidates) -> bool {
        let fresh = self.to_pack.bundles.len();
        let mut chosen = None;
        for partition in &candidates.partitions {
            if self.allows(shape, relaxation, candidates, |view| self.domain_in_partition(partition, fresh, view)) {
                if self.placer.new_node_fits_colocated(shape, partition.feasible) {
                    chosen = Some(partition);
                    break;
                }
                chosen = chosen.or(Some(partition));
            }
        }
        let Some(partition) = chosen else { return false };
        let placement = self.send_to_partition(shape, relaxation, partition, fresh);
        let constraints = &self.placer.constraints[shape];
        if constraints.views.iter().any(|view| self.placer.topology.is_per_node(*view)) {
            let (size, caps) =
                (self.placer.context.shapes[shape].size.clone(), (*constraints.relaxations[relaxation].caps).clone());
            self.to_pack.bundles.push(Bundle { placements: vec![placement], size, caps, feasible: partition.feasible });
        } else {
            self.to_pack.add((shape, relaxation), partition.feasible, None, placement..placement + 1);
        }
        true
    }
}
