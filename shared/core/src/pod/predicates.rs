//! Karpenter's pod predicates, under its names.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod, PodAntiAffinity, PodCondition};

use super::{has_do_not_disrupt, is_protected, tolerates};
use crate::api::taints;
use crate::duration;
use crate::records::hold;

/// How long a pod may outlive its `deletionTimestamp`, which already includes its grace period.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// The kinds that make one pod for each node, in whichever API group. The last is Datadog's.
const DAEMON_SET_KINDS: [&str; 2] = ["DaemonSet", "ExtendedDaemonSetReplicaSet"];
/// The kinds that replace a pod from the same template, with whatever node that names.
const REPLICATED_KINDS: [&str; 5] = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job", "CloneSet"];
const MIRROR_ANNOTATION: &str = "kubernetes.io/config.mirror";

pub fn is_terminal(pod: &Pod) -> bool {
    matches!(phase(pod), Some("Succeeded" | "Failed"))
}

pub fn is_pending(pod: &Pod) -> bool {
    phase(pod) == Some("Pending")
}

pub fn is_terminating(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_some()
}

/// Neither terminal nor terminating. A pending pod is active.
pub fn is_active(pod: &Pod) -> bool {
    !is_terminal(pod) && !is_terminating(pod)
}

/// The moment after which a terminating pod counts as stuck. Nothing on the pod changes then, so a caller that
/// waits for it must wake itself.
pub fn stuck_after(pod: &Pod) -> Option<Timestamp> {
    pod.metadata.deletion_timestamp.as_ref().map(|deletion| duration::after(deletion.0, STUCK_AFTER))
}

/// When it was evicted or deleted. Its `deletionTimestamp` is the end of its grace period.
pub fn deleted_at(pod: &Pod) -> Option<Timestamp> {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0).max(0);
    Some(duration::after(pod.metadata.deletion_timestamp.as_ref()?.0, SignedDuration::from_secs(-grace)))
}

pub fn is_stuck_terminating(pod: &Pod, now: Timestamp) -> bool {
    stuck_after(pod).is_some_and(|limit| now > limit)
}

pub fn is_scheduled(pod: &Pod) -> bool {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).is_some_and(|name| !name.is_empty())
}

pub fn is_preempting(pod: &Pod) -> bool {
    nominated_node(pod).is_some()
}

/// The node on which the scheduler is making room for the pod.
pub(crate) fn nominated_node(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.nominated_node_name.as_deref().filter(|name| !name.is_empty() && !is_nominated_by_joiner(pod))
}

/// The claims whose reserved nodes the pod was steered to, oldest first.
pub(crate) fn steered_to(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.spec.iter().flat_map(|spec| spec.tolerations.iter().flatten()).filter_map(hold::tolerated_claim)
}

pub fn failed_to_schedule(pod: &Pod) -> bool {
    has_condition(pod, "PodScheduled", "Unschedulable")
}

/// Whether any owner, controlling or not, is of one of these `(apiVersion, kind)` pairs.
pub fn is_owned_by(pod: &Pod, kinds: &[(&str, &str)]) -> bool {
    let mut owners = pod.metadata.owner_references.iter().flatten();
    owners.any(|owner| kinds.contains(&(owner.api_version.as_str(), owner.kind.as_str())))
}

/// Kubernetes' own, or another project's such as OpenKruise's.
pub fn is_owned_by_daemon_set(pod: &Pod) -> bool {
    has_owner_of_kind(pod, &DAEMON_SET_KINDS)
}

pub fn is_owned_by_stateful_set(pod: &Pod) -> bool {
    is_owned_by(pod, &[("apps/v1", "StatefulSet")])
}

/// Whether it mirrors a static pod.
pub fn is_owned_by_node(pod: &Pod) -> bool {
    is_owned_by(pod, &[("v1", "Node")])
        || pod.metadata.annotations.as_ref().is_some_and(|all| all.contains_key(MIRROR_ANNOTATION))
}

/// Whether it exists only to serve its node, so that it needs no room elsewhere when the node is removed.
pub fn belongs_to_its_node(pod: &Pod) -> bool {
    is_owned_by_daemon_set(pod) || is_owned_by_node(pod) || was_made_for_its_node(pod)
}

pub fn has_pod_anti_affinity(pod: &Pod) -> bool {
    has_required_pod_anti_affinity(pod)
        || anti_affinity(pod).is_some_and(|rules| has_any(&rules.preferred_during_scheduling_ignored_during_execution))
}

pub fn has_required_pod_anti_affinity(pod: &Pod) -> bool {
    anti_affinity(pod).is_some_and(|rules| has_any(&rules.required_during_scheduling_ignored_during_execution))
}

/// Whether it asks for devices through dynamic resource allocation.
pub fn has_dra_requirements(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| {
        let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
        has_any(&spec.resource_claims)
            || containers.filter_map(|container| container.resources.as_ref()).any(|wants| has_any(&wants.claims))
    })
}

pub fn tolerates_disrupted_no_schedule_taint(pod: &Pod) -> bool {
    let tolerations = pod.spec.as_ref().and_then(|spec| spec.tolerations.as_deref()).unwrap_or_default();
    tolerates(tolerations, &taints::disrupted())
}

