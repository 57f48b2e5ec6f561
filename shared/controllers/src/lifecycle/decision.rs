use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{ConditionStatus, Event, NodeClaim, NodeClaimStatus};
use joiner_core::duration;
use joiner_core::records::hold;
use k8s_openapi::api::core::v1::Node;

use super::Outcome;

/// How soon to ask EC2 again. No watch reports its changes.
const EC2_POLL: SignedDuration = SignedDuration::from_secs(5);
const TIME_TO_STEER: SignedDuration = SignedDuration::from_secs(10);

/// Why a step is taken. These appear in logs and metrics.
pub mod reason {
    pub const ADOPTED: &str = "adopted";
    pub const WAITING: &str = "waiting";
    pub const REGISTERING: &str = "registering";
    /// On the one write that turns `Registered` true.
    pub const REGISTERED: &str = "registered";
    pub const INITIALIZING: &str = "initializing";
    /// On the one write that turns `Initialized` true.
    pub const INITIALIZED: &str = "initialized";
    pub const DAEMON_SETS: &str = "daemon_sets";
    pub const TAGGING: &str = "tagging";
    pub const LAUNCH_TIMEOUT: &str = "launch_timeout";
    pub const REGISTRATION_TIMEOUT: &str = "registration_timeout";
    pub const NEVER_REGISTERED: &str = "never_registered";
    pub const FINALIZED: &str = "finalized";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    /// To be taken in order, stopping at the first failure. Each write is conditional on the version that was read
    /// or last written.
    pub steps: Vec<Step>,
    /// To be published once the steps have succeeded.
    pub events: Vec<Event>,
    /// To be recorded on the claim's pool once the steps have succeeded.
    pub outcome: Option<Outcome>,
    /// When the decision may differ even though no Kubernetes object has changed.
    pub requeue_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub action: Action,
    pub reason: &'static str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// A decision writes its node at most once.
    UpdateNode {
        before: Box<Node>,
        after: Box<Node>,
    },
    /// [`joiner_core::records::hold::by_taint`], on the node of this name as it is stored then.
    HoldByTaint(String),
    SetClaimStatus(Box<NodeClaimStatus>),
    AnnotateClaim(BTreeMap<String, String>),
    RemoveAnnotation(&'static str),
    LabelClaim(BTreeMap<String, String>),
    AddFinalizer,
    RemoveFinalizer,
    DeleteClaim,
    TagInstance {
        instance_id: String,
        tags: BTreeMap<String, String>,
    },
    TerminateInstances(Vec<String>),
}

/// A decision in the making, with the objects as they will be once its steps so far are taken.
pub(super) struct Pass {
    pub claim: NodeClaim,
    pub nodes: Vec<Node>,
    pub now: Timestamp,
    pub decision: Decision,
}

impl Pass {
    pub fn new(claim: &NodeClaim, nodes: &[&Node], now: Timestamp) -> Self {
        let is_ours = |node: &&Node| claim.provider_id().is_some() && super::provider_id(node) == claim.provider_id();
        let nodes = nodes.iter().copied().filter(is_ours).cloned().collect();
        Self { claim: claim.clone(), nodes, now, decision: Decision::default() }
    }

    pub fn step(&mut self, action: Action, reason: &'static str) {
        self.decision.steps.push(Step { action, reason });
    }

    /// Replaces the claim's only node. Both stages may change it in one pass, and then share a write.
    pub fn update_node(&mut self, node: Node, reason: &'static str) {
        let Some(before) = self.nodes.first_mut().filter(|before| **before != node) else { return };
        let before = std::mem::replace(before, node.clone());
        for step in &mut self.decision.steps {
            if let Action::UpdateNode { after, .. } = &mut step.action {
                **after = node;
                return;
            }
        }
        self.step(Action::UpdateNode { before: Box::new(before), after: Box::new(node) }, reason);
    }

    pub fn reach(&mut self, condition: &str, reason: &'static str) {
        if self.claim.set_true(condition, self.now) {
            self.write_status(reason);
        }
    }

    pub fn wait_for(&mut self, condition: &str, status: ConditionStatus, cause: &str, message: &str) {
        if self.claim.set_condition(condition, status, cause, message, self.now) {
            self.write_status(reason::WAITING);
        }
    }

    /// Keeps the node held and uninitialised, and returns true, until the same cause has lasted for `limit`.
    pub fn hold_while(&mut self, mut node: Node, cause: &str, message: &str, limit: SignedDuration) -> bool {
        let waiting = self.claim.condition(INITIALIZED).filter(|condition| condition.reason == cause);
        match waiting.and_then(|condition| condition.since()) {
            Some(since) if self.now >= duration::after(since, limit) => return false,
            Some(_) => {}
            None => {
                // The condition's time must be this wait's start, and a mere change of reason would keep the old one.
                self.claim.remove_condition(INITIALIZED);
                // With time left to steer, since no pod is nominated once the hold has run out.
                if !hold::lasts_past(&node, duration::after(self.now, limit + TIME_TO_STEER)) {
                    hold::renew(&mut node, self.now);
                }
            }
        }
        self.update_node(node, reason::INITIALIZING);
        self.wait_for(INITIALIZED, ConditionStatus::Unknown, cause, message);
        self.poll_pods();
        true
    }

    /// No watch reports a pod's binding.
    pub fn poll_pods(&mut self) {
        self.requeue_at(self.now);
    }

    pub fn warn(&mut self, reason: &str, message: String) {
        self.decision.events.push(Event::warning(&self.claim, reason, message));
    }

    pub fn requeue_at(&mut self, time: Timestamp) {
        self.decision.requeue_at = Some(self.decision.requeue_at.map_or(time, |other| other.min(time)));
    }

    pub fn poll_ec2(&mut self) {
        self.requeue_at(duration::after(self.now, EC2_POLL));
    }

    fn write_status(&mut self, reason: &'static str) {
        self.step(Action::SetClaimStatus(Box::new(self.claim.status.clone())), reason);
    }
}
