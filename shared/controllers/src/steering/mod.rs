//! Gets pods onto the nodes that were planned for them. kube-scheduler knows nothing of the plan, and would fill a
//! tight set of nodes so that some pods were left over.
//!
//! A new node is held from its registration: closed to workload pods. Once it is initialised its pods are nominated to
//! it, which reserves their room, and then it is opened. All of this is a hint: a pod that is left over gets a node in
//! the next plan.
//!
//! Pods under a zone spread are not nominated. kube-scheduler counts the pods nominated to a node as running there, so
//! each would find its own zone too full. Nothing reserves their room, so their nodes open last, when the other pods
//! are placed, and together, so that they fill evenly.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{NodeClaim, taints};
use joiner_core::duration;
use joiner_core::function::Function;
use joiner_core::machine::Machines;
use joiner_core::records::hold;
use joiner_core::records::moves::Underway;
use joiner_core::snapshot::{NodeRecord, PodId, PodRecord, Snapshot, Volumes};
use k8s_openapi::api::core::v1::Node;
use serde_json::json;

use crate::effect::{Decision, Effect, Job, Nomination, Write};
use crate::node_edit::NodeEdit;

/// A node with pods that cannot be nominated waits for the nodes that were planned up to this long after it.
const ONE_BURST: SignedDuration = SignedDuration::from_secs(30);
/// The longest that a node waits for the others of its burst.
const LONGEST_WAIT_FOR_COMPANY: SignedDuration = SignedDuration::from_secs(45);
/// A pod that has not landed this long after its nomination never will.
const STALE_AFTER: SignedDuration = SignedDuration::from_secs(45);
/// How long a node waits for its CSINode to state how many EBS volumes it takes.
pub(crate) const VOLUME_LIMIT_WAIT: SignedDuration = SignedDuration::from_secs(45);
/// How often to poll, since no watch reports a CSINode's limit or a move's commit.
const POLL: SignedDuration = SignedDuration::from_secs(2);
/// Ample for the scheduler to try one pod and record its failure.
const TIME_PER_TRY: Duration = Duration::from_millis(20);
const LEAST_PAUSE: Duration = Duration::from_millis(250);
const MAX_TOTAL_PAUSE: Duration = Duration::from_secs(4);

#[derive(Debug, Default, PartialEq)]
pub struct Steering {
    pub openings: Vec<Opening>,
    /// An opening makes the scheduler try every pending pod, and one that is nominated to a node which is still held
    /// loses its nomination. Where pods are few, each node is therefore opened alone, and followed by this pause.
    pub pause: Option<Duration>,
    /// How long after the openings the pods that were left over can be planned for.
    pub(crate) plan_after: Option<Duration>,
    /// The nodes that keep waiting, and whose hold must be renewed or turned from a cordon back into a taint.
    pub(crate) prolonged: Vec<String>,
    /// The pods whose nominations are Joiner's and have come to nothing.
    pub stale: Vec<PodId>,
    pub requeue_at: Option<Timestamp>,
}

/// A node whose hold is to be lifted, once the pods are nominated to it.
#[derive(Debug, PartialEq)]
pub struct Opening {
    pub node: String,
    pub pods: Vec<PodId>,
}

/// Whether a hold may be ready to lift, so that the pending pods are needed. The snapshot needs no pods for this.
pub fn has_work(snapshot: &Snapshot, now: Timestamp) -> bool {
    due(snapshot, &Underway::among(&snapshot.claims, now), now).next().is_some()
}

