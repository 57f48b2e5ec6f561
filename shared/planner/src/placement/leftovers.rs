//! A last look for the pods that the rounds left out.
//!
//! Rounds are stricter than kube-scheduler: they spread over domains that have no node yet, hold other pods to a pod's
//! spread and preferences, and cannot tell which DaemonSet pods a node will have. Here each pod is tried by the exact
//! rules, on each node of the plan and then on one more.

use std::collections::BTreeSet;

use super::{Placement, Placer};
use crate::dimensions::fits;
use crate::pack::Tally;
use crate::purchase;
use crate::reach::{NodeFilter, Reach, ReachId};
use crate::supply::{Machine, Site};
use crate::topology::{Domain, Ledger, Rule};
use crate::variety::is_varied;

/// The domains in which each view has a node.
type Present = [Vec<Domain>];

impl Placer<'_> {
    pub(super) fn place_leftovers(&mut self, order: &[usize]) {
        if order.iter().all(|shape| self.waiting[*shape].is_empty()) {
            return;
        }
        // Only host ports and required anti-affinity bind the pods that come later.
        for (at, berth) in self.berths.all.iter_mut().enumerate() {
            berth.tally = self.initial.all.get(at).map_or_else(Tally::default, |host| host.tally.clone());
        }
        for Placement { shape, berth, .. } in &self.placements {
            berth.iter().for_each(|at| self.berths.all[*at].tally.add(&self.profiles[*shape].exact.marks, 1));
        }
        let mut present = self.berths.domains_by_view(&self.topology);
        let mut placed = None;
        while placed.replace(self.placements.len()) != Some(self.placements.len()) {
            for &shape in order {
                while let Some(&pod) = self.waiting[shape].last() {
                    let level = self.profiles[shape].levels.len();
                    let placement = Placement { pod, shape, level, berth: None, is_recorded: false };
                    let found = self.berth_for(shape, &present).or_else(|| self.reopen_for(placement, &present));
                    let Some(berth) = found.or_else(|| self.add_node_for(shape, &mut present)) else { break };
                    self.assignment(placement, berth);
                    self.waiting[shape].pop();
                }
            }
        }
    }

    fn berth_for(&mut self, shape: usize, present: &Present) -> Option<usize> {
        let (scene, exact) = (self.scene, &self.profiles[shape].exact);
        let reach = self.cells.reach(scene, &exact.on_hosts);
        self.berths.all.iter().enumerate().position(|(at, berth)| {
            berth.holds(&scene.shapes[shape].size, &exact.marks)
                && match berth.machine {
                    Some(machine) => self.cells.reaches[reach].contains(machine),
                    None => exact.on_hosts.admits(&scene.census.hosts[at], &berth.daemons),
                }
                && self.accepts(&self.berths.ledger, shape, at, present)
        })
    }

    /// A node under `minValues` takes one more pod only if enough instance types still hold them all.
    fn reopen_for(&mut self, placement: Placement, present: &Present) -> Option<usize> {
        let (supply, shape) = (self.scene.supply, placement.shape);
        if !supply.sites.iter().any(Site::needs_variety) {
            return None;
        }
        for (at, mut load) in self.loads().into_iter().enumerate() {
            let berth = &self.berths.all[at];
            let Some(machine) = berth.machine.filter(|_| berth.room.is_none()) else { continue };
            if berth.tally.room_for(&self.profiles[shape].exact.marks) == 0
                || !self.accepts(&self.berths.ledger, shape, at, present)
            {
                continue;
            }
            let (old_size, old_reach) = self.needs_of(machine, &load);
            load.push(placement);
            let (size, reach) = self.needs_of(machine, &load);
            self.allowance.refund(at);
            if self.cells.reaches[reach].contains(machine)
                && fits(&size, supply.room(machine))
                && is_varied(supply, &self.allowance, &self.cells.reaches[reach], machine.site, &size)
            {
                self.charge(at, machine, reach, &size);
                return Some(at);
            }
            self.charge(at, machine, old_reach, &old_size);
        }
        None
    }

    pub(super) fn accepts(&self, ledger: &Ledger, shape: usize, berth: usize, present: &Present) -> bool {
        let (rules, domains) = (&self.profiles[shape].exact.rules, &self.berths.all[berth].domains);
        ledger.objection(&self.topology, rules, |view| domains[view], |view| &present[view]).is_none()
    }

    /// The new node brings its domains and DaemonSet pods, which must cost no other pod its place.
    fn add_node_for(&mut self, shape: usize, present: &mut Vec<Vec<Domain>>) -> Option<usize> {
        let supply = self.scene.supply;
        for machine in self.machines_for(shape) {
            let berth = self.add_planned_node(machine);
            let domains = &self.berths.all[berth].domains;
            let mut ledger = self.berths.ledger.clone();
            ledger.enter_daemons(&self.topology, supply.daemons_on(machine), domains);
            let mut widened = present.clone();
            for (known, domain) in widened.iter_mut().zip(domains) {
                known.extend(domain.filter(|domain| !known.contains(domain)));
            }
            if self.accepts(&ledger, shape, berth, &widened) && self.all_keep_their_places(&widened) {
                (self.berths.ledger, *present) = (ledger, widened);
                let twins = self.twins(shape, machine);
                self.charge(berth, machine, twins, &self.scene.shapes[shape].size);
                return Some(berth);
            }
            self.berths.all.pop();
            self.allowance.refund(berth);
        }
        None
    }

    /// The cheapest for each mix of domains, with and without each counted DaemonSet. Heavier pools come first.
    fn machines_for(&mut self, shape: usize) -> Vec<Machine> {
        let (scene, exact) = (self.scene, &self.profiles[shape].exact);
        let (supply, size) = (scene.supply, &scene.shapes[shape].size);
        let consulted = exact.rules.iter().flat_map(Rule::counters).map(|counter| self.topology.view_of(*counter));
        let views =
            Vec::from_iter(consulted.chain(self.profiles[shape].views.iter().copied()).collect::<BTreeSet<_>>());
        let mut filters = vec![exact.on_hosts.clone()];
        for daemon in (0..scene.daemons.len()).filter(|daemon| !self.topology.daemon_feeds[*daemon].is_empty()) {
            let mut without = exact.on_hosts.clone();
            without.without_daemons.push(daemon);
            filters.extend([without, NodeFilter { with_daemons: vec![daemon], ..exact.on_hosts.clone() }]);
        }
        let mut machines = BTreeSet::new();
        for filter in &filters {
            for cell in self.cells.of(scene, &mut self.topology, filter, &views).iter() {
                let sites = self.cells.reaches[cell.reach].sites().map(|(site, types)| (site, types.clone()));
                // Whether `minValues` can be met differs from site to site.
                let (picky, open): (Vec<_>, _) = sites.partition(|(site, _)| supply.sites[*site].needs_variety());
                let reaches = picky.into_iter().map(|site| Reach::from_iter([site])).chain([Reach::from_iter(open)]);
                machines.extend(reaches.filter_map(|reach| purchase::cheapest(supply, &self.allowance, &reach, size)));
            }
        }
        let weight = |machine: &Machine| supply.sites[machine.site].pool.weight;
        let mut machines = Vec::from_iter(machines);
        machines.retain(|machine| {
            !supply.sites[machine.site].needs_variety() || {
                let twins = self.twins(shape, *machine);
                is_varied(supply, &self.allowance, &self.cells.reaches[twins], machine.site, size)
            }
        });
        machines.sort_by(|a, b| weight(b).cmp(&weight(a)).then(supply.cost(*a).total_cmp(&supply.cost(*b))));
        machines
    }

    fn all_keep_their_places(&self, present: &Present) -> bool {
        let mut ledger = self.initial.ledger.clone();
        for berth in &self.berths.all {
            let daemons = berth.machine.into_iter().flat_map(|machine| self.scene.supply.daemons_on(machine));
            ledger.enter_daemons(&self.topology, daemons, &berth.domains);
        }
        self.placements.iter().all(|&Placement { shape, berth, is_recorded, .. }| {
            berth.is_none_or(|at| {
                let is_accepted = is_recorded || self.accepts(&ledger, shape, at, present);
                ledger.enter(&self.topology, &self.profiles[shape].feeds, |view| self.berths.all[at].domains[view]);
                is_accepted
            })
        })
    }

    /// The machines that suit the shape and that no exact rule can tell from this one.
    pub(super) fn twins(&mut self, shape: usize, machine: Machine) -> ReachId {
        let supply = self.scene.supply;
        let mut traits = |machine: Machine| {
            let views = 0..self.topology.views.len();
            let domains: Vec<_> = views.map(|view| self.topology.domain_of_machine(view, supply, machine, 0)).collect();
            let counted = supply.daemons_on(machine).filter(|daemon| !self.topology.daemon_feeds[*daemon].is_empty());
            (domains, counted.collect::<Vec<_>>())
        };
        let own = traits(machine);
        let suitable = self.profiles[shape].exact.on_hosts.types_at(&supply.sites[machine.site]);
        let mut types = suitable.clone();
        suitable.ones().for_each(|at| types.set(at, traits(Machine { instance_type: at, ..machine }) == own));
        self.cells.reaches.id(Reach::from_iter([(machine.site, types)]))
    }
}
