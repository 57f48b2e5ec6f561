//! One pass over one leaving node.

use std::mem;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::DRAINED;
use joiner_core::api::{ConditionStatus, Event, NodeClaim};
use joiner_core::journal::{Entry, Kind};
use joiner_core::{duration, metrics, pod};
use k8s_openapi::api::core::v1::{ObjectReference, Pod};
use kube_core::Resource;
use serde_json::{Value, json};

use super::Departure;
use crate::effect::{Effect, Job, Write};

const SOON: SignedDuration = SignedDuration::from_secs(1);
/// A wait is polled after this fraction of its age, so that long waits are left to the sweep each minute.
const POLLS_PER_AGE: i32 = 10;

/// A node whose writes hang is left for later after this long, so that other nodes get their time.
const TIME_FOR_A_NODE: Duration = Duration::from_secs(10);

pub(super) struct Pass<'a> {
    pub departure: &'a Departure<'a>,
    /// The claim with the conditions that this pass has set so far.
    pub claim: Option<NodeClaim>,
    /// Empty if they were not read.
    pods: &'a [Pod],
    pub deadline: Option<Timestamp>,
    pub now: Timestamp,
    pub job: Job,
    /// Effects that follow the single write of the claim's conditions.
    pub last_effects: Vec<Effect>,
    pub has_written_a_node: bool,
    /// The Node goes, and its instance, which is not Joiner's, is left running.
    pub keeps_instance: bool,
}

impl<'a> Pass<'a> {
    pub fn new(departure: &'a Departure<'a>, pods: &'a [Pod], now: Timestamp) -> Self {
        let job = Job::new(json!({"node": departure.name(), "nodeclaim": departure.claim.map(NodeClaim::name)}), []);
        let job = Job { time_limit: Some(TIME_FOR_A_NODE), ..job };
        let (claim, deadline) = (departure.claim.cloned(), departure.deadline());
        Self {
            departure,
            claim,
            pods,
            deadline,
            now,
            job,
            last_effects: Vec::new(),
            has_written_a_node: false,
            keeps_instance: false,
        }
    }

    pub fn effect(&self, action: &'static str, write: Write) -> Effect {
        Effect::new(action, self.departure.leaving.reason.as_str(), write)
    }

    /// Says which node goes, and why.
    pub fn entry(&self, kind: Kind) -> Entry {
        Entry::new(kind, self.departure.node_ref()).because(self.departure.why())
    }

    /// The same, with the workload pods that have yet to be told to stop.
    fn entry_with_pods(&self, kind: Kind) -> Entry {
        self.entry(kind).with_pods(self.pods.iter().filter(|pod| pod::is_active(pod) && !pod::belongs_to_its_node(pod)))
    }

    /// For the pods that end with their instance, since no eviction tells of them.
    pub fn pods_left(&self) -> Option<Entry> {
        Some(self.entry_with_pods(Kind::Terminating)).filter(|entry| !entry.pods.is_empty())
    }

    /// The objects to publish an event about the instance on.
    pub fn objects(&self) -> Vec<ObjectReference> {
        let nodes = self.departure.nodes.iter().map(|node| node.object_ref(&()));
        nodes.chain(self.departure.claim.map(|claim| claim.object_ref(&()))).collect()
    }

    pub fn annotate_claim(&mut self, action: &'static str, key: &str, value: String) {
        let Some(before) = self.departure.claim else { return };
        let mut after = before.clone();
        after.annotate(key, value);
        self.job.effects.push(self.effect(action, Write::update(before, &after)));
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

    pub fn mark_true(&mut self, condition: &str) {
        self.set(condition, ConditionStatus::True, condition, "");
    }

    pub fn wait_for(&mut self, condition: &str, reason: &str, message: &str) {
        self.set(condition, ConditionStatus::Unknown, reason, message);
    }

    pub fn warn_while_it_lasts(&mut self, reason: &str, message: &str) {
        self.job
            .on_success
            .reminders
            .extend(self.departure.nodes.iter().map(|node| Event::warning(*node, reason, message)));
    }

    pub fn requeue_at(&mut self, time: Timestamp) {
        if time >= self.now {
            self.job.on_success.poll(time);
        }
    }

    pub fn requeue_after(&mut self, wait: SignedDuration) {
        self.requeue_at(duration::after(self.now, wait));
    }

    /// Polls more often the nearer `moment` is, whether it is past or still to come.
    pub fn poll_around(&mut self, moment: Timestamp, shortest: SignedDuration) {
        self.requeue_after((self.now.duration_since(moment).abs() / POLLS_PER_AGE).max(shortest).max(SOON));
    }

    pub fn poll(&mut self) {
        for moment in [self.departure.began(), self.deadline].into_iter().flatten() {
            self.poll_around(moment, SOON);
        }
    }

    pub fn finish(mut self) -> Job {
        let changed = self.departure.claim.zip(self.claim.as_ref()).filter(|(read, claim)| read.status != claim.status);
        let reports = &mut self.job.on_success;
        if changed.is_some() || self.departure.claim.is_none() {
            reports.events.append(&mut reports.reminders);
        }
        if let Some((read, claim)) = changed {
            let mut effect = self.effect("set the claim's status", Write::update_status(read, claim));
            if claim.condition(DRAINED).is_some() && read.condition(DRAINED).is_none() {
                effect
                    .on_success
                    .journal
                    .push(Entry { deadline: self.deadline, ..self.entry_with_pods(Kind::Draining) });
            }
            if claim.is_true(DRAINED) && !read.is_true(DRAINED) {
                effect.on_success.info("drained node", Value::Null);
                effect.on_success.count(metrics::NODES_DRAINED, claim.pool_name(), 1);
            }
            self.job.effects.push(effect);
        }
        self.job.effects.append(&mut self.last_effects);
        // A failed step is retried, even if its success would have ended the wait.
        let on_success = self.job.on_success.poll_at;
        if on_success.is_none() && !self.job.effects.is_empty() {
            self.poll();
        }
        self.job.on_error.poll_at = mem::replace(&mut self.job.on_success.poll_at, on_success);
        self.job
    }
}
