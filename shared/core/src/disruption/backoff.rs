//! The note on a claim that its last move failed, which keeps the move from being tried again at once.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::fleet::Member;
use super::{Blocked, Cause};
use crate::api::NodeClaim;
use crate::duration;

const ANNOTATION: &str = "joiner/move-failed";
/// The first wait, where instances were bought for nothing and where none was. Each failure doubles it.
const AFTER_A_LAUNCH: SignedDuration = SignedDuration::from_mins(5);
const AFTER_A_TAINT: SignedDuration = SignedDuration::from_secs(30);
const LONGEST: SignedDuration = SignedDuration::from_hours(1);
/// Failures this far apart are not counted together.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(6);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Backoff {
    failures: u32,
    until: Timestamp,
    /// Those of the pool and its class. An edit to either may be the cure, and ends the wait.
    generations: [Option<i64>; 2],
    cause: String,
}

fn generations(member: &Member) -> [Option<i64>; 2] {
    member
        .pool
        .map(|pool| [pool.object.metadata.generation, pool.class.and_then(|it| it.metadata.generation)])
        .unwrap_or_default()
}

fn read(member: &Member, now: Timestamp) -> Option<Backoff> {
    let backoff: Backoff = serde_json::from_str(member.claim.annotation(ANNOTATION)?).ok()?;
    (backoff.generations == generations(member) && now.duration_since(backoff.until) < FORGOTTEN_AFTER)
        .then_some(backoff)
}

pub(super) fn has_failed(member: &Member, now: Timestamp) -> bool {
    read(member, now).is_some()
}

pub(super) fn forget_if_lapsed(member: &mut Member, now: Timestamp) {
    if member.claim.annotation(ANNOTATION).is_some() && !has_failed(member, now) {
        member.claim.to_mut().remove_annotation(ANNOTATION);
    }
}

pub(super) fn obstacle(member: &Member, now: Timestamp) -> Option<Blocked> {
    let Backoff { until, cause, .. } = read(member, now).filter(|backoff| now < backoff.until)?;
    Some(Cause::Backoff.because(format!("Its last move was undone, and none is tried before {until:.0}: {cause}")))
}

pub(super) fn note_failure(
    member: &Member,
    claim: &mut NodeClaim,
    had_replacements: bool,
    cause: &str,
    now: Timestamp,
) {
    let earlier = read(member, now).map_or(0, |backoff| backoff.failures);
    let first = if had_replacements { AFTER_A_LAUNCH } else { AFTER_A_TAINT };
    let until = duration::after(now, first.saturating_mul(1 << earlier.min(16)).min(LONGEST));
    let backoff =
        Backoff { failures: earlier.saturating_add(1), until, generations: generations(member), cause: cause.into() };
    claim.annotate(ANNOTATION, serde_json::json!(backoff).to_string());
}
