//! The end of a pass: the conditions, events and counts that say which nodes are blocked, and the history to store.

use std::borrow::Cow;
use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::annotations::{DO_NOT_DISRUPT, DO_NOT_REPAIR};
use joiner_core::api::condition::DRAINED;
use joiner_core::api::{ClassKind, ConditionStatus, Event, EventType, NodeClaim};
use joiner_core::journal::{Entry, Kind, Why};
use joiner_core::pod;
use joiner_core::records::Record;
use joiner_core::records::moves::{Deferred, MoveRecord};
use joiner_core::snapshot::{History, NodeRecord};
use serde_json::json;

use super::fleet::Candidate;
use super::pass::{Pass, must_go};
use super::{Assessment, Blocked, Cause, Reason, drift, due, hashes, overview};
use crate::effect::{Effect, Job};
use crate::garbage;
use crate::gate::budget::{self, Limits};

/// The condition on a claim whose node must go and cannot. Its reason is the [`Cause`].
pub const REMOVAL_BLOCKED: &str = "RemovalBlocked";
/// Long enough for the provisioner to have made its claims.
const AFTER_PROVISIONING: SignedDuration = SignedDuration::from_secs(10);
const SOON: SignedDuration = SignedDuration::from_secs(5);

/// How long a node may be blocked before it raises the alarm: by the breaker, in general, and while it waits for a
/// budget or for other work. A budget's window may well be closed for a weekend.
const PATIENCE: [SignedDuration; 3] =
    [SignedDuration::from_mins(5), SignedDuration::from_hours(1), SignedDuration::from_hours(72)];

fn patience(cause: &str) -> SignedDuration {
    use Cause::{Budget, Nominated, PendingPods, Untried, WorkloadMoving};
    let is_among = |causes: &[Cause]| causes.iter().any(|each| name(*each) == cause);
    match () {
        () if is_among(&[Cause::Breaker]) => PATIENCE[0],
        () if is_among(&[Budget, Nominated, PendingPods, Untried, WorkloadMoving]) => PATIENCE[2],
        () => PATIENCE[1],
    }
}

fn name(cause: Cause) -> String {
    format!("{cause:?}")
}

pub(super) fn finish(pass: &mut Pass) -> Assessment {
    let (snapshot, now) = (pass.facts.snapshot, pass.now);
    if pass.assessment.blocked.values().any(|blocked| blocked.cause == Cause::PendingPods) {
        pass.requeue_after(AFTER_PROVISIONING);
    }
    if let Some(latest) = pass.assessment.history.evicted.values().map(|it| it.at).max() {
        pass.poll_since(latest, SOON);
    }
    // Pools and classes are stamped only once their claims' new hashes are stored.
    let is_restamped =
        |it: &Candidate| matches!(it.claim, Cow::Owned(_)) && hashes::has_foreign_hash(it.stored, snapshot);
    if pass.candidates.iter().any(is_restamped) {
        pass.requeue_after(SOON);
    }
    for pool in pass.pools.values() {
        let fault = Limits::of(pool.object, 0, now).err();
        let fault = fault
            .map(|it| Event::warning(pool.object, "InvalidBudget", format!("No node is disrupted by choice: {it}")));
        let paused = snapshot.controls.pauses(Some(pool.object));
        let paused = paused.then(|| {
            Event::normal(pool.object, "DisruptionPaused", "No pod is evicted by choice until `joiner resume`")
        });
        pass.assessment.reminders.extend(pool.warnings.iter().cloned().chain(fault).chain(paused));
    }
    pass.candidates.iter().for_each(|candidate| report_on(pass, candidate));
    let stamp = |it: hashes::Stamp| {
        Job::new(json!({"object": it.object}), [Effect::new("store the hash", "its spec has changed", it.write)])
            .routine()
    };
    pass.assessment.upkeep.extend(hashes::stamps(snapshot).into_iter().map(stamp));
    let mut history = std::mem::take(&mut pass.assessment.history);
    remember(pass, &mut history);
    Assessment { history, overview: overview::of(pass), ..std::mem::take(&mut pass.assessment) }
}

