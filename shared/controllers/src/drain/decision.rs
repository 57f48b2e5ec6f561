use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{ConditionStatus, Event, NodeClaim, NodeClaimStatus};
use joiner_core::duration;
use k8s_openapi::api::core::v1::{Node, ObjectReference, Pod};

use super::Departure;
use crate::gate::Permit;

const SOON: SignedDuration = SignedDuration::from_secs(1);
/// A wait is looked at again after this fraction of its age, so a long one ends up with the minute sweep alone.
const POLLS_PER_AGE: i32 = 10;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// To be taken in order, stopping at the first failure. Each update is conditional on the version that was read
    /// or last written.
    pub actions: Vec<Action>,
    /// The instance to terminate once the actions have succeeded.
    pub terminate: Option<(String, Permit)>,
    /// To be published once the actions have succeeded.
    pub events: Vec<Event>,
    /// Notices that an earlier look gave already, and that need only be kept from expiring.
    pub reminders: Vec<Event>,
    /// When the decision may differ. No watch reports bound pods, volumes or EC2.
    pub requeue_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    CloseNode {
        before: Box<Node>,
        after: Box<Node>,
        /// Whether the later actions follow even if this one is refused.
        is_optional: bool,
    },
    /// Frees a node that stays from the claim that is going.
    DetachNode {
        before: Box<Node>,
        after: Box<Node>,
    },
    DeleteNode(Box<Node>, Permit),
    DeleteClaim(Permit),
    AnnotateClaim {
        key: &'static str,
        value: String,
    },
    /// Frees a pod from its ReplicaSet, which then makes its successor.
    HandOver {
        before: Box<Pod>,
        after: Box<Pod>,
    },
    /// All at once. A pod that stays stops neither the others nor the later actions.
    RemovePods(Vec<Removal>),
    SetClaimStatus(Box<NodeClaimStatus>),
    /// Writes `marked`, counts the node if that changed it, and removes its finalizer.
    ReleaseNode {
        before: Box<Node>,
        marked: Box<Node>,
    },
    ReleaseClaim,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Removal {
    pub pod: ObjectReference,
    /// `None` asks for an eviction. With a grace period the pod is deleted, whatever its budget says.
    pub grace_seconds: Option<u32>,
    /// To be published if the pod goes.
    pub event: Event,
    pub permit: Permit,
}

/// A decision in the making.
pub(super) struct Pass<'a> {
    pub departure: &'a Departure<'a>,
    /// With the conditions set so far.
    pub claim: Option<NodeClaim>,
    pub deadline: Option<Timestamp>,
    pub now: Timestamp,
    pub decision: Decision,
}

impl<'a> Pass<'a> {
    pub fn new(departure: &'a Departure<'a>, now: Timestamp) -> Self {
        let deadline = departure.deadline();
        Self { departure, claim: departure.claim.cloned(), deadline, now, decision: Decision::default() }
    }

    pub fn act(&mut self, action: Action) {
        self.decision.actions.push(action);
    }

    pub fn has_written_a_node(&self) -> bool {
        self.decision.actions.iter().any(|action| matches!(action, Action::CloseNode { .. } | Action::DeleteNode(..)))
    }

    pub fn is_true(&self, condition: &str) -> bool {
        self.claim.as_ref().is_some_and(|claim| claim.is_true(condition))
    }

    pub fn since(&self, condition: &str) -> Option<Timestamp> {
        self.claim.as_ref()?.condition(condition)?.since()
    }

    pub fn set(&mut self, condition: &str, status: ConditionStatus, reason: &str, message: &str) {
        if let Some(claim) = &mut self.claim {
            claim.set_condition(condition, status, reason, message, self.now);
        }
    }

    pub fn reach(&mut self, condition: &str) {
        self.set(condition, ConditionStatus::True, condition, "");
    }

    pub fn wait_for(&mut self, condition: &str, reason: &str, message: &str) {
        self.set(condition, ConditionStatus::Unknown, reason, message);
    }

    pub fn warn_while_it_lasts(&mut self, reason: &str, message: &str) {
        self.decision.reminders.extend(self.departure.nodes.iter().map(|node| Event::warning(*node, reason, message)));
    }

    pub fn requeue_at(&mut self, time: Timestamp) {
        if time >= self.now {
            self.decision.requeue_at = Some(self.decision.requeue_at.map_or(time, |other| other.min(time)));
        }
    }

    pub fn requeue_after(&mut self, wait: SignedDuration) {
        self.requeue_at(duration::after(self.now, wait));
    }

    /// Looks the more often the nearer `moment` is, whether it lies behind or ahead.
    pub fn poll_around(&mut self, moment: Timestamp, shortest: SignedDuration) {
        self.requeue_after((self.now.duration_since(moment).abs() / POLLS_PER_AGE).max(shortest).max(SOON));
    }

    pub fn poll(&mut self) {
        for moment in [self.departure.began(), self.deadline].into_iter().flatten() {
            self.poll_around(moment, SOON);
        }
    }

    /// Adds the one write of the claim's conditions.
    pub fn finish(mut self) -> Decision {
        let changed = self.claim.filter(|claim| self.departure.claim.is_some_and(|read| read.status != claim.status));
        if changed.is_some() || self.departure.claim.is_none() {
            self.decision.events.append(&mut self.decision.reminders);
        }
        if let Some(claim) = changed {
            let is_release = |action: &Action| matches!(action, Action::ReleaseNode { .. } | Action::ReleaseClaim);
            let actions = &mut self.decision.actions;
            let at = actions.iter().position(is_release).unwrap_or(actions.len());
            actions.insert(at, Action::SetClaimStatus(claim.status.into()));
        }
        self.decision
    }
}
