//! One batch from the interruption queue. A message may be deleted only once its facts are stored in the cluster.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use joiner_core::api::{self, NodeClaim, NodePool};
use joiner_core::catalog::Shortage;
use joiner_core::keys::WARM_INSTANCE;
use joiner_core::listed::{Listed, Unreadable};
use joiner_core::node::provider_id;
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use super::jobs::{Case, policy_of};
use super::message::{Malformed, Notification, TEST_POOL, parse, redelivery_delay};
use super::{Finding, Kind, assess_unclaimed};
use crate::effect::{Effect, Job, Write};

pub struct Batch {
    /// `Ok(None)` for a message that asks for nothing.
    messages: Vec<Result<Option<Notification>, Malformed>>,
    /// By instance, the findings that are not stored in the cluster yet, and when AWS first sent them.
    pending: BTreeMap<String, (Vec<Finding>, Timestamp)>,
}

/// A warning for a Node that has no claim, because it has leaked or is quarantined.
pub struct Warned {
    pub instance: String,
    pub job: Job,
    pub shortages: Vec<Shortage>,
}

impl Batch {
    pub fn parse<'a>(bodies: impl Iterator<Item = &'a str>) -> Self {
        Self::of(bodies.map(parse).collect())
    }

    fn of(messages: Vec<Result<Option<Notification>, Malformed>>) -> Self {
        let mut pending = BTreeMap::new();
        for notification in messages.iter().flatten().flatten() {
            for (id, finding) in &notification.findings {
                let (findings, sent_at) = pending.entry(id.clone()).or_insert((Vec::new(), notification.time));
                findings.push(finding.clone());
                *sent_at = notification.time.min(*sent_at);
            }
        }
        Self { messages, pending }
    }

    /// Forgets the test warnings about any instance but those of `joiner verify`, and the news that a warm instance was
    /// stopped before its claim started it. It comes before anything is recorded.
    pub fn drop_false_alarms(&mut self, claims: &[NodeClaim]) {
        let tested = claims.iter().filter(|claim| claim.pool_name() == Some(TEST_POOL));
        let tested: BTreeSet<_> = tested.filter_map(NodeClaim::instance_id).collect();
        let started: BTreeMap<_, _> =
            claims.iter().filter_map(|it| it.annotation(WARM_INSTANCE).zip(it.created())).collect();
        let mut messages = std::mem::take(&mut self.messages);
        for Notification { findings, is_test, time, .. } in messages.iter_mut().flatten().flatten() {
            findings.retain(|(id, finding)| {
                let is_stop = matches!(finding, Finding::Threat { kind: Kind::InstanceStopped, .. });
                let is_past = is_stop && started.get(id.as_str()).is_some_and(|start| *time < *start);
                !is_past && (!*is_test || tested.contains(id.as_str()))
            });
        }
        *self = Self::of(messages);
    }

    pub fn has_news(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Retrying would not mend a malformed message, so it goes to the dead-letter queue at once.
    pub fn dead_letter(&self, message: usize, id: &str, body: &str) -> Option<Job> {
        let cause = self.messages[message].as_ref().err()?.to_string();
        let effect = Effect::new("move a message", cause.clone(), Write::DeadLetter { body: body.into() });
        let job = Job::new(json!({"message_id": id, "cause": cause}), [effect]);
        Some(job.then(|reports| reports.warn("moving a malformed message to the dead-letter queue", json!({}))))
    }

    /// For a message that cannot be deleted yet.
    pub fn redeliver(id: &str, receipt: &str, deliveries: u32) -> Job {
        let write = Write::Redeliver { receipt: receipt.into(), delay: redelivery_delay(deliveries) };
        let effect = Effect::new("have a message come again soon", "its news is not recorded yet", write);
        Job::new(json!({"message_id": id, "deliveries": deliveries}), [effect]).called("keeping a message")
    }

    /// A two-minute warning does not wait for the pools to be read.
    pub fn needs_pools(&self, claims: &[NodeClaim]) -> bool {
        self.cases(claims, None).iter().any(|case| case.findings.iter().any(Finding::needs_policy))
    }

    /// One case for each claim that the batch concerns, however many messages are about it.
    pub fn cases<'a>(&self, claims: &'a [NodeClaim], pools: Option<&[NodePool]>) -> Vec<Case<'a>> {
        let case = |claim: &'a NodeClaim| {
            let (findings, sent_at) = self.pending.get(claim.instance_id()?)?.clone();
            Some(Case { claim, findings, policy: policy_of(claim, pools), sent_at: Some(sent_at) })
        };
        claims.iter().filter(|claim| claim.is_managed()).filter_map(case).collect()
    }

    /// Takes each case with whether all its writes have succeeded.
    pub fn note_recorded(&mut self, cases: &[(&Case, bool)]) {
        let is_whole = |case: &Case| case.policy.is_some() || !case.findings.iter().any(Finding::needs_policy);
        let failed = cases.iter().filter(|(case, is_written)| !(*is_written && is_whole(case)));
        let failed: BTreeSet<_> = failed.filter_map(|(case, _)| case.claim.instance_id()).collect();
        let recorded = cases.iter().filter_map(|(case, _)| case.claim.instance_id()).filter(|id| !failed.contains(id));
        recorded.for_each(|id| _ = self.pending.remove(id));
    }

    /// The instances with findings that no readable claim of Joiner's names.
    pub fn unknown(&self, claims: &[NodeClaim]) -> BTreeSet<String> {
        let ours: BTreeSet<_> = claims.iter().filter(|it| it.is_managed()).filter_map(NodeClaim::instance_id).collect();
        self.pending.keys().filter(|id| !ours.contains(id.as_str())).cloned().collect()
    }

    /// Whether one of these instances is about to end, so that its Node must be found.
    pub fn needs_nodes(&self, instances: &BTreeSet<String>) -> bool {
        instances.iter().filter_map(|id| self.pending.get(id)).flat_map(|it| &it.0).any(Finding::has_deadline)
    }

    /// Drops the findings about instances that are not this cluster's, and returns the jobs for the rest.
    pub fn sort_out(
        &mut self,
        mut instances: BTreeSet<String>,
        claims: &[NodeClaim],
        nodes: &Listed<Node>,
        now: Timestamp,
    ) -> Vec<Warned> {
        named_by(&nodes.unreadable).for_each(|id| _ = instances.remove(id));
        let claimed: BTreeSet<_> = claims.iter().filter_map(NodeClaim::instance_id).collect();
        let warn = |node: &Node| {
            let instance =
                api::instance_id(provider_id(node)?).filter(|id| instances.contains(*id) && !claimed.contains(id))?;
            let (findings, sent_at) = self.pending.get(instance)?;
            let unclaimed = assess_unclaimed(node, findings, now)?;
            Some(Warned {
                instance: instance.into(),
                shortages: unclaimed.shortages.clone(),
                job: unclaimed.job(node, *sent_at, now),
            })
        };
        let warned: Vec<_> = nodes.items.iter().filter_map(warn).collect();
        self.pending.retain(|id, _| !instances.contains(id) || warned.iter().any(|it| it.instance == *id));
        warned
    }

    pub fn note_drained(&mut self, instance: &str) {
        self.pending.remove(instance);
    }

    pub fn is_settled(&self, message: usize) -> bool {
        let is_recorded = |it: &Notification| it.findings.iter().all(|(id, _)| !self.pending.contains_key(id));
        self.messages[message].as_ref().is_ok_and(|notification| notification.iter().all(is_recorded))
    }

    /// Karpenter has a queue of its own. But its lease outlives it for a moment, so a recent warning is kept in case
    /// Joiner takes over.
    pub fn may_drop_while_observing(&self, message: usize, may_take_over: bool, now: Timestamp) -> bool {
        self.messages[message]
            .as_ref()
            .is_ok_and(|it| !(may_take_over && it.as_ref().is_some_and(|it| it.is_recent(now))))
    }
}

/// The instances of objects that cannot be read. Their messages wait.
pub fn named_by(objects: &[Unreadable]) -> impl Iterator<Item = &str> {
    objects.iter().filter_map(|object| api::instance_id(object.provider_id()?))
}
