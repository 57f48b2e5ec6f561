//! A pool's `NodeRegistrationHealthy` condition, from how its last few claims fared.

use jiff::Timestamp;
use joiner_core::api::condition::NODE_REGISTRATION_HEALTHY;
use joiner_core::api::{ConditionStatus, NodeClaim, NodePool};
use joiner_core::records::Record;
use joiner_core::records::registration::{Entry, RegistrationOutcomes};
use kube_core::ResourceExt;

const WINDOW: usize = 4;
const UNHEALTHY_AT: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registration {
    Registered,
    Failed { reason: String, message: String },
}

/// Enters a claim's outcome in its pool's annotation and condition. A repeat counts once, and a claim of an earlier
/// pool of the same name does not count.
pub(crate) fn record_outcome(pool: &mut NodePool, claim: &NodeClaim, outcome: &Registration, now: Timestamp) {
    if !claim.owner_references().iter().any(|owner| Some(&owner.uid) == pool.metadata.uid.as_ref()) {
        return;
    }
    let (pool_generation, class_generation) = (pool.metadata.generation, pool.status.node_class_observed_generation);
    let mut outcomes = RegistrationOutcomes::read(pool)
        .filter(|old| (old.pool_generation, old.class_generation) == (pool_generation, class_generation))
        .map_or_else(Vec::new, |old| old.outcomes);

    let entry = Entry { uid: claim.uid().unwrap_or_default(), registered: *outcome == Registration::Registered };
    match outcomes.iter_mut().find(|old| old.uid == entry.uid) {
        Some(old) => *old = entry,
        None => outcomes.push(entry),
    }
    outcomes.drain(..outcomes.len().saturating_sub(WINDOW));

    let unhealthy = outcomes.iter().filter(|entry| !entry.registered).count() >= UNHEALTHY_AT;
    match outcome {
        Registration::Registered if !unhealthy => pool.set_true(NODE_REGISTRATION_HEALTHY, now),
        Registration::Failed { reason, message } if unhealthy => {
            pool.set_condition(NODE_REGISTRATION_HEALTHY, ConditionStatus::False, reason, message, now)
        }
        _ => false,
    };
    let window = RegistrationOutcomes { pool_generation, class_generation, outcomes };
    window.write_to(pool);
}
