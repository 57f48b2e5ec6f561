//! Extends the launch timeout of a claim that only waits for EC2's rate limit, while the claims ahead of it launch.

use jiff::Timestamp;
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{AWAITING_RECONCILIATION, LAUNCHED};
use joiner_core::launch::Failure;

use super::Timeouts;

#[derive(Debug)]
pub(crate) struct LaunchProgress {
    /// By creation time, the last launch of a claim made no later.
    launches: Vec<(Timestamp, Timestamp)>,
}

impl LaunchProgress {
    pub fn of(claims: &[NodeClaim]) -> Self {
        let launch = |claim| Some((made(claim)?, claim.condition(LAUNCHED).filter(|it| it.is_true())?.since()?));
        let mut launches: Vec<_> = claims.iter().filter_map(launch).collect();
        launches.sort_unstable();
        let mut last = Timestamp::MIN;
        for (_, launched) in &mut launches {
            last = last.max(*launched);
            *launched = last;
        }
        Self { launches }
    }

    /// Later claims do not count, so the extension ends once the claims ahead have launched.
    pub(crate) fn timeouts_for(&self, claim: &NodeClaim, timeouts: &Timeouts) -> Timeouts {
        let is_waiting = claim
            .condition(LAUNCHED)
            .is_none_or(|it| [AWAITING_RECONCILIATION, Failure::THROTTLED].contains(&it.reason.as_str()));
        let waited = made(claim).filter(|_| is_waiting).and_then(|made| {
            let (_, launched) = self.launches[..self.launches.partition_point(|(other, _)| *other <= made)].last()?;
            Some(launched.duration_since(made)).filter(|waited| waited.is_positive())
        });
        Timeouts { launch: timeouts.launch.saturating_add(waited.unwrap_or_default()), ..*timeouts }
    }
}

fn made(claim: &NodeClaim) -> Option<Timestamp> {
    claim.metadata.creation_timestamp.as_ref().map(|time| time.0)
}
