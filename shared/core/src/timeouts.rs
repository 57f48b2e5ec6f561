//! How long each stage of a new node may take, and what an overrun means for the next launch.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};

use crate::api::NodeClaim;
use crate::api::condition::{self, INITIALIZED, LAUNCHED, REGISTERED};
use crate::records::interruption::Kind;
use crate::{duration, keys};

/// With the default timeout, one more try every sixteen hours.
const MAX_DOUBLINGS: u32 = 6;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timeouts {
    /// A claim without an instance is deleted after this long.
    pub launch: SignedDuration,
    /// A claim without a node is deleted after this long.
    pub registration: SignedDuration,
    /// This long after registering, a node that has not initialized is reported and no longer waited for.
    pub initialization: SignedDuration,
}

impl Default for Timeouts {
    fn default() -> Self {
        let minutes = SignedDuration::from_mins;
        Self { launch: minutes(5), registration: minutes(15), initialization: minutes(15) }
    }
}

impl Timeouts {
    /// Whether pending pods should wait for this claim's node. False once the node is initialized, since it has
    /// then arrived.
    pub fn counts_as_on_its_way(&self, claim: &NodeClaim, now: Timestamp) -> bool {
        !claim.is_deleting()
            && !claim.is_true(INITIALIZED)
            && self.initialization_deadline(claim).is_none_or(|deadline| now < deadline)
    }

    pub fn initialization_deadline(&self, claim: &NodeClaim) -> Option<Timestamp> {
        let registered = claim.condition(REGISTERED).filter(|condition| condition.is_true())?;
        Some(duration::after(registered.since()?, self.initialization))
    }
}

/// The earliest of the stages, so that a `Registered` that flips between false and unknown buys no time.
pub fn start_of(claim: &NodeClaim, stages: &[&str]) -> Option<Timestamp> {
    stages.iter().filter_map(|stage| claim.condition(stage)?.since()).min().or(claim.created())
}

impl Timeouts {
    /// The names of the claims whose nodes pending pods should wait for.
    ///
    /// A node that never initialises runs until it is drained, so each replacement that fails the same way adds to the
    /// bill. In a pool with such nodes, each generation is therefore waited for twice as long as the one before.
    pub fn awaited<'a>(&self, claims: &'a [NodeClaim], now: Timestamp) -> HashSet<&'a str> {
        let starting = claims.iter().filter(|claim| !claim.is_deleting() && !claim.is_true(INITIALIZED));
        let mut by_deadline: Vec<_> = starting.map(|claim| (self.initialization_deadline(claim), claim)).collect();
        by_deadline.sort_by_key(|(deadline, _)| *deadline);
        let mut generations = HashMap::new();
        by_deadline.retain(|(deadline, claim)| {
            let Some(deadline) = *deadline else { return true };
            let (began, number) = generations.entry(claim.pool_name()).or_insert((deadline, 0));
            if deadline.duration_since(*began) >= self.initialization {
                (*began, *number) = (deadline, MAX_DOUBLINGS.min(*number + 1));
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
        if ended.contains(&claim.annotation(keys::DEPARTURE_REASON)) {
            Some("lost its instance while starting, as when EC2 may not use a volume's KMS key".into())
        } else if let Some(deadline) = self.initialization_deadline(claim) {
            let cause = claim.condition(INITIALIZED).map_or("", |condition| &condition.message);
            (deadline <= end).then(|| format!("did not initialize within {:#}: {cause}", self.initialization))
        } else {
            let deadline = duration::after(start_of(claim, &[LAUNCHED, REGISTERED])?, self.registration);
            (deadline <= end).then(|| {
                match claim.condition(REGISTERED).filter(|it| it.reason == condition::NODE_UPDATE_REFUSED) {
                    Some(refused) => format!("did not register within {:#}: {}", self.registration, refused.message),
                    None => format!("had no node within {:#}", self.registration),
                }
            })
        }
    }
}
