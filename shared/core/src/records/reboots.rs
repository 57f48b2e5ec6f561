//! The repair of a node by a reboot. Its state is in Karpenter's condition, so either can finish the other's.

use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use crate::api::NodeClaim;
use crate::api::condition::REBOOTING;
use crate::{duration, keys};

/// The reasons of the condition. The first two are true, and the others false.
pub const REQUESTED: &str = "RebootRequested";
pub const ISSUED: &str = "RebootIssued";
pub const SUCCEEDED: &str = "RebootSucceeded";
pub const FAILED: &str = "RebootFailed";

/// A fault that outlasts this many reboots within the window gets a new node.
const MAX_REBOOTS: usize = 2;
const WINDOW: SignedDuration = SignedDuration::from_hours(24);
/// The time that the node's agent needs after a boot to withdraw its report.
const SETTLING: SignedDuration = SignedDuration::from_mins(2);

impl NodeClaim {
    pub fn is_rebooting(&self) -> bool {
        self.is_true(REBOOTING) && !self.is_deleting()
    }
}

fn recent(claim: &NodeClaim, now: Timestamp) -> impl Iterator<Item = Timestamp> {
    let times = claim.annotation(keys::REBOOTS).unwrap_or_default().split(',').filter_map(|time| time.parse().ok());
    times.filter(move |time| now.duration_since(*time) < WINDOW)
}

/// Counts the reboot that was requested at that time, once.
pub fn note(claim: &mut NodeClaim, requested: Timestamp) {
    let times = recent(claim, requested).chain([requested]).dedup().map(|time| format!("{time:.0}")).join(",");
    claim.annotate(keys::REBOOTS, times);
}

/// Whether another reboot is worth a try.
pub fn may_help(claim: &NodeClaim, now: Timestamp) -> bool {
    let failed_at = claim.condition(REBOOTING).filter(|it| it.reason == FAILED).and_then(|it| it.since());
    recent(claim, now).count() < MAX_REBOOTS && failed_at.is_none_or(|time| now.duration_since(time) >= WINDOW)
}

/// Until then, a fault that the node reports may be from before its reboot.
pub fn settles_at(claim: &NodeClaim) -> Option<Timestamp> {
    Some(duration::after(claim.condition(REBOOTING).filter(|it| it.reason == SUCCEEDED)?.since()?, SETTLING))
}
