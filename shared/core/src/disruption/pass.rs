//! A decision in the making.

use std::collections::{HashMap, HashSet};

use fixedbitset::FixedBitSet;
use jiff::{SignedDuration, Timestamp};

use super::allowances::Allowances;
use super::fleet::Member;
use super::policy::Pools;
use super::trouble::Trouble;
use super::workloads::Workloads;
use super::{Blocked, Cause, Decision, Deferred, Facts, Job, Reason, Settings, Stage, Underway, due};
use crate::api::Notice;
use crate::duration;
use crate::plan::{HostId, Plan, Question, Rehearsal};
use crate::snapshot::PodRecord;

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
    pub members: &'a [Member<'a>],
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
    pub rehearsal: Rehearsal<'a>,
    /// The hosts that may take moved pods.
    pub open: FixedBitSet,
    /// The provisioner's next plan.
    pub pending: Plan,
    /// Whether some pods need nodes that have yet to be planned, so that nobody knows what room is free.
    pub yields_to_provisioner: bool,
    pub decision: Decision,
    effort: usize,
    /// The claims that a job of this look writes.
    taken: HashSet<&'a str>,
}

impl<'a> Pass<'a> {
    pub fn new(
        facts: Facts<'a>,
        settings: &'a Settings,
        pools: &'a Pools<'a>,
        members: &'a [Member<'a>],
        ranked: &[&'a Member<'a>],
        now: Timestamp,
    ) -> Self {
        // The nodes that are best to keep are filled first, so that few pods move twice. Unmanaged ones always stay.
        let ranks: HashMap<_, _> = ranked.iter().rev().zip(1..).map(|(member, rank)| (member.name(), rank)).collect();
        let rank = |name: &str| ranks.get(name).copied().unwrap_or_default();
        let mut rehearsal = Rehearsal::new(facts.snapshot, facts.market, &settings.plan, now, rank);
        let pending = rehearsal.plan_for_waiting_pods();
        rehearsal.adopt(&[], &pending);
        let is_new =
            |pod: &PodRecord| pod.node.is_some() || pod.created.is_none_or(|at| now.duration_since(at) < LONGEST_YIELD);
        let yields_to_provisioner =
            pending.nodes.iter().flat_map(|node| &node.pods).any(|id| is_new(facts.snapshot.pod(*id)));
        let (underway, mut open) = (Underway::among(&facts.snapshot.claims, now), rehearsal.working());
        let closed = members.iter().filter(|member| {
            member.record.is_some() || underway.reserves(member.name()) || due::is_doomed(member, now)
        });
        closed.filter_map(|member| rehearsal.id(member.name())).for_each(|host| open.remove(host));
        let workloads = Workloads::of(facts.snapshot, members, now);
        let mut history = facts.snapshot.history.clone();
        workloads.forget_recovered(&mut history);
        let (mut unrecovered, mut maintenance) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        let mut starting_successors = HashMap::new();
        for member in members.iter().filter(|member| !member.is_leaving()) {
            starting_successors.extend(workloads.obstacle_to_consolidation(member).map(|it| (member.name(), it)));
            unrecovered.extend(workloads.obstacle(member).map(|blocked| (member.name(), blocked)));
            let date = due::maintenance(member, now).map(|it| it.start);
            date.into_iter().for_each(|date| maintenance.entry(member.stored.pool_name()).or_default().push(date));
        }
        maintenance.values_mut().for_each(|dates| dates.sort());
        Self {
            facts,
            settings,
            pools,
            members,
            now,
            allowances: Allowances::of(members, &underway, &facts.snapshot.history, now),
            underway,
            trouble: Trouble::among(members, now),
            workloads,
            unrecovered,
            starting_successors,
            maintenance,
            deferred: HashMap::new(),
            rehearsal,
            open,
            yields_to_provisioner,
            pending,
            decision: Decision { history, ..Decision::default() },
            effort: EFFORT,
            taken: HashSet::new(),
        }
    }

    pub fn host(&self, member: &Member) -> Option<HostId> {
        self.rehearsal.id(member.name())
    }

    pub fn hosts<'m>(&self, members: impl IntoIterator<Item = &'m &'a Member<'a>>) -> Vec<HostId>
    where
        'a: 'm,
    {
        members.into_iter().filter_map(|member| self.host(member)).collect()
    }

    /// Planned pods that no longer exist may come back. That is worth a wait if the node goes only for a saving, or if
    /// they are a move's successors.
    pub fn has_pods_coming(&self, member: &Member, reason: Reason) -> bool {
        let waits_for_planned = reason.is_consolidation() || self.underway.influx(member.name()).is_some();
        self.host(member).is_some_and(|host| {
            self.rehearsal.has_pods_coming(host) || (waits_for_planned && self.rehearsal.lacks_planned_pods(host))
        })
    }

    /// Whether no drain, move or job has it yet.
    pub fn is_free(&self, member: &Member) -> bool {
        !member.is_leaving() && member.record.is_none() && !self.is_taken(member)
    }

    pub fn is_taken(&self, member: &Member) -> bool {
        self.taken.contains(member.name())
    }

    /// Where the members' pods would go, with the whole market to buy from.
    pub fn question(&self, members: &[&'a Member<'a>], reason: Reason) -> Question<'a> {
        let pods = members.iter().flat_map(|member| member.pods_to_move(reason, self.facts.snapshot, self.now));
        Question {
            without: self.hosts(members),
            pods: pods.collect(),
            open: self.open.clone(),
            seats: Vec::new(),
            market: self.facts.market,
            most_per_hour: None,
            most_new_nodes: None,
        }
    }

    pub fn answer(&mut self, question: &Question) -> Plan {
        if !question.pods.is_empty() {
            self.effort =
                self.effort.saturating_sub(self.steps_per_trial() + STEPS_PER_MOVED_POD * question.pods.len());
        }
        self.rehearsal.answer(question)
    }

    /// About how many more plans the look can afford.
    pub fn trials_left(&self) -> usize {
        self.effort.div_ceil(self.steps_per_trial())
    }

    fn steps_per_trial(&self) -> usize {
        STEPS_PER_TRIAL + self.facts.snapshot.pods.len() + STEPS_PER_NODE * self.facts.snapshot.nodes.len()
    }

    /// Later plans take the members to be gone, and their pods to be where this one puts them.
    pub fn adopt(&mut self, members: &[&'a Member<'a>], plan: &Plan) {
        let hosts = self.hosts(members);
        hosts.iter().for_each(|host| self.open.remove(*host));
        self.rehearsal.adopt(&hosts, plan);
    }

    /// Keeps the members out of all later jobs and of the upkeep.
    pub fn leave_alone(&mut self, members: &[&'a Member<'a>]) {
        self.taken.extend(members.iter().map(|member| member.name()));
    }

    /// Adds a job for the caller to fill.
    pub fn job(&mut self, stage: Stage, reason: Reason, members: &[&'a Member<'a>]) -> &mut Job {
        self.leave_alone(members);
        let job = Job {
            stage,
            reason,
            nodes: members.iter().map(|member| member.node_name().into()).collect(),
            pods: members.iter().map(|member| member.reschedulable().count()).sum(),
            saving: 0.0,
            replacements: Vec::new(),
            interruptions: Vec::new(),
            actions: Vec::new(),
            notices: Vec::new(),
        };
        self.decision.jobs.push_mut(job)
    }

    /// The first cause that is found stands, but what holds up a node that must go outweighs what keeps it for its price.
    pub fn keep(&mut self, member: &Member, blocked: Blocked) {
        let stands = |known: &Blocked| must_go(known) || !must_go(&blocked);
        if let Some(node) = member.node.filter(|node| !self.decision.stays.get(&node.name).is_some_and(stands)) {
            self.decision.stays.insert(node.name.clone(), blocked);
        }
    }

    pub fn remind(&mut self, notice: Notice) {
        if !self.decision.reminders.contains(&notice) {
            self.decision.reminders.push(notice);
        }
    }

    pub fn look_again_at(&mut self, time: Timestamp) {
        self.decision.look_again = Some(self.decision.look_again.map_or(time, |other| other.min(time)));
    }

    pub fn look_again_in(&mut self, wait: SignedDuration) {
        self.look_again_at(duration::after(self.now, wait));
    }

    /// For a wait whose end no watch reports.
    pub fn poll_since(&mut self, start: Timestamp, shortest: SignedDuration) {
        self.look_again_in((self.now.duration_since(start) / POLLS_PER_AGE).max(shortest));
    }
}

pub(super) fn must_go(blocked: &Blocked) -> bool {
    blocked.reason.is_some_and(|reason| !reason.is_consolidation())
}

/// Says why, if one of the member's pods has no place in the plan.
pub(super) fn lack_of_room(member: &Member, plan: &Plan) -> Option<Blocked> {
    plan.unschedulable.iter().find_map(|group| {
        let (_, pod) = member.reschedulable().find(|(id, _)| group.pods.binary_search(id).is_ok())?;
        Some(Cause::NoRoom.because(format!("Not all pods would schedule: {}: {}", pod.full_name(), group.reason)))
    })
}
