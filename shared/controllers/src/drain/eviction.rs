//! Gathers what the gate needs to know about each pod of a drain.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::DRAINED;
use joiner_core::node::owning_claims;
use joiner_core::reason::{Pace, Reason, Room};
use joiner_core::records::moves::{Deferred, is_forced};
use joiner_core::{deadline, duration, pod};
use k8s_openapi::api::core::v1::Pod;

use super::replacements::{Lack, Shortfall};
use super::{Facts, Pass, instance, is_ready, pods};
use crate::gate::{self, Blocked, Cause, Deadline, Eviction, Permit, Step, budget};

/// A pod is evicted this long before it would be deleted, so that it goes within its PodDisruptionBudget if possible.
const TIME_TO_EVICT: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Evictions {
    reason: Reason,
    began: Timestamp,
    is_paused: bool,
    is_budget_closed: bool,
    is_forced: bool,
    has_lost_claim: bool,
    has_own_deadline: bool,
    /// Whether pods gain by waiting for room: their node works, and has a claim to record the replacements on.
    can_wait: bool,
    shortfall: Option<Shortfall>,
    /// `None` while every pod waits for disruption to choose the first round.
    deferred: Option<Deferred>,
}

impl Evictions {
    pub fn new(pass: &Pass, facts: &Facts) -> Self {
        let (claim, reason) = (pass.departure.claim, pass.departure.leaving.reason);
        let pool = facts.pools.iter().find(|pool| claim.is_some_and(|it| it.pool_name() == Some(pool.name())));
        let is_serving =
            pass.departure.nodes.iter().any(|node| is_ready(node)) && !instance::is_down(pass, facts.instance);
        let grace_period_end =
            claim.and_then(|claim| deadline::end_of_grace_period(claim, reason, pass.departure.began()));
        // A drain can begin long after its node was deleted, and the provisioner has had no reason to plan until then.
        // If the claim cannot be written, no replacement can be either, and only a deadline ends the wait.
        let first_pass = claim.map(|it| it.condition(DRAINED).and_then(|it| it.since()).unwrap_or(pass.now));
        Self {
            reason,
            began: pass.departure.began().max(first_pass).unwrap_or(pass.now),
            is_paused: facts.controls.is_none_or(|controls| controls.pauses(pool)),
            // Once the claim is deleted the node cannot be kept, and a closed window would only leave it idle.
            is_budget_closed: claim.is_some_and(|claim| !claim.is_deleting())
                && pool.is_some_and(|pool| budget::is_closed(pool, budget::counts_as(pool, reason), pass.now)),
            is_forced: claim.is_some_and(is_forced),
            has_lost_claim: claim.is_none()
                && reason == Reason::Deleted
                && pass.departure.nodes.iter().any(|node| owning_claims(node).next().is_some()),
            has_own_deadline: pass.deadline.is_some() && pass.deadline == grace_period_end,
            can_wait: is_serving && claim.is_some(),
            shortfall: claim.and_then(|claim| Shortfall::of(claim, facts.starting)),
            deferred: match claim.filter(|_| reason.rule().pace != Pace::Unlimited) {
                Some(claim) if claim.draining_since().is_none() && reason.rule().is_by_choice => Deferred::of(claim),
                claim => Some(claim.and_then(Deferred::of).unwrap_or_default()),
            },
        }
    }

    /// The claim's `terminationGracePeriod`, where a pod may have to wait past it for room. Such a pod still has that
    /// long to stop.
    pub fn grace_period(&self, pass: &Pass) -> Option<SignedDuration> {
        pass.departure
            .claim?
            .grace_period()
            .filter(|_| self.has_own_deadline && self.reason.rule().room == Room::Required)
    }

    /// Asks the gate about a pod. Call this once for each pod, since it counts the pod against the room that is
    /// lacking.
    pub fn check(&mut self, pass: &mut Pass, pod: &Pod) -> Result<Permit, Blocked> {
        let now = pass.now;
        let needs_room =
            self.can_wait && pod::is_reschedulable(pod) && !super::has_successor(pod) && !pod::is_terminating(pod);
        let lack = self.shortfall.as_mut().filter(|_| needs_room).and_then(|shortfall| shortfall.take(pod));
        let near = pass.deadline.map(|end| duration::after(pods::last_start(pod, end).unwrap_or(end), -TIME_TO_EVICT));
        let deadline = pass.deadline.map(|end| Deadline {
            is_grace_period: self.has_own_deadline,
            is_near: near.is_some_and(|near| now >= near),
            is_due: pods::is_due(pod, end, now),
        });
        let request = Eviction {
            is_paused: self.is_paused,
            is_budget_closed: self.is_budget_closed,
            is_forced: self.is_forced,
            waited: now.duration_since(self.began),
            deadline,
            has_room: if needs_room { self.shortfall.is_some().then_some(lack.is_none()) } else { Some(true) },
            deferred: (self.deferred.as_ref())
                .map_or(Some(Cause::WorkloadMoving), |it| deferral(it, &pods::full_name(pod)))
                .filter(|_| needs_room),
            is_protected: pod::is_protected(pod, now),
            is_unowned: pod::is_unowned(pod) && pod::is_reschedulable(pod) && !super::has_successor(pod),
            has_lost_claim: self.has_lost_claim,
            is_ready: !pod::is_unready(pod),
        };
        let limits = [gate::WAIT_FOR_PLAN, gate::WAIT_FOR_ROOM].map(|wait| duration::after(self.began, wait));
        let changes = [near, request.has_room.is_none().then_some(limits[0]), Some(limits[1])];
        if request.has_room != Some(true) {
            changes.into_iter().flatten().filter(|time| *time > now).for_each(|time| pass.requeue_at(time));
        }
        gate::check(self.reason, Step::Evict(request)).map_err(|blocked| match (blocked.cause, lack) {
            // No node is on its way, so say what the user can change.
            (Cause::NoRoom, Some(Lack::NotPlanned)) if pod::is_protected(pod, now) => {
                Cause::Protected.because(gate::PROTECTED)
            }
            (Cause::NoRoom, Some(Lack::NotPlanned)) => Cause::PodDisruptionBudget
                .because("given no room yet, as a PodDisruptionBudget or do-not-disrupt has ruled out its eviction"),
            _ => blocked,
        })
    }
}

fn deferral(deferred: &Deferred, pod: &str) -> Option<Cause> {
    if deferred.last_ready.contains(pod) {
        Some(Cause::LastReplica)
    } else if deferred.delayed.contains(pod) {
        Some(Cause::PodDisruptionBudget)
    } else {
        deferred.contains(pod).then_some(Cause::WorkloadMoving)
    }
}
