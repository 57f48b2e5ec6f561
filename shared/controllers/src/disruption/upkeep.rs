//! Keeps a claim's disruption conditions up to date, and notes when its pods last changed.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::ConditionStatus;
use joiner_core::api::condition::{CONSOLIDATABLE, DISRUPTION_REASON, DRIFTED, INITIALIZED};
use joiner_core::records::interruption::Kind;
use joiner_core::records::moves::forget_move;
use joiner_core::{duration, keys};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{OwnerReference, Time};
use sha2::{Digest, Sha256};

use super::fleet::Candidate;
use super::{Facts, Settings, backoff, drift, hashes};

/// Disruption first sees a node within this long of its initialisation.
const FIRST_RECONCILE: SignedDuration = SignedDuration::from_secs(90);

pub(super) fn update(candidate: &mut Candidate, facts: Facts, settings: &Settings, now: Timestamp) {
    if (candidate.is_leaving() && !candidate.is_reversible()) || candidate.stored.provider_id().is_none() {
        return;
    }
    if hashes::has_foreign_hash(&candidate.claim, facts.snapshot) {
        hashes::restamp(candidate.claim.to_mut(), facts.snapshot);
    }
    let drift = drift::reason(candidate, facts, settings, now);
    let message = drift.as_deref().map(|reason| drift::message(candidate, reason, facts));
    set(candidate, DRIFTED, drift.as_deref().zip(message.as_deref()), now);
    if candidate.is_leaving() {
        return;
    }
    unblock_deleted_pool(candidate);
    note_pod_changes(candidate, now);
    note_pod_left(candidate, facts);
    backoff::forget_if_lapsed(candidate, now);
    let is_consolidatable = consolidatable_at(candidate).is_some_and(|time| time <= now);
    set(candidate, CONSOLIDATABLE, is_consolidatable.then_some((CONSOLIDATABLE, "")), now);
    if candidate.record.is_none() && !candidate.stored.is_rebooting() {
        set(candidate, DISRUPTION_REASON, None, now);
        // An interruption writes its reason a moment before it deletes the claim.
        if candidate
            .claim
            .annotation(keys::DEPARTURE_REASON)
            .is_some_and(|it| Kind::from_reason(it).is_none() && it != joiner_core::leaving::INSTANCE_GONE)
        {
            forget_move(candidate.claim.to_mut());
        }
    }
}

/// Sets a condition's reason and message, or removes it. Disruption's conditions are never false.
fn set(candidate: &mut Candidate, condition: &str, wanted: Option<(&str, &str)>, now: Timestamp) {
    let present = candidate.claim.condition(condition);
    match wanted {
        Some((reason, message))
            if !present.is_some_and(|it| it.is_true() && it.reason == reason && it.message == message) =>
        {
            candidate.claim.to_mut().set_condition(condition, ConditionStatus::True, reason, message, now);
        }
        None if present.is_some() => candidate.claim.to_mut().remove_condition(condition),
        _ => {}
    }
}

pub(super) fn initialized_at(candidate: &Candidate) -> Option<Timestamp> {
    Some(candidate.claim.condition(INITIALIZED).filter(|it| it.is_true())?.since().unwrap_or_default())
}

pub(super) fn last_pod_change(candidate: &Candidate) -> Option<Timestamp> {
    let initialized = initialized_at(candidate)?;
    Some(candidate.claim.status.last_pod_event_time.as_ref().map_or(initialized, |time| time.0))
}

/// When `consolidateAfter` will have passed, if it ever does.
pub(super) fn consolidatable_at(candidate: &Candidate) -> Option<Timestamp> {
    Some(duration::after(last_pod_change(candidate)?, candidate.pool?.consolidate_after?))
}

fn note_pod_changes(candidate: &mut Candidate, now: Timestamp) {
    let wait = candidate.pool.and_then(|pool| pool.consolidate_after).filter(|_| candidate.node.is_some());
    let Some((wait, initialized)) = wait.zip(initialized_at(candidate)) else { return };
    let pods = || candidate.pods.iter().map(|(_, pod)| pod).filter(|pod| pod.is_reschedulable && !pod.is_terminating);
    // With `consolidateAfter` at zero, all that matters is when the node became empty. That spares a busy cluster two
    // writes for each node in each pass.
    let digest = if wait.is_zero() && !candidate.is_empty() {
        "busy".into()
    } else {
        let mut uids: Vec<_> = pods().map(|pod| &*pod.uid).collect();
        uids.sort_unstable();
        hex::encode(&Sha256::digest(uids.join(","))[..8])
    };
    let changed_at = match candidate.claim.annotation(keys::PODS_DIGEST) {
        Some(known) if known == digest => return,
        Some(_) => now,
        None => {
            let known = pods().filter_map(|pod| pod.created).chain(last_pod_change(candidate));
            known.fold(duration::after(initialized, FIRST_RECONCILE), Ord::max).min(now)
        }
    };
    let claim = candidate.claim.to_mut();
    claim.status.last_pod_event_time = Timestamp::from_second(changed_at.as_second()).ok().map(Time);
    claim.annotate(keys::PODS_DIGEST, digest);
}

fn note_pod_left(candidate: &mut Candidate, facts: Facts) {
    let left = facts.snapshot.history.pod_left.get(candidate.node_name());
    let left = left.and_then(|time| Timestamp::from_second(time.as_second()).ok());
    let is_wanted = candidate.pool.is_some_and(|pool| pool.waits_for_quiet());
    if is_wanted && last_pod_change(candidate).is_some_and(|known| left > Some(known)) {
        candidate.claim.to_mut().status.last_pod_event_time = left.map(Time);
    }
}

/// Lets a pool's foreground deletion finish. The pool would otherwise wait for its claims, while they wait for the pool
/// to be applied again.
fn unblock_deleted_pool(candidate: &mut Candidate) {
    let blocks = |owner: &OwnerReference| owner.kind == "NodePool" && owner.block_owner_deletion == Some(true);
    let is_blocking = candidate.claim.metadata.owner_references.iter().flatten().any(blocks);
    if is_blocking && candidate.leaving.is_some() && candidate.pool.is_some_and(|pool| pool.object.is_deleting()) {
        let owners = candidate.claim.to_mut().metadata.owner_references.iter_mut().flatten();
        owners.filter(|owner| blocks(owner)).for_each(|owner| owner.block_owner_deletion = Some(false));
    }
}
