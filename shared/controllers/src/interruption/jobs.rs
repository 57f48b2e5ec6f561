//! The writes that record what EC2 is about to do.

use std::time::Duration;

use jiff::Timestamp;
use joiner_core::api::{ClassKind, Event, NodeClaim, NodePool, finalizers};
use joiner_core::catalog::{Shortage, Shortages};
use joiner_core::function::Function;
use joiner_core::journal::{Entry, Kind, NodeRef, Why};
use joiner_core::machine::Machines;
use joiner_core::metrics;
use joiner_core::records::failed_check::FailedCheck;
use k8s_openapi::api::core::v1::Node;
use kube_core::{Resource, ResourceExt};
use serde_json::json;

use super::assessment::{Assessment, Departure, assess};
use super::{Finding, Policy, Survey};
use crate::effect::{Effect, Job, OnFailure, Reports, Store, Write};
use crate::gate::Permit;

/// The replacement and the drain wait for no webhook. The drain tries the taint again.
const TIME_FOR_A_TAINT: Duration = Duration::from_secs(3);

/// A claim, and what was found about its instance.
pub struct Case<'a> {
    pub claim: &'a NodeClaim,
    pub(super) findings: Vec<Finding>,
    /// `None` where the pools were not read.
    pub(super) policy: Option<Policy>,
    /// When AWS sent the message, if a message brought the findings.
    pub(super) sent_at: Option<Timestamp>,
}

/// The claims that a sweep has something to write or say about, those that must leave first.
pub fn sweep_cases<'a>(
    claims: &'a [NodeClaim],
    survey: &Survey,
    pools: Option<&[NodePool]>,
    now: Timestamp,
) -> Vec<Case<'a>> {
    let case =
        |claim| Case { claim, findings: survey.findings(claim, now), policy: policy_of(claim, pools), sent_at: None };
    let mut cases: Vec<_> = claims.iter().map(case).filter(|case| !case.is_idle(case.claim, now)).collect();
    cases.sort_by_cached_key(|case| case.assess(case.claim, now).departure.is_none());
    cases
}

pub(super) fn policy_of(claim: &NodeClaim, pools: Option<&[NodePool]>) -> Option<Policy> {
    let pool = pools?.iter().find(|pool| claim.pool_name() == Some(pool.name()));
    Some(pool.map(|pool| Policy::of(pool).0).unwrap_or_default())
}

/// Run this before the cases' own jobs, so that the replacements avoid these offerings.
pub fn mark_unavailable(shortages: impl IntoIterator<Item = Shortage>, now: Timestamp) -> Job {
    let mut marks = Shortages::default();
    shortages.into_iter().for_each(|shortage| marks.mark_interrupted(shortage, now));
    Job::store("mark the interrupted offerings as unavailable", (!marks.is_empty()).then_some(Store::Shortages(marks)))
}

impl Case<'_> {
    fn assess(&self, claim: &NodeClaim, now: Timestamp) -> Assessment {
        assess(claim, &self.findings, self.policy.as_ref(), now)
    }

    pub fn shortages(&self, now: Timestamp) -> Vec<Shortage> {
        self.assess(self.claim, now).shortages
    }

    /// Whether [`Self::job`] can do without the node.
    pub fn is_idle(&self, claim: &NodeClaim, now: Timestamp) -> bool {
        self.assess(claim, now).is_idle(claim)
    }

    /// Takes the claim as it is stored now, and the node of its `nodeName`.
    pub fn job(&self, claim: &NodeClaim, node: Option<&Node>, now: Timestamp) -> Job {
        let assessment = self.assess(claim, now);
        let node = node
            .and_then(|node| Machines::pair(std::slice::from_ref(claim), std::slice::from_ref(node)).node_of(claim));
        let reason = assessment.departure.map_or("news from EC2", |departure| departure.kind.as_str());
        let mut job = Job::new(json!({"nodeclaim": claim.name(), "node": claim.status.node_name}), []);
        job.on_success.events = assessment.events(node);
        if assessment.is_due_for_replacement {
            job.on_success.wake(Function::Disruption);
        }

        let changed_node = node.map(|node| (node, assessment.node(node))).filter(|(before, after)| *before != after);
        let update_node =
            changed_node.map(|(before, after)| Effect::new("update the node", reason, Write::update(before, &after)));
        let mut update_claim = (assessment.claim != *claim)
            .then(|| Effect::new("update nodeclaim", reason, Write::update(claim, &assessment.claim)));
        let failed = FailedCheck::of(&assessment.claim).filter(|_| FailedCheck::of(claim).is_none());
        if let Some((effect, check)) = update_claim.as_mut().zip(failed) {
            effect.on_success.count(metrics::FAILED_STATUS_CHECKS, Some(&format!("{:?}", check.kind)), 1);
        }
        let Some(departure) = assessment.departure else {
            // A new label goes on the node first. Once the claim has it, a later pass would see nothing left to do.
            job.effects.extend(update_node.into_iter().chain(update_claim));
            return job;
        };
        if let Some(it) = &mut update_claim {
            count(&mut it.on_success, "interrupted nodeclaim", claim.into(), departure, self.sent_at, now);
        }
        let taint = update_node.map(|taint| match assessment.needs_taint() {
            true => taint,
            false => Effect { time_limit: Some(TIME_FOR_A_TAINT), ..taint }
                .on_failure(OnFailure::SkipUnlessOutdated)
                .or_warn([claim.object_ref(&())], "FailedTainting", "Cannot taint the node: "),
        });
        let delete = assessment.deletes_claim().map(|permit| {
            let delete = Effect::new("delete nodeclaim", reason, Write::delete(claim, permit));
            delete.then(|reports| reports.metrics.push(metrics::claim_disrupted(claim, reason)))
        });
        // The claim first, so that no node is ever closed without a recorded reason.
        job.effects.extend(update_claim.into_iter().chain(taint).chain(delete));
        // Also after a repeat, since the first invocation may have ended just before this.
        job.then(ask_for_drain)
    }
}

