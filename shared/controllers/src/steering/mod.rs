//! Gets pods onto the nodes that were planned for them. kube-scheduler knows nothing of the plan, and would fill a
//! tight set of nodes so that some pods were left over.
//!
//! A new node is held from its registration: closed to workload pods. Once it is initialised it is reserved, by a taint
//! that only its planned pods are given a toleration for. It opens to all when they are bound. All of this is a hint: a
//! pod that is left over gets a node in the next plan.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{NodeClaim, taints};
use joiner_core::duration;
use joiner_core::machine::Machines;
use joiner_core::records::hold;
use joiner_core::records::moves::Underway;
use joiner_core::snapshot::{NodeRecord, PodId, PodRecord, Snapshot, Volumes};
use serde_json::json;

use crate::effect::{Decision, Effect, Job, PodSteer, Write};
use crate::node_edit::NodeEdit;

/// How long a reserved node waits for its pods, unless something else explains why they are late.
const RESERVATION: SignedDuration = SignedDuration::from_secs(30);
/// With more steered pods than this to bind, a scheduler may need longer than a reservation lasts.
const BACKLOG: usize = 200;
/// How long a node waits for its CSINode to state how many EBS volumes it takes.
pub(crate) const VOLUME_LIMIT_WAIT: SignedDuration = SignedDuration::from_secs(45);
/// How often to poll, since no watch reports a CSINode's limit or a move's commit.
const POLL: SignedDuration = SignedDuration::from_secs(2);
const AFTER_ERROR: SignedDuration = SignedDuration::from_secs(10);

#[derive(Debug, Default, PartialEq)]
pub struct Steering {
    pub reservations: Vec<Reservation>,
    /// The nodes that open to all pods.
    pub(crate) openings: Vec<String>,
    /// The nodes that keep waiting, and whose hold must be renewed or turned from a cordon back into a taint.
    pub(crate) prolonged: Vec<String>,
    /// Whether some node waits for something that no watch reports.
    pub(crate) polls: bool,
    /// The same for a reserved node, which keeps other pods waiting and so is polled as often as can be.
    pub(crate) awaits_bindings: bool,
}

/// A node to reserve, or whose reservation is to be renewed.
#[derive(Debug, PartialEq)]
pub struct Reservation {
    pub(crate) node: String,
    pub(crate) claim: String,
    /// Those that still need their toleration.
    pub(crate) pods: Vec<PodId>,
}

/// Whether a hold may be ready for its next step, so that the pending pods are needed. The snapshot needs no pods for
/// this.
pub fn has_work(snapshot: &Snapshot, now: Timestamp) -> bool {
    due(snapshot, &Underway::among(&snapshot.claims, now), now).any(|each| each.steerable.is_some())
}

/// The snapshot needs the claims, the held nodes, and the unbound pods with their volumes and the nodes' CSINodes.
pub fn decide(snapshot: &Snapshot, now: Timestamp) -> Steering {
    let (mut steering, underway) = (Steering::default(), Underway::among(&snapshot.claims, now));
    for node in replacements(snapshot, &underway, now) {
        steering.polls = true;
        steering
            .prolonged
            .extend((node.is_cordoned || ends_within(hold::LONGEST / 2, node, now)).then(|| node.name.clone()));
    }
    let due: Vec<_> = due(snapshot, &underway, now).collect();
    let pending = Pending::of(snapshot, &due, now);
    for Due { node, steerable } in due {
        match steerable {
            Some((claim, initialized)) => steering.steer(node, claim.name(), now.duration_since(initialized), &pending),
            None => steering.openings.push(node.name.clone()),
        }
    }
    steering
}

/// The unbound pods, by the claim that they are for.
struct Pending<'a> {
    snapshot: &'a Snapshot,
    now: Timestamp,
    /// Those that have their toleration.
    steered: HashMap<&'a str, Vec<&'a PodRecord>>,
    planned: HashMap<String, Vec<PodId>>,
}

impl<'a> Pending<'a> {
    fn of(snapshot: &'a Snapshot, due: &[Due], now: Timestamp) -> Self {
        let mut pending = Self { snapshot, now, steered: HashMap::new(), planned: HashMap::new() };
        let held: HashSet<_> = due.iter().filter_map(|each| Some(each.steerable?.0.name())).collect();
        for pod in snapshot.pods.iter().filter(|pod| pod.node.is_none() && !pod.is_terminating) {
            if let Some(claim) = pod.steered_to.last().filter(|claim| held.contains(claim.as_str())) {
                pending.steered.entry(claim).or_default().push(pod);
            }
        }
        if due.iter().any(|each| each.steerable.is_some() && !each.node.is_reserved()) {
            let assignments = joiner_planner::recorded_assignments(snapshot, now).into_iter();
            pending.planned = assignments.filter_map(|it| Some((it.claim?, it.pods))).collect();
        }
        pending
    }

    fn lack_volume_limit(&self, pods: &[PodId], node: &NodeRecord) -> bool {
        let volumes = &self.snapshot.volumes;
        let mut attachments = pods.iter().flat_map(|pod| volumes.attachments(self.snapshot.pod(*pod)));
        attachments.any(|volume| volume.driver == Volumes::EBS_DRIVER)
            && volumes.attach_limit(&node.name, Volumes::EBS_DRIVER).is_none()
    }

