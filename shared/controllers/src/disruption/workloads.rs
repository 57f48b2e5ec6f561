//! Whether each workload can spare a pod: it has recovered from its last move, and no other is under way.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::reason::Pace;
use joiner_core::snapshot::{Evicted, History, PodRecord, Snapshot, WorkloadId};

use super::fleet::Candidate;
use super::{Blocked, Cause};

/// Only Deployments and StatefulSets say how many pods they want. Any other owner counts as scaled down after this
/// long, if it has made a pod since its move and all its pods are ready.
const TIME_TO_COME_BACK: SignedDuration = SignedDuration::from_mins(15);
/// A single workload that does not recover may be at fault itself. This many point to a fault in the cluster.
const WORKLOADS_DOWN_LIMIT: usize = 2;

#[derive(Default)]
pub(super) struct Workload<'a> {
    key: String,
    wanted: Option<usize>,
    evicted: Option<Evicted>,
    /// The counts leave out terminating pods.
    pods: usize,
    bound: usize,
    ready: usize,
    newest: Option<Timestamp>,
    newest_unready: Option<Timestamp>,
    /// The ready pods whose nodes are not leaving.
    pub remaining: usize,
    /// A node from which a move is evicting the workload's pods, and a node from which a move is about to.
    draining: Option<&'a str>,
    tainted: Option<&'a str>,
    /// Of the nodes where the workload's pods would stop without an eviction, the only one that may go now.
    stopping_on: Option<&'a str>,
}

pub(super) struct Workloads<'a> {
    all: HashMap<WorkloadId<'a>, Workload<'a>>,
    tainted_moves: HashSet<&'a str>,
    /// The workloads that want pods, and have had none ready since their last move.
    down: Vec<&'a str>,
    now: Timestamp,
}

/// The pod's workload. A Job's pods have none, since they are not replicas and end by themselves.
pub(super) fn id(pod: &PodRecord) -> Option<WorkloadId<'_>> {
    pod.workload().filter(|id| id.kind != "Job" && pod.is_reschedulable && !pod.is_terminating)
}

/// The workload of each of the candidate's ready pods that a drain does not evict.
fn stopping_with<'a>(candidate: &Candidate<'a>) -> impl Iterator<Item = WorkloadId<'a>> {
    candidate
        .reschedulable()
        .filter(|(_, pod)| pod.is_ready() && pod.stops_with_its_node())
        .filter_map(|(_, pod)| id(pod))
}

impl Workload<'_> {
    pub fn has_several_replicas(&self) -> bool {
        self.wanted.unwrap_or(self.pods.max(self.evicted.map_or(0, |it| it.ready))) > 1
    }

    /// How many pods must be ready for the last move to be over.
    fn expected(&self, now: Timestamp) -> usize {
        let Some(Evicted { ready, at }) = self.evicted else { return 0 };
        let has_made_one = self.newest.is_some_and(|created| created.as_second() >= at.as_second());
        let has_shrunk = has_made_one && self.ready == self.pods && now.duration_since(at) > TIME_TO_COME_BACK;
        ready.min(self.wanted.unwrap_or(if has_shrunk { 0 } else { ready }))
    }

    fn shortfall(&self, now: Timestamp) -> Option<Blocked> {
        let (key, ready, expected) = (&self.key, self.ready, self.expected(now));
        let message = || format!("{key} has not recovered from its last move: {ready} of {expected} pods are ready");
        let missing = || format!("{key} has yet to create all its pods since its last move");
        let starting = || format!("{key} has a pod that was created since its last move and is not ready");
        let message = (ready < expected).then(message).or_else(|| self.lacks_pods(now).then(missing));
        message.or_else(|| self.awaits_successor(now).then(starting)).map(|message| Cause::Recovering.because(message))
    }

    /// The count of ready pods hides an unready successor if another pod turned ready just before the eviction.
    fn awaits_successor(&self, now: Timestamp) -> bool {
        self.wanted.is_some_and(|wanted| self.ready < wanted)
            && self.evicted.zip(self.newest_unready).is_some_and(|(Evicted { at, .. }, created)| {
                created.as_second() >= at.as_second() && now.duration_since(at) <= TIME_TO_COME_BACK
            })
    }

    /// Whether an evicted pod may still lack its successor, which no plan can leave room for. The count of ready pods
    /// does not show that while a StatefulSet is creating its pods in order.
    pub fn lacks_pods(&self, now: Timestamp) -> bool {
        self.wanted.is_some_and(|wanted| self.pods < wanted)
            && self.evicted.is_some_and(|it| now.duration_since(it.at) <= TIME_TO_COME_BACK)
    }
}

