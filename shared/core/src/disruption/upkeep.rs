//! Keeps a claim's conditions true, and notes when its pods last changed.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use sha2::{Digest, Sha256};

use super::fleet::Member;
use super::{Facts, Settings, backoff, drift, forget_move};
use crate::api::ConditionStatus;
use crate::api::annotations::DEPARTURE_REASON;
use crate::api::condition::{CONSOLIDATABLE, DISRUPTION_REASON, DRIFTED, INITIALIZED};
use crate::interruption::Kind;
use crate::{duration, handover};

/// Shows the pods that have come. Those that came and went between two passes are in the history.
const DIGEST: &str = "joiner/pods-digest";
/// A node is first looked at within this long of its initialisation.
const FIRST_LOOK: SignedDuration = SignedDuration::from_secs(90);

pub(super) fn update(member: &mut Member, facts: Facts, settings: &Settings, now: Timestamp) {
    if (member.is_leaving() && !member.is_reversible()) || member.stored.provider_id().is_none() {
        return;
    }
    if handover::has_foreign_hash(&member.claim, facts.snapshot) {
        handover::restamp(member.claim.to_mut(), facts.snapshot);
    }
    let drift = drift::reason(member, facts, settings, now);
    set(member, DRIFTED, drift.as_deref(), now);
    if member.is_leaving() {
        return;
    }
    unblock_deleted_pool(member);
    note_pod_changes(member, now);
    note_pod_left(member, facts);
    backoff::forget_if_lapsed(member, now);
    let is_consolidatable = consolidatable_at(member).is_some_and(|time| time <= now);
    set(member, CONSOLIDATABLE, is_consolidatable.then_some(CONSOLIDATABLE), now);
    if member.record.is_none() {
        set(member, DISRUPTION_REASON, None, now);
        // An interruption writes its reason a moment before it deletes the claim.
        if member
            .claim
            .annotation(DEPARTURE_REASON)
            .is_some_and(|it| Kind::from_reason(it).is_none() && it != crate::leaving::INSTANCE_GONE)
        {
            forget_move(member.claim.to_mut());
        }
    }
}

/// These conditions are true or absent.
fn set(member: &mut Member, condition: &str, reason: Option<&str>, now: Timestamp) {
    let present = member.claim.condition(condition);
    match reason {
        Some(reason) if !present.is_some_and(|it| it.is_true() && it.reason == reason) => {
            member.claim.to_mut().set_condition(condition, ConditionStatus::True, reason, "", now);
        }
        None if present.is_some() => member.claim.to_mut().remove_condition(condition),
        _ => {}
    }
}

pub(super) fn initialized_at(member: &Member) -> Option<Timestamp> {
    Some(member.claim.condition(INITIALIZED).filter(|it| it.is_true())?.since().unwrap_or_default())
}

pub(super) fn last_pod_change(member: &Member) -> Option<Timestamp> {
    let initialized = initialized_at(member)?;
    Some(member.claim.status.last_pod_event_time.as_ref().map_or(initialized, |time| time.0))
}

/// When `consolidateAfter` will have passed, if it ever does.
pub(super) fn consolidatable_at(member: &Member) -> Option<Timestamp> {
    Some(duration::after(last_pod_change(member)?, member.pool?.consolidate_after?))
}

fn note_pod_changes(member: &mut Member, now: Timestamp) {
    let wait = member.pool.and_then(|pool| pool.consolidate_after).filter(|_| member.node.is_some());
    let Some((wait, initialized)) = wait.zip(initialized_at(member)) else { return };
    let pods = || member.pods.iter().map(|(_, pod)| pod).filter(|pod| pod.is_reschedulable && !pod.is_terminating);
    // With no wait, all that matters is when the node fell empty. That spares a busy cluster two writes a node a look.
    let digest = if wait.is_zero() && !member.is_empty() {
        "busy".into()
    } else {
        let mut uids: Vec<_> = pods().map(|pod| &*pod.uid).collect();
        uids.sort_unstable();
        hex::encode(&Sha256::digest(uids.join(","))[..8])
    };
    let changed_at = match member.claim.annotation(DIGEST) {
        Some(known) if known == digest => return,
        Some(_) => now,
        None => {
            let known = pods().filter_map(|pod| pod.created).chain(last_pod_change(member));
            known.fold(duration::after(initialized, FIRST_LOOK), Ord::max).min(now)
        }
    };
    let claim = member.claim.to_mut();
    claim.status.last_pod_event_time = Timestamp::from_second(changed_at.as_second()).ok().map(Time);
    claim.annotate(DIGEST, digest);
}

fn note_pod_left(member: &mut Member, facts: Facts) {
    let left = facts.snapshot.history.pod_left.get(member.node_name());
    let left = left.and_then(|time| Timestamp::from_second(time.as_second()).ok());
    let is_wanted = member.pool.is_some_and(|pool| pool.waits_for_quiet());
    if is_wanted && last_pod_change(member).is_some_and(|known| left > Some(known)) {
        member.claim.to_mut().status.last_pod_event_time = left.map(Time);
    }
}

/// A pool that is deleted in the foreground would wait for its claims, and they for the pool to be applied again.
fn unblock_deleted_pool(member: &mut Member) {
    let blocks = |owner: &OwnerReference| owner.kind == "NodePool" && owner.block_owner_deletion == Some(true);
    let is_blocking = member.claim.metadata.owner_references.iter().flatten().any(blocks);
    if is_blocking && member.leaving.is_some() && member.pool.is_some_and(|pool| pool.object.is_deleting()) {
        let owners = member.claim.to_mut().metadata.owner_references.iter_mut().flatten();
        owners.filter(|owner| blocks(owner)).for_each(|owner| owner.block_owner_deletion = Some(false));
    }
}
