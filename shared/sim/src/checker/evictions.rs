//! Judges each pod that Joiner evicts or deletes.

use std::time::Duration;

use super::reasons::{Case, Reason};
use super::{Checker, SWEEP, Truth, known_to_all, object_if};
use crate::api::{Change, Kind, Object, Verb};
use crate::clock::{self, Time, minutes, seconds};
use crate::world::Caller;

/// A pod with no room is evicted this long before it would be deleted, so that its budget gets a say.
const EVICTED_EARLY: Duration = seconds(10);
/// How long the pods of a node that a user deleted wait for room.
const WAIT_FOR_ROOM: Duration = minutes(5);

pub(super) struct Eviction {
    time: Time,
    node: String,
    /// The ready pods that its workload had before the move.
    ready_before: usize,
}

#[derive(Clone, Copy)]
struct Removal<'a> {
    pod: &'a Object,
    caller: Caller,
    /// A deletion passes over the PodDisruptionBudget.
    is_deletion: bool,
    /// The node's deadline, less the pod's time to stop.
    due: Option<Time>,
}

impl Checker {
    pub(super) fn judge_pod_write(&mut self, change: &Change, caller: Caller, truth: Truth) {
        let is_removal = matches!(change.verb, Verb::Evict | Verb::Delete);
        let Some(pod) = change.before.as_ref().filter(|pod| is_removal && !pod.is_deleting()) else { return };
        let node = pod.node_name().and_then(|name| truth.api.get(Kind::Node, name));
        let Some((node, id)) = node.and_then(|node| Some((node.name(), node.instance_id()?))) else {
            // Its Node may have gone while the call was on its way.
            return;
        };
        self.begin_drain(id, "drained", caller, truth);
        if pod.is_daemon() {
            return;
        }
        self.evicted.push(pod.clone());
        pod.controller().into_iter().for_each(|workload| *self.successors_due.entry(workload).or_default() += 1);
        let case = self.case(id, truth);
        if !case.instance.is_running() {
            return self.last_lost.extend(pod.controller().map(|workload| (workload, clock::now())));
        }
        let reasons = case.reasons(caller);
        let grace = seconds(pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30));
        let due = case.deadline(&reasons).map(|deadline| deadline.saturating_sub(grace));
        let removal = Removal { pod, caller, is_deletion: change.verb == Verb::Delete, due };
        let verdicts = reasons.into_iter().map(|reason| (reason, case.may_remove(reason, &removal))).collect();
        let action = if removal.is_deletion { "deleted" } else { "evicted" };
        let allowing = self.allowing(format_args!("{} was {action} from {node}", pod.name()), verdicts);
        let Some(workload) = pod.controller().filter(|_| pod.is_ready()) else { return };
        if allowing.iter().all(|reason| reason.is_paced() && *reason != Reason::Replicas) {
            let decided = self.machines[id].leaving.as_ref().map_or(Time::MAX, |leaving| leaving.decided);
            let was_ready = |pod: &Object| {
                pod.is_serving() && (self.pods[pod.uid()].ready <= decided || self.pods[pod.uid()].is_successor)
            };
            let (_, others) = count_pods(&workload, truth, was_ready);
            let unreplaced = self.unreplaced.entry(workload).or_default();
            let ready_before = others + unreplaced.len() + 1;
            unreplaced.push(Eviction { time: clock::now(), node: node.into(), ready_before });
        } else {
            self.last_lost.insert(workload, clock::now());
        }
    }

    /// That many of its pods have become ready. A workload that has shrunk needs fewer successors.
    pub(super) fn make_good(&mut self, workload: &(Kind, String), pods: usize, truth: Truth) {
        if let Some(evictions) = self.unreplaced.get_mut(workload).filter(|it| !it.is_empty()) {
            let (replicas, ready) = count_pods(workload, truth, Object::is_serving);
            let left = evictions.len().saturating_sub(pods).min(replicas.saturating_sub(ready));
            evictions.drain(..evictions.len() - left);
            evictions.retain(|eviction| eviction.ready_before > ready);
        }
    }
}

/// The workload's replicas, and how many of its pods pass the test.
fn count_pods((kind, key): &(Kind, String), truth: Truth, test: impl Fn(&Object) -> bool) -> (usize, usize) {
    truth.api.get(*kind, key).map_or((0, 0), |owner| {
        (
            owner["spec"]["replicas"].as_u64().unwrap_or(1) as usize,
            truth.api.dependents(owner).filter(|it| test(it)).count(),
        )
    })
}

