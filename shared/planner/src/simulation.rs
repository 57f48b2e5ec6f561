//! Simulates scheduling for disruption: where would the pods go if some nodes were drained?
//!
//! A move is such a drain together with any replacement nodes, and a successor is the pod that replaces an evicted pod.
//! Once a move is adopted, later simulations assume that it has happened.

mod buffers;

use std::collections::{HashMap, HashSet};
use std::{mem, ptr};

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use joiner_core::api::condition::INITIALIZED;
use joiner_core::records::planned_shapes::Counts;
use joiner_core::resources::{CPU, Resources};
use joiner_core::snapshot::{PodId, Snapshot};

use crate::cluster_state::{ClusterState, Purpose};
use crate::daemons::{self, Daemon};
use crate::hosts::Host;
use crate::market::Market;
use crate::placement::{plan_waiting, with_placer};
use crate::plan::{Assignment, Plan, Unschedulable};
use crate::planned_pods::count_by_shape;
use crate::settings::Settings;
use crate::{commitments, vcpu_quotas};

/// A host's index in one [`Simulation`].
pub type HostId = usize;

const UNDOES_EARLIER_MOVE: &str = "moving it now would leave the pods of another move with nowhere to go";

pub struct Simulation<'a> {
    snapshot: &'a Snapshot,
    market: &'a Market,
    settings: &'a Settings,
    cluster: ClusterState<'a>,
    daemons: Vec<Daemon<'a>>,
    ids: HashMap<&'a str, HostId>,
    /// The hosts for which pods are nominated, by a preemption or by an adopted plan.
    with_nominated_pods: FixedBitSet,
    /// The hosts that lack some of the pods that were planned for them. The pods may no longer exist.
    lacking_planned_pods: FixedBitSet,
    /// The pods of adopted moves that have rules on other pods, so that a later move could invalidate their new places.
    dependants: Vec<(HostId, Vec<PodId>)>,
    /// The virtual pods of CapacityBuffers that each host has room for.
    virtual_pods: HashMap<HostId, Vec<PodId>>,
    /// The new hosts that hold just what they were launched for.
    new_for_buffers: FixedBitSet,
}

/// Asks where `pods` would go if the hosts in `drained` were tainted and drained.
#[derive(Clone)]
pub struct Scenario<'q> {
    pub drained: Vec<HostId>,
    pub pods: Vec<PodId>,
    /// The hosts that may take the pods.
    pub destinations: FixedBitSet,
    /// The placements to try first.
    pub assignments: Vec<(HostId, &'q Counts)>,
    pub market: &'q Market,
    /// The most that the new nodes may cost together, in dollars an hour, whichever alternatives they launch as.
    pub max_hourly_cost: Option<f64>,
}

impl<'a> Simulation<'a> {
    /// The packer fills hosts in the order of `rank`, which is given each one's name.
    pub fn new(
        snapshot: &'a Snapshot,
        market: &'a Market,
        settings: &'a Settings,
        now: Timestamp,
        rank: impl Fn(&str) -> usize,
    ) -> Self {
        let mut cluster = ClusterState::new(snapshot, market, settings, now);
        cluster.hosts.sort_by_cached_key(|host| host.name().map(&rank));
        let hosts = || cluster.hosts.iter().enumerate();
        let ids = hosts().filter_map(|(id, host)| Some((host.name()?, id))).collect();
        let hosts_where = |test: fn(&Host) -> bool| hosts().filter(|(_, host)| test(host)).map(|(id, _)| id).collect();
        let with_nominated_pods = hosts_where(|host| host.pods.iter().any(|pod| pod.node.is_none()));
        let lacking_planned_pods = hosts_where(|host| !host.expected_pods.is_empty());
        Self {
            snapshot,
            market,
            settings,
            cluster,
            daemons: daemons::of(snapshot),
            ids,
            with_nominated_pods,
            lacking_planned_pods,
            dependants: Vec::new(),
            virtual_pods: HashMap::new(),
            new_for_buffers: FixedBitSet::new(),
        }
    }

    /// The provisioner's next plan. Call this before [`Self::simulate`], which replaces the waiting pods.
    pub fn plan_for_waiting_pods(&self) -> Plan {
        if self.cluster.waiting.is_empty() {
            return Plan::default();
        }
        plan_waiting(self.snapshot, self.market, self.settings, &self.cluster, &self.daemons)
    }

