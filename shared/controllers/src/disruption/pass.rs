//! The state that builds up during one pass of disruption.

use std::collections::{HashMap, HashSet};

use fixedbitset::FixedBitSet;
use jiff::{SignedDuration, Timestamp};
use joiner_core::api::Event;
use joiner_core::duration;
use joiner_core::records::moves::{Deferred, Underway};
use joiner_core::snapshot::{PodId, PodRecord};
use joiner_planner::{HostId, Plan, Scenario, Simulation};

use super::allowances::Allowances;
use super::fleet::Candidate;
use super::policy::Pools;
use super::trouble::Trouble;
use super::workloads::Workloads;
use super::{Assessment, Blocked, Cause, Facts, Reason, Settings, Stage, Step, due};

/// The steps that one pass may spend on trial plans. A step is about the work of examining one bound pod.
const EFFORT: usize = 8_000_000;
const STEPS_PER_TRIAL: usize = 50_000;
const STEPS_PER_NODE: usize = 40;
const STEPS_PER_MOVED_POD: usize = 100;
/// How long disruption gives way to a pending pod. A pod that has waited longer may never get a claim, and must not
/// block every pool.
const LONGEST_YIELD: SignedDuration = SignedDuration::from_mins(5);
/// A wait is polled after this fraction of its age, so that long waits are left to the sweep each minute.
const POLLS_PER_AGE: i32 = 10;

pub(super) struct Pass<'a> {
    pub facts: Facts<'a>,
    pub settings: &'a Settings,
    pub pools: &'a Pools<'a>,
    pub candidates: &'a [Candidate<'a>],
    pub now: Timestamp,
    pub allowances: Allowances<'a>,
    pub underway: Underway,
    pub trouble: Trouble<'a>,
    pub workloads: Workloads<'a>,
    /// By claim, a workload on its node that cannot spare a pod now.
    pub unrecovered: HashMap<&'a str, Blocked>,
    /// By claim, a workload that is waiting for a pod on that node to be ready.
    pub starting_successors: HashMap<&'a str, Blocked>,
    /// The dates of each pool's maintenance, in order.
    pub maintenance: HashMap<Option<&'a str>, Vec<Timestamp>>,
    /// By claim, the pods that its drain must not evict yet.
    pub deferred: HashMap<&'a str, Deferred>,
    pub simulation: Simulation<'a>,
    /// The hosts that may take moved pods.
    pub destinations: FixedBitSet,
    /// The provisioner's next plan.
    pub pending: Plan,
    /// Whether some pods need nodes that have yet to be planned, so that nobody knows what room is free.
    pub yields_to_provisioner: bool,
    pub assessment: Assessment,
    effort: usize,
    /// The claims that some job of this pass already writes.
    taken: HashSet<&'a str>,
}

