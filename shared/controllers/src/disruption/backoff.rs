//! The note on a claim that its last move failed, which keeps the move from being tried again at once.

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::records::Record;
use joiner_core::records::moves::FailedMove;
use joiner_core::{duration, keys};

use super::fleet::Candidate;
use super::{Blocked, Cause};

/// The first wait after a move that launched instances in vain, and after one that launched none. Each failure doubles
/// it.
const AFTER_A_LAUNCH: SignedDuration = SignedDuration::from_mins(5);
const AFTER_A_TAINT: SignedDuration = SignedDuration::from_secs(30);
const LONGEST: SignedDuration = SignedDuration::from_hours(1);
/// Failures this far apart are not counted together.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(6);

fn generations(candidate: &Candidate) -> [Option<i64>; 2] {
    candidate
        .pool
        .map(|pool| [pool.object.metadata.generation, pool.class.and_then(|it| it.metadata.generation)])
        .unwrap_or_default()
}

fn read(candidate: &Candidate, now: Timestamp) -> Option<FailedMove> {
    let backoff = FailedMove::read(&*candidate.claim)?;
    (backoff.generations == generations(candidate) && now.duration_since(backoff.until) < FORGOTTEN_AFTER)
        .then_some(backoff)
}

pub(super) fn has_failed(candidate: &Candidate, now: Timestamp) -> bool {
    read(candidate, now).is_some()
}

pub(super) fn forget_if_lapsed(candidate: &mut Candidate, now: Timestamp) {
    if candidate.claim.annotation(keys::MOVE_FAILED).is_some() && !has_failed(candidate, now) {
        candidate.claim.to_mut().remove_annotation(keys::MOVE_FAILED);
    }
}

pub(super) fn obstacle(candidate: &Candidate, now: Timestamp) -> Option<Blocked> {
    let FailedMove { until, cause, .. } = read(candidate, now).filter(|backoff| now < backoff.until)?;
    Some(Cause::Backoff.because(format!("Its last move was undone, and none is tried before {until:.0}: {cause}")))
}

pub(super) fn note_failure(
    candidate: &Candidate,
    claim: &mut NodeClaim,
    had_replacements: bool,
    cause: &str,
    now: Timestamp,
) {
    let earlier = read(candidate, now).map_or(0, |backoff| backoff.failures);
    let first = if had_replacements { AFTER_A_LAUNCH } else { AFTER_A_TAINT };
    let until = duration::after(now, first.saturating_mul(1 << earlier.min(16)).min(LONGEST));
    let backoff = FailedMove {
        failures: earlier.saturating_add(1),
        until,
        generations: generations(candidate),
        cause: cause.into(),
    };
    backoff.write_to(claim);
}
