//! Which pods go now, and what the others wait for.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::Event;
use joiner_core::api::condition::DISRUPTION_REASON;
use joiner_core::journal::{Kind, Why};
use joiner_core::reason::Reason;
use joiner_core::snapshot::PodReader;
use joiner_core::{duration, pod};
use k8s_openapi::api::core::v1::Pod;
use kube_core::Resource;

use super::eviction::Evictions;
use super::{Facts, Pass, Pods, is_ready, some_of, volumes};
use crate::effect::{Removal, Write};
use crate::gate::{Blocked, Cause, Permit};

/// The provisioner and lifecycle send a wake-up when a wait for room may be over, so polling only makes up for a lost
/// wake-up.
const POLL_FOR_ROOM: SignedDuration = SignedDuration::from_secs(5);

/// The groups of pods, in the order of eviction.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Ordinary,
    Daemon,
    Critical,
    /// Critical DaemonSets and storage drivers. Without them no volume is unmounted.
    NodeService,
}

/// Removes the pods that may go now. Returns what the drain still waits for, if anything, and schedules the next pass.
pub(super) fn remove(pass: &mut Pass, facts: &Facts, was_closed: bool) -> Option<String> {
    let Some(pods) = facts.pods else {
        pass.poll();
        return Some("its pods could not be listed".into());
    };
    let now = pass.now;
    let mut waits: BTreeMap<String, Vec<String>> = BTreeMap::new();
    let (mut removals, mut blocked_pods) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    let why = pass.departure.why();
    let mut remaining: Vec<_> = pods.readable.iter().filter(|pod| pod::is_waiting_eviction(pod, now)).collect();
    // The first of several equal pods is counted as the one without room, and none is planned for a protected pod.
    remaining.sort_by_key(|pod| !pod::is_protected(pod, now));
    let has_clients = pods.unreadable > 0 || remaining.iter().any(|pod| group(pod) != Group::NodeService);
    let keeps_services = (has_clients && !volumes::is_too_late(pass)) || volumes::are_awaited(pass, facts);
    let is_kept = |pod: &Pod| keeps_services && group(pod) == Group::NodeService && !pod::is_terminating(pod);
    let mut evictions = Evictions::new(pass, facts);
    let (node_deadline, grace_period) = (pass.deadline, evictions.grace_period(pass));
    let deadline_of = |pod: &Pod| {
        let own = grace_period.map(|period| match pod::deleted_at(pod) {
            Some(deleted) => duration::after(deleted, period),
            None => duration::after(now, period.min(SignedDuration::from_secs(pod::grace_seconds(pod).into()))),
        });
        node_deadline.max(own)
    };
    // Pods that wait for room past the deadline still need their node's daemons.
    let keeps_daemons = grace_period.is_some() && remaining.iter().any(|pod| pod::is_reschedulable(pod));
    let is_late = |pod: &Pod| {
        node_deadline.is_some_and(|deadline| is_due(pod, deadline, now))
            && !is_kept(pod)
            && !(keeps_daemons && pod::belongs_to_its_node(pod))
    };
    // A pod that cannot be read may belong to the first group.
    let groups = remaining.iter().filter(|pod| keeps_daemons || !is_late(pod)).map(|pod| group(pod));
    let first = groups.chain((pods.unreadable > 0).then_some(Group::Ordinary)).min();
    // No pod on a dead node stops, so evicting group by group would only add up the waits.
    let reason = pass.departure.claim.and_then(|claim| claim.condition(DISRUPTION_REASON));
    let is_dead = reason.is_some_and(|it| it.reason == Reason::Unhealthy.as_str())
        && !pass.departure.nodes.iter().any(|node| is_ready(node));
    let mut waits_only_for_room = pods.unreadable == 0;
    for &pod in &remaining {
        watch_clock(pass, pod);
        if !is_late(pod) && !is_dead && Some(group(pod)) != first {
            continue;
        }
        let verdict = evictions.check(pass, pod);
        waits_only_for_room &= verdict.as_ref().is_err_and(|blocked| blocked.cause == Cause::NoRoom);
        // Without its taint the node receives the evicted pods' successors, which would be evicted over and over.
        let came_back = !was_closed && pod.metadata.creation_timestamp.as_ref().map(|it| it.0) > pass.departure.began();
        let refusing = || refusing_budgets(facts, pod);
        let mut note_blocked = |cause: Cause, wait: String| {
            blocked_pods.entry((format!("{cause:?}"), wait.clone())).or_default().push(pod);
            wait
        };
        let wait = match verdict {
            Ok(permit) if is_late(pod) => {
                removals.extend(deadline_of(pod).and_then(|deadline| deletion(pod, deadline, now, permit, &why)));
                "stopping".into()
            }
            _ if pod::is_terminating(pod) => "stopping".into(),
            Err(Blocked { cause: cause @ Cause::PodDisruptionBudget, message, .. }) => match refusing() {
                Some(wait) => note_blocked(cause, wait),
                None => message,
            },
            Err(Blocked { cause: cause @ (Cause::Protected | Cause::NoOwner | Cause::Paused), message, .. }) => {
                note_blocked(cause, message)
            }
            Err(blocked) => blocked.message,
            Ok(_) if is_kept(pod) && !is_dead => "kept until volumes detach".into(),
            Ok(_) if came_back => "waiting for the node's taint".into(),
            Ok(permit) if permit.overrides_budget() => {
                let message = format!("Deleting the pod, whatever its budget or annotations, because {}", why.message);
                let grace_seconds = Some(pod::grace_seconds(pod).max(1));
                removals.push(removal(pod, grace_seconds, Event::normal(pod, "Disrupted", message), permit));
                "stopping".into()
            }
            Ok(_) if super::surge::keeps(pass, facts.surges, pod) => "waiting for its successor to be ready".into(),
            Ok(permit) => {
                let message = format!("Evicted pod: {} ({})", why.reason, why.message);
                let wait = refusing();
                let if_refused = wait.as_ref().map(|wait| Why::new(format!("{:?}", Cause::PodDisruptionBudget), wait));
                removals
                    .push(Removal { if_refused, ..removal(pod, None, Event::normal(pod, "Evicted", message), permit) });
                wait.unwrap_or_else(|| "being evicted".into())
            }
        };
        waits.entry(wait).or_default().push(full_name(pod));
    }
    for ((cause, wait), pods) in blocked_pods {
        let entry = pass.entry(Kind::Blocked).because(Why::new(cause, wait)).with_pods(pods);
        pass.job.on_success.journal.push(entry);
    }
    if !removals.is_empty() {
        // The deletions come first, since their time is running out.
        removals.sort_by_key(|removal| removal.grace_seconds.is_none());
        let nodes = pass.departure.nodes.iter().map(|node| node.object_ref(&()));
        // Each pod has a time limit of its own.
        let remove = pass.effect("evict pods", Write::RemovePods { removals, entry: pass.entry(Kind::Evicted).into() });
        pass.job.effects.push(remove.or_warn(nodes, "FailedDraining", "Failed to drain node, "));
    }
    if !waits_only_for_room {
        pass.poll();
    } else if !waits.is_empty() {
        pass.poll_around(pass.departure.began().unwrap_or(now), POLL_FOR_ROOM);
    }

    let mut parts = vec![format!("{} pods are waiting to be evicted", remaining.len() + pods.unreadable)];
    parts.extend(waits.into_iter().map(|(cause, names)| format!("{cause}: {}", some_of(names))));
    parts.extend((pods.unreadable > 0).then(|| format!("{} cannot be read", pods.unreadable)));
    (remaining.len() + pods.unreadable > 0).then(|| parts.join("; "))
}

