//! The one place that decides whether a node may be tainted, drained, deleted or terminated.
//!
//! Callers gather facts and choose candidates, and `check` judges them by the reason's row in [`Reason::rule`]. Every
//! call that removes something takes a [`Permit`], which only this module can make.

mod blocked;
pub(crate) mod budget;

use jiff::SignedDuration;
use joiner_core::api::NodeClaim;
use joiner_core::api::annotations::{DO_NOT_DISRUPT, DO_NOT_REPAIR};
use joiner_core::api::condition::REGISTERED;
use joiner_core::keys::PAUSED;
use joiner_core::reason::{Pace, Protection, Reason, Room};

pub use self::blocked::{Blocked, Cause};

/// How long a node that cannot wait gives the provisioner to say where its pods go.
pub(crate) const WAIT_FOR_PLAN: SignedDuration = SignedDuration::from_secs(20);
pub(crate) const WAIT_FOR_ROOM: SignedDuration = SignedDuration::from_mins(5);
pub(crate) const PROTECTED: &str = "protected by do-not-disrupt";

/// The gate's consent to one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permit {
    overrides_budget: bool,
}

impl Permit {
    /// Whether the pod is to be deleted and not evicted, which bypasses its PodDisruptionBudget.
    pub(crate) fn overrides_budget(self) -> bool {
        self.overrides_budget
    }
}

pub(crate) enum Step<'a> {
    /// Choosing a node: tainting it and handing it to the drain.
    Start(Start<'a>),
    /// Closing a node that has been chosen or deleted, and deleting its Node and claim.
    Drain(Drain),
    Evict(Eviction),
    /// Terminating an instance, or deleting a claim with no drain.
    End(Ending),
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Start<'a> {
    pub is_crd_deleting: bool,
    /// Names an object that could not be read.
    pub doubt: Option<&'a str>,
    pub is_paused: bool,
    pub shifted_zone: Option<&'a str>,
    /// Describes a mass failure: many nodes that are unhealthy, or without a claim.
    pub mass_trouble: Option<&'a str>,
    /// A user has released the node from garbage collection's quarantine.
    pub is_released: bool,
    /// A user has chosen to let the node go though its pods have no room.
    pub is_forced: bool,
    pub has_do_not_disrupt: bool,
    pub has_do_not_repair: bool,
    pub pods: Option<&'a PodObstacles>,
    pub has_grace_period: bool,
    /// EC2 stops the instance at a known time.
    pub has_deadline: bool,
    /// The node expired more than its `terminationGracePeriod` ago.
    pub is_overdue: bool,
    /// A pod that has no room elsewhere, or a workload that cannot spare one now.
    pub no_room: Option<&'a Blocked>,
    /// As many nodes are leaving as the row's pace allows.
    pub is_at_limit: bool,
}

/// The pods that a drain could not evict now.
#[derive(Clone, Debug, Default)]
pub(crate) struct PodObstacles {
    /// A pod with `do-not-disrupt`, or under a PodDisruptionBudget that refuses.
    pub any: Option<Blocked>,
    /// A pod without an owner.
    pub unowned: Option<Blocked>,
    /// A ready pod of either kind.
    pub ready: Option<Blocked>,
}

pub(crate) struct Drain {
    /// `None` if the CRDs could not be read.
    pub is_crd_deleting: Option<bool>,
    /// Whether a user deleted the node or the gate let its removal start. False if Kubernetes deleted it with its
    /// owner.
    pub is_started: bool,
}

#[derive(Default)]
pub(crate) struct Eviction {
    pub is_paused: bool,
    /// The pool's budgets now allow no node for the reason.
    pub is_budget_closed: bool,
    pub is_forced: bool,
    /// How long ago the drain began.
    pub waited: SignedDuration,
    pub deadline: Option<Deadline>,
    /// `None` until the provisioner has answered.
    pub has_room: Option<bool>,
    /// Why the move keeps the pod for a later round of evictions.
    pub deferred: Option<Cause>,
    pub is_protected: bool,
    pub is_unowned: bool,
    /// The drain's reason went with its claim, so it may have been a move.
    pub has_lost_claim: bool,
    pub is_ready: bool,
}

