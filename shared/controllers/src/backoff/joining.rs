//! Backs a pool off when its nodes never join the cluster.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::duration;
use joiner_core::records::planned_shapes::planned_shapes;
use joiner_core::records::pool_backoff::MAX_STREAKS;
use joiner_core::timeouts::Timeouts;

use super::{LINGERS, PoolBackoff, Trouble};

const TROUBLE: Trouble = Trouble::NodesNotJoining;
/// The shape key for a claim that was planned for no pods, such as a static pool's.
const NO_PODS: &str = "-";
/// Nodes that were ordered this close together count as one batch.
const ONE_BATCH: SignedDuration = SignedDuration::from_mins(1);

/// Updates the pool's backoff record from the claims. Claims of other pools may be among them.
pub(crate) fn review_joining(pool: &mut NodePool, claims: &[NodeClaim], timeouts: &Timeouts, now: Timestamp) {
    let own = || claims.iter().filter(|claim| claim.pool_name() == Some(pool.name()));
    let mut failures = BTreeMap::new();
    for (claim, failure) in own().filter_map(|claim| Some((claim, timeouts.failure_to_join(claim, now)?))) {
        let latest = (claim.created().unwrap_or_default(), format!("NodeClaim {} {failure}", claim.name()));
        for key in keys(claim) {
            let known = failures.entry(key).or_insert_with(|| latest.clone());
            *known = latest.clone().max(known.clone());
        }
    }
    let mut record = PoolBackoff::of(pool, TROUBLE);
    if !failures.is_empty() || !record.streaks.is_empty() {
        let successes = successes(own());
        record.streaks.retain(|key, streak| successes.get(key).is_none_or(|last| last.arrived < Some(streak.noted)));
        // In any large batch a few nodes fail, and that says nothing of the pool.
        failures.retain(|key, (ordered, _)| {
            successes.get(key).and_then(|last| last.ordered).is_none_or(|good| ordered.duration_since(good) > ONE_BATCH)
        });
        for (key, (ordered, cause)) in failures.iter().take(MAX_STREAKS) {
            record.note(TROUBLE, key, *ordered, cause, now);
        }
    }
    record.write_to(pool, TROUBLE);
}

#[derive(Default)]
struct Success {
    ordered: Option<Timestamp>,
    arrived: Option<Timestamp>,
}

/// The latest successful join for each shape key.
fn successes<'a>(claims: impl Iterator<Item = &'a NodeClaim>) -> HashMap<String, Success> {
    let mut successes: HashMap<_, Success> = HashMap::new();
    for (claim, initialized) in claims.filter_map(|it| Some((it, it.condition(INITIALIZED).filter(|it| it.is_true())?)))
    {
        for key in keys(claim).into_iter().chain([NO_PODS.into()]) {
            let last = successes.entry(key).or_default();
            (last.ordered, last.arrived) = (last.ordered.max(claim.created()), last.arrived.max(initialized.since()));
        }
    }
    successes
}

fn keys(claim: &NodeClaim) -> Vec<String> {
    let shapes: Vec<_> = planned_shapes(claim).into_keys().collect();
    if shapes.is_empty() { vec![NO_PODS.into()] } else { shapes }
}

/// When a node of the pool last failed to join, if that still counts.
pub(crate) fn last_failure_to_join(pool: &NodePool, now: Timestamp) -> Option<Timestamp> {
    let streaks = PoolBackoff::of(pool, TROUBLE).streaks.into_values();
    streaks.filter(|streak| now < duration::after(streak.until, LINGERS)).map(|streak| streak.noted).max()
}
