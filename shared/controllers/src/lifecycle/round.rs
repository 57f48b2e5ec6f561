//! One round of lifecycle over all claims, and what follows from the outcomes of its jobs.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::{INITIALIZED, NODE_UPDATE_REFUSED, REGISTERED};
use joiner_core::api::{ConditionStatus, Event, EventType, NodeClaim};
use joiner_core::function::Function;
use joiner_core::listed::Unreadable;
use joiner_core::records::hold;
use joiner_core::records::moves::is_moving;
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::snapshot::{PodRecord, Snapshot};
use serde_json::json;

use super::Pass;
use super::liveness::LaunchProgress;
use super::pass::{Progress, reason};
use super::pools::Registration;
use super::view::View;
use crate::drain;
use crate::effect::{Decision, ErrorKind, Job, Object, OnFailure, Outcome, Write};

const AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);
/// A timeout longer ago than this is left to the provisioner's sweep, or every round would wake it.
const JUST_NOW: SignedDuration = SignedDuration::from_secs(5);

pub struct Round<'a> {
    pub decision: Decision,
    view: &'a View,
    /// The claim of each job.
    claims: Vec<(&'a NodeClaim, Option<Registration>)>,
    has_new_node: bool,
}

pub fn reconcile(view: &View) -> Round<'_> {
    let (machines, node_facts, launches) = (view.machines(), view.node_facts(), LaunchProgress::of(&view.claims));
    let mut round = Round { decision: Decision::default(), view, claims: Vec::new(), has_new_node: false };
    round.decision.reports.events.extend(view.unreadable.iter().map(Unreadable::event));
    // Claims that pods wait for go first.
    let mut claims = Vec::from_iter(&view.claims);
    claims.sort_by_key(|claim| claim.is_deleting() || claim.is_true(INITIALIZED));
    for claim in claims {
        let machine = machines.of_claim(claim);
        // A node that cannot be read would look like one that never came.
        if !machine.is_some_and(|it| it.is_in_doubt) {
            let (nodes, timeouts) =
                (machine.map_or(&[][..], |it| &it.nodes), launches.timeouts_for(claim, &view.timeouts));
            round.add(claim, view.decide(claim, nodes, node_facts.get(claim.name()), &timeouts));
        }
    }
    round
}

impl<'a> Round<'a> {
    fn add(&mut self, claim: &'a NodeClaim, progress: Progress) {
        if progress.job.is_empty() {
            return;
        }
        let (View { claims, timeouts, now, .. }, reports) = (self.view, &mut self.decision.reports);
        // The pods that were waiting for this claim may now need another.
        let turning_points =
            [reason::REGISTERED, reason::INITIALIZED, reason::LAUNCH_TIMEOUT, reason::REGISTRATION_TIMEOUT];
        let has_stalled =
            timeouts.counts_as_on_its_way(claim, *now - JUST_NOW) && !timeouts.counts_as_on_its_way(claim, *now);
        if has_stalled || progress.has_effect_for(&turning_points) {
            reports.wake(Function::Provisioner);
        }
        // A drain may be waiting for this node before it evicts pods, and a move before it drains old nodes.
        if progress.has_effect_for(&[reason::INITIALIZED]) && !mem::replace(&mut self.has_new_node, true) {
            if claims.iter().any(drain::needs_room) {
                reports.wake(Function::Termination);
            }
            if claims.iter().any(is_moving) {
                reports.wake(Function::Disruption);
            }
        }
        let Progress { mut job, outcome } = progress;
        job.subject = json!({"nodeclaim": claim.name()});
        job.on_error.requeue(*now + AFTER_ERROR);
        self.decision.jobs.push(job);
        self.claims.push((claim, outcome));
    }

    /// The held nodes and the claims, as the jobs have left them.
    pub fn for_steering(&self, outcomes: &[Outcome]) -> Snapshot {
        let (mut claims, mut nodes) = (BTreeMap::new(), BTreeMap::new());
        let done = self.decision.jobs.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_ok());
        for effect in done.flat_map(|(job, _)| &job.effects) {
            match &effect.write {
                Write::Update { after: Object::Node(node), .. } => _ = nodes.insert(&node.metadata.name, &**node),
                Write::Update { after: Object::NodeClaim(claim), .. } => _ = claims.insert(claim.name(), &**claim),
                _ => {}
            }
        }
        let mut snapshot = Snapshot::default();
        let all = self.view.nodes.iter().map(|node| nodes.get(&node.metadata.name).copied().unwrap_or(node));
        snapshot.nodes = all.filter(|node| hold::is_held(node)).filter_map(|node| node.try_into().ok()).collect();
        if !snapshot.nodes.is_empty() {
            snapshot.claims =
                self.view.claims.iter().map(|it| claims.get(it.name()).copied().unwrap_or(it).clone()).collect();
        }
        snapshot
    }

    /// The writes to nodes that admission control has refused. Any outcomes after the round's own belong to steering.
    pub fn refusals(&self, outcomes: &'a [Outcome]) -> Vec<Refusal<'a>> {
        let refusal = |(at, outcome): (usize, &'a Outcome)| {
            let ErrorKind::NodeRefused { node, answer } = &outcome.as_ref().err()?.kind else { return None };
            let by_name = || self.view.claims.iter().find(|claim| claim.status.node_name.as_ref() == Some(node));
            Some(Refusal { claim: self.claims.get(at).map(|(claim, _)| *claim).or_else(by_name)?, node, answer })
        };
        outcomes.iter().enumerate().filter_map(refusal).collect()
    }

    /// The claims that have just registered, or failed to.
    pub fn registrations(&self, outcomes: &[Outcome]) -> Vec<(&'a NodeClaim, Registration)> {
        let done = self.claims.iter().zip(outcomes).filter(|(_, outcome)| outcome.is_ok());
        done.filter_map(|((claim, outcome), _)| Some((*claim, outcome.clone()?))).collect()
    }
}

/// Admission control has refused Joiner's write to a new node. The claim is kept and still counts as capacity on its
/// way, since another node would be refused as well.
pub struct Refusal<'a> {
    pub claim: &'a NodeClaim,
    pub node: &'a str,
    /// The API server's answer, which names the webhook or policy.
    pub answer: &'a str,
}

pub fn node_update_refused(&Refusal { claim, node, answer }: &Refusal, now: Timestamp) -> Job {
    let mut pass = Pass::new(claim, &[], now);
    let message = format!("Joiner may not update the node {node}: {answer}");
    if !claim.is_true(REGISTERED) {
        pass.wait_for(REGISTERED, ConditionStatus::False, NODE_UPDATE_REFUSED, &message);
    }
    pass.warn(NODE_UPDATE_REFUSED, message);
    let mut job = pass.progress.job;
    // The event goes out even if the condition cannot be written.
    job.effects.iter_mut().for_each(|effect| effect.on_failure = OnFailure::Skip);
    job
}

/// An event for each of the pending pods that such a claim was planned for.
pub fn refusal_events(refused: &[Refusal], pending: &[PodRecord]) -> Vec<Event> {
    let by_shape = refused.iter().flat_map(|it| planned_shapes(it.claim).into_keys().map(move |key| (key, it)));
    let by_shape: HashMap<_, _> = by_shape.collect();
    let event = |pod: &PodRecord| {
        let Refusal { claim, answer, .. } = by_shape.get(&pod.shape_key())?;
        let message =
            format!("The pod waits for NodeClaim {}, whose node Joiner may not update: {answer}", claim.name());
        Some(Event::new(pod.reference(), EventType::Warning, NODE_UPDATE_REFUSED, message))
    };
    pending.iter().filter_map(event).collect()
}
