//! The end of a pass: the conditions, events and counts that say what stays, and what is to be remembered.

use std::borrow::Cow;
use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::fleet::Member;
use super::pass::{Pass, must_go};
use super::record::{self, Deferred, Record};
use super::{Blocked, Cause, Decision, Reason, drift};
use crate::api::annotations::{DO_NOT_DISRUPT, DO_NOT_REPAIR};
use crate::api::condition::DRAINED;
use crate::api::{ConditionStatus, NodeClaim, Notice, NoticeType};
use crate::gate::budget::{self, Limits};
use crate::snapshot::{History, NodeRecord};
use crate::{garbage, handover, labels, pod};

/// True of a claim whose node must go and cannot. Its reason is the [`Cause`].
pub const REMOVAL_BLOCKED: &str = "RemovalBlocked";
/// Enough for the provisioner to have made its claims.
const AFTER_PROVISIONING: SignedDuration = SignedDuration::from_secs(10);
const SOON: SignedDuration = SignedDuration::from_secs(5);

/// How long a wait may last before it raises the alarm: under the breaker, in general, and for a node's turn. A
/// budget's window may well be closed for a weekend.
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

pub(super) fn finish(mut pass: Pass) -> Decision {
    let (snapshot, now) = (pass.facts.snapshot, pass.now);
    if pass.decision.stays.values().any(|blocked| blocked.cause == Cause::PendingPods) {
        pass.look_again_in(AFTER_PROVISIONING);
    }
    if let Some(latest) = pass.decision.history.evicted.values().map(|it| it.at).max() {
        pass.poll_since(latest, SOON);
    }
    // Their parents are stamped once the claims' new hashes are stored.
    let is_restamped =
        |it: &Member| matches!(it.claim, Cow::Owned(_)) && handover::has_foreign_hash(it.stored, snapshot);
    if pass.members.iter().any(is_restamped) {
        pass.look_again_in(SOON);
    }
    pass.decision.stamps = handover::stamps(snapshot);
    for pool in pass.pools.values() {
        let fault = Limits::of(pool.object, 0, now).err();
        let fault = fault
            .map(|it| Notice::warning(pool.object, "InvalidBudget", format!("No node is disrupted by choice: {it}")));
        let paused = snapshot.controls.pauses(Some(pool.object));
        let paused = paused.then(|| {
            Notice::normal(pool.object, "DisruptionPaused", "No pod is evicted by choice until `joiner resume`")
        });
        pass.decision.reminders.extend(pool.warnings.iter().cloned().chain(fault).chain(paused));
    }
    pass.members.iter().for_each(|member| report_on(&mut pass, member));
    let mut history = std::mem::take(&mut pass.decision.history);
    remember(&pass, &mut history);
    Decision { history, ..pass.decision }
}

fn report_on(pass: &mut Pass, member: &Member) {
    let drift = drift::known_reason(&member.claim).filter(|_| drift::known_reason(member.stored).is_none());
    pass.decision.new_drifts.extend(drift.map(|reason| (member.name().into(), reason.into())));
    pass.decision.reminders.extend(invalid_annotations(member));
    if pass.is_taken(member) {
        pass.decision.stays.remove(member.node_name());
        return;
    }
    let (now, deferred, decision) = (pass.now, pass.deferred.remove(member.name()), &mut pass.decision);
    let blocked = decision.stays.get(member.node_name());
    let mut claim = Cow::Borrowed(&*member.claim);
    if let Some(leaving) = member.leaving.filter(|_| deferred.is_some() && deferred != Deferred::of(member.stored)) {
        let record = member.record.clone().filter(|it| it.version == record::VERSION);
        Record { deferred, ..record.unwrap_or_else(|| Record::for_drain(member.stored, leaving.reason)) }
            .write_to(claim.to_mut());
    }
    // It outlasts a move that fails, so that a node whose moves keep failing raises the alarm too.
    if member.record.is_none() {
        set_blocked(&mut claim, blocked.filter(|it| must_go(it) && it.cause != Cause::Leaving), now);
    }
    let is_draining = member.is_leaving() && !claim.is_true(DRAINED);
    let drain = claim.leaving_since().filter(|since| is_draining && now.duration_since(*since) > PATIENCE[1]);
    let wait = claim.condition(REMOVAL_BLOCKED);
    let is_overdue =
        wait.is_some_and(|it| it.since().is_some_and(|since| now.duration_since(since) > patience(&it.reason)));
    decision.blocked += usize::from(wait.is_some() || drain.is_some());
    decision.blocked_too_long += usize::from(is_overdue || drain.is_some());
    if matches!(claim, Cow::Owned(_)) || matches!(member.claim, Cow::Owned(_)) {
        decision.upkeep.push(member.update(|after| *after = claim.into_owned()));
    }
    let Some((node, blocked)) = member.node.zip(blocked) else { return };
    let type_ = if blocked.cause == Cause::Breaker || is_overdue { NoticeType::Warning } else { NoticeType::Normal };
    decision
        .reminders
        .extend(event(blocked).map(|it| Notice::new(node.reference(), type_, it, blocked.message.clone())));
}

