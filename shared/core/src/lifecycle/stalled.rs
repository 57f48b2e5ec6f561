//! What a claim that has overrun its timeouts means for the next launch.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::liveness::start_of;
use super::{Timeouts, refusal};
use crate::api::NodeClaim;
use crate::api::annotations::DEPARTURE_REASON;
use crate::api::condition::{INITIALIZED, LAUNCHED, REGISTERED};
use crate::duration;
use crate::interruption::Kind;

/// With the default timeout, one more try every sixteen hours.
const MOST_DOUBLINGS: u32 = 6;

impl Timeouts {
    /// The names of the claims whose nodes pending pods should wait for.
    ///
    /// A node that never initialises stays until it is drained, so each replacement that fails the same way adds to the
    /// bill. In a pool with such nodes, each generation is therefore waited for twice as long as the one before.
    pub(crate) fn awaited<'a>(&self, claims: &'a [NodeClaim], now: Timestamp) -> HashSet<&'a str> {
        let starting = claims.iter().filter(|claim| !claim.is_deleting() && !claim.is_true(INITIALIZED));
        let mut by_deadline: Vec<_> = starting.map(|claim| (self.initialization_deadline(claim), claim)).collect();
        by_deadline.sort_by_key(|(deadline, _)| *deadline);
        let mut generations = HashMap::new();
        by_deadline.retain(|(deadline, claim)| {
            let Some(deadline) = *deadline else { return true };
            let (began, number) = generations.entry(claim.pool_name()).or_insert((deadline, 0));
            if deadline.duration_since(*began) >= self.initialization {
                (*began, *number) = (deadline, MOST_DOUBLINGS.min(*number + 1));
            }
            now < duration::after(deadline, self.initialization.saturating_mul((1 << *number) - 1))
        });
        by_deadline.into_iter().map(|(_, claim)| claim.name()).collect()
    }

    /// What went wrong, if the claim has had an instance and will get no use from it.
    pub fn failure_to_join(&self, claim: &NodeClaim, now: Timestamp) -> Option<String> {
        if claim.provider_id().is_none() || claim.is_true(INITIALIZED) {
            return None;
        }
        let end = claim.metadata.deletion_timestamp.as_ref().map_or(now, |time| time.0);
        let ended = [Kind::InstanceTerminated, Kind::InstanceStopped].map(|kind| Some(kind.as_str()));
        if ended.contains(&claim.annotation(DEPARTURE_REASON)) {
            Some("lost its instance while starting, as when EC2 may not use a volume's KMS key".into())
        } else if let Some(deadline) = self.initialization_deadline(claim) {
            let cause = claim.condition(INITIALIZED).map_or("", |condition| &condition.message);
            (deadline <= end).then(|| format!("did not initialize within {:#}: {cause}", self.initialization))
        } else {
            let deadline = duration::after(start_of(claim, &[LAUNCHED, REGISTERED])?, self.registration);
            (deadline <= end).then(|| match claim.condition(REGISTERED).filter(|it| it.reason == refusal::REASON) {
                Some(refused) => format!("did not register within {:#}: {}", self.registration, refused.message),
                None => format!("had no node within {:#}", self.registration),
            })
        }
    }
}
