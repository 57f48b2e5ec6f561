//! Writes the placements out as a plan.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use joiner_core::resources::Resources;
use joiner_core::snapshot::PodId;

use super::cells::Cell;
use super::{Placement, Placer, Scene};
use crate::hosts::{ANYWHERE, Host};
use crate::order::Order;
use crate::reach::Reach;
use crate::shapes::Shape;
use crate::supply::{Machine, Pool, Supply};
use crate::topology::{Counted, Rule, domain_in};
use crate::{Assignment, Explanation, Offer, Plan, PlannedNode, Unschedulable, explain, purchase};

const CROWDED_OUT: &str = "a node for it would use up a limit or break a rule that other pods of this plan rely on";
const TOO_FEW_ALIKE: &str =
    "minValues requirement is not met by instance types that count alike in every topology rule";

impl Placer<'_> {
    pub(super) fn report(mut self, most_per_hour: Option<f64>) -> Plan {
        let Scene { supply, daemons, .. } = self.scene;
        let unplaced = (0..self.waiting.len()).filter(|shape| !self.waiting[*shape].is_empty());
        let unschedulable = unplaced.collect::<Vec<_>>().into_iter().map(|shape| self.unschedulable(shape)).collect();
        let mut nodes = Vec::new();
        let mut orders = HashMap::new();
        let loads = self.loads();
        let assignments = self.assignments(&loads);
        let bought = self.berths.all.iter().zip(&loads).filter(|(_, load)| !load.is_empty());
        let cost: f64 = bought.filter_map(|(berth, _)| Some(supply.cost(berth.machine?))).sum();
        for (berth, load) in loads.into_iter().enumerate().filter(|(_, load)| !load.is_empty()) {
            let Some(machine) = self.berths.all[berth].machine else { continue };
            let (size, reach) = self.needs_of(machine, &load);
            // Under a limit, each order's alternatives use up room that the next one cannot have.
            let is_unique = self.allowance.charges(supply, machine).next().is_some();
            let key = (machine, reach, size, is_unique.then_some(berth));
            let order = orders.entry(key).or_insert_with_key(|(_, _, size, _)| {
                self.allowance.refund(berth);
                let ceiling = most_per_hour.map(|most| supply.cost(machine) * (most / cost).max(1.0));
                let order =
                    Order { scene: self.scene, planned: machine, reach: &self.cells.reaches[reach], size, ceiling };
                let (alternatives, terms) = order.place(&self.allowance);
                self.allowance.charge(supply, berth, alternatives.iter().copied().chain([machine]));
                let names = alternatives.iter().map(|each| supply.instance_type(*each).name.to_string());
                (names.collect::<Vec<_>>(), Arc::new(terms))
            });
            let (site, Offer { instance_type, zone, capacity_type, price }) =
                (&supply.sites[machine.site], offer(supply, machine));
            nodes.push(PlannedNode {
                pool: site.pool.object.name().into(),
                instance_type,
                zone,
                capacity_type,
                price,
                alternatives: order.0.clone(),
                pods: pods_of(&load),
                allocatable: self.allocatable(machine),
                overhead: site.overhead(machine.instance_type, daemons),
                terms: order.1.clone(),
            });
        }
        let binding_order = self.placements.iter().map(|placement| placement.pod).collect();
        let (skipped_pools, deferred) = (supply.skipped.clone(), self.scene.census.deferred);
        Plan { nodes, assignments, unschedulable, skipped_pools, binding_order, deferred }
    }

    fn allocatable(&self, machine: Machine) -> Arc<Resources> {
        let Scene { supply, census, .. } = self.scene;
        let instance_type = supply.instance_type(machine);
        let mut allocatable = Cow::Borrowed(&*instance_type.allocatable);
        census.observed.correct(supply.sites[machine.site].pool.class(), instance_type, &mut allocatable);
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
        self.scene.census.hosts.iter().zip(loads).filter(|(_, load)| !load.is_empty()).map(assignment).collect()
    }

    fn unschedulable(&mut self, at: usize) -> Unschedulable {
        let mut pods = self.waiting[at].clone();
        pods.sort_unstable();
        let Explanation { fault, pools } = self.explain(at);
        let cause = |verdict: Result<_, _>| verdict.err().unwrap_or_else(|| CROWDED_OUT.into());
        let pools = pools.into_iter().map(|(pool, verdict)| (pool, cause(verdict))).collect();
        Unschedulable { pods, reason: fault.unwrap_or_else(|| explain::summary(&pools)), pools }
    }

    /// What each pool could do for one more pod of a shape, as things stand.
    pub fn explain(&mut self, at: usize) -> Explanation {
        let (scene, profile) = (self.scene, &self.profiles[at]);
        let (supply, shape, level) = (scene.supply, &scene.shapes[at], profile.required());
        let fault = shape.fault.clone().or_else(|| self.refusals.get(&at).map(ToString::to_string));
        if fault.is_some() {
            return Explanation { fault, ..Explanation::default() };
        }
        let cells = self.cells.of(scene, &mut self.topology, &level.on_hosts, &profile.views);
        let cheapest = |reach: &Reach| purchase::cheapest(supply, &self.allowance, reach, &shape.size);
        let lacks_variety = |pool: &Pool| {
            cells.iter().map(|cell| &self.cells.reaches[cell.reach]).any(|reach| {
                let mut own = reach.sites().map(|(site, _)| site).filter(|site| supply.sites[*site].pool.id == pool.id);
                own.any(|site| purchase::holding(supply, &self.allowance, reach, site, &shape.size).next().is_some())
            })
        };
        let cells: Vec<_> = cells.iter().filter(|cell| cheapest(&self.cells.reaches[cell.reach]).is_some()).collect();
        let mut domains = self.berths.domains_by_view(&self.topology);
        for (view, domain) in cells.iter().flat_map(|cell| &cell.location) {
            let unknown = domain.filter(|domain| !domains[*view].contains(domain));
            domains[*view].extend(unknown);
        }
        let objection = |cell: &Cell| {
            let fresh = |view, domain| if self.topology.is_per_node(view) { self.berths.all.len() } else { domain };
            let domain = |view| domain_in(&cell.location, view).map(|domain| fresh(view, domain));
            self.berths.ledger.objection(&self.topology, &level.rules, domain, |view| &domains[view])
        };
        let verdict = |pool: &Pool| {
            let within = |cell: &Cell| {
                let own =
                    self.cells.reaches[cell.reach].sites().filter(|(site, _)| supply.sites[*site].pool.id == pool.id);
                cheapest(&own.map(|(site, types)| (site, types.clone())).collect())
            };
            let options = cells.iter().filter_map(|cell| Some((objection(cell), within(cell)?)));
            match options
                .min_by(|a, b| a.0.is_some().cmp(&b.0.is_some()).then(supply.cost(a.1).total_cmp(&supply.cost(b.1))))
            {
                Some((None, machine)) => Ok(offer(supply, machine)),
                Some((Some(rule), _)) => Err(self.describe(rule, shape)),
                None => Err(explain::obstacle(scene, &self.allowance, pool, shape, &level.on_hosts)
                    .unwrap_or_else(|| if lacks_variety(pool) { TOO_FEW_ALIKE } else { CROWDED_OUT }.into())),
            }
        };
        let usable = supply.pools.iter().map(|pool| (pool.object.name().to_owned(), verdict(pool)));
        let skipped = supply.skipped.iter().map(|skipped| (skipped.pool.clone(), Err(skipped.reason.clone())));
        Explanation { fault: None, pools: usable.chain(skipped).collect() }
    }

    fn describe(&self, rule: &Rule, shape: &Shape) -> String {
        let mates = shape.node_mates.as_ref().map(|mates| Counted::MembersOf(mates.set));
        if rule.counters().iter().any(|counter| Some(self.topology.counters[*counter].0) == mates) {
            return "it shares a ReadWriteOnce volume with another pod, whose node cannot take it too".into();
        }
        let kind = match rule {
            Rule::Spread { .. } => "topology spread",
            Rule::Near { .. } => "pod affinity",
            Rule::Apart { .. } => "pod anti-affinity",
        };
        let keys: Vec<_> =
            rule.counters().iter().map(|counter| self.topology.views[self.topology.view_of(*counter)].key).collect();
        if keys == [ANYWHERE] {
            return "one of its persistent volume claims is ReadWriteOncePod, and another pod of this plan uses it"
                .into();
        }
        format!("unsatisfiable topology constraint for {kind}, key={}", keys.join(","))
    }
}

fn pods_of(load: &[Placement]) -> Vec<PodId> {
    let mut pods: Vec<_> = load.iter().map(|placement| placement.pod).collect();
    pods.sort_unstable();
    pods
}

fn offer(supply: &Supply, machine: Machine) -> Offer {
    let outlet = supply.sites[machine.site].outlet;
    Offer {
        instance_type: supply.instance_type(machine).name.to_string(),
        zone: outlet.offering.zone.to_string(),
        capacity_type: outlet.offering.capacity_type,
        price: outlet.prices[machine.instance_type],
    }
}