fn set_blocked(claim: &mut Cow<NodeClaim>, blocked: Option<&Blocked>, now: Timestamp) {
    let wanted = blocked.map(|it| (name(it.cause), it.message.as_str()));
    let present = claim.condition(REMOVAL_BLOCKED).map(|it| (it.reason.clone(), it.message.as_str()));
    if wanted == present {
        return;
    }
    // The time counts from when the wait became one of its kind.
    if wanted.as_ref().map(|it| patience(&it.0)) != present.map(|it| patience(&it.0)) {
        claim.to_mut().remove_condition(REMOVAL_BLOCKED);
    }
    if let Some((cause, message)) = wanted {
        claim.to_mut().set_condition(REMOVAL_BLOCKED, ConditionStatus::True, &cause, message, now);
    }
}

/// The reason of Karpenter's event for it. A cause that passes, or that all nodes share, has one only if the node must go.
fn event(blocked: &Blocked) -> Option<&'static str> {
    use Cause::*;
    match blocked.cause {
        Breaker if blocked.reason == Some(Reason::Unhealthy) => Some("NodeRepairBlocked"),
        Policy | NoSaving | NoPrices => Some("Unconsolidatable"),
        Protected | PodDisruptionBudget | NoOwner | LastReplica | Recovering | Unreadable | NodePool | NoRoom => {
            Some("DisruptionBlocked")
        }
        Breaker | ZonalShift | Paused | CrdDeleted | Budget | Backoff if must_go(blocked) => Some("DisruptionBlocked"),
        _ => None,
    }
}

fn invalid_annotations(member: &Member) -> Vec<Notice> {
    let warn = |object, message| Notice::new(object, NoticeType::Warning, "InvalidDoNotDisruptAnnotation", message);
    let on_pods = member.pods.iter().filter_map(|(_, pod)| Some((pod.invalid_protection.as_deref()?, pod)));
    let on_node = [DO_NOT_DISRUPT, DO_NOT_REPAIR].into_iter().filter_map(|key| {
        let node = member.node?;
        Some(warn(node.reference(), pod::invalid_protection(key, node.annotations.get(key).map(String::as_str))?))
    });
    on_pods.map(|(message, pod)| warn(pod.reference(), message.into())).chain(on_node).collect()
}

fn remember(pass: &Pass, history: &mut History) {
    let in_use: HashSet<_> = pass.members.iter().filter_map(|member| member.stored.pool_name()).collect();
    history.budgets.retain(|name, _| in_use.contains(name.as_str()));
    history.budgets.extend(pass.pools.iter().map(|(name, pool)| ((*name).to_owned(), budget::sizes(pool.object))));
    // Once a claim has the time, it need not be kept here.
    let is_news = |member: &&Member| {
        let left = history.pod_left.get(member.node_name());
        let known = member.stored.status.last_pod_event_time.as_ref().map(|time| time.0.as_second());
        left.map(|time| time.as_second()) > known && member.pool.is_some_and(|pool| pool.waits_for_quiet())
    };
    let news: HashSet<_> = pass.members.iter().filter(is_news).map(Member::node_name).collect();
    history.pod_left.retain(|node, _| news.contains(node.as_str()));
}

/// What becomes of a node of Joiner's that has no claim.
pub fn unclaimed(node: &NodeRecord) -> Option<Blocked> {
    let blocked = match node.is_held_by_breaker() {
        true => Cause::Breaker.because(garbage::held_message("It lost its NodeClaim together with other nodes")),
        false => {
            Cause::Starting.because("It has no NodeClaim. Unless that is restored, garbage collection replaces it")
        }
    };
    let is_noted = node.is_noted_as_unclaimed() && node.labels.contains_key(labels::NODE_CLASS);
    is_noted.then_some(Blocked { reason: Some(Reason::NoClaim), ..blocked })
}