/// The snapshot needs the claims, the held nodes, and the unbound pods with their volumes and the nodes' CSINodes.
pub fn decide(snapshot: &Snapshot, now: Timestamp) -> Steering {
    let is_stale = |pod: &PodRecord| pod.steered_at.is_some_and(|at| now.duration_since(at) > STALE_AFTER);
    let stale = snapshot.pods().filter(|(_, pod)| pod.node.is_none() && is_stale(pod));
    let mut steering = Steering { stale: stale.map(|(id, _)| id).collect(), ..Steering::default() };

    let underway = Underway::among(&snapshot.claims, now);
    let due: Vec<_> = due(snapshot, &underway, now).collect();
    let is_due: HashSet<_> = due.iter().map(|each| each.node.name.as_str()).collect();
    let (mut expected, mut awaited) = (HashMap::new(), HashSet::new());
    let assignments = if due.is_empty() { Vec::new() } else { joiner_planner::recorded_assignments(snapshot, now) };
    for assignment in assignments {
        match assignment.node.filter(|node| is_due.contains(node.as_str())) {
            Some(node) => drop(expected.insert(node, assignment.pods)),
            None => awaited.extend(assignment.claim),
        }
    }
    for node in reserved(snapshot, &underway, now) {
        steering.requeue_at(duration::after(now, POLL));
        let is_running_out = node.held_until().is_some_and(|end| end.duration_since(now) < hold::LONGEST / 2);
        steering.prolonged.extend((node.is_cordoned || is_running_out).then(|| node.name.clone()));
    }

    let is_steered = |pod: &PodId| !snapshot.pod(*pod).needs.is_spread_over_domains();
    let lacks_limit = |each: &Due| {
        let pods = expected.get(&each.node.name).into_iter().flatten();
        let mut volumes = pods.flat_map(|pod| snapshot.volumes.attachments(snapshot.pod(*pod)));
        each.waiting_since.is_some_and(|since| now < duration::after(since, VOLUME_LIMIT_WAIT))
            && volumes.any(|volume| volume.driver == Volumes::EBS_DRIVER)
            && snapshot.volumes.attach_limit(&each.node.name, Volumes::EBS_DRIVER).is_none()
    };
    let (without_limit, due): (Vec<_>, Vec<_>) = due.into_iter().partition(lacks_limit);
    without_limit.iter().for_each(|each| steering.keep_closed(each.node, duration::after(now, POLL)));
    let starting = snapshot.claims.iter().filter(|it| awaited.contains(it.name()) && !it.is_true(INITIALIZED));
    let oldest_starting = starting
        .map(|claim| claim.created().unwrap_or_default())
        .chain(without_limit.iter().map(|each| each.created))
        .min();
    let mut open_together = false;
    for Due { node, created, waiting_since } in due {
        let mut pods = expected.remove(&node.name).unwrap_or_default();
        let end = node.held_until().unwrap_or_default();
        let latest = waiting_since.map_or(now, |since| end.min(duration::after(since, LONGEST_WAIT_FOR_COMPANY)));
        let has_unreserved_room = !pods.iter().all(is_steered);
        let has_company = oldest_starting.is_some_and(|other| other.duration_since(created) <= ONE_BURST);
        if has_unreserved_room && has_company && now < latest {
            steering.keep_closed(node, latest);
        } else {
            open_together |= has_unreserved_room;
            pods.retain(|pod| is_steered(pod) && now < end);
            steering.openings.push(Opening { node: node.name.clone(), pods });
        }
    }
    let pause = (TIME_PER_TRY * snapshot.pods.len() as u32).max(LEAST_PAUSE);
    let pauses = steering.openings.len().saturating_sub(1) as u32;
    steering.pause = Some(pause).filter(|_| !open_together && pauses > 0 && pause * pauses <= MAX_TOTAL_PAUSE);
    steering.plan_after = open_together.then(|| hold::SETTLING.unsigned_abs());
    steering
}

impl Steering {
    fn requeue_at(&mut self, time: Timestamp) {
        self.requeue_at = Some(self.requeue_at.map_or(time, |other| other.min(time)));
    }

    fn keep_closed(&mut self, node: &NodeRecord, until: Timestamp) {
        self.requeue_at(until);
        self.prolonged.extend(node.is_cordoned.then(|| node.name.clone()));
    }
}

/// A held node that is initialised, or whose hold is over.
struct Due<'a> {
    node: &'a NodeRecord,
    /// When the node's claim was created.
    created: Timestamp,
    /// When the node was initialised, if it may still wait for its volume limit or for other nodes.
    waiting_since: Option<Timestamp>,
}

