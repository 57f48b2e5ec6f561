//! Which pods of a move's drains may be evicted now.
//!
//! kube-scheduler does not know the plan. If many different pods were evicted at once, a small pod could take the only
//! room for a large pod, which would then wait or preempt another. So a round has only pods that fit however they are
//! scheduled, the largest first, and the next round is planned once those are bound.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use joiner_core::reason::Pace;
use joiner_core::records::Record;
use joiner_core::records::moves::{Deferred, is_forced};
use joiner_core::records::replacements::Replacements;
use joiner_core::resources::{CPU, MEMORY, Resources};
use joiner_core::snapshot::{PodId, PodRecord};
use joiner_planner::{HostId, Plan};

use super::fleet::Candidate;
use super::pass::Pass;
use super::{upkeep, workloads};

/// The priority of `system-cluster-critical`. A drain evicts such pods last.
const CRITICAL: i32 = 2_000_000_000;
/// A round takes at least this share of the different pods that cannot preempt, so that a large move comes to an end.
const SHARE_OF_SHAPES: usize = 8;
/// For this long a last ready replica keeps its place in the order, or smaller pods would take its room.
const TIME_FOR_A_SUCCESSOR: SignedDuration = SignedDuration::from_mins(2);
const SOON: SignedDuration = SignedDuration::from_secs(1);

/// Updates the rounds of the drains under way. Call this before adopting any plan except the provisioner's.
pub(super) fn advance_all(pass: &mut Pass) {
    let mut waves: BTreeMap<Timestamp, Vec<_>> = BTreeMap::new();
    let is_paced = |it: &&Candidate| {
        it.leaving.is_some_and(|it| it.is_started && it.reason.rule().pace != Pace::Unlimited)
            && evictable(it).next().is_some()
    };
    for candidate in pass.candidates.iter().filter(is_paced).filter(|it| !pass.is_taken(it)) {
        waves.entry(candidate.stored.leaving_since().unwrap_or(pass.now)).or_default().push(candidate);
    }
    for (began, wave) in waves {
        let deferred = next_round(pass, &wave, &pass.pending, Some(began));
        for (candidate, deferred) in wave.into_iter().zip(deferred) {
            if !deferred.is_empty() {
                pass.poll_since(began, SOON);
            }
            pass.assessment.paces_drains |=
                !deferred.is_empty() || Deferred::of(candidate.stored).is_none_or(|it| !it.is_empty());
            pass.deferred.insert(candidate.name(), deferred);
        }
    }
}

/// The first round for nodes whose drains begin now, by a plan that has been adopted. The result is in the order of
/// `wave`.
pub(super) fn first<'a>(pass: &mut Pass<'a>, wave: &[&'a Candidate<'a>], plan: &Plan) -> Vec<Deferred> {
    let deferred = next_round(pass, wave, plan, None);
    if deferred.iter().any(|it| !it.is_empty()) {
        pass.assessment.paces_drains = true;
        pass.requeue_after(SOON);
    }
    deferred
}

type Pod<'a> = (PodId, &'a PodRecord);

fn evictable<'a>(candidate: &Candidate<'a>) -> impl Iterator<Item = Pod<'a>> {
    let is_paced = !is_forced(candidate.stored);
    candidate.reschedulable().filter(move |(_, pod)| is_paced && pod.is_evictable)
}

