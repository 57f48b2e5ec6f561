//! Collects the effects of one pass over one claim.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{ConditionStatus, Event, NodeClaim, NodeClaimStatus};
use joiner_core::journal::{Entry, Kind};
use joiner_core::records::hold;
use joiner_core::{duration, metrics};
use k8s_openapi::api::core::v1::Node;
use kube_core::ResourceExt;
use serde_json::json;

use super::Registration;
use crate::effect::{Effect, Job, Object, Reports, Write};
use crate::node_edit::NodeEdit;

/// How soon to ask EC2 again. No watch reports its changes.
const EC2_POLL: SignedDuration = SignedDuration::from_secs(5);
const TIME_TO_STEER: SignedDuration = SignedDuration::from_secs(10);

/// The reasons of effects, as the log shows them.
pub(super) mod reason {
    pub(crate) const ADOPTED: &str = "adopted";
    pub(crate) const WAITING: &str = "waiting";
    pub(crate) const REGISTERING: &str = "registering";
    /// Given to the single write that sets `Registered` to true.
    pub const REGISTERED: &str = "registered";
    pub(crate) const INITIALIZING: &str = "initializing";
    /// Given to the single write that sets `Initialized` to true.
    pub const INITIALIZED: &str = "initialized";
    pub(crate) const DAEMON_SETS: &str = "daemon_sets";
    pub(crate) const TAGGING: &str = "tagging";
    pub(crate) const LAUNCH_TIMEOUT: &str = "launch_timeout";
    pub(crate) const REGISTRATION_TIMEOUT: &str = "registration_timeout";
    pub(crate) const NEVER_REGISTERED: &str = "never_registered";
    pub(crate) const FINALIZED: &str = "finalized";
}

/// The next effects for one claim.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub job: Job,
    /// To be recorded on the claim's pool once the job has succeeded.
    pub outcome: Option<Registration>,
}

/// One pass over one claim, with the objects as they will be after its effects so far.
pub(super) struct Pass {
    pub claim: NodeClaim,
    /// The claim's status as the last effect leaves it.
    written: NodeClaimStatus,
    pub nodes: Vec<Node>,
    pub now: Timestamp,
    pub progress: Progress,
}

impl Pass {
    pub fn new(claim: &NodeClaim, nodes: &[&Node], now: Timestamp) -> Self {
        let nodes = nodes.iter().copied().cloned().collect();
        Self { claim: claim.clone(), written: claim.status.clone(), nodes, now, progress: Progress::default() }
    }

    /// Returns what to report once the write has succeeded.
    pub fn write(&mut self, action: &'static str, reason: &'static str, write: Write) -> &mut Reports {
        &mut self.progress.job.effects.push_mut(Effect::new(action, reason, write)).on_success
    }

    pub fn update_claim(
        &mut self,
        action: &'static str,
        reason: &'static str,
        change: impl FnOnce(&mut NodeClaim),
    ) -> &mut Reports {
        let before = self.claim.clone();
        change(&mut self.claim);
        self.write(action, reason, Write::update(&before, &self.claim))
    }

    /// An empty value removes the annotation.
    pub fn annotate(&mut self, key: &str, value: String, reason: &'static str) {
        if self.claim.annotation(key).unwrap_or_default() != value {
            self.update_claim("annotate the claim", reason, |claim| match value.is_empty() {
                true => claim.remove_annotation(key),
                false => claim.annotate(key, value),
            });
        }
    }

    /// Replaces the claim's only node. Registration and initialisation may both change it, and then share a write.
    pub fn update_node(&mut self, node: Node, reason: &'static str) {
        let Some(before) = self.nodes.first_mut().filter(|before| **before != node) else { return };
        let before = std::mem::replace(before, node.clone());
        for effect in &mut self.progress.job.effects {
            if let Write::Update { after: Object::Node(after), .. } = &mut effect.write {
                **after = node;
                return;
            }
        }
        self.write("update the node", reason, Write::update(&before, &node));
    }

    pub fn hold_by_taint(&mut self, node: &Node) {
        let edit = Effect::edit_node(&node.name_any(), NodeEdit::HoldByTaint, reason::INITIALIZING);
        self.progress.job.effects.push(edit);
    }

    pub fn mark_true(&mut self, condition: &str, reason: &'static str) {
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
                // Renew the hold while there is time left to steer, since no pod is steered once the hold has run out.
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

    pub fn warn(&mut self, reason: &str, message: String) {
        self.progress.job.on_success.events.push(Event::warning(&self.claim, reason, message));
    }

    pub fn poll_ec2(&mut self) {
        self.requeue_at(duration::after(self.now, EC2_POLL));
    }

    /// Polls, since no watch reports a pod's binding.
    pub fn poll_pods(&mut self) {
        self.progress.job.on_success.poll(self.now);
    }

    pub fn requeue_at(&mut self, time: Timestamp) {
        self.progress.job.on_success.requeue(time);
    }

    fn write_status(&mut self, reason: &'static str) {
        let before =
            NodeClaim { status: std::mem::replace(&mut self.written, self.claim.status.clone()), ..self.claim.clone() };
        let (node, pool, now) = (json!({"node": self.claim.status.node_name}), before.pool_name(), self.now);
        let initialized = (reason == reason::INITIALIZED).then(|| Entry::new(Kind::Initialized, &self.claim));
        let reports = self.write("set the claim's status", reason, Write::update_status(&before, &self.claim));
        if reason == reason::REGISTERED {
            reports.info("registered nodeclaim", node);
            reports.metrics.push(metrics::node(metrics::NODES_CREATED, before.labels()));
        } else if reason == reason::INITIALIZED {
            reports.info("initialized nodeclaim", node);
            reports.journal.extend(initialized);
            if let Some(created) = before.created() {
                reports.measure(metrics::NODE_STARTUP_DURATION, pool, now.duration_since(created).as_secs_f64());
            }
        }
    }
}

impl Progress {
    pub(super) fn has_effect_for(&self, reasons: &[&str]) -> bool {
        self.job.effects.iter().any(|effect| reasons.contains(&&*effect.reason))
    }
}