fn report_on(pass: &mut Pass, candidate: &Candidate) {
    let drift = drift::known_reason(&candidate.claim).filter(|_| drift::known_reason(candidate.stored).is_none());
    pass.assessment.new_drifts.extend(drift.map(|reason| (candidate.name().into(), reason.into())));
    pass.assessment.reminders.extend(invalid_annotations(candidate));
    if pass.is_taken(candidate) {
        pass.assessment.blocked.remove(candidate.node_name());
        return;
    }
    let (now, deferred, assessment) = (pass.now, pass.deferred.remove(candidate.name()), &mut pass.assessment);
    let blocked = assessment.blocked.get(candidate.node_name());
    let mut claim = Cow::Borrowed(&*candidate.claim);
    if let Some(leaving) =
        candidate.leaving.filter(|_| deferred.is_some() && deferred != Deferred::of(candidate.stored))
    {
        let record = MoveRecord::read(candidate.stored);
        MoveRecord { deferred, ..record.unwrap_or_else(|| MoveRecord::for_drain(candidate.stored, leaving.reason)) }
            .write_to(claim.to_mut());
    }
    // The condition outlasts a failed move, so that a node whose moves keep failing raises the alarm too.
    if candidate.record.is_none() {
        set_blocked(&mut claim, blocked.filter(|it| must_go(it) && it.cause != Cause::Leaving), now);
    }
    let is_draining = candidate.is_leaving() && !claim.is_true(DRAINED);
    let drain = claim.leaving_since().filter(|since| is_draining && now.duration_since(*since) > PATIENCE[1]);
    let wait = claim.condition(REMOVAL_BLOCKED);
    let is_overdue =
        wait.is_some_and(|it| it.since().is_some_and(|since| now.duration_since(since) > patience(&it.reason)));
    assessment.stuck += usize::from(wait.is_some() || drain.is_some());
    assessment.stuck_too_long += usize::from(is_overdue || drain.is_some());
    if matches!(claim, Cow::Owned(_)) || matches!(candidate.claim, Cow::Owned(_)) {
        let mut journal = Vec::from_iter(drift.map(|_| (Kind::Drifted, due::why(candidate, Reason::Drifted, now))));
        let newly_blocked =
            wait.filter(|it| candidate.stored.condition(REMOVAL_BLOCKED).is_none_or(|known| known.reason != it.reason));
        let lasting = blocked.filter(|it| newly_blocked.is_some() && event(it).is_some());
        journal.extend(lasting.and_then(|it| Some((Kind::Blocked, why_kept(candidate, it, now)?))));
        let effects = candidate.update("its conditions or records have changed", |after| *after = claim.into_owned());
        let job = Job::new(json!({"nodeclaim": candidate.name(), "reason": drift}), effects);
        let entries = journal.into_iter().map(|(kind, why)| Entry::new(kind, candidate.stored).because(why));
        let job = job.then(|reports| reports.journal.extend(entries));
        assessment.upkeep.push(if drift.is_some() { job.called("mark nodeclaim as drifted") } else { job.routine() });
    }
    let Some((node, blocked)) = candidate.node.zip(blocked) else { return };
    let type_ = if blocked.cause == Cause::Breaker || is_overdue { EventType::Warning } else { EventType::Normal };
    assessment
        .reminders
        .extend(event(blocked).map(|it| Event::new(node.reference(), type_, it, blocked.message.clone())));
}

/// The journal says why the node is due in its own words.
fn why_kept(candidate: &Candidate, blocked: &Blocked, now: Timestamp) -> Option<Why> {
    let reason = blocked.reason?;
    let why_due = due::why_due(candidate, reason).unwrap_or_default();
    let cause = blocked.message.strip_prefix(&format!("{why_due}. ")).unwrap_or(&blocked.message);
    let due = due::why(candidate, reason, now).message;
    Some(Why::new(name(blocked.cause), format!("{cause}. It must go because {due}")))
}

