//! The record of a move, which each of its claims bears from its beginning.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::NodeClaim;
use crate::api::annotations::TERMINATION_TIMESTAMP;
use crate::api::condition::DRAINED;
use crate::keys;
use crate::reason::Reason;
use crate::records::planned_shapes::Counts;
use crate::records::{self, Record};

/// Successors are expected until this long after the drain's end.
const LANDING_TIME: SignedDuration = SignedDuration::from_secs(10);
/// Successors are expected for no longer than this after the drain's start.
const LONGEST_EXPECTED: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MoveRecord {
    pub id: String,
    pub reason: Reason,
    pub began: Timestamp,
    /// When the move is undone if a replacement is still not initialised.
    pub deadline: Timestamp,
    /// How many claims bear the record, or 0 once the move is being undone.
    pub claims: usize,
    /// Named before they are created.
    pub replacements: Vec<String>,
    /// Where this claim's own pods go, by the name of the claim or else the node.
    #[serde(rename = "seats")]
    pub assignments: BTreeMap<String, Counts>,
    /// Whether its pods must have room before the drain. Those of a node that ends first need not.
    pub needs_room: bool,
    /// Dollars an hour, for the whole move.
    pub saving: f64,
    /// `None` until the first round of evictions has been chosen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deferred: Option<Deferred>,
}

/// The pods that a drain must not evict yet, as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Deferred {
    pub last_ready: BTreeSet<String>,
    /// These wait until the successors of an earlier round have their nodes.
    pub later: BTreeSet<String>,
    /// Their round has come, but their PodDisruptionBudget delays them or their room has gone. The room may change
    /// meanwhile, so only a new plan releases them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub delayed: BTreeSet<String>,
}

impl Deferred {
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        MoveRecord::of(claim)?.deferred
    }

    pub fn is_empty(&self) -> bool {
        self.last_ready.is_empty() && self.later.is_empty() && self.delayed.is_empty()
    }

    pub fn contains(&self, pod: &str) -> bool {
        self.last_ready.contains(pod) || self.later.contains(pod) || self.delayed.contains(pod)
    }
}

impl Record for MoveRecord {
    const KEY: &str = keys::MOVE;
}

impl MoveRecord {
    /// A record that is unreadable, or is from a later release, comes back as a move that can only be undone.
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        Self::try_read(claim).map(Result::unwrap_or_default)
    }

    /// For a drain that began with no move.
    pub fn for_drain(claim: &NodeClaim, reason: Reason) -> Self {
        Self { id: claim.name().into(), reason, claims: 1, needs_room: true, ..Self::default() }
    }
}

/// Whether its pods go without room, by a user's word or because the gate let its move begin without.
pub fn is_forced(claim: &NodeClaim) -> bool {
    let ends_first = |record: MoveRecord| record.claims > 0 && !record.needs_room && record.replacements.is_empty();
    (claim.is_deleting() && records::is_set(claim, keys::FORCE_DELETE)) || MoveRecord::of(claim).is_some_and(ends_first)
}

/// Removes all that a move has written in the claim's annotations, and the drain's condition.
pub fn forget_move(claim: &mut NodeClaim) {
    if claim.draining_since().is_some() {
        claim.remove_annotation(TERMINATION_TIMESTAMP);
        claim.remove_condition(DRAINED);
    }
    let of_drain = [keys::DRAINING_SINCE, keys::PODS_EVICTED, keys::DEPARTURE_REASON, keys::SURGE_SINGLE_REPLICAS];
    [keys::MOVE, keys::REPLACEMENTS].iter().chain(&of_drain).for_each(|it| claim.remove_annotation(it));
}

/// When the claim's drain began. A deleted pool's claim may have been deleted before its move, which does not count.
fn committed_at(claim: &NodeClaim, record: &MoveRecord) -> Option<Timestamp> {
    claim.draining_since().or(claim.leaving_since().filter(|_| !began_after_deletion(claim, record)))
}

pub fn began_after_deletion(claim: &NodeClaim, record: &MoveRecord) -> bool {
    let deleted = claim.metadata.deletion_timestamp.as_ref();
    record.reason == Reason::PoolDeleted || deleted.is_some_and(|time| time.0 < record.began)
}

/// Whether the claim is in a move that has been neither committed nor undone.
pub fn is_moving(claim: &NodeClaim) -> bool {
    MoveRecord::of(claim).is_some_and(|record| committed_at(claim, &record).is_none())
}

/// What the moves under way mean for other nodes. A node goes by its claim's name if it has a claim.
#[derive(Debug, Default)]
pub struct Underway {
    reserved: HashSet<String>,
    incoming: HashMap<String, IncomingPods>,
}

/// The successors that drains are sending to one node.
#[derive(Debug)]
pub struct IncomingPods {
    pub since: Timestamp,
    pub pods: Counts,
}

impl Underway {
    pub fn among(claims: &[NodeClaim], now: Timestamp) -> Self {
        let (mut underway, mut released) = (Self::default(), HashSet::new());
        for (claim, record) in claims.iter().filter_map(|claim| Some((claim, MoveRecord::of(claim)?))) {
            let Some(deleted) = committed_at(claim, &record) else {
                underway.reserved.extend(record.replacements);
                continue;
            };
            released.extend(record.replacements);
            let drained = claim.condition(DRAINED).filter(|it| it.is_true()).and_then(|it| it.since());
            if now.duration_since(deleted) < LONGEST_EXPECTED
                && drained.is_none_or(|drained| now.duration_since(drained) < LANDING_TIME)
            {
                record.assignments.into_iter().for_each(|(name, pods)| underway.expect(name, deleted, pods));
            }
        }
        underway.reserved.retain(|name| !released.contains(name));
        underway
    }

    fn expect(&mut self, name: String, since: Timestamp, pods: Counts) {
        let incoming = self.incoming.entry(name).or_insert(IncomingPods { since, pods: Counts::new() });
        incoming.since = incoming.since.min(since);
        for (key, count) in pods {
            let total = incoming.pods.entry(key).or_default();
            *total = total.saturating_add(count);
        }
    }

    /// Whether it is a replacement, whose room is kept for pods that have yet to be evicted.
    pub fn reserves(&self, name: &str) -> bool {
        self.reserved.contains(name)
    }

    pub fn incoming(&self, name: &str) -> Option<&IncomingPods> {
        self.incoming.get(name)
    }
}

/// The note on a claim that its last move was undone.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct FailedMove {
    pub failures: u32,
    pub until: Timestamp,
    /// The generations of the pool and its class. An edit to either may be the cure, and ends the wait.
    pub generations: [Option<i64>; 2],
    pub cause: String,
}

impl Record for FailedMove {
    const KEY: &str = keys::MOVE_FAILED;
}
