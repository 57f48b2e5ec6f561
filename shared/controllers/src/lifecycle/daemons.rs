//! Makes a new node wait for its DaemonSet pods.
//!
//! Most DaemonSet pods are created only once their node is ready. If the node opened then, any pending pod could take
//! their room, and a DaemonSet pod that cannot preempt would never run. So a held node is not initialised without them.
//!
//! The wait is limited, or one broken DaemonSet would stop every node. The claim then notes the DaemonSets that its
//! node lacks, and drifts if their pods later find no room.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::REGISTERED;
use joiner_core::api::taints::DISRUPTED;
use joiner_core::daemonset::node_should_run_daemon_pod;
use joiner_core::node::is_temporary_taint;
use joiner_core::records::replacements::Replacements;
use joiner_core::records::{Record, hold};
use joiner_core::resources::Resources;
use joiner_core::{deadline, keys, labels, pod};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube_core::ResourceExt;

use super::{NodeFacts, Pass, reason};
use crate::drain;

const NOT_BOUND: &str = "DaemonSetPodNotBound";
/// Long enough to outlast a restart of the DaemonSet controller, and its backlog in a burst.
const LONG_WAIT: SignedDuration = SignedDuration::from_mins(2);
/// The wait for a DaemonSet that has failed on other nodes already, or while pods are about to lose their node.
const SHORT_WAIT: SignedDuration = SignedDuration::from_secs(20);
/// When a deadline is nearer than this, the long wait could leave too little time to evict.
const NEAR_DEADLINE: SignedDuration = SignedDuration::from_mins(5);

/// The DaemonSets that the claim's node was initialised without, and still lacks.
pub fn missing_daemon_sets(claim: &NodeClaim) -> impl Iterator<Item = &str> {
    claim.annotation(keys::MISSING_DAEMON_SETS).unwrap_or_default().split(',').filter(|name| !name.is_empty())
}

/// The DaemonSets that some node still lacks, a whole long wait after it registered.
pub fn failing_daemon_sets(claims: &[NodeClaim], now: Timestamp) -> BTreeSet<&str> {
    let registered = |claim: &NodeClaim| claim.condition(REGISTERED)?.since();
    let is_late = |claim: &&NodeClaim| registered(claim).is_some_and(|since| now.duration_since(since) >= LONG_WAIT);
    claims.iter().filter(is_late).flat_map(missing_daemon_sets).collect()
}

/// The starting claims that are to take the pods of a node whose deadline is near.
pub fn urgent_claims(claims: &[NodeClaim], now: Timestamp) -> BTreeSet<String> {
    let is_pressed =
        |claim: &&NodeClaim| deadline::annotated(claim).is_some_and(|at| at.duration_since(now) < NEAR_DEADLINE);
    let pressed = claims.iter().filter(|claim| drain::needs_room(claim)).filter(is_pressed);
    let records: Vec<_> = pressed.filter_map(Replacements::read).collect();
    records.iter().flat_map(|record| record.claim_names()).map(str::to_owned).collect()
}

/// The DaemonSets that belong on the node, ignoring its hold, and that have no pod among those `bound` to it.
fn missing<'a>(node: &Node, bound: &[Pod], daemon_sets: &'a [DaemonSet]) -> Vec<&'a DaemonSet> {
    let open = hold::lifted(node, Default::default());
    let is_missing = |each: &&DaemonSet| {
        each.metadata.deletion_timestamp.is_none()
            && !bound.iter().any(|pod| owns(each, pod))
            && node_should_run_daemon_pod(&open, each).should_run
    };
    daemon_sets.iter().filter(is_missing).collect()
}

/// Whether the hold's taint would keep a DaemonSet's pod from the node.
pub(super) fn needs_cordon(node: &Node, bound: &[Pod], daemon_sets: &[DaemonSet]) -> bool {
    let tainted = hold::by_taint(node);
    hold::is_held(node)
        && missing(node, bound, daemon_sets).iter().any(|each| !node_should_run_daemon_pod(&tainted, each).should_run)
}

/// Lets DaemonSet pods onto a held node while it is still starting, since the node may need one of them to become
/// ready.
pub(super) fn admit(pass: &mut Pass, node: &Node, facts: &NodeFacts) {
    let Some(bound) = facts.pods.as_deref().filter(|_| hold::lasts_past(node, pass.now)) else { return };
    if needs_cordon(node, bound, facts.daemon_sets) {
        pass.update_node(hold::by_cordon(node), reason::INITIALIZING);
        pass.poll_pods();
    } else if hold::has_own_cordon(node) {
        pass.hold_by_taint(node);
    }
}