impl<'a> Workloads<'a> {
    pub fn of(snapshot: &'a Snapshot, candidates: &'a [Candidate<'a>], now: Timestamp) -> Self {
        let mut all: HashMap<_, Workload> = HashMap::new();
        for (id, pod) in snapshot.pods.iter().filter_map(|pod| Some((id(pod)?, pod))) {
            let workload = all.entry(id).or_insert_with(|| {
                let key = id.to_string();
                let (wanted, evicted) =
                    (snapshot.replicas.get(&key).copied(), snapshot.history.evicted.get(&key).copied());
                Workload { key, wanted, evicted, ..Workload::default() }
            });
            workload.pods += 1;
            workload.bound += usize::from(pod.node.is_some());
            workload.ready += usize::from(pod.is_ready());
            workload.remaining = workload.ready;
            workload.newest = workload.newest.max(pod.created);
            workload.newest_unready = workload.newest_unready.max(pod.created.filter(|_| !pod.is_ready()));
        }
        for candidate in candidates.iter().filter(|it| it.is_leaving() || it.record.is_some()) {
            for id in stopping_with(candidate) {
                all.entry(id).and_modify(|workload| workload.stopping_on = Some(candidate.node_name()));
            }
        }
        let mut tainted_moves = HashSet::new();
        for candidate in candidates.iter().filter(|it| it.is_leaving() || (it.record.is_some() && it.is_tainted())) {
            let leaving = candidate.leaving.filter(|it| it.is_started);
            tainted_moves.extend(candidate.record.as_ref().filter(|_| leaving.is_none()).map(|it| it.id.as_str()));
            for (_, pod) in candidate.reschedulable().filter(|(_, pod)| pod.is_ready()) {
                let Some(workload) = id(pod).and_then(|id| all.get_mut(&id)) else { continue };
                workload.remaining -= usize::from(leaving.is_some());
                match leaving {
                    // A pod that only the deadline removes may run for its node's whole grace period.
                    _ if snapshot.is_pinned(pod, now) => {}
                    Some(it) if it.reason.rule().pace == Pace::Unlimited => {}
                    Some(_) => workload.draining = Some(candidate.node_name()),
                    None => workload.tainted = Some(candidate.node_name()),
                }
            }
        }
        let moved: HashMap<_, _> = all.values().filter(|it| it.evicted.is_some()).map(|it| (&it.key, it)).collect();
        let is_down = |key: &&String| match moved.get(key) {
            Some(workload) => workload.ready == 0 && workload.expected(now) > 0,
            // A workload with no pod at all is known only by its replica count.
            None => snapshot.replicas.get(*key).is_some_and(|wanted| *wanted > 0),
        };
        let down = snapshot.history.evicted.keys().filter(is_down).map(String::as_str).collect();
        Self { all, tainted_moves, down, now }
    }

    /// Whether these are all the ready pods of a workload that has several replicas.
    pub fn are_last_ready(&self, pods: impl Iterator<Item = &'a PodRecord>) -> bool {
        let mut lost = HashMap::<_, usize>::new();
        pods.filter(|pod| pod.is_ready()).filter_map(id).for_each(|id| *lost.entry(id).or_default() += 1);
        lost.iter()
            .any(|(id, lost)| self.all.get(id).is_some_and(|it| it.has_several_replicas() && it.remaining <= *lost))
    }

    /// Counts a pod as lost, unless it is such a last one.
    pub fn give_up(&mut self, pod: &'a PodRecord) -> bool {
        let may = !self.are_last_ready(std::iter::once(pod));
        if let Some(workload) = id(pod).filter(|_| may && pod.is_ready()).and_then(|id| self.all.get_mut(&id)) {
            workload.remaining = workload.remaining.saturating_sub(1);
        }
        may
    }

    pub fn get(&self, id: WorkloadId<'a>) -> Option<&Workload<'a>> {
        self.all.get(&id)
    }

    /// An unready pod serves nobody, and may be unready because of this very node.
    fn serving(&self, candidate: &Candidate<'a>) -> impl Iterator<Item = &Workload<'a>> {
        candidate.reschedulable().filter(|(_, pod)| pod.is_ready()).filter_map(|(_, pod)| self.get(id(pod)?))
    }

    /// Why one of the candidate's workloads cannot spare a pod now. Moves that were tainted together drain together.
    pub fn obstacle(&self, candidate: &Candidate<'a>) -> Option<Blocked> {
        let is_admitted = candidate.record.as_ref().is_some_and(|it| self.tainted_moves.contains(it.id.as_str()));
        let mut stopping = HashMap::<_, usize>::new();
        for id in stopping_with(candidate) {
            let count = stopping.entry(id).or_default();
            *count += 1;
            if self.get(id).is_some_and(|it| it.has_several_replicas() && it.ready <= *count) {
                let message = format!("It runs every ready replica of {id}, and they tolerate the drain's taint");
                return Some(Cause::LastReplica.because(message));
            }
        }
        let mut moving = None;
        for workload in self.serving(candidate) {
            let key = &workload.key;
            if let Some(blocked) = workload.shortfall(self.now) {
                return Some(blocked);
            }
            if workload.ready == 1 && workload.has_several_replicas() {
                return Some(Cause::LastReplica.because(format!("It runs the only ready replica of {key}")));
            }
            if let Some(down) = self.down.get(..WORKLOADS_DOWN_LIMIT).filter(|_| workload.ready == 1) {
                let down = down.join(" and ");
                let message = format!("{down} have no ready pod since their moves, and it runs the only one of {key}");
                return Some(Cause::Recovering.because(message));
            }
            moving = moving.or(workload.draining.or(workload.tainted.filter(|_| !is_admitted)).map(|node| (key, node)));
        }
        moving.map(|(key, node)| Cause::WorkloadMoving.because(format!("{key} is being moved off {node} first")))
    }

    /// Pods that are not evicted cannot be released one by one, so a workload's nodes with such pods go one at a time.
    pub fn admit_one_at_a_time(&mut self, candidate: &Candidate<'a>) -> Option<Blocked> {
        let node = candidate.node_name();
        let rival =
            stopping_with(candidate).find_map(|id| Some((id, self.get(id)?.stopping_on.filter(|it| *it != node)?)));
        for id in stopping_with(candidate).filter(|_| rival.is_none()) {
            self.all.entry(id).and_modify(|workload| workload.stopping_on = Some(node));
        }
        rival.map(|(id, other)| Cause::WorkloadMoving.because(format!("{id} is to be moved off {other} first")))
    }

    /// A new pod that is slow to start would otherwise be evicted again for a saving, and have to start over.
    pub fn obstacle_to_consolidation(&self, candidate: &Candidate<'a>) -> Option<Blocked> {
        let unready = candidate.reschedulable().filter(|(_, pod)| !pod.is_ready());
        unready.filter_map(|(_, pod)| self.get(id(pod)?)).find_map(|workload| workload.shortfall(self.now))
    }

    /// Whether some pod that was evicted by the drains of that moment still has no scheduled successor.
    pub fn await_scheduling(&self, drains_began: Timestamp) -> bool {
        let is_short = |it: &Workload, evicted: Evicted| it.bound < evicted.ready.min(it.wanted.unwrap_or(it.pods));
        self.all
            .values()
            .any(|it| it.evicted.is_some_and(|evicted| evicted.at == drains_began && is_short(it, evicted)))
    }

    /// Notes how many pods each of the candidate's workloads must come back to.
    pub fn note_drain(&self, candidate: &Candidate<'a>, history: &mut History) {
        for workload in self.serving(candidate) {
            let ready = workload.ready.max(workload.expected(self.now));
            history.evicted.insert(workload.key.clone(), Evicted { ready, at: self.now });
        }
    }

    /// A pod that turns ready during a drain would otherwise pass for the successor of one that is evicted later.
    pub fn note_growth(&self, history: &mut History) {
        for workload in self.all.values().filter(|it| it.draining.is_some()) {
            history.evicted.entry(workload.key.clone()).and_modify(|it| it.ready = it.ready.max(workload.ready));
        }
    }

    pub fn forget_recovered(&self, history: &mut History) {
        let is_open = |it: &&Workload| it.shortfall(self.now).is_some() || it.draining.or(it.tainted).is_some();
        let open: HashSet<_> =
            self.all.values().filter(|it| it.evicted.is_some()).filter(is_open).map(|it| &it.key).collect();
        history.evicted.retain(|key, _| open.contains(key) || self.down.contains(&key.as_str()));
    }
}
