//! Chooses each new node's zone and instance type among those that fit its pods.
//!
//! The packer goes by cost alone, and so would put every node in one zone and one spot pool, on whichever generation is
//! a hair cheaper. This step gives each workload a second zone, evens out the zones, limits each spot pool's share, and
//! takes the newer generation.

mod second_zone;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use joiner_core::commitments::Kind;

use super::fleet::{self, Fleet};
use super::{Placement, Placer};
use crate::context::Context;
use crate::dimensions::Vector;
use crate::node_types::TypeSetId;
use crate::selection;
use crate::supply::NodeType;

/// How much more a newer generation may cost than the cheapest type.
const NEWER_GENERATION_PREMIUM: f64 = 1.02;
/// Each pass removes most of what a spot pool has over its share.
const MAX_PASSES: usize = 6;

/// A planned node, and what its pods need.
struct Choice {
    node: usize,
    node_type: NodeType,
    size: Vector,
    feasible: TypeSetId,
    /// The replica sets on it that want two zones.
    sets: Vec<usize>,
}

/// The best node type in one zone.
#[derive(Clone, Copy)]
struct Candidate {
    node_type: NodeType,
    /// Of the cheapest type there, which may be older.
    cost: f64,
}

impl<'a> Placer<'a> {
    pub(super) fn choose_offerings(&mut self) {
        let loads = self.loads();
        let choices: Vec<_> = loads.iter().enumerate().filter_map(|(node, load)| self.choice(node, load)).collect();
        if choices.is_empty() {
            return;
        }
        let before = (!self.topology.views.is_empty()).then(|| (self.nodes.all.clone(), self.placements.clone()));
        // A share is of the CPUs that are bought, and those shrink when a node leaves a full spot pool for a smaller type.
        let (allowance, mut expected) = (self.spread_allowance, choices.iter().map(|it| it.node_type).collect_vec());
        for _ in 0..MAX_PASSES {
            self.spread_allowance = allowance;
            let fleet = self.choose_in_turn(&choices, Fleet::new(self.context, expected.into_iter()));
            expected = choices.iter().filter_map(|it| self.nodes.all[it.node].node_type).collect();
            if !fleet.has_outgrown_a_share() {
                break;
            }
        }
        let has_moved_pods = self.swap_into_second_zones();
        // A node in another zone can add a domain to the spread of a pod elsewhere.
        if let Some(before) = before.filter(|_| self.update_domains() || has_moved_pods)
            && !self.placements_stay_valid(&self.nodes.domains_by_view(&self.topology))
        {
            (self.nodes.all, self.placements) = before;
            choices.iter().for_each(|it| self.charge(it.node, it.node_type, it.feasible, &it.size));
        }
    }

    fn choice(&mut self, node: usize, load: &[Placement]) -> Option<Choice> {
        let node_type = self.nodes.all[node].node_type.filter(|_| !load.is_empty())?;
        if self.context.supply.targets[node_type.target].is_reserved() {
            return None;
        }
        let (size, feasible) = self.needs_of(node_type, load);
        let sets = load.iter().filter_map(|placement| self.replicas.set_of(placement.pod)).dedup();
        let sets = sets.filter(|set| self.replicas.sets[*set].wants_two_zones).sorted_unstable().dedup().collect();
        Some(Choice { node, node_type, size, feasible, sets })
    }