fn next_round<'a>(pass: &Pass<'a>, wave: &[&'a Candidate<'a>], plan: &Plan, began: Option<Timestamp>) -> Vec<Deferred> {
    let snapshot = pass.facts.snapshot;
    let (mut released, mut waiting, mut delayed) = (Vec::new(), Vec::new(), HashSet::new());
    for candidate in wave {
        let before = began.and(candidate.record.as_ref()).and_then(|record| record.deferred.as_ref());
        for (id, pod) in evictable(candidate) {
            let name = pod.full_name();
            delayed.extend(before.is_some_and(|it| it.delayed.contains(&name)).then_some(id));
            let keeps_its_turn = delayed.contains(&id) && is_over_budget(pass, pod);
            let is_released = keeps_its_turn || before.is_some_and(|it| !it.contains(&name));
            let is_released = is_released && (keeps_its_turn || !would_take_a_successors_room(pass, candidate, pod));
            if is_released { released.push((id, pod)) } else { waiting.push((id, pod)) }
        }
    }
    let last_ready = last_ready(pass, &released, &waiting, if began.is_none() { wave } else { &[] });
    delayed.retain(|id| !last_ready.contains(id));
    let is_later = |id: &PodId| !last_ready.contains(id) && !delayed.contains(id);
    let mut later: HashSet<_> = waiting.iter().map(|(id, _)| *id).filter(is_later).collect();
    released.retain(|(id, _)| !last_ready.contains(id));
    if began.is_some_and(|began| pass.now.duration_since(began) > TIME_FOR_A_SUCCESSOR) {
        waiting.retain(|(id, _)| !last_ready.contains(id));
    }
    let Batch { mut round, without_room } = batch(pass, plan, &released, &waiting, began.is_none());
    if began.is_some_and(|began| pass.workloads.await_scheduling(began)) {
        round.clear();
    }
    round.retain(|id| !last_ready.contains(id));
    // These pods may take the room of one that is released but cannot go yet, so that one is planned again.
    if round.iter().any(|id| is_imminent(pass, snapshot.pod(*id))) {
        let stuck = released.iter().filter(|(_, pod)| !is_imminent(pass, pod) && !is_over_budget(pass, pod));
        later.extend(stuck.map(|(id, _)| *id));
    }
    round.iter().for_each(|id| _ = (later.remove(id), delayed.remove(id)));
    delayed.extend(without_room);
    // A drain may delete an unready pod without asking its budget.
    let going = released.iter().map(|(id, _)| id).chain(&round).filter(|id| !delayed.contains(id));
    let going = going.map(|id| (*id, snapshot.pod(*id)));
    let going = Vec::from_iter(going.filter(|(_, pod)| pod.is_ready() && !snapshot.is_pinned(pod, pass.now)));
    let mut spend = snapshot.budgets.spender();
    delayed.extend(going.into_iter().filter(|(_, pod)| spend(pod).is_some()).map(|(id, _)| id));

    let deferred = |candidate| {
        let among = |ids: &HashSet<PodId>| {
            evictable(candidate).filter(|(id, _)| ids.contains(id)).map(|(_, pod)| pod.full_name()).collect()
        };
        Deferred { last_ready: among(&last_ready), later: among(&later), delayed: among(&delayed) }
    };
    wave.iter().copied().map(deferred).collect()
}

/// A pod that waits for room would be given that of an evicted replica whose successor has not been created, as when a
/// webhook refuses it. So it waits for the next round instead.
fn would_take_a_successors_room<'a>(pass: &Pass<'a>, candidate: &Candidate, pod: &'a PodRecord) -> bool {
    workloads::id(pod).and_then(|id| pass.workloads.get(id)).is_some_and(|it| it.lacks_pods(pass.now))
        && Replacements::read(candidate.stored).is_some_and(|record| {
            let key = pod.substitution_key();
            record.claims.values().chain([&record.unplaced]).any(|pods| pods.contains_key(&key))
        })
}