    /// Whether the scheduler is busy, or these pods may be waiting for others whose nodes are still starting.
    fn have_cause_to_be_late(&self, pods: &[&PodRecord]) -> bool {
        let is_starting = |claim: &NodeClaim| claim.is_managed() && !claim.is_deleting() && !claim.is_true(INITIALIZED);
        self.steered.values().map(Vec::len).sum::<usize>() > BACKLOG
            || (pods.iter().any(|pod| pod.needs.depends_on_other_pods())
                && self.snapshot.claims.iter().any(is_starting))
    }
}

/// A spread that honours taints counts no pod on another reserved node, so such pods could all wait for each other.
fn can_be_steered(pod: &PodRecord) -> bool {
    !pod.needs.spreads.iter().any(|spread| spread.required && spread.honours_taints)
}

impl Steering {
    /// The next step of a held node that was initialised `age` ago.
    fn steer(&mut self, node: &NodeRecord, claim: &str, age: SignedDuration, pending: &Pending) {
        let Pending { snapshot, now, .. } = *pending;
        let steered = pending.steered.get(claim).map_or(&[][..], Vec::as_slice);
        let planned = pending.planned.get(claim).map_or(&[][..], Vec::as_slice);
        let pods = Vec::from_iter(planned.iter().copied().filter(|pod| can_be_steered(snapshot.pod(*pod))));
        // Without rivals for the node, its pods need no patch.
        let has_rivals = || snapshot.pods.iter().filter(|pod| !pod.is_daemon).count() > planned.len() + steered.len();
        if age < VOLUME_LIMIT_WAIT && pending.lack_volume_limit(planned, node) {
            self.polls = true;
            return self.prolonged.extend(node.is_cordoned.then(|| node.name.clone()));
        }
        if (steered.is_empty() && pods.is_empty()) || !has_rivals() {
            return self.openings.push(node.name.clone());
        }
        if !node.is_reserved()
            || (ends_within(RESERVATION / 2, node, now)
                && age < hold::LONGEST
                && pending.have_cause_to_be_late(steered))
        {
            self.reservations.push(Reservation { node: node.name.clone(), claim: claim.into(), pods });
        }
        self.awaits_bindings = true;
    }

    /// These come first, so that a node is never reserved for pods that lack their toleration.
    pub fn pod_patches(&self, snapshot: &Snapshot) -> Job {
        let patches = self.reservations.iter().flat_map(|Reservation { claim, pods, .. }| {
            let pods = pods.iter().map(|pod| snapshot.pod(*pod));
            pods.map(|pod| PodSteer { pod: pod.reference(), tolerations: pod.tolerations(), claim: claim.clone() })
        });
        let patches = Some(Vec::from_iter(patches)).filter(|all| !all.is_empty());
        let effect = |all| Effect::new("steer pods", "they were planned for a node that is ready", Write::Steer(all));
        Job::new(Default::default(), patches.map(effect)).routine()
    }

    pub fn node_edits(&self, now: Timestamp) -> Decision {
        let edit = |node: &String, edit, reason| {
            let mut job = Job::new(json!({"node": node}), [Effect::edit_node(node, edit, reason)]);
            job.on_error.requeue(now + AFTER_ERROR);
            job
        };
        let reserve = self.reservations.iter().map(|Reservation { node, pods, .. }| {
            let job = edit(node, NodeEdit::Reserve(duration::after(now, RESERVATION)), "its pods are to go first");
            job.then(|reports| reports.info("reserved node", json!({"pods": pods.len()})))
        });
        let open = self.openings.iter().map(|node| {
            edit(node, NodeEdit::Open, "it is ready for all pods")
                .then(|reports| reports.info("opened node", json!({})))
        });
        let prolong =
            self.prolonged.iter().map(|node| edit(node, NodeEdit::ProlongHold, "it has to wait longer").routine());
        let mut decision = Decision::of(reserve.chain(open).chain(prolong));
        decision.reports.requeue_at = self.polls.then(|| duration::after(now, POLL));
        decision.reports.poll_at = self.awaits_bindings.then_some(now);
        decision
    }
}

/// A held node that is initialised, or whose hold is over.
struct Due<'a> {
    node: &'a NodeRecord,
    /// Its claim and when that was initialised, unless the node must open at once.
    steerable: Option<(&'a NodeClaim, Timestamp)>,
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
fn replacements<'a>(
    snapshot: &'a Snapshot,
    underway: &'a Underway,
    now: Timestamp,
) -> impl Iterator<Item = &'a NodeRecord> {
    let is_waiting = |claim: &NodeClaim| claim.is_true(INITIALIZED) && underway.reserves(claim.name());
    held(snapshot, now).filter(move |(node, claim)| claim.is_some_and(is_waiting) && !is_over(node, now)).map(|it| it.0)
}

fn ends_within(span: SignedDuration, node: &NodeRecord, now: Timestamp) -> bool {
    node.held_until().is_some_and(|end| end.duration_since(now) < span)
}

fn due<'a>(snapshot: &'a Snapshot, underway: &'a Underway, now: Timestamp) -> impl Iterator<Item = Due<'a>> {
    held(snapshot, now).filter_map(move |(node, claim)| {
        if is_over(node, now) {
            return Some(Due { node, steerable: None });
        }
        let claim = claim.filter(|claim| !underway.reserves(claim.name()))?;
        let initialized = claim.condition(INITIALIZED).filter(|it| it.is_true())?.since()?;
        // A drain is sending pods here, and a pod that finds the node closed may preempt another.
        Some(Due { node, steerable: underway.incoming(claim.name()).is_none().then_some((claim, initialized)) })
    })
}

#[cfg(test)]
mod tests;
