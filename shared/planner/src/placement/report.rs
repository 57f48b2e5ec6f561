//! Turns the placements into a [`Plan`].

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use joiner_core::resources::{CPU, Resources};
use joiner_core::snapshot::PodId;

use super::{Placement, Placer};
use crate::alternatives::LaunchRequest;
use crate::context::Context;
use crate::hosts::Host;
use crate::plan::{Assignment, Offer, Plan, PlannedNode};
use crate::supply::NodeType;

impl Placer<'_> {
    pub(super) fn report(mut self, max_hourly_cost: Option<f64>) -> Plan {
        let Context { supply, daemons, .. } = self.context;
        let unplaced = (0..self.waiting.len()).filter(|shape| !self.waiting[*shape].is_empty());
        let unschedulable = unplaced.collect::<Vec<_>>().into_iter().map(|shape| self.unschedulable(shape)).collect();
        let mut planned = Vec::new();
        let mut resolved = HashMap::new();
        let loads = self.loads();
        let assignments = self.assignments(&loads);
        let mut bought = Vec::new();
        for (node, load) in loads.iter().enumerate().filter(|(_, load)| !load.is_empty()) {
            bought.extend(self.nodes.all[node].node_type.map(|it| (node, load, it, self.needs_of(it, load))));
        }
        let cost: f64 = bought.iter().map(|(_, _, node_type, (size, _))| supply.cost(*node_type, size)).sum();
        for (node, load, node_type, (size, feasible)) in bought {
            let cpus = supply.cpu_axis.map_or(0.0, |axis| size[axis] as f64 / 1000.0);
            // Under a quota, each node's alternatives use up room that the next node cannot have, so the result is not
            // shared.
            let is_unique = self.quotas.charges(supply, node_type).next().is_some();
            let key = (node_type, feasible, size, is_unique.then_some(node));
            let (alternatives, options) = resolved.entry(key).or_insert_with_key(|(_, _, size, _)| {
                self.quotas.refund(node);
                let ceiling = max_hourly_cost.map(|max| supply.cost(node_type, size) * (max / cost).max(1.0));
                let request = LaunchRequest {
                    context: self.context,
                    planned: node_type,
                    feasible: &self.partitions.type_sets[feasible],
                    size,
                    ceiling,
                };
                let (alternatives, options) = request.resolve(&self.quotas);
                self.quotas.charge(supply, node, alternatives.iter().copied().chain([node_type]));
                let names = alternatives.iter().map(|each| supply.instance_type(*each).name.to_string());
                (names.collect::<Vec<_>>(), Arc::new(options))
            });
            let (target, Offer { instance_type, zone, capacity_type, price }) =
                (&supply.targets[node_type.target], supply.offer(node_type));
            let overhead = target.overhead(node_type.instance_type, daemons);
            let extras = supply.instance_type(node_type).extras;
            planned.push(PlannedNode {
                total_price: price + extras.fixed + extras.credits_for(cpus + overhead.get(CPU).as_f64()),
                pool: target.pool.object.name().into(),
                instance_type,
                zone,
                capacity_type,
                price,
                alternatives: alternatives.clone(),
                pods: pods_of(load),
                allocatable: self.allocatable(node_type),
                overhead,
                options: options.clone(),
            });
        }
        let binding_order = self.placements.iter().map(|placement| placement.pod).collect();
        let (skipped_pools, deferred) = (supply.skipped.clone(), self.context.cluster.deferred);
        Plan {
            nodes: planned,
            assignments,
            unschedulable,
            skipped_pools,
            binding_order,
            deferred,
            added_credits: 0.0,
            less_spread: self.less_spread(),
        }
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