    pub fn simulate(&mut self, scenario: &Scenario) -> Plan {
        if scenario.pods.is_empty() {
            return Plan::default();
        }
        let cluster = &mut self.cluster;
        cluster.waiting.clone_from(&scenario.pods);
        cluster.waiting.sort_unstable();
        cluster.purpose = Purpose::Move;
        cluster.hosts.append(&mut cluster.draining);
        for (id, host) in cluster.hosts.iter_mut().enumerate() {
            host.is_closed = !scenario.destinations.contains(id);
            host.expected_pods.clear();
        }
        scenario.assignments.iter().for_each(|(id, counts)| cluster.hosts[*id].expect_pods(counts));
        let covered_before = self.covered();
        let originals = self.taint(&scenario.drained, &scenario.pods);
        let freed = covered_before - self.covered();
        let mut plan = self.plan(scenario.market, scenario.max_hourly_cost.map(|max| max - freed));
        plan.covered -= freed;
        if plan.unschedulable.is_empty() && !self.dependants.is_empty() && !self.agrees_with_earlier_moves(&plan) {
            let mut pods = scenario.pods.clone();
            pods.sort_unstable();
            let refused = Unschedulable { pods, reason: UNDOES_EARLIER_MOVE.into(), pools: Default::default() };
            plan = Plan { unschedulable: vec![refused], ..Plan::default() };
        }
        for Assignment { node, claim, pods } in &plan.assignments {
            let Some(host) = claim.as_ref().or(node.as_ref()).and_then(|name| self.id(name)) else { continue };
            let cpus = pods.iter().map(|pod| self.snapshot.pod(*pod).requests().get(CPU).as_f64()).sum();
            plan.added_credits += self.cluster.hosts[host].credits_for(cpus, self.market, &self.daemons);
        }
        originals.into_iter().rev().for_each(|(id, host)| self.cluster.hosts[id] = host);
        plan
    }

    /// Moves run at the same time, so a later move can break an earlier one. It can evict a pod that an earlier
    /// successor has affinity to, or add a zone that an earlier successor's spread must then fill.
    fn agrees_with_earlier_moves(&mut self, plan: &Plan) -> bool {
        let (snapshot, hosts_before) = (self.snapshot, self.cluster.hosts.len());
        let mut assignments = self.add_hosts(plan);
        let hosts = &mut self.cluster.hosts;
        for (id, pods) in &self.dependants {
            hosts[*id].remove_pods(pods.iter().map(|pod| snapshot.pod(*pod)));
        }
        assignments.extend(self.dependants.iter().cloned());
        hosts.iter_mut().for_each(|host| host.expected_pods.clear());
        for (id, pods) in &assignments {
            hosts[*id].is_closed = hosts[*id].is_leaving;
            hosts[*id].expect_pods(&count_by_shape(pods.iter().map(|pod| snapshot.pod(*pod))));
        }
        self.cluster.waiting = assignments.into_iter().flat_map(|(_, pods)| pods).collect();
        self.cluster.waiting.sort_unstable();
        let assigned =
            with_placer(snapshot, &Market::default(), self.settings, &self.cluster, &self.daemons, |mut it| {
                it.assign_recorded();
                it.report_assignments().iter().map(|assignment| assignment.pods.len()).sum::<usize>()
            });
        self.cluster.hosts.truncate(hosts_before);
        for (id, pods) in &self.dependants {
            self.cluster.hosts[*id].add_pods(pods.iter().map(|pod| snapshot.pod(*pod)));
        }
        assigned == self.cluster.waiting.len()
    }

    /// Adds the plan's new nodes as empty hosts, and returns the pods that the plan has for each host.
    fn add_hosts(&mut self, plan: &Plan) -> Vec<(HostId, Vec<PodId>)> {
        let assignments = plan
            .assignments
            .iter()
            .filter_map(|assignment| Some((self.id(assignment.name())?, assignment.pods.clone())));
        let mut assignments: Vec<_> = assignments.collect();
        for node in &plan.nodes {
            if let Some(host) = Host::from_requirements(&node.to_claim(self.snapshot), self.market) {
                assignments.push((self.cluster.hosts.len(), node.pods.clone()));
                self.cluster.hosts.push(host);
            }
        }
        assignments
    }

    /// Marks the hosts as draining, and returns their previous state.
    fn taint(&mut self, hosts: &[HostId], evicted: &[PodId]) -> Vec<(HostId, Host<'a>)> {
        let evicted: HashSet<_> = evicted.iter().map(|id| ptr::from_ref(self.snapshot.pod(*id))).collect();
        let taint = |id: &HostId| {
            let tainted = self.cluster.hosts[*id].tainted(|pod| evicted.contains(&ptr::from_ref(pod)));
            (*id, mem::replace(&mut self.cluster.hosts[*id], tainted))
        };
        hosts.iter().map(taint).collect()
    }

