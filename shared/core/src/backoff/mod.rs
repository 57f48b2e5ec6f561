//! Slows the launches of a pool whose nodes keep coming to nothing.
//!
//! Failures count for each shape of pod, in rounds: the nodes that were ordered before a failure was noted
//! share its round, however many they are. The first round is free, and each later one is followed by a longer pause.

mod fallback;
mod joining;
mod landing;
mod record;
mod shunned;

use jiff::{SignedDuration, Timestamp};

pub use self::fallback::{FallbackPlan, explain_failures, plan_with_fallback, should_replan};
pub use self::joining::review_joining;
pub(crate) use self::joining::{last_failure_to_join, pause};
pub use self::landing::review_landing;
use self::record::{Record, Streak};
pub(crate) use self::shunned::Shunned;
use crate::api::{NodePool, Notice};
use crate::duration;

/// Longer than the next round takes to fail, so that an alarm lasts from one pause to the next.
const LINGERS: SignedDuration = SignedDuration::from_mins(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Trouble {
    NodesNotJoining,
    PodsNotLanding,
}

impl Trouble {
    const ALL: [Self; 2] = [Self::NodesNotJoining, Self::PodsNotLanding];

    /// As it appears in events and metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NodesNotJoining => "NodesNotJoining",
            Self::PodsNotLanding => "PodsNotLanding",
        }
    }

    /// Where the pool keeps its record. Removing it ends the pause.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::NodesNotJoining => "joiner/nodes-not-joining",
            Self::PodsNotLanding => "joiner/pods-not-landing",
        }
    }

    fn refusal(self, streak: &Streak) -> String {
        match self {
            Self::NodesNotJoining => format!("its nodes keep failing to join, so {}", streak.explanation()),
            Self::PodsNotLanding => format!("its nodes keep proving unfit for such pods, so {}", streak.explanation()),
        }
    }

    /// Nodes that fail to register are ended, and the cause often passes. Unfit ones may stay, and add to the bill.
    fn longest_pause(self) -> SignedDuration {
        match self {
            Self::NodesNotJoining => SignedDuration::from_mins(30),
            Self::PodsNotLanding => SignedDuration::from_hours(6),
        }
    }
}

/// What has slowed the pool's launches lately, each with its explanation.
pub fn troubles(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = (Trouble, String)> {
    Trouble::ALL.into_iter().filter_map(move |trouble| {
        let record = Record::of(pool, trouble);
        let worst = record.streaks.values().filter(|streak| streak.has_paused()).max_by_key(|streak| streak.until)?;
        (now < duration::after(worst.until, LINGERS)).then(|| (trouble, worst.explanation()))
    })
}

pub fn notices(pool: &NodePool, now: Timestamp) -> impl Iterator<Item = Notice> {
    troubles(pool, now).map(|(trouble, message)| Notice::warning(pool, trouble.as_str(), message))
}

#[cfg(test)]
mod tests;
