//! Many plans for one cluster, each without some of its nodes. A plan that is adopted shapes those after it.

use std::collections::{HashMap, HashSet};
use std::{mem, ptr};

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use joiner_core::api::condition::INITIALIZED;
use joiner_core::records::planned_shapes::Counts;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{PodId, Snapshot};

use super::census::{Census, Purpose};
use super::daemons::{self, Daemon};
use super::hosts::Host;
use super::{Assignment, Market, Plan, Settings, Unschedulable, count, with_placer};

pub type HostId = usize;

const UNDOES_EARLIER_MOVE: &str = "moving it now would leave the pods of another move with nowhere to go";

pub struct Simulation<'a> {
    snapshot: &'a Snapshot,
    market: &'a Market,
    settings: &'a Settings,
    census: Census<'a>,
    daemons: Vec<Daemon<'a>>,
    ids: HashMap<&'a str, HostId>,
    /// The hosts that have pods coming.
    awaiting: FixedBitSet,
    /// The hosts that lack some of the pods that were planned for them. Those may no longer exist.
    expecting: FixedBitSet,
    /// The pods of adopted moves whose new place depends on other pods and nodes, and so on later moves.
    dependants: Vec<(HostId, Vec<PodId>)>,
}

/// Where would these pods go, were these hosts tainted and drained?
#[derive(Clone)]
pub struct Question<'q> {
    pub without: Vec<HostId>,
    pub pods: Vec<PodId>,
    /// The hosts that may take them.
    pub open: FixedBitSet,
    /// Seats to try first.
    pub assignments: Vec<(HostId, &'q Counts)>,
    pub market: &'q Market,
    pub most_per_hour: Option<f64>,
    pub most_new_nodes: Option<i64>,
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
        let mut census = Census::take(snapshot, market, settings, now);
        census.hosts.sort_by_cached_key(|host| host.name().map(&rank));
        let hosts = || census.hosts.iter().enumerate();
        let ids = hosts().filter_map(|(id, host)| Some((host.name()?, id))).collect();
        let those = |test: fn(&Host) -> bool| hosts().filter(|(_, host)| test(host)).map(|(id, _)| id).collect();
        let awaiting = those(|host| host.pods.iter().any(|pod| pod.node.is_none()));
        let expecting = those(|host| !host.expects.is_empty());
        Self {
            snapshot,
            market,
            settings,
            census,
            daemons: daemons::of(snapshot),
            ids,
            awaiting,
            expecting,
            dependants: Vec::new(),
        }
    }

    /// The provisioner's next plan. It can be asked for only before any other.
    pub fn plan_for_waiting_pods(&self) -> Plan {
        if self.census.waiting.is_empty() { Plan::default() } else { self.plan(self.market, None) }
    }

    pub fn answer(&mut self, question: &Question) -> Plan {
        if question.pods.is_empty() {
            return Plan::default();
        }
        let census = &mut self.census;
        census.waiting.clone_from(&question.pods);
        census.waiting.sort_unstable();
        (census.purpose, census.most_new_nodes) = (Purpose::Move, question.most_new_nodes);
        census.hosts.append(&mut census.draining);
        for (id, host) in census.hosts.iter_mut().enumerate() {
            host.is_closed = !question.open.contains(id);
            host.expects.clear();
        }
        question.assignments.iter().for_each(|(id, counts)| census.hosts[*id].expect(counts));
        let away = self.taint(&question.without, &question.pods);
        let mut plan = self.plan(question.market, question.most_per_hour);
        if plan.unschedulable.is_empty() && !self.dependants.is_empty() && !self.agrees_with_earlier_moves(&plan) {
            let mut pods = question.pods.clone();
            pods.sort_unstable();
            let refused = Unschedulable { pods, reason: UNDOES_EARLIER_MOVE.into(), pools: Default::default() };
            plan = Plan { unschedulable: vec![refused], ..Plan::default() };
        }
        away.into_iter().rev().for_each(|(id, host)| self.census.hosts[id] = host);
        plan
    }

    /// Moves run at the same time. A later one can evict the pod that an earlier one's successor must be near, or
    /// bring a zone that its spread must then fill.
    fn agrees_with_earlier_moves(&mut self, plan: &Plan) -> bool {
        let (snapshot, hosts_before) = (self.snapshot, self.census.hosts.len());
        let mut assignments = self.add_hosts(plan);
        let hosts = &mut self.census.hosts;
        for (id, pods) in &self.dependants {
            hosts[*id].take_out(pods.iter().map(|pod| snapshot.pod(*pod)));
        }
        assignments.extend(self.dependants.iter().cloned());
        hosts.iter_mut().for_each(|host| host.expects.clear());
        for (id, pods) in &assignments {
            hosts[*id].is_closed = hosts[*id].is_leaving;
            hosts[*id].expect(&count(pods.iter().map(|pod| snapshot.pod(*pod))));
        }
        self.census.waiting = assignments.into_iter().flat_map(|(_, pods)| pods).collect();
        self.census.waiting.sort_unstable();
        let seated = with_placer(snapshot, &Market::default(), self.settings, &self.census, &self.daemons, |mut it| {
            it.assignment_by_record();
            it.report_assignments().iter().map(|assignment| assignment.pods.len()).sum::<usize>()
        });
        self.census.hosts.truncate(hosts_before);
        for (id, pods) in &self.dependants {
            self.census.hosts[*id].take_in(pods.iter().map(|pod| snapshot.pod(*pod)));
        }
        seated == self.census.waiting.len()
    }

    /// Adds the plan's new nodes, empty, and returns the pods that it has for each host.
    fn add_hosts(&mut self, plan: &Plan) -> Vec<(HostId, Vec<PodId>)> {
        let assignments = plan
            .assignments
            .iter()
            .filter_map(|assignment| Some((self.id(assignment.name())?, assignment.pods.clone())));
        let mut assignments: Vec<_> = assignments.collect();
        for node in &plan.nodes {
            if let Some(host) = Host::as_ordered(&node.to_claim(self.snapshot), self.market) {
                assignments.push((self.census.hosts.len(), node.pods.clone()));
                self.census.hosts.push(host);
            }
        }
        assignments
    }

    /// Returns the hosts as they were.
    fn taint(&mut self, hosts: &[HostId], evicted: &[PodId]) -> Vec<(HostId, Host<'a>)> {
        let evicted: HashSet<_> = evicted.iter().map(|id| ptr::from_ref(self.snapshot.pod(*id))).collect();
        let taint = |id: &HostId| {
            let tainted = self.census.hosts[*id].tainted(|pod| evicted.contains(&ptr::from_ref(pod)));
            (*id, mem::replace(&mut self.census.hosts[*id], tainted))
        };
        hosts.iter().map(taint).collect()
    }

    fn plan(&self, market: &Market, most_per_hour: Option<f64>) -> Plan {
        with_placer(self.snapshot, market, self.settings, &self.census, &self.daemons, |it| it.run(most_per_hour))
    }

    pub fn adopt(&mut self, without: &[HostId], plan: &Plan) {
        let snapshot = self.snapshot;
        self.taint(without, &plan.binding_order);
        self.dependants.retain(|(id, _)| !without.contains(id));
        for (id, mut pods) in self.add_hosts(plan) {
            self.census.hosts[id].take_in(pods.iter().map(|pod| snapshot.pod(*pod)));
            self.awaiting.grow_and_insert(id);
            pods.retain(|pod| !without.is_empty() && snapshot.pod(*pod).needs_elsewhere().depends_on_other_pods());
            self.dependants.extend((!pods.is_empty()).then_some((id, pods)));
        }
    }

    /// By the name of its claim, or of its node where it has none.
    pub fn id(&self, name: &str) -> Option<HostId> {
        self.ids.get(name).copied()
    }

    /// The hosts whose nodes can run a pod at once.
    pub fn working(&self) -> FixedBitSet {
        let works = |host: &Host| {
            host.node.is_some_and(|node| node.is_ready && node.unhealthy_condition.is_none())
                && host.claim.is_none_or(|claim| claim.is_true(INITIALIZED))
        };
        let mut working = FixedBitSet::with_capacity(self.census.hosts.len());
        self.census.hosts.iter().enumerate().for_each(|(id, host)| working.set(id, works(host)));
        working
    }

    pub fn has_pods_coming(&self, id: HostId) -> bool {
        self.awaiting.contains(id)
    }

    pub fn lacks_planned_pods(&self, id: HostId) -> bool {
        self.expecting.contains(id)
    }

    pub fn free(&self, id: HostId) -> &Resources {
        self.census.hosts[id].free(&self.daemons)
    }
}

impl Assignment {
    /// Its claim's name, or else its node's.
    pub fn name(&self) -> &str {
        self.claim.as_deref().or(self.node.as_deref()).unwrap_or_default()
    }
}