/// One pod of each replicated workload that has no ready pod on a node that is being kept. `about_to_leave` are the nodes
/// whose drains begin now. All their pods count as lost, also those that no round paces.
fn last_ready<'a>(
    pass: &Pass<'a>,
    released: &[Pod<'a>],
    waiting: &[Pod<'a>],
    about_to_leave: &[&Candidate<'a>],
) -> HashSet<PodId> {
    let ready = |(id, pod): Pod<'a>| Some((workloads::id(pod).filter(|_| pod.is_ready())?, id));
    // The last pod seen wins, so that an unreleased pod is chosen if there is any.
    let mut found: HashMap<_, _> = released.iter().chain(waiting).copied().filter_map(ready).collect();
    let mut lost = HashMap::<_, usize>::new();
    for (workload, _) in about_to_leave.iter().flat_map(|it| it.reschedulable()).filter_map(ready) {
        *lost.entry(workload).or_default() += 1;
    }
    found.retain(|id, _| {
        let lost = lost.get(id).copied().unwrap_or_default();
        pass.workloads.get(*id).is_some_and(|it| it.has_several_replicas() && it.remaining <= lost)
    });
    found.into_values().collect()
}

/// Whether the drain can evict the pod as soon as it is released.
fn is_imminent(pass: &Pass, pod: &PodRecord) -> bool {
    pod.priority < CRITICAL && !pod.is_protected(pass.now) && pass.facts.snapshot.budgets.refusing(pod).is_empty()
}

fn is_over_budget(pass: &Pass, pod: &PodRecord) -> bool {
    let snapshot = pass.facts.snapshot;
    pod.is_ready() && !snapshot.is_pinned(pod, pass.now) && !snapshot.budgets.refusing(pod).is_empty()
}

struct Batch {
    /// The waiting pods that fit even if the whole round is scheduled to the same node. Equal pods fit in any order.
    round: Vec<PodId>,
    /// The released pods that no longer fit on a running node.
    without_room: HashSet<PodId>,
}

fn batch<'a>(pass: &Pass<'a>, plan: &Plan, released: &[Pod<'a>], waiting: &[Pod<'a>], is_new: bool) -> Batch {
    let snapshot = pass.facts.snapshot;
    let (hosts, rooms) = destinations(pass, plan, is_new);
    let shape = |pod: &PodRecord| (Arc::as_ptr(&pod.needs), pod.priority);
    let mut shapes: HashMap<_, Vec<Pod>> = HashMap::new();
    for (id, pod) in waiting.iter().filter(|(id, _)| hosts.contains_key(id)) {
        shapes.entry(shape(pod)).or_default().push((*id, pod));
    }
    // A pod that was released earlier goes first, and takes the room even if this plan gives that to an equal pod.
    let unplaced = released.iter().filter(|(id, pod)| !hosts.contains_key(id) && !snapshot.is_pinned(pod, pass.now));
    let without_room = unplaced.filter(|(_, pod)| shapes.get_mut(&shape(pod)).and_then(Vec::pop).is_none());
    let without_room: HashSet<_> = without_room.map(|(id, _)| *id).collect();
    let mut shapes = Vec::from_iter(shapes.into_values().filter(|pods| !pods.is_empty()));
    shapes.sort_by_key(|pods| {
        let (id, pod) = pods[0];
        (pod.priority >= CRITICAL, Reverse([CPU, MEMORY].map(|name| pod.requests().get(name))), id)
    });

    let (mut total, mut used) = (Resources::new(), HashSet::new());
    let mut add_and_check = |pods: &[Pod]| {
        pods.iter().for_each(|(_, pod)| total += pod.requests());
        used.extend(pods.iter().filter_map(|(id, _)| hosts.get(id)));
        used.iter().all(|host| total.fits_in(&rooms[host]))
    };
    // A pod that the drain cannot evict yet must not block the others.
    let imminent: Vec<_> =
        released.iter().filter(|(id, pod)| is_imminent(pass, pod) && !without_room.contains(id)).copied().collect();
    add_and_check(&imminent);
    let fewest = if imminent.is_empty() { shapes.len().div_ceil(SHARE_OF_SHAPES) } else { 0 };
    let lowest = snapshot.pods.iter().map(|pod| pod.priority).min().unwrap_or_default();
    let mut are_harmless = true;
    let round = shapes.iter().enumerate().take_while(|(at, pods)| {
        are_harmless &= pods[0].1.priority <= lowest;
        add_and_check(pods) || (*at < fewest && (*at == 0 || are_harmless))
    });
    Batch { round: round.flat_map(|(_, pods)| pods.iter().map(|(id, _)| *id)).collect(), without_room }
}

/// The planned node of each pod that can run there at once, and what those nodes have free for the planned pods.
fn destinations(pass: &Pass, plan: &Plan, is_new: bool) -> (HashMap<PodId, HostId>, HashMap<HostId, Resources>) {
    // The job that begins the drains opens their replacements first.
    let is_closed = |it: &&Candidate| {
        upkeep::initialized_at(it).is_none()
            || it.stored.is_rebooting()
            || (!is_new && it.node.is_some_and(|node| node.is_held()))
    };
    let closed: HashSet<_> = pass.candidates.iter().filter(is_closed).map(Candidate::name).collect();
    let (mut hosts, mut rooms) = (HashMap::new(), HashMap::new());
    for assignment in
        plan.assignments.iter().filter(|assignment| assignment.node.is_some() && !closed.contains(assignment.name()))
    {
        let Some(host) = pass.simulation.id(assignment.name()) else { continue };
        let room = rooms.entry(host).or_insert_with(|| pass.simulation.free(host).clone());
        for (id, pod) in
            assignment.pods.iter().map(|id| (*id, pass.facts.snapshot.pod(*id))).filter(|(_, pod)| pod.node.is_some())
        {
            *room += pod.requests();
            hosts.insert(id, host);
        }
    }
    (hosts, rooms)
}
