//! Turns the placements into a [`Plan`].

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use joiner_core::catalog::InstanceType;
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE, Resources};
use joiner_core::snapshot::PodId;

use super::{Placement, Placer};
use crate::alternatives::LaunchRequest;
use crate::commitments;
use crate::context::Context;
use crate::dimensions::Vector;
use crate::hosts::Host;
use crate::node_types::TypeSetId;
use crate::plan::{Assignment, Offer, Plan, PlannedNode};
use crate::supply::NodeType;

/// A planned node's index, its pods and its type, with their total size and the types that suit them all.
pub(super) type Bought<'l> = (usize, &'l [Placement], NodeType, (Vector, TypeSetId));

impl Placer<'_> {
    pub(super) fn report(mut self, max_hourly_cost: Option<f64>) -> Plan {
        let Context { supply, snapshot, cluster, .. } = self.context;
        let unplaced = (0..self.waiting.len()).filter(|shape| !self.waiting[*shape].is_empty());
        let unschedulable = unplaced.collect::<Vec<_>>().into_iter().map(|shape| self.unschedulable(shape)).collect();
        let loads = self.loads();
        let assignments = self.assignments(&loads);
        let mut bought = Vec::new();
        for (node, load) in loads.iter().enumerate().filter(|(_, load)| !load.is_empty()) {
            bought.extend(self.nodes.all[node].node_type.map(|it| (node, &load[..], it, self.needs_of(it, load))));
        }
        let covered_with = |new: &[Bought]| {
            let new = new.iter().filter_map(|(_, _, node_type, _)| supply.usage(*node_type));
            commitments::coverage(&snapshot.commitments, supply.market, &cluster.hosts, new).covered
        };
        let covered = if bought.is_empty() { 0.0 } else { covered_with(&bought) - covered_with(&[]) };
        let cost: f64 = bought.iter().map(|(_, _, node_type, (size, _))| supply.cost(*node_type, size)).sum();
        let headroom = max_hourly_cost.map(|max| ((max + covered) / cost).max(1.0));
        Plan {
            nodes: self.planned_nodes(bought, headroom),
            assignments,
            unschedulable,
            skipped_pools: supply.skipped.clone(),
            binding_order: self.placements.iter().map(|placement| placement.pod).collect(),
            deferred: cluster.deferred,
            added_credits: 0.0,
            covered,
            less_spread: self.less_spread(),
        }
    }

    /// With `headroom`, no claim allows a launch that costs more than so many times its planned one.
    pub(super) fn planned_nodes(&mut self, bought: Vec<Bought>, headroom: Option<f64>) -> Vec<PlannedNode> {
        let Context { supply, daemons, .. } = self.context;
        let (mut planned, mut resolved) = (Vec::new(), HashMap::new());
        for (node, load, node_type, (size, feasible)) in bought {
            let [cpus, storage] = [supply.cpu_axis, supply.storage_axis].map(|axis| axis.map_or(0, |axis| size[axis]));
            let discount = self.discounted.get(&node).copied();
            // Under a quota, each node's alternatives use up room that the next node cannot have, so the result is not
            // shared.
            let is_unique = discount.is_some() || self.quotas.charges(supply, node_type).next().is_some();
            let key = (node_type, feasible, size, is_unique.then_some(node));
            let (alternatives, options) = resolved.entry(key).or_insert_with_key(|(_, _, size, _)| {
                self.quotas.refund(node);
                // Another type may not be covered, and would then cancel the saving.
                let ceiling =
                    headroom.map(|it| if discount.is_some() { 0.0 } else { it * supply.cost(node_type, size) });
                let request = LaunchRequest {
                    context: self.context,
                    quotas: &self.quotas,
                    planned: node_type,
                    feasible: &self.partitions.type_sets[feasible],
                    size,
                    ceiling,
                };
                let (alternatives, allowed, options) = request.resolve();
                self.quotas.charge(supply, node, allowed);
                let names = alternatives.iter().map(|each| supply.instance_type(*each).name.to_string());
                (names.collect::<Vec<_>>(), Arc::new(options))
            });
            let (target, Offer { instance_type, zone, capacity_type, price }) =
                (&supply.targets[node_type.target], supply.offer(node_type));
            let overhead = target.overhead(node_type.instance_type, daemons);
            let InstanceType { extras, capacity, .. } = supply.instance_type(node_type);
            // As the launch will size it, from the claim's requests.
            let storage = storage + options.min_overhead.get(EPHEMERAL_STORAGE).units();
            let volume = extras.volume.map(|volume| (volume, volume.gib_for(storage)));
            let mut allocatable = self.allocatable(node_type);
            volume.iter().for_each(|(volume, gib)| volume.set_allocatable(*gib, Arc::make_mut(&mut allocatable)));
            let has_warm_size = volume.is_none_or(|(volume, gib)| gib == volume.range.min_gib);
            planned.push(PlannedNode {
                total_price: price
                    + extras.fixed
                    + volume.map_or(0.0, |(volume, gib)| volume.surcharge(gib))
                    + extras.credits_for(cpus as f64 / 1000.0 + overhead.get(CPU).as_f64()),
                pool: target.pool.object.name().into(),
                instance_type,
                zone,
                capacity_type,
                price,
                volume_gib: volume.map(|(_, gib)| gib),
                warm_instance: discount.flatten().filter(|_| has_warm_size).map(|at| self.warm[at].instance.id.clone()),
                vcpus: capacity.get(CPU).units(),
                alternatives: alternatives.clone(),
                pods: pods_of(load),
                allocatable,
                overhead,
                options: options.clone(),
            });
        }
        planned
    }

    fn allocatable(&self, node_type: NodeType) -> Arc<Resources> {
        let Context { supply, cluster, .. } = self.context;
        let instance_type = supply.instance_type(node_type);
        let mut allocatable = Cow::Borrowed(&*instance_type.allocatable);
        cluster.observed.correct(supply.targets[node_type.target].pool.class(), instance_type, &mut allocatable);
        match allocatable {
            Cow::Borrowed(_) => instance_type.allocatable.clone(),
            Cow::Owned(corrected) => Arc::new(corrected),
        }
    }

    pub fn report_assignments(&self) -> Vec<Assignment> {
        self.assignments(&self.loads())
    }

    fn assignments(&self, loads: &[Vec<Placement>]) -> Vec<Assignment> {
        let assignment = |(host, load): (&Host, &Vec<Placement>)| Assignment {
            node: host.node.map(|node| node.name.clone()),
            claim: host.claim.map(|claim| claim.name().into()),
            pods: pods_of(load),
        };
        self.context.cluster.hosts.iter().zip(loads).filter(|(_, load)| !load.is_empty()).map(assignment).collect()
    }
}

fn pods_of(load: &[Placement]) -> Vec<PodId> {
    load.iter().map(|placement| placement.pod).sorted_unstable().collect()
}