    /// Nodes that are tied to a zone go first, and then the largest, so that the last and smallest makes up for the rest.
    fn choose_in_turn(&mut self, choices: &[Choice], mut fleet: Fleet<'a>) -> Fleet<'a> {
        let supply = self.context.supply;
        let mut order: Vec<_> = choices.iter().collect();
        order.sort_by_cached_key(|it| {
            let zones = supply
                .zones_of(it.node_type.target)
                .filter_map(|at| self.partitions.type_sets[it.feasible].types_at(at));
            (zones.count() > 1, Reverse(fleet::cpus(supply, it.node_type)))
        });
        // By replica set, the zones that it has so far, and how many of its nodes have yet to be given one.
        let (mut layout, mut open) = (self.layout(), vec![0; self.replicas.sets.len()]);
        for (choice, set) in choices.iter().flat_map(|it| it.sets.iter().map(move |set| (it, *set))) {
            layout[set].remove(&choice.node);
            open[set] += 1;
        }
        let mut zones: Vec<BTreeSet<_>> = layout.iter().map(|nodes| self.zones_of(nodes)).collect();
        let mut known = HashMap::new();

        for choice @ Choice { node, node_type, size, feasible, sets } in order {
            self.quotas.refund(*node);
            let is_unique = fleet.limits_share(*node_type)
                || self.discounted.contains_key(node)
                || self.quotas.charges(supply, *node_type).next().is_some();
            let candidates =
                known.entry((*node_type, *feasible, size, is_unique.then_some(node))).or_insert_with(|| {
                    // Where no pool has room for the node, an unused one is the next best.
                    let is_unused =
                        |it| !fleet.is_in_use(it) && fleet::cpus(supply, it) <= fleet::cpus(supply, *node_type);
                    let tests: [&dyn Fn(NodeType) -> bool; 3] = [&|it| fleet.has_room_for(it), &is_unused, &|_| true];
                    tests
                        .into_iter()
                        .map(|test| self.candidates(choice, test))
                        .find(|it| !it.is_empty())
                        .unwrap_or_default()
                });
            let lowest = candidates.iter().map(|it| it.cost).fold(f64::INFINITY, f64::min);
            let merit = |candidate: &&Candidate| {
                let zone = supply.zone(candidate.node_type.target);
                let helped = || sets.iter().filter(|set| zones[**set].len() == 1 && !zones[**set].contains(zone));
                let last_chances = || helped().filter(|set| open[**set] == 1);
                let is_affordable = candidate.cost - lowest <= self.spread_allowance;
                (
                    last_chances().filter(|set| self.replicas.sets[**set].needs_two_zones).count(),
                    last_chances().filter(|_| is_affordable).count(),
                    Reverse((candidate.cost * 1e9).round() as i64),
                    helped().count(),
                    supply.instance_type(candidate.node_type).generation(),
                    Reverse((fleet.cpus_in(candidate.node_type.target), candidate.node_type.target)),
                )
            };
            let best = candidates.iter().max_by_key(merit);
            self.spread_allowance = (self.spread_allowance - best.map_or(0.0, |it| it.cost - lowest)).max(0.0);
            let chosen = best.map_or(*node_type, |it| it.node_type);
            for set in sets {
                zones[*set].insert(supply.zone(chosen.target));
                open[*set] -= 1;
            }
            fleet.add(chosen);
            self.charge(*node, chosen, *feasible, size);
            let info = &mut self.nodes.all[*node];
            info.node_type = Some(chosen);
            info.room =
                info.room.take().map(|_| supply.room(chosen).iter().zip(size).map(|(all, used)| all - used).collect());
        }
        fleet
    }

    /// A Savings Plan applies in every zone. A warm instance and a zonal Reserved Instance have their own.
    fn keeps_discount(&self, node: usize, planned: NodeType, other: NodeType) -> bool {
        let Some(warm) = self.discounted.get(&node) else { return true };
        let Context { snapshot, supply, .. } = self.context;
        let mut zonal = snapshot.commitments.all.iter().filter(|it| it.kind == Kind::ZonalReservedInstances);
        let is_tied =
            warm.is_some() || supply.usage(planned).is_some_and(|usage| zonal.any(|it| it.charge(usage).is_some()));
        other.instance_type == planned.instance_type && (!is_tied || other.target == planned.target)
    }

    fn candidates(&self, choice: &Choice, is_allowed: impl Fn(NodeType) -> bool) -> Vec<Candidate> {
        let (supply, Choice { node, node_type, size, feasible, .. }) = (self.context.supply, choice);
        let is_allowed = |it: NodeType| is_allowed(it) && self.keeps_discount(*node, *node_type, it);
        let best_at = |target| {
            let fitting = self.partitions.type_sets[*feasible].fitting(supply, &self.quotas, target, size);
            let (fitting, again) =
                fitting.filter(|it| supply.is_exotic(*it) == supply.is_exotic(*node_type) && is_allowed(*it)).tee();
            let cost = supply.cost(selection::cheapest_among(supply, fitting, size)?, size);
            let near = again.take_while(|it| supply.base_cost(*it) <= NEWER_GENERATION_PREMIUM * cost);
            let near = near.filter(|it| supply.cost(*it, size) <= NEWER_GENERATION_PREMIUM * cost);
            let age = |it: &NodeType| Reverse(supply.instance_type(*it).generation());
            let newest =
                near.min_by(|a, b| age(a).cmp(&age(b)).then(supply.cost(*a, size).total_cmp(&supply.cost(*b, size))));
            Some(Candidate { node_type: newest?, cost })
        };
        let targets =
            supply.zones_of(node_type.target).filter(|target| self.meets_min_values(*feasible, *target, size));
        targets.filter_map(best_at).collect()
    }
}
