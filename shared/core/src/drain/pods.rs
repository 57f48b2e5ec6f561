//! Which pods go now, and what the others wait for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube_core::Resource;

use super::replacements::Hold;
use super::{Action, Facts, Pass, Pods, Removal, some_of, volumes};
use crate::api::Notice;
use crate::api::condition::DISRUPTION_REASON;
use crate::{duration, pod};

const HELD: &str = "waiting for a replacement node";

/// In the order of eviction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Ordinary,
    Daemon,
    Critical,
    /// Critical DaemonSets and storage drivers. Without them no volume is unmounted.
    NodeService,
}

/// Returns what the drain waits for, if anything, and asks for the looks that this wait needs.
pub(super) fn remove(pass: &mut Pass, facts: &Facts) -> Option<String> {
    let Some(pods) = facts.pods else {
        pass.poll();
        return Some("its pods could not be listed".into());
    };
    let now = pass.now;
    let mut waits: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    let mut removals = Vec::new();
    let mut others = Vec::new();
    let remaining: Vec<_> = pods.readable.iter().filter(|pod| pod::is_waiting_eviction(pod, now)).collect();
    let has_clients = pods.unreadable > 0 || remaining.iter().any(|pod| group(pod) != Group::NodeService);
    let keeps_services = (has_clients && !volumes::is_too_late(pass)) || volumes::are_awaited(pass, facts);
    let is_kept = |pod: &Pod| keeps_services && group(pod) == Group::NodeService && !pod::is_terminating(pod);
    for &pod in &remaining {
        watch_clock(pass, pod);
        match pass.deadline.filter(|deadline| is_due(pod, *deadline, now) && !is_kept(pod)) {
            Some(deadline) => {
                removals.extend(deletion(pod, deadline, now));
                waits.entry("stopping").or_default().push(full_name(pod));
            }
            None => others.push(pod),
        }
    }

    // A pod that cannot be read may belong to the first group.
    let first = others.iter().map(|pod| group(pod)).chain((pods.unreadable > 0).then_some(Group::Ordinary)).min();
    others.retain(|pod| Some(group(pod)) == first);
    let mut hold = Hold::new(pass, facts);
    for pod in others {
        let cause = if pod::is_terminating(pod) {
            "stopping"
        } else if pod::is_protected(pod, now) {
            "protected by do-not-disrupt"
        } else if is_kept(pod) {
            "kept until volumes detach"
        } else if hold.keeps(pass, pod) {
            HELD
        } else if super::surge::keeps(pass, facts.surges, pod) {
            "waiting for its successor to be ready"
        } else {
            removals.push(eviction(pass, pod));
            "being evicted"
        };
        waits.entry(cause).or_default().push(full_name(pod));
    }
    if !removals.is_empty() {
        pass.act(Action::RemovePods(removals));
    }
    if pods.unreadable > 0 || waits.keys().any(|cause| *cause != HELD) {
        pass.poll();
    }

    let mut parts = vec![format!("{} pods are waiting to be evicted", remaining.len() + pods.unreadable)];
    parts.extend(waits.into_iter().map(|(cause, names)| format!("{cause}: {}", some_of(names))));
    parts.extend((pods.unreadable > 0).then(|| format!("{} cannot be read", pods.unreadable)));
    (remaining.len() + pods.unreadable > 0).then(|| parts.join("; "))
}

pub(super) fn only_node_services_remain(pods: &Pods, now: Timestamp) -> bool {
    // A pod that is being deleted ahead of a deadline does not hold up its group.
    let mut remaining = pods.readable.iter().filter(|pod| pod::is_waiting_eviction(pod, now));
    remaining.all(|pod| group(pod) == Group::NodeService || pod::is_terminating(pod))
}

/// The last moment at which the pod can still have its whole grace period.
pub(super) fn last_start(pod: &Pod, deadline: Timestamp) -> Option<Timestamp> {
    let grace = pod.spec.as_ref()?.termination_grace_period_seconds?;
    Some(deadline.saturating_sub(SignedDuration::from_secs(grace.max(0))).unwrap_or(Timestamp::MIN))
}

fn is_due(pod: &Pod, deadline: Timestamp, now: Timestamp) -> bool {
    match pod::is_terminating(pod) {
        true => pod::is_pod_eligible_for_forced_eviction(pod, Some(deadline)),
        false => last_start(pod, deadline).is_some_and(|start| now > start),
    }
}

/// Asks for a look at each moment when the pod's fate changes though the pod does not.
fn watch_clock(pass: &mut Pass, pod: &Pod) {
    let due = pass.deadline.and_then(|deadline| last_start(pod, deadline));
    for moment in [due, pod::stuck_after(pod), pod::do_not_disrupt_until(pod)].into_iter().flatten() {
        pass.look_again_at(moment);
    }
    if let Some(deleted) = deleted_at(pod) {
        pass.poll_around(deleted, SignedDuration::ZERO);
    }
}

fn deleted_at(pod: &Pod) -> Option<Timestamp> {
    let grace = pod.metadata.deletion_grace_period_seconds.unwrap_or(0).max(0);
    Some(duration::after(pod.metadata.deletion_timestamp.as_ref()?.0, SignedDuration::from_secs(-grace)))
}

/// `None` if it is stopping as fast as it can be asked to.
fn deletion(pod: &Pod, deadline: Timestamp, now: Timestamp) -> Option<Removal> {
    // The API server counts a shortened grace period from the first deletion.
    let start = deleted_at(pod).unwrap_or(now);
    // Zero would drop the pod from the API while it may still be running.
    let seconds = u32::try_from(deadline.duration_since(start).as_secs().max(1)).unwrap_or(u32::MAX);
    if pod.metadata.deletion_grace_period_seconds.is_some_and(|given| given <= seconds.into()) {
        return None;
    }
    let message = format!("Deleting the pod, whatever its budget or annotations, as its node ends at {deadline}");
    let notice = Notice::normal(pod, "Disrupted", message);
    Some(Removal { pod: pod.object_ref(&()), grace_seconds: Some(seconds), notice })
}

fn eviction(pass: &Pass, pod: &Pod) -> Removal {
    let disruption = pass.departure.claim.and_then(|claim| claim.condition(DISRUPTION_REASON));
    let reason = disruption.filter(|it| it.is_true()).map_or("Forceful Termination", |it| &it.reason);
    let notice = Notice::normal(pod, "Evicted", format!("Evicted pod: {reason}"));
    Removal { pod: pod.object_ref(&()), grace_seconds: None, notice }
}

fn group(pod: &Pod) -> Group {
    let class = pod.spec.as_ref().and_then(|spec| spec.priority_class_name.as_deref());
    let is_critical = matches!(class, Some("system-cluster-critical" | "system-node-critical"));
    match (is_critical, pod::is_owned_by_daemon_set(pod)) {
        (false, false) => Group::Ordinary,
        (false, true) if !is_storage_driver(pod) => Group::Daemon,
        (true, false) => Group::Critical,
        (_, true) => Group::NodeService,
    }
}

/// A CSI driver announces itself to the kubelet through this folder.
fn is_storage_driver(pod: &Pod) -> bool {
    let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes
        .filter_map(|it| it.host_path.as_ref())
        .any(|it| it.path.trim_end_matches('/').ends_with("/plugins_registry"))
}

fn full_name(pod: &Pod) -> String {
    let [namespace, name] = [&pod.metadata.namespace, &pod.metadata.name].map(|it| it.as_deref().unwrap_or_default());
    format!("{namespace}/{name}")
}
