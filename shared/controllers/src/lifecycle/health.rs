//! A pool's `NodeRegistrationHealthy` condition, from how its last few claims fared.

use jiff::Timestamp;
use joiner_core::api::condition::NODE_REGISTRATION_HEALTHY;
use joiner_core::api::{ConditionStatus, NodeClaim, NodePool};
use joiner_core::keys;
use kube_core::ResourceExt;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const WINDOW: usize = 4;
const UNHEALTHY_AT: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Registered,
    Failed { reason: String, message: String },
}

/// Stored on the pool. It holds only for the generations that it names, and one that cannot be read starts afresh.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Window {
    version: u32,
    pool_generation: Option<i64>,
    class_generation: Option<i64>,
    /// Oldest first.
    outcomes: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    uid: String,
    registered: bool,
}

/// Enters a claim's outcome in its pool's annotation and condition. A repeat counts once, and a claim of an earlier
/// pool of the same name does not count.
pub fn record_outcome(pool: &mut NodePool, claim: &NodeClaim, outcome: &Outcome, now: Timestamp) {
    if !claim.owner_references().iter().any(|owner| Some(&owner.uid) == pool.metadata.uid.as_ref()) {
        return;
    }
    let (pool_generation, class_generation) = (pool.metadata.generation, pool.status.node_class_observed_generation);
    let mut outcomes = pool
        .annotation(keys::REGISTRATION_OUTCOMES)
        .and_then(|text| serde_json::from_str::<Window>(text).ok())
        .filter(|old| {
            (old.version, old.pool_generation, old.class_generation) == (VERSION, pool_generation, class_generation)
        })
        .map_or_else(Vec::new, |old| old.outcomes);

    let entry = Entry { uid: claim.uid().unwrap_or_default(), registered: *outcome == Outcome::Registered };
    match outcomes.iter_mut().find(|old| old.uid == entry.uid) {
        Some(old) => *old = entry,
        None => outcomes.push(entry),
    }
    outcomes.drain(..outcomes.len().saturating_sub(WINDOW));

    let unhealthy = outcomes.iter().filter(|entry| !entry.registered).count() >= UNHEALTHY_AT;
    match outcome {
        Outcome::Registered if !unhealthy => pool.set_true(NODE_REGISTRATION_HEALTHY, now),
        Outcome::Failed { reason, message } if unhealthy => {
            pool.set_condition(NODE_REGISTRATION_HEALTHY, ConditionStatus::False, reason, message, now)
        }
        _ => false,
    };
    let window = Window { version: VERSION, pool_generation, class_generation, outcomes };
    pool.annotations_mut().insert(keys::REGISTRATION_OUTCOMES.into(), serde_json::json!(window).to_string());
}