/// How near a pod is to its node's deadline.
#[derive(Clone, Copy, Default)]
pub(crate) struct Deadline {
    /// Whether the deadline comes from the claim's `terminationGracePeriod`, and not from EC2 or a user.
    pub is_grace_period: bool,
    /// There is just time left to evict the pod within its budget.
    pub is_near: bool,
    /// The pod has no more than its own grace period left.
    pub is_due: bool,
}

pub(crate) struct Ending {
    pub may_run_pods: bool,
    /// A claim of Joiner's names the instance, or the instance has this cluster's tags.
    pub is_ours: bool,
}

pub(crate) fn check(reason: Reason, step: Step) -> Result<Permit, Blocked> {
    let verdict = match step {
        Step::Start(facts) => start(reason, &facts),
        Step::Drain(facts) => drain(reason, &facts),
        Step::Evict(facts) => evict(reason, &facts),
        Step::End(facts) => end(&facts),
    };
    verdict.map_err(|blocked| Blocked { reason: Some(reason), ..blocked })
}

/// For giving up a claim, and the instance that was launched for it, before any node has registered.
pub(crate) fn check_unregistered(claim: &NodeClaim) -> Result<Permit, Blocked> {
    check(Reason::Unused, Step::End(Ending { may_run_pods: claim.is_true(REGISTERED), is_ours: claim.is_managed() }))
}

const PERMIT: Permit = Permit { overrides_budget: false };

fn stop_if(condition: bool, cause: Cause, message: impl FnOnce() -> String) -> Result<(), Blocked> {
    if condition { Err(cause.because(message())) } else { Ok(()) }
}

fn stop_for(obstacle: Option<&Blocked>) -> Result<(), Blocked> {
    obstacle.cloned().map_or(Ok(()), Err)
}

fn crd_deleted() -> String {
    "One of Karpenter's CustomResourceDefinitions is being deleted".into()
}

fn start(reason: Reason, facts: &Start) -> Result<Permit, Blocked> {
    let rule = reason.rule();
    if rule.pace == Pace::Unlimited {
        return Ok(PERMIT);
    }
    stop_if(facts.is_crd_deleting, Cause::CrdDeleted, crd_deleted)?;
    stop_for(facts.doubt.map(|doubt| Cause::Unreadable.because(doubt)).as_ref())?;
    stop_if(rule.is_by_choice && facts.is_paused, Cause::Paused, || {
        format!("Disruption is paused, by `joiner pause` or {PAUSED} on its NodePool")
    })?;
    if rule.stops_in_trouble && !facts.is_released {
        let shift = |zone| Cause::ZonalShift.because(format!("Its zone, {zone}, is under a zonal shift"));
        stop_for(facts.shifted_zone.map(shift).as_ref())?;
        stop_for(facts.mass_trouble.map(|trouble| Cause::Breaker.because(trouble)).as_ref())?;
    }
    protection(reason, facts)?;
    let needs_room = match rule.room {
        Room::Required => !facts.is_forced,
        Room::UntilDeadline => !facts.is_forced && !facts.is_overdue,
        Room::FiveMinutes | Room::NotNeeded => false,
    };
    stop_for(facts.no_room.filter(|_| needs_room))?;
    stop_if(facts.is_at_limit, Cause::Budget, || {
        format!("No allowed disruptions for disruption reason {} due to blocking budget", reason.as_str())
    })?;
    Ok(PERMIT)
}