    fn plan(&self, market: &Market, max_hourly_cost: Option<f64>) -> Plan {
        vcpu_quotas::within(self.snapshot, &self.cluster, self.settings, |settings| {
            with_placer(self.snapshot, market, settings, &self.cluster, &self.daemons, |it| it.run(max_hourly_cost))
        })
    }

    /// The on-demand price of what the commitments cover, in dollars an hour.
    fn covered(&self) -> f64 {
        commitments::coverage(&self.snapshot.commitments, self.market, &self.cluster.hosts, []).covered
    }

    /// How much less they would cover without these hosts.
    pub fn covered_among(&self, hosts: &[HostId]) -> f64 {
        let hosts: HashSet<_> = hosts.iter().collect();
        let others = self.cluster.hosts.iter().enumerate().filter(|(id, _)| !hosts.contains(id)).map(|(_, host)| host);
        self.covered() - commitments::coverage(&self.snapshot.commitments, self.market, others, []).covered
    }

    /// Plans empty nodes for a pool, which may be static. Also says why there are fewer than `count`.
    pub fn plan_spare_nodes(&mut self, pool: &str, count: usize) -> (Plan, Option<String>) {
        self.spare_nodes(pool, count, None)
    }

    /// Adds up to `count` empty nodes of the pool to the scenario's plan.
    pub fn add_spare_nodes(&mut self, scenario: &Scenario, plan: &mut Plan, pool: &str, count: usize) {
        let (covered_before, hosts_before) = (self.covered(), self.cluster.hosts.len());
        let originals = self.taint(&scenario.drained, &scenario.pods);
        self.add_hosts(plan);
        plan.covered = self.covered() - covered_before;
        let left = scenario.max_hourly_cost.map(|max| max - plan.cost(self.snapshot));
        let (spare, _) = self.spare_nodes(pool, count, left);
        self.add_hosts(&spare);
        plan.covered = self.covered() - covered_before;
        plan.nodes.extend(spare.nodes);
        self.cluster.hosts.truncate(hosts_before);
        originals.into_iter().rev().for_each(|(id, host)| self.cluster.hosts[id] = host);
    }

    fn spare_nodes(&mut self, pool: &str, count: usize, max_hourly_cost: Option<f64>) -> (Plan, Option<String>) {
        self.cluster.waiting.clear();
        let settings = &Settings { includes_static_pools: true, keeps_to_vcpu_quotas: true, ..self.settings.clone() };
        with_placer(self.snapshot, self.market, settings, &self.cluster, &self.daemons, |it| {
            it.plan_spare_nodes(pool, count, max_hourly_cost)
        })
    }

    /// Makes later simulations assume that `drained` is drained and that the plan is carried out.
    pub fn adopt(&mut self, drained: &[HostId], plan: &Plan) {
        let snapshot = self.snapshot;
        self.taint(drained, &plan.binding_order);
        self.dependants.retain(|(id, _)| !drained.contains(id));
        drained.iter().for_each(|id| _ = self.virtual_pods.remove(id));
        for (id, mut pods) in self.add_hosts(plan) {
            self.virtual_pods.entry(id).or_default().extend(pods.iter().filter(|pod| snapshot.pod(**pod).is_virtual()));
            self.cluster.hosts[id].add_pods(pods.iter().map(|pod| snapshot.pod(*pod)));
            self.with_nominated_pods.grow_and_insert(id);
            pods.retain(|pod| !drained.is_empty() && snapshot.pod(*pod).needs_elsewhere().depends_on_other_pods());
            self.dependants.extend((!pods.is_empty()).then_some((id, pods)));
        }
    }

    /// Finds a host by its claim's name, or by its node's name if it has no claim.
    pub fn id(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    /// The hosts that are Ready, healthy and initialised, and so can run a pod at once.
    pub fn ready_hosts(&self) -> FixedBitSet {
        let works = |host: &Host| {
            host.node.is_some_and(|node| node.is_ready && node.unhealthy_condition.is_none())
                && host.claim.is_none_or(|claim| claim.is_true(INITIALIZED) && !claim.is_rebooting())
        };
        let mut working = FixedBitSet::with_capacity(self.cluster.hosts.len());
        self.cluster.hosts.iter().enumerate().for_each(|(id, host)| working.set(id, works(host)));
        working
    }

    pub fn has_nominated_pods(&self, id: HostId) -> bool {
        self.with_nominated_pods.contains(id)
    }

    pub fn lacks_planned_pods(&self, id: HostId) -> bool {
        self.lacking_planned_pods.contains(id)
    }

    pub fn free(&self, id: HostId) -> &Resources {
        self.cluster.hosts[id].free(&self.daemons)
    }
}
