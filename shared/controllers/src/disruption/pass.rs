//! A decision in the making.

use std::collections::{HashMap, HashSet};

use fixedbitset::FixedBitSet;
use jiff::{SignedDuration, Timestamp};
use joiner_core::api::Event;
use joiner_core::duration;
use joiner_core::records::moves::{Deferred, Underway};
use joiner_core::snapshot::PodRecord;
use joiner_planner::{HostId, Plan, Scenario, Simulation};

use super::allowances::Allowances;
use super::fleet::Candidate;
use super::policy::Pools;
use super::trouble::Trouble;
use super::workloads::Workloads;
use super::{Assessment, Blocked, Cause, Facts, Reason, Settings, Stage, Step, due};

/// The steps that one look may spend on trial plans. A step is about one look at one bound pod.
const EFFORT: usize = 8_000_000;
const STEPS_PER_TRIAL: usize = 50_000;
const STEPS_PER_NODE: usize = 40;
const STEPS_PER_MOVED_POD: usize = 100;
/// A pod that has gone without a claim for longer may never get one, and must not hold up every pool.
const LONGEST_YIELD: SignedDuration = SignedDuration::from_mins(5);
/// A wait is polled after this fraction of its age, so a long one ends up with the minute sweep alone.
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
    /// By claim, a workload of its pods that cannot spare one now.
    pub unrecovered: HashMap<&'a str, Blocked>,
    /// By claim, a workload that waits for one of its pods to be ready.
    pub starting_successors: HashMap<&'a str, Blocked>,
    /// The dates of each pool's maintenance, in order.
    pub maintenance: HashMap<Option<&'a str>, Vec<Timestamp>>,
    /// By claim, what each drain that is under way is to keep.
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
    /// The claims that a job of this look writes.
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
        // The nodes that are best to keep are filled first, so that few pods move twice. Unmanaged ones always stay.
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

    /// Planned pods that no longer exist may come back. That is worth a wait if the node goes only for a saving, or if
    /// they are a move's successors.
    pub fn expects_pods(&self, candidate: &Candidate, reason: Reason) -> bool {
        let waits_for_planned = reason.is_consolidation() || self.underway.incoming(candidate.name()).is_some();
        self.host(candidate).is_some_and(|host| {
            self.simulation.has_nominated_pods(host) || (waits_for_planned && self.simulation.lacks_planned_pods(host))
        })
    }

    /// Whether no drain, move or job has it yet.
    pub fn is_free(&self, candidate: &Candidate) -> bool {
        !candidate.is_leaving() && candidate.record.is_none() && !self.is_taken(candidate)
    }

    pub fn is_taken(&self, candidate: &Candidate) -> bool {
        self.taken.contains(candidate.name())
    }

    /// Where the candidates' pods would go, with the whole market to buy from.
    pub fn scenario(&self, candidates: &[&'a Candidate<'a>], reason: Reason) -> Scenario<'a> {
        let pods =
            candidates.iter().flat_map(|candidate| candidate.pods_to_move(reason, self.facts.snapshot, self.now));
        Scenario {
            drained: self.hosts(candidates),
            pods: pods.collect(),
            destinations: self.destinations.clone(),
            assignments: Vec::new(),
            market: self.facts.market,
            max_hourly_cost: None,
            max_new_nodes: None,
        }
    }

    pub fn simulate(&mut self, scenario: &Scenario) -> Plan {
        if !scenario.pods.is_empty() {
            self.effort =
                self.effort.saturating_sub(self.steps_per_trial() + STEPS_PER_MOVED_POD * scenario.pods.len());
        }
        self.simulation.simulate(scenario)
    }

    /// About how many more plans the look can afford.
    pub fn trials_left(&self) -> usize {
        self.effort.div_ceil(self.steps_per_trial())
    }

    fn steps_per_trial(&self) -> usize {
        STEPS_PER_TRIAL + self.facts.snapshot.pods.len() + STEPS_PER_NODE * self.facts.snapshot.nodes.len()
    }

    /// Later plans take the candidates to be gone, and their pods to be where this one puts them.
    pub fn adopt(&mut self, candidates: &[&'a Candidate<'a>], plan: &Plan) {
        let hosts = self.hosts(candidates);
        hosts.iter().for_each(|host| self.destinations.remove(*host));
        self.simulation.adopt(&hosts, plan);
    }

    /// Keeps the candidates out of all later jobs and of the upkeep.
    pub fn leave_alone(&mut self, candidates: &[&'a Candidate<'a>]) {
        self.taken.extend(candidates.iter().map(|candidate| candidate.name()));
    }

    /// Adds a job for the caller to fill.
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
        };
        self.assessment.steps.push_mut(step)
    }

    /// The first cause that is found stands, but what holds up a node that must go outweighs what keeps it for its price.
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

    /// For a wait whose end no watch reports.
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