impl<'a> Pass<'a> {
    pub fn new(
        facts: Facts<'a>,
        settings: &'a Settings,
        pools: &'a Pools<'a>,
        candidates: &'a [Candidate<'a>],
        ranked: &[&'a Candidate<'a>],
        now: Timestamp,
    ) -> Self {
        // The nodes that are best to keep are filled first, so that few pods move twice. Unmanaged nodes are always
        // kept.
        let ranks: HashMap<_, _> =
            ranked.iter().rev().zip(1..).map(|(candidate, rank)| (candidate.name(), rank)).collect();
        let rank = |name: &str| ranks.get(name).copied().unwrap_or_default();
        let mut simulation = Simulation::new(facts.snapshot, facts.market, &settings.plan, now, rank);
        let pending = simulation.plan_for_waiting_pods();
        simulation.adopt(&[], &pending);
        let is_new =
            |pod: &PodRecord| pod.node.is_some() || pod.created.is_none_or(|at| now.duration_since(at) < LONGEST_YIELD);
        let yields_to_provisioner =
            pending.nodes.iter().flat_map(|node| &node.pods).any(|id| is_new(facts.snapshot.pod(*id)));
        let (underway, mut destinations) = (Underway::among(&facts.snapshot.claims, now), simulation.ready_hosts());
        let closed = candidates.iter().filter(|candidate| {
            candidate.record.is_some() || underway.reserves(candidate.name()) || due::is_due_soon(candidate, now)
        });
        closed.filter_map(|candidate| simulation.id(candidate.name())).for_each(|host| destinations.remove(host));
        let workloads = Workloads::of(facts.snapshot, candidates, now);
        let mut history = facts.snapshot.history.clone();
        workloads.note_growth(&mut history);
        workloads.forget_recovered(&mut history);
        let (mut unrecovered, mut maintenance) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        let mut starting_successors = HashMap::new();
        for candidate in candidates.iter().filter(|candidate| !candidate.is_leaving()) {
            starting_successors.extend(workloads.obstacle_to_consolidation(candidate).map(|it| (candidate.name(), it)));
            unrecovered.extend(workloads.obstacle(candidate).map(|blocked| (candidate.name(), blocked)));
            let date = due::maintenance(candidate, now).map(|it| it.start);
            if let Some(date) = date {
                maintenance.entry(candidate.stored.pool_name()).or_default().push(date);
            }
        }
        maintenance.values_mut().for_each(|dates| dates.sort());
        Self {
            facts,
            settings,
            pools,
            candidates,
            now,
            allowances: Allowances::of(candidates, &underway, &facts.snapshot.history, now),
            underway,
            trouble: Trouble::among(candidates, now),
            workloads,
            unrecovered,
            starting_successors,
            maintenance,
            deferred: HashMap::new(),
            simulation,
            destinations,
            yields_to_provisioner,
            pending,
            assessment: Assessment { history, ..Assessment::default() },
            effort: EFFORT,
            taken: HashSet::new(),
        }
    }

    pub fn host(&self, candidate: &Candidate) -> Option<HostId> {
        self.simulation.id(candidate.name())
    }

    pub fn hosts<'m>(&self, candidates: impl IntoIterator<Item = &'m &'a Candidate<'a>>) -> Vec<HostId>
    where
        'a: 'm,
    {
        candidates.into_iter().filter_map(|candidate| self.host(candidate)).collect()
    }

    /// Whether pods are on their way to the node. Planned pods that no longer exist may come back, which is worth a
    /// wait if the node would go only for a saving, or if a move evicted them.
    pub fn expects_pods(&self, candidate: &Candidate, reason: Reason) -> bool {
        let waits_for_planned = reason.is_consolidation() || self.underway.incoming(candidate.name()).is_some();
        self.host(candidate).is_some_and(|host| {
            self.simulation.has_nominated_pods(host) || (waits_for_planned && self.simulation.lacks_planned_pods(host))
        })
    }

    /// Whether no drain, move or job has taken the candidate yet.
    pub fn is_free(&self, candidate: &Candidate) -> bool {
        !candidate.is_leaving()
            && candidate.record.is_none()
            && !candidate.stored.is_rebooting()
            && !self.is_taken(candidate)
    }

    pub fn is_taken(&self, candidate: &Candidate) -> bool {
        self.taken.contains(candidate.name())
    }

    /// Whether draining the node would leave a real or a virtual pod in need of room.
    pub fn is_in_use(&self, candidate: &Candidate) -> bool {
        candidate.has_pods_to_move()
            || self.simulation.virtual_pods_on(self.host(candidate).as_slice()).next().is_some()
    }

    /// Says why, if the plan leaves no room for a buffer that has some on the candidate.
    pub fn loss_of_buffer(&self, candidate: &Candidate, plan: &Plan) -> Option<Blocked> {
        let host = self.host(candidate)?;
        let lacks_room = |id: &PodId| plan.unschedulable.iter().any(|group| group.pods.binary_search(id).is_ok());
        let is_needed = |id: &PodId| self.simulation.is_new_for_buffers(host) || lacks_room(id);
        let pod = self.simulation.virtual_pods_on(&[host]).find(is_needed)?;
        Some(Cause::CapacityBuffer.because(format!("{} needs its room", self.facts.snapshot.pod(pod).full_name())))
    }

    /// The scenario in which the candidates are drained, with the whole market to buy from.
    pub fn scenario(&self, candidates: &[&'a Candidate<'a>], reason: Reason) -> Scenario<'a> {
        let pods =
            candidates.iter().flat_map(|candidate| candidate.pods_to_move(reason, self.facts.snapshot, self.now));
        let drained = self.hosts(candidates);
        Scenario {
            pods: pods.chain(self.simulation.virtual_pods_on(&drained)).collect(),
            drained,
            destinations: self.destinations.clone(),
            assignments: Vec::new(),
            market: self.facts.market,
            max_hourly_cost: None,
        }
    }

    pub fn simulate(&mut self, scenario: &Scenario) -> Plan {
        if !scenario.pods.is_empty() {
            self.effort =
                self.effort.saturating_sub(self.steps_per_trial() + STEPS_PER_MOVED_POD * scenario.pods.len());
        }
        self.simulation.simulate(scenario)
    }

    pub fn add_spare_nodes(&mut self, scenario: &Scenario, plan: &mut Plan, pool: &str, count: usize) {
        self.effort = self.effort.saturating_sub(self.steps_per_trial());
        self.simulation.add_spare_nodes(scenario, plan, pool, count);
    }

    /// About how many more trial plans this pass can afford.
    pub fn trials_left(&self) -> usize {
        self.effort.div_ceil(self.steps_per_trial())
    }

    fn steps_per_trial(&self) -> usize {
        STEPS_PER_TRIAL + self.facts.snapshot.pods.len() + STEPS_PER_NODE * self.facts.snapshot.nodes.len()
    }

    /// Makes later plans assume that the candidates are gone, and that their pods are where this plan puts them.
    pub fn adopt(&mut self, candidates: &[&'a Candidate<'a>], plan: &Plan) {
        let hosts = self.hosts(candidates);
        hosts.iter().for_each(|host| self.destinations.remove(*host));
        self.simulation.adopt(&hosts, plan);
    }

    /// Keeps the candidates out of all later jobs and of the upkeep.
    pub fn leave_alone(&mut self, candidates: &[&'a Candidate<'a>]) {
        self.taken.extend(candidates.iter().map(|candidate| candidate.name()));
    }

    /// Adds an empty step for the caller to fill.
    pub fn step(&mut self, stage: Stage, reason: Reason, candidates: &[&'a Candidate<'a>]) -> &mut Step {
        self.leave_alone(candidates);
        let step = Step {
            stage,
            reason,
            nodes: candidates.iter().map(|candidate| candidate.node_name().into()).collect(),
            pods: candidates.iter().map(|candidate| candidate.reschedulable().count()).sum(),
            saving: 0.0,
            replacements: Vec::new(),
            interruptions: Vec::new(),
            effects: Vec::new(),
            events: Vec::new(),
            journal: Vec::new(),
            has_replacements: false,
        };
        self.assessment.steps.push_mut(step)
    }

    /// Records why the candidate is blocked. The first cause wins, except that a cause which blocks a required removal
    /// replaces one which blocks a saving.
    pub fn keep(&mut self, candidate: &Candidate, blocked: Blocked) {
        let stands = |known: &Blocked| must_go(known) || !must_go(&blocked);
        if let Some(node) = candidate.node.filter(|node| !self.assessment.blocked.get(&node.name).is_some_and(stands)) {
            self.assessment.blocked.insert(node.name.clone(), blocked);
        }
    }

    pub fn remind(&mut self, event: Event) {
        if !self.assessment.reminders.contains(&event) {
            self.assessment.reminders.push(event);
        }
    }

    pub fn requeue_at(&mut self, time: Timestamp) {
        self.assessment.requeue_at = Some(self.assessment.requeue_at.map_or(time, |other| other.min(time)));
    }

    pub fn requeue_after(&mut self, wait: SignedDuration) {
        self.requeue_at(duration::after(self.now, wait));
    }

    /// Polls for the end of a wait that no watch reports.
    pub fn poll_since(&mut self, start: Timestamp, shortest: SignedDuration) {
        self.requeue_after((self.now.duration_since(start) / POLLS_PER_AGE).max(shortest));
    }
}

pub(super) fn must_go(blocked: &Blocked) -> bool {
    blocked.reason.is_some_and(|reason| !reason.is_consolidation())
}

/// Says why, if one of the candidate's pods has no place in the plan.
pub(super) fn lack_of_room(candidate: &Candidate, plan: &Plan) -> Option<Blocked> {
    plan.unschedulable.iter().find_map(|group| {
        let (_, pod) = candidate.reschedulable().find(|(id, _)| group.pods.binary_search(id).is_ok())?;
        Some(Cause::NoRoom.because(format!("Not all pods would schedule: {}: {}", pod.full_name(), group.reason)))
    })
}

/// Names a workload of the candidate's whose replicas the plan would bring closer together.
pub(super) fn loss_of_spread(candidate: &Candidate, plan: &Plan) -> Option<Blocked> {
    let (_, pod) = candidate.reschedulable().find(|(id, _)| plan.less_spread.binary_search(id).is_ok())?;
    let message = format!("{} would have too many of its replicas on one node, or all in one zone", pod.workload()?);
    Some(Cause::ReplicaSpread.because(message))
}