/// A drain that has a deadline may start under protected pods, which then only delay it.
fn protection(reason: Reason, facts: &Start) -> Result<(), Blocked> {
    let kind = reason.rule().protection;
    let has_deadline = match kind {
        Protection::UntilGracePeriod => facts.has_grace_period,
        Protection::UntilDeadline => facts.has_deadline,
        Protection::Always | Protection::WhileReady => false,
    };
    // A drifted node still works, so nothing forces it to end.
    let must_end = has_deadline && reason != Reason::Drifted;
    let (annotation, is_annotated) = match reason {
        Reason::Unhealthy => (DO_NOT_REPAIR, facts.has_do_not_repair),
        _ => (DO_NOT_DISRUPT, facts.has_do_not_disrupt),
    };
    stop_if(is_annotated && !must_end, Cause::Protected, || format!("Node has {annotation:?} annotation"))?;
    let Some(pods) = facts.pods else { return Ok(()) };
    if kind == Protection::WhileReady {
        return stop_for(pods.ready.as_ref());
    }
    stop_for(pods.any.as_ref().filter(|_| !has_deadline))?;
    stop_for(pods.unowned.as_ref().filter(|_| !(must_end || (reason == Reason::PoolDeleted && facts.is_forced))))
}

fn drain(reason: Reason, facts: &Drain) -> Result<Permit, Blocked> {
    if reason != Reason::Interrupted {
        stop_if(facts.is_crd_deleting == Some(true), Cause::CrdDeleted, crd_deleted)?;
        stop_if(facts.is_crd_deleting.is_none(), Cause::Unreadable, || {
            "It may have been deleted with its CustomResourceDefinition, which cannot be read".into()
        })?;
    }
    stop_if(!facts.is_started, Cause::Budget, || "It was deleted with its owner, and waits for its turn".into())?;
    Ok(PERMIT)
}

/// A refusal's message follows the pod's name in the claim's `Drained` condition.
fn evict(reason: Reason, facts: &Eviction) -> Result<Permit, Blocked> {
    let rule = reason.rule();
    stop_if(rule.is_by_choice && facts.is_paused, Cause::Paused, || "disruption is paused".into())?;
    stop_if(facts.is_budget_closed, Cause::Budget, || "the NodePool's budgets allow no disruption".into())?;

    // `terminationGracePeriod` bounds how long pods can delay a drain. It is no reason to evict a pod that has nowhere
    // to go.
    let deadline = facts.deadline.filter(|deadline| rule.room != Room::Required || !deadline.is_grace_period);
    let is_patient = match rule.room {
        Room::Required | Room::UntilDeadline => true,
        Room::FiveMinutes => facts.waited < WAIT_FOR_ROOM,
        Room::NotNeeded => false,
    };
    if is_patient && !facts.is_forced && !deadline.is_some_and(|deadline| deadline.is_near) {
        let has_room = facts.has_room.unwrap_or(rule.pace == Pace::Unlimited && facts.waited >= WAIT_FOR_PLAN);
        stop_if(!has_room, Cause::NoRoom, || "waiting for a replacement node".into())?;
        stop_if(facts.deferred == Some(Cause::LastReplica), Cause::LastReplica, || "the last ready replica".into())?;
        // No round releases a protected pod, or one that its budget delays.
        let is_delayed = facts.deferred == Some(Cause::PodDisruptionBudget);
        let is_overdue = (facts.is_protected || is_delayed) && facts.deadline.is_some_and(|deadline| deadline.is_near);
        let wait =
            if is_delayed { "its PodDisruptionBudget, or for room" } else { "earlier successors to be scheduled" };
        let deferred = facts.deferred.filter(|_| !is_overdue);
        stop_for(deferred.map(|cause| cause.because(format!("waiting for {wait}"))).as_ref())?;
    }

    let is_due = facts.deadline.is_some_and(|deadline| deadline.is_due);
    if is_due || (rule.protection == Protection::WhileReady && !facts.is_ready) {
        return Ok(Permit { overrides_budget: true });
    }
    stop_if(facts.is_protected, Cause::Protected, || PROTECTED.into())?;
    let spares_unowned = (rule.pace != Pace::Unlimited || facts.has_lost_claim) && !facts.is_forced;
    stop_if(facts.is_unowned && spares_unowned, Cause::NoOwner, || "without an owner".into())?;
    Ok(PERMIT)
}

fn end(facts: &Ending) -> Result<Permit, Blocked> {
    stop_if(facts.may_run_pods, Cause::Leaving, || "it has not been drained".into())?;
    stop_if(!facts.is_ours, Cause::Policy, || "its tags do not show it to be Joiner's".into())?;
    Ok(PERMIT)
}

#[cfg(test)]
mod tests;