fn set_blocked(claim: &mut Cow<NodeClaim>, blocked: Option<&Blocked>, now: Timestamp) {
    let wanted = blocked.map(|it| (name(it.cause), it.message.as_str()));
    let present = claim.condition(REMOVAL_BLOCKED).map(|it| (it.reason.clone(), it.message.as_str()));
    if wanted == present {
        return;
    }
    // Restart the condition's clock when the new cause has a different limit.
    if wanted.as_ref().map(|it| patience(&it.0)) != present.map(|it| patience(&it.0)) {
        claim.to_mut().remove_condition(REMOVAL_BLOCKED);
    }
    if let Some((cause, message)) = wanted {
        claim.to_mut().set_condition(REMOVAL_BLOCKED, ConditionStatus::True, &cause, message, now);
    }
}

/// The reason of Karpenter's event for this cause. A cause that is temporary, or that all nodes share, gets an event
/// only if the node must go.
fn event(blocked: &Blocked) -> Option<&'static str> {
    use Cause::*;
    match blocked.cause {
        Breaker if blocked.reason == Some(Reason::Unhealthy) => Some("NodeRepairBlocked"),
        Policy | NoSaving | CapacityBuffer | ReplicaSpread | NoPrices => Some("Unconsolidatable"),
        Protected | PodDisruptionBudget | NoOwner | LastReplica | Recovering | Unreadable | NodePool | NoRoom => {
            Some("DisruptionBlocked")
        }
        Breaker | ZonalShift | Paused | CrdDeleted | Budget | Backoff if must_go(blocked) => Some("DisruptionBlocked"),
        _ => None,
    }
}

fn invalid_annotations(candidate: &Candidate) -> Vec<Event> {
    let warn = |object, message| Event::new(object, EventType::Warning, "InvalidDoNotDisruptAnnotation", message);
    let on_pods = candidate.pods.iter().filter_map(|(_, pod)| Some((pod.invalid_protection.as_deref()?, pod)));
    let on_node = [DO_NOT_DISRUPT, DO_NOT_REPAIR].into_iter().filter_map(|key| {
        let node = candidate.node?;
        Some(warn(node.reference(), pod::invalid_protection(key, node.annotations.get(key).map(String::as_str))?))
    });
    on_pods.map(|(message, pod)| warn(pod.reference(), message.into())).chain(on_node).collect()
}

fn remember(pass: &Pass, history: &mut History) {
    let in_use: HashSet<_> = pass.candidates.iter().filter_map(|candidate| candidate.stored.pool_name()).collect();
    history.budgets.retain(|name, _| in_use.contains(name.as_str()));
    history.budgets.extend(pass.pools.iter().map(|(name, pool)| ((*name).to_owned(), budget::sizes(pool.object))));
    // A time that is stored on the claim need not be kept in the history too.
    let is_news = |candidate: &&Candidate| {
        let left = history.pod_left.get(candidate.node_name());
        let known = candidate.stored.status.last_pod_event_time.as_ref().map(|time| time.0.as_second());
        left.map(|time| time.as_second()) > known && candidate.pool.is_some_and(|pool| pool.waits_for_quiet())
    };
    let news: HashSet<_> = pass.candidates.iter().filter(is_news).map(Candidate::node_name).collect();
    history.pod_left.retain(|node, _| news.contains(node.as_str()));
}

/// What becomes of a node of Joiner's that has no claim.
pub fn unclaimed(node: &NodeRecord) -> Option<Blocked> {
    let blocked = match garbage::is_quarantined_unreleased(node) {
        true => Cause::Breaker.because(garbage::quarantine_message("It lost its NodeClaim together with other nodes")),
        false => {
            Cause::Starting.because("It has no NodeClaim. Unless that is restored, garbage collection replaces it")
        }
    };
    let is_noted = garbage::is_noted_as_unclaimed(node) && node.labels.contains_key(ClassKind::served().key);
    is_noted.then_some(Blocked { reason: Some(Reason::NoClaim), ..blocked })
}