impl Case<'_> {
    fn may_remove(self, reason: Reason, removal: &Removal) -> Result<(), String> {
        let (Removal { pod, caller, .. }, now) = (*removal, clock::now());
        let known = known_to_all(caller, self.truth);
        object_if(reason.stops_in_a_pause() && self.is_paused(caller.started), "disruption is paused")?;
        let is_closed =
            self.pool.spec.since(caller.started).all(|spec| !spec.is_null() && reason.allowed(spec, 1) == 0);
        object_if(is_closed, "the pool's budgets allow nothing")?;
        // A deleted claim's drain cannot be undone.
        let can_be_undone = reason.stops_in_mass_failure() && reason != Reason::PoolDeleted;
        object_if(
            can_be_undone && self.is_in_mass_failure(known.saturating_sub(SWEEP)),
            "too many nodes are unhealthy",
        )?;

        if !(removal.due.is_some_and(|due| due <= now) || (reason == Reason::Unhealthy && !pod.is_ready())) {
            object_if(removal.is_deletion, "its PodDisruptionBudget was not asked")?;
            let protected = self.checker.pods[pod.uid()].protected;
            object_if(protected.is_some_and(|time| time < caller.started), "it has do-not-disrupt")?;
            object_if(pod.owners().is_empty() && reason.is_paced() && !self.machine.is_forced, "it has no owner")?;
        }
        match pod.controller().filter(|_| self.waits_for_room(reason, removal)) {
            Some(workload) => self.spares(&workload, reason, removal),
            None => Ok(()),
        }
    }

    fn waits_for_room(self, reason: Reason, removal: &Removal) -> bool {
        let now = clock::now();
        let is_near = removal.due.is_some_and(|due| due <= now + EVICTED_EARLY);
        // Where a node cannot wait, its pods wait only 20 s for a provisioner that does not answer.
        let since = self.machine.leaving.as_ref().map_or(now, |leaving| leaving.decided);
        let has_answer = self.truth.faults.disturbed_until().is_none_or(|end| end < since);
        let works = self.machine.unready_since.since(removal.caller.started).all(Option::is_none);
        // A drain that has lost its claim has nowhere to note what its pods wait for.
        let has_lost_claim = self.machine.claim.lost.is_some_and(|lost| lost >= since || !reason.is_paced())
            || !self.truth.api.all(Kind::NodeClaim).any(|claim| claim.instance_id() == Some(&self.instance.id));
        works
            && !has_lost_claim
            && !self.machine.is_forced
            && match reason {
                Reason::Replicas | Reason::Unused => false,
                Reason::Expired | Reason::Maintenance => !is_near,
                Reason::Interrupted => has_answer && !is_near,
                Reason::Deleted => {
                    let deleted = self.machine.claim.deleted_by_user.unwrap_or_default().min(since);
                    has_answer && !is_near && now + seconds(1) < deleted + WAIT_FOR_ROOM
                }
                _ => true,
            }
    }

    /// Whether the pod has somewhere to go, and its workload can do without it meanwhile.
    fn spares(self, workload: &(Kind, String), reason: Reason, removal: &Removal) -> Result<(), String> {
        let leaving = self.machine.leaving.as_ref().map_or(clock::now(), |leaving| leaving.decided);
        // Only a move evicts in rounds. In any other drain the pods may take each other's room.
        if !reason.is_paced() {
            return object_if(
                self.checker.room_for(removal.pod, leaving, false, self.truth) == 0,
                "it has nowhere to go",
            );
        }
        let known = known_to_all(removal.caller, self.truth).max(leaving);
        let unreplaced = self.checker.unreplaced.get(workload).map_or(&[][..], Vec::as_slice);
        let (_, starting) =
            count_pods(workload, self.truth, |pod| pod.node_name().is_some() && !pod.is_ready() && !pod.is_deleting());
        // The pod may itself be a successor that has yet to start.
        let unplaced = unreplaced.len().saturating_sub(starting + usize::from(!removal.pod.is_ready()));
        object_if(
            self.checker.room_for(removal.pod, known, true, self.truth) <= unplaced as u64,
            "it has nowhere to go",
        )?;
        if !removal.pod.is_ready() {
            return Ok(());
        }
        // Nodes that were all leaving before the first eviction count as one move.
        if let Some(earlier) =
            unreplaced.iter().find(|it| it.time < leaving && Some(&*it.node) != removal.pod.node_name())
        {
            return Err(format!("its workload is still short from {}", earlier.node));
        }
        let was_ready = |pod: &Object| pod.uid() != removal.pod.uid() && pod.is_serving();
        let (replicas, others) = count_pods(workload, self.truth, was_ready);
        let may_not_know = self.checker.last_lost.get(workload).is_some_and(|time| *time >= known);
        object_if(replicas > 1 && others == 0 && !may_not_know, "it is the last ready replica of several")
    }
}
