//! Slows the launches of a pool whose nodes keep failing to join, or go unused.
//!
//! Failures count for each shape of pod, in rounds: all the nodes that were ordered before a failure was noted share
//! its round. The first round is free, and each later round is followed by a longer pause.

mod fallback;
mod joining;
mod landing;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{Event, NodePool};
use joiner_core::duration;
use joiner_core::records::pool_backoff::{PoolBackoff, Trouble};

pub(crate) use self::fallback::{FallbackPlan, explain_failures, plan_with_fallback, should_replan};
pub(crate) use self::joining::last_failure_to_join;
pub(crate) use self::joining::review_joining;
pub(crate) use self::landing::review_landing;

/// How long a backoff is still reported after its pause. This outlasts the next round of failures, so that an alarm
/// does not clear between pauses.
const LINGERS: SignedDuration = SignedDuration::from_mins(20);

/// What has slowed the pool's launches lately, each with its explanation.
pub fn troubles(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = (Trouble, String)> {
    Trouble::ALL.into_iter().filter_map(move |trouble| {
        let record = PoolBackoff::of(pool, trouble);
        let worst = record.streaks.values().filter(|streak| streak.has_paused()).max_by_key(|streak| streak.until)?;
        (now < duration::after(worst.until, LINGERS)).then(|| (trouble, worst.explanation()))
    })
}

pub fn events(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = Event> {
    troubles(pool, now).map(|(trouble, message)| Event::warning(pool, trouble.as_str(), message))
}

#[cfg(test)]
mod tests;