impl Unclaimed {
    /// After a conflict the message comes back, and is decided afresh.
    pub(super) fn job(self, stored: &Node, sent_at: Timestamp, now: Timestamp) -> Job {
        let reason = self.departure.kind.as_str();
        let update = Effect::new("update the node", reason, Write::update(stored, &self.node));
        let update = update
            .then(|reports| count(reports, "interrupted node", stored.into(), self.departure, Some(sent_at), now));
        let delete = self.permit.map(|permit| Effect::new("delete node", reason, Write::delete(stored, permit)));
        let mut job =
            Job::new(json!({"node": stored.metadata.name}), [update].into_iter().chain(delete)).then(ask_for_drain);
        job.on_success.events = self.events;
        job
    }
}

fn ask_for_drain(reports: &mut Reports) {
    reports.wake(Function::Provisioner);
    reports.wake(Function::Termination);
}

fn count(
    reports: &mut Reports,
    message: &'static str,
    node: NodeRef,
    departure: Departure,
    sent_at: Option<Timestamp>,
    now: Timestamp,
) {
    if departure.is_news {
        reports.info(message, json!({"reason": departure.kind.as_str(), "deadline": departure.deadline}));
        reports.count(metrics::INTERRUPTIONS, Some(departure.kind.as_str()), 1);
        let entry = Entry::new(Kind::Interrupted, node).because(Why::interrupted(departure.kind));
        reports.journal.push(Entry { deadline: departure.deadline, ..entry });
        if let Some(sent_at) = sent_at {
            reports.measure(metrics::INTERRUPTION_QUEUE_DURATION, None, now.duration_since(sent_at).as_secs_f64());
        }
    }
}

/// A warning for a managed Node that has no claim to record it on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unclaimed {
    pub node: Node,
    /// For deleting the node once it is stored, unless it is deleted already.
    pub permit: Option<Permit>,
    pub departure: Departure,
    pub shortages: Vec<Shortage>,
    pub events: Vec<Event>,
}

/// Only a deadline overrides garbage collection's quarantine, since keeping such a node would save none of its pods.
pub(crate) fn assess_unclaimed(node: &Node, findings: &[Finding], now: Timestamp) -> Option<Unclaimed> {
    if !node.labels().contains_key(ClassKind::served().key) {
        return None;
    }
    let warnings: Vec<_> = findings.iter().filter(|finding| finding.has_deadline()).cloned().collect();
    // The Node has its claim's labels, and takes the annotations that the claim would.
    let synthetic_claim = NodeClaim { metadata: node.metadata.clone(), ..NodeClaim::default() };
    let assessment = (!warnings.is_empty()).then(|| assess(&synthetic_claim, &warnings, None, now))?;
    let departure = assessment.departure?;

    let mut node = assessment.node(&Node { metadata: assessment.claim.metadata.clone(), ..node.clone() });
    // Without the finalizer the Node would vanish when deleted, with its pods still running.
    if assessment.deletes_claim().is_some() {
        finalizers::add_termination(&mut node);
    }
    let on_node = |event| Event { object: node.object_ref(&()), ..event };
    let events = assessment.events(None).into_iter().map(on_node).collect();
    Some(Unclaimed { node, permit: assessment.deletes_claim(), departure, shortages: assessment.shortages, events })
}