pub(super) fn only_node_services_remain(pods: &Pods, now: Timestamp) -> bool {
    // A pod that is being deleted ahead of a deadline does not block its group.
    let mut remaining = pods.readable.iter().filter(|pod| pod::is_waiting_eviction(pod, now));
    remaining.all(|pod| group(pod) == Group::NodeService || pod::is_terminating(pod))
}

/// The last moment at which the pod can still have its whole grace period.
pub(super) fn last_start(pod: &Pod, deadline: Timestamp) -> Option<Timestamp> {
    let grace = pod.spec.as_ref()?.termination_grace_period_seconds?;
    Some(deadline.saturating_sub(SignedDuration::from_secs(grace.max(0))).unwrap_or(Timestamp::MIN))
}

pub(super) fn is_due(pod: &Pod, deadline: Timestamp, now: Timestamp) -> bool {
    match pod::is_terminating(pod) {
        true => pod::is_pod_eligible_for_forced_eviction(pod, Some(deadline)),
        false => last_start(pod, deadline).is_some_and(|start| now > start),
    }
}

/// Schedules a pass for each moment at which time alone changes what may happen to the pod.
fn watch_clock(pass: &mut Pass, pod: &Pod) {
    let due = pass.deadline.and_then(|deadline| last_start(pod, deadline));
    for moment in [due, pod::stuck_after(pod), pod::do_not_disrupt_until(pod)].into_iter().flatten() {
        pass.requeue_at(moment);
    }
    if let Some(deleted) = pod::deleted_at(pod) {
        pass.poll_around(deleted, SignedDuration::ZERO);
    }
}