/// For a node that is otherwise ready. Returns whether it must still wait for DaemonSet pods.
pub(super) fn await_pods(pass: &mut Pass, node: &Node, facts: &NodeFacts) -> bool {
    let bound = facts.pods.as_deref().unwrap_or_default();
    let mut labelled = node.clone();
    labelled.labels_mut().insert(labels::INITIALIZED.into(), "true".into());
    let lacking = missing(&labelled, bound, facts.daemon_sets);
    let is_failing = |each: &DaemonSet| facts.failing_daemon_sets.contains(full_name(each).as_str());
    let Some(awaited) = lacking.iter().min_by_key(|each| is_failing(each)) else { return false };

    if hold::lasts_past(node, pass.now) {
        let limit = if facts.is_urgent || is_failing(awaited) { SHORT_WAIT } else { LONG_WAIT };
        let name = full_name(awaited);
        // A DaemonSet that selects the `initialized` label is waited for last, once the others have their pods.
        let mut node = if missing(node, bound, facts.daemon_sets).is_empty() { labelled } else { node.clone() };
        if facts.pods.is_some() && needs_cordon(&node, bound, facts.daemon_sets) {
            node = hold::by_cordon(&node);
        }
        let message = format!("no pod of the DaemonSet {name} was seen on the node");
        if pass.hold_while(node, NOT_BOUND, &message, limit) {
            return true;
        }
        pass.warn(NOT_BOUND, format!("No pod of the DaemonSet {name} was seen on the node within {limit:#}"));
    }
    pass.annotate(keys::MISSING_DAEMON_SETS, names(lacking), reason::DAEMON_SETS);
    false
}

/// For an initialised node: forgets the DaemonSets that have come, and marks the claim while one has no room.
pub(super) fn review(pass: &mut Pass, facts: &NodeFacts) {
    let ([node], Some(bound)) = (pass.nodes.as_slice(), facts.pods.as_deref()) else { return };
    let noted: BTreeSet<_> = missing_daemon_sets(&pass.claim).collect();
    // A temporary taint must not clear the mark, least of all the taint of the move that replaces the node because of
    // the mark.
    let mut settled = (*node).clone();
    let taints = settled.spec.iter_mut().flat_map(|spec| &mut spec.taints);
    taints.for_each(|all| all.retain(|taint| taint.key != DISRUPTED && !is_temporary_taint(taint)));
    let mut lacking = missing(&settled, bound, facts.daemon_sets);
    lacking.retain(|each| noted.contains(full_name(each).as_str()));
    let has_no_room = |each: &&DaemonSet| {
        facts.pending_daemon_pods.iter().any(|pod| owns(each, pod) && is_crowded_out(pod, node, bound))
    };
    let crowded_out = lacking.iter().copied().find(has_no_room).map(full_name);
    if let Some(name) = &crowded_out {
        let message = format!("Other pods have taken the room of the DaemonSet {name}, so the node is to be replaced");
        pass.warn("DaemonSetPodUnschedulable", message);
    }
    pass.annotate(keys::DAEMON_SET_WITHOUT_ROOM, crowded_out.unwrap_or_default(), reason::DAEMON_SETS);
    pass.annotate(keys::MISSING_DAEMON_SETS, names(lacking), reason::DAEMON_SETS);
}

/// Whether the pod is this node's, and would fit but for the workload pods. Otherwise a new node would not help.
fn is_crowded_out(daemon: &Pod, node: &Node, bound: &[Pod]) -> bool {
    let allocatable = Resources::from_api(node.status.as_ref().and_then(|status| status.allocatable.as_ref()));
    let fits_beside = |counts: fn(&Pod) -> bool| {
        let mut total = pod::requests(daemon).ok()?;
        for other in bound.iter().filter(|other| pod::is_active(other) && counts(other)) {
            total += &pod::requests(other).ok()?;
        }
        Some(total.fits_in(allocatable.as_ref().ok()?))
    };
    target_node(daemon) == node.metadata.name.as_deref()
        && pod::failed_to_schedule(daemon)
        && !pod::is_preempting(daemon)
        && fits_beside(|_| true) == Some(false)
        && fits_beside(|other| !pod::is_reschedulable(other)) == Some(true)
}

/// The node that a DaemonSet pod is meant for, which the DaemonSet controller names in a node affinity.
fn target_node(daemon: &Pod) -> Option<&str> {
    let affinity = daemon.spec.as_ref()?.affinity.as_ref()?.node_affinity.as_ref()?;
    let term = affinity.required_during_scheduling_ignored_during_execution.as_ref()?.node_selector_terms.first()?;
    Some(term.match_fields.as_ref()?.first()?.values.as_ref()?.first()?)
}

fn owns(daemon_set: &DaemonSet, pod: &Pod) -> bool {
    pod.owner_references().iter().any(|owner| Some(&owner.uid) == daemon_set.metadata.uid.as_ref())
}

fn names(daemon_sets: Vec<&DaemonSet>) -> String {
    daemon_sets.into_iter().map(full_name).collect::<Vec<_>>().join(",")
}

fn full_name(daemon_set: &DaemonSet) -> String {
    format!("{}/{}", daemon_set.namespace().unwrap_or_default(), daemon_set.name_any())
}