/// Whether the scheduler has given up on it and a new node could help.
pub fn is_provisionable(pod: &Pod) -> bool {
    failed_to_schedule(pod) && !is_scheduled(pod) && !is_preempting(pod) && !belongs_to_its_node(pod)
}

/// Whether it will need room elsewhere when its node goes.
pub fn is_reschedulable(pod: &Pod) -> bool {
    // A StatefulSet makes the replacement only once the old pod is gone, so room is planned for the old one.
    (is_active(pod) || (is_owned_by_stateful_set(pod) && is_terminating(pod))) && !belongs_to_its_node(pod)
}

/// Whether a drain evicts it, leaving protection aside. See [`is_evictable_now`].
pub fn is_evictable(pod: &Pod) -> bool {
    is_active(pod) && !tolerates_disrupted_no_schedule_taint(pod) && !is_owned_by_node(pod)
}

pub fn is_evictable_now(pod: &Pod, now: Timestamp) -> bool {
    is_evictable(pod) && !is_protected(pod, now)
}

/// Whether a drain can expect it to leave. Protected and terminal pods can.
pub fn is_drainable(pod: &Pod, now: Timestamp) -> bool {
    !tolerates_disrupted_no_schedule_taint(pod) && !is_stuck_terminating(pod, now) && !is_owned_by_node(pod)
}

/// Whether a drain still waits for it.
pub fn is_waiting_eviction(pod: &Pod, now: Timestamp) -> bool {
    !is_terminal(pod) && is_drainable(pod, now)
}

/// Whether it lets its node be disrupted, leaving timed protection aside. See [`is_disruptable_now`].
pub fn is_disruptable(pod: &Pod) -> bool {
    !(is_active(pod) && has_do_not_disrupt(pod))
}

pub fn is_disruptable_now(pod: &Pod, now: Timestamp) -> bool {
    !(is_active(pod) && is_protected(pod, now))
}

/// Whether it is terminating with a grace period that outlasts its node's deadline.
pub fn is_pod_eligible_for_forced_eviction(pod: &Pod, deadline: Option<Timestamp>) -> bool {
    pod.metadata.deletion_timestamp.as_ref().zip(deadline).is_some_and(|(deletion, deadline)| deletion.0 > deadline)
}

/// The status of its `Ready` condition, if that is known.
pub fn readiness(pod: &Pod) -> Option<bool> {
    let ready = pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == "Ready")?;
    ready.status.to_ascii_lowercase().parse().ok()
}

pub(super) fn has_condition(pod: &Pod, type_: &str, reason: &str) -> bool {
    let matches = |condition: &PodCondition| condition.type_ == type_ && condition.reason.as_deref() == Some(reason);
    pod.status.iter().flat_map(|status| status.conditions.iter().flatten()).any(matches)
}

fn has_owner_of_kind(pod: &Pod, kinds: &[&str]) -> bool {
    pod.metadata.owner_references.iter().flatten().any(|owner| kinds.contains(&owner.kind.as_str()))
}

/// Controllers such as Mountpoint for S3's name the node in `matchFields`. A replica that is pinned so, or a pod with
/// data of its own, is a workload that cannot move, so it must keep its node from being removed.
fn was_made_for_its_node(pod: &Pod) -> bool {
    let Some(spec) = &pod.spec else { return false };
    let names_its_node = |term: &NodeSelectorTerm| {
        term.match_fields.iter().flatten().any(|field| {
            field.operator == "In"
                && matches!(field.values.as_deref(), Some([only]) if Some(only) == spec.node_name.as_ref())
        })
    };
    let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
    let required = affinity.and_then(|all| all.required_during_scheduling_ignored_during_execution.as_ref());
    required.is_some_and(|it| !it.node_selector_terms.is_empty() && it.node_selector_terms.iter().all(names_its_node))
        && !has_owner_of_kind(pod, &REPLICATED_KINDS)
        && spec.volumes.iter().flatten().all(|volume| volume.persistent_volume_claim.is_none())
}

fn phase(pod: &Pod) -> Option<&str> {
    pod.status.as_ref()?.phase.as_deref()
}

fn anti_affinity(pod: &Pod) -> Option<&PodAntiAffinity> {
    pod.spec.as_ref()?.affinity.as_ref()?.pod_anti_affinity.as_ref()
}

fn has_any<T>(list: &Option<Vec<T>>) -> bool {
    list.as_ref().is_some_and(|list| !list.is_empty())
}

/// Stored pods may have a `nominatedNodeName` from Joiner. It stands for no preemption, and nothing need ever clear it.
fn is_nominated_by_joiner(pod: &Pod) -> bool {
    let entries = pod.metadata.managed_fields.iter().flatten();
    let ours = entries.filter(|entry| entry.manager.as_deref() == Some(crate::api::FIELD_MANAGER));
    ours.flat_map(|entry| &entry.fields_v1).any(|all| all.0["f:status"].get("f:nominatedNodeName").is_some())
}