/// `None` if the pod is already stopping as fast as it can be asked to.
fn deletion(pod: &Pod, deadline: Timestamp, now: Timestamp, permit: Permit, why: &Why) -> Option<Removal> {
    // The API server counts a shortened grace period from the first deletion.
    let start = pod::deleted_at(pod).unwrap_or(now);
    // Zero would drop the pod from the API while it may still be running.
    let seconds = u32::try_from(deadline.duration_since(start).as_secs().max(1)).unwrap_or(u32::MAX);
    if pod.metadata.deletion_grace_period_seconds.is_some_and(|given| given <= seconds.into()) {
        return None;
    }
    let message = format!(
        "Deleting the pod, whatever its budget or annotations, as its node ends at {deadline}: {}",
        why.message
    );
    Some(removal(pod, Some(seconds), Event::normal(pod, "Disrupted", message), permit))
}

fn removal(pod: &Pod, grace_seconds: Option<u32>, event: Event, permit: Permit) -> Removal {
    Removal { pod: pod.object_ref(&()), grace_seconds, record: pod.into(), if_refused: None, event, permit }
}

/// Names the PodDisruptionBudgets that would refuse the pod's eviction now.
fn refusing_budgets(facts: &Facts, pod: &Pod) -> Option<String> {
    let (budgets, pod) = (facts.budgets?, PodReader::default().read(pod).ok()?);
    let names = Vec::from_iter(budgets.refusing(&pod).into_iter().map(|name| format!("{}/{name}", pod.namespace)));
    match &names[..] {
        [] => None,
        [only] => Some(format!("blocked by PodDisruptionBudget {only}, which allows no disruption now")),
        _ => Some(format!("blocked by the overlapping PodDisruptionBudgets {}", names.join(" and "))),
    }
}

fn group(pod: &Pod) -> Group {
    let class = pod.spec.as_ref().and_then(|spec| spec.priority_class_name.as_deref());
    let is_critical = matches!(class, Some("system-cluster-critical" | "system-node-critical"));
    match (is_critical, pod::belongs_to_its_node(pod)) {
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

pub(super) fn full_name(pod: &Pod) -> String {
    let [namespace, name] = [&pod.metadata.namespace, &pod.metadata.name].map(|it| it.as_deref().unwrap_or_default());
    format!("{namespace}/{name}")
}