/// The held nodes that are not leaving, each with its claim. One that Kubernetes deleted with its owner may run on for
/// days, so it opens when its hold is over.
fn held(snapshot: &Snapshot, now: Timestamp) -> impl Iterator<Item = (&NodeRecord, Option<&NodeClaim>)> {
    let machines = Machines::pair(&snapshot.claims, &snapshot.nodes);
    let nodes = snapshot.nodes.iter().filter(|node| node.held_until().is_some());
    nodes.map(move |node| (node, machines.claim_of(node))).filter(move |(node, claim)| {
        let is_deleted = node.is_deleting || claim.is_some_and(NodeClaim::is_deleting);
        !is_deleted || (is_over(node, now) && !node.has_taint(taints::DISRUPTED))
    })
}

fn is_over(node: &NodeRecord, now: Timestamp) -> bool {
    node.held_until().is_none_or(|end| end <= now) || !node.is_hold_in_force()
}

/// The initialised replacements of moves that have yet to commit.
fn reserved<'a>(
    snapshot: &'a Snapshot,
    underway: &'a Underway,
    now: Timestamp,
) -> impl Iterator<Item = &'a NodeRecord> {
    let is_reserved = |claim: &NodeClaim| claim.is_true(INITIALIZED) && underway.reserves(claim.name());
    held(snapshot, now)
        .filter(move |(node, claim)| claim.is_some_and(is_reserved) && !is_over(node, now))
        .map(|it| it.0)
}

fn due<'a>(snapshot: &'a Snapshot, underway: &'a Underway, now: Timestamp) -> impl Iterator<Item = Due<'a>> {
    held(snapshot, now).filter_map(move |(node, claim)| {
        let mut waiting_since = None;
        if !is_over(node, now) {
            let claim = claim.filter(|claim| !underway.reserves(claim.name()))?;
            let initialized = claim.condition(INITIALIZED).filter(|it| it.is_true())?.since()?;
            // A drain is sending pods here, and a pod that finds the node closed may preempt another.
            waiting_since = underway.incoming(claim.name()).is_none().then_some(initialized);
        }
        Some(Due { node, created: claim.map_or(now, |it| it.created().unwrap_or_default()), waiting_since })
    })
}

const AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);

/// Takes each opening with its node as it is stored now. A pod that is nominated to a node which remains cordoned would
/// get no other node until its nomination is stale.
pub fn nominate(snapshot: &Snapshot, openings: &[(&Opening, Node)], now: Timestamp) -> Job {
    let will_open = |node: &Node| hold::lifted(node, now).spec.and_then(|spec| spec.unschedulable) != Some(true);
    let openings = openings.iter().filter(|(_, node)| will_open(node)).map(|(opening, _)| opening);
    let pods = openings.flat_map(|it| it.pods.iter().map(|pod| Nomination::of(snapshot.pod(*pod), Some(&it.node))));
    nominations("nominate pods", "they were planned for a node that opens", pods.collect())
}

pub fn open(openings: &[Opening], now: Timestamp) -> Decision {
    Decision::of(openings.iter().map(|Opening { node, pods }| {
        let job = edit(node, NodeEdit::Open, "it is ready for its pods", now);
        job.then(|reports| reports.info("opened node", json!({"pods": pods.len()})))
    }))
}

/// What follows the openings.
pub fn conclude(steering: &Steering, snapshot: &Snapshot, now: Timestamp) -> Decision {
    let prolong = |node: &String| edit(node, NodeEdit::ProlongHold, "it has to wait longer", now).routine();
    let stale = steering.stale.iter().map(|pod| Nomination::of(snapshot.pod(*pod), None));
    let mut decision = Decision::of(steering.prolonged.iter().map(prolong));
    decision.jobs.push(nominations("clear nominations", "the pods have not landed", stale.collect()));
    decision.reports.requeue_at = steering.requeue_at;
    if let Some(wait) = steering.plan_after {
        decision.reports.wake_after(Function::Provisioner, wait);
    }
    decision
}

fn edit(node: &str, edit: NodeEdit, reason: &'static str, now: Timestamp) -> Job {
    let mut job = Job::new(json!({"node": node}), [Effect::edit_node(node, edit, reason)]);
    job.on_error.requeue(now + AFTER_ERROR);
    job
}

fn nominations(action: &'static str, reason: &'static str, all: Vec<Nomination>) -> Job {
    Job::new(Default::default(), (!all.is_empty()).then(|| Effect::new(action, reason, Write::Nominate(all)))).routine()
}

#[cfg(test)]
mod tests;
