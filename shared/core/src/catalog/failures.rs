//! Why each pool's launches have lately failed. It is stored with the shortages.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::CapacityType;
use crate::api::NodeClaim;
use crate::duration;
use crate::records::planned_shapes::planned_shapes;

/// How long a failure is reported when no other follows it.
const TTL: SignedDuration = SignedDuration::from_mins(3);
const MIN_QUOTA_PAUSE: SignedDuration = SignedDuration::from_mins(1);
/// Short, since any instance that ends makes room under the quota.
const MAX_QUOTA_PAUSE: SignedDuration = SignedDuration::from_mins(5);
/// An expired failure is kept until every invocation that read it has ended, since a merge could otherwise bring it back.
const KEPT_AFTER_END: SignedDuration = SignedDuration::from_mins(5);
const MAX_SHAPES: usize = 200;

/// Ordered from the least to the most severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr)]
pub enum FailureKind {
    InsufficientCapacity,
    /// One subnet, zone or capacity type cannot be used, and launches go on without it.
    PartlyRefused,
    QuotaExceeded,
    /// EC2 launches an instance, and ends it before it runs.
    InstanceEnded,
    LaunchRefused,
}

impl FailureKind {
    /// As it appears in conditions, events and metrics.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What went wrong with one launch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnosis {
    pub kind: FailureKind,
    pub capacity_type: CapacityType,
    /// EC2's reason, and the remedy.
    pub message: String,
}

/// Consecutive failures of one kind and capacity type in one pool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PoolFailure {
    pub pool: String,
    /// That of the latest failure.
    pub diagnosis: Diagnosis,
    pub count: u32,
    /// The shape keys of the pods that the launches were for.
    pub shapes: BTreeSet<String>,
    pub since: Timestamp,
    updated: Timestamp,
    until: Timestamp,
}

impl PoolFailure {
    /// The backoff for an exceeded quota, which grows with the time for which it has been exceeded.
    pub(super) fn quota_pause(&self) -> SignedDuration {
        self.updated.duration_since(self.since).clamp(MIN_QUOTA_PAUSE, MAX_QUOTA_PAUSE)
    }

    pub fn age(&self, now: Timestamp) -> SignedDuration {
        now.duration_since(self.updated)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Failures(BTreeMap<String, PoolFailure>);

impl Failures {
    /// The failures that have not expired.
    pub fn all(&self, now: Timestamp) -> impl Iterator<Item = &PoolFailure> {
        self.0.values().filter(move |failure| failure.until > now)
    }

    /// The pool's failures, the most severe first.
    pub fn of(&self, pool: &str, now: Timestamp) -> Vec<&PoolFailure> {
        let mut own: Vec<_> = self.all(now).filter(|failure| failure.pool == pool).collect();
        own.sort_by_key(|failure| std::cmp::Reverse(failure.diagnosis.kind));
        own
    }

    pub fn note(&mut self, pool: &str, diagnosis: &Diagnosis, now: Timestamp) -> &mut PoolFailure {
        let key = key(pool, diagnosis.kind, diagnosis.capacity_type);
        let earlier = self.0.remove(&key).filter(|failure| failure.until > now);
        let (count, shapes, since) = earlier.map_or((0, BTreeSet::new(), now), |it| (it.count, it.shapes, it.since));
        let mut failure = PoolFailure {
            pool: pool.into(),
            diagnosis: diagnosis.clone(),
            count: count.saturating_add(1),
            shapes,
            since,
            updated: now,
            until: duration::after(now, TTL),
        };
        if diagnosis.kind == FailureKind::QuotaExceeded {
            // No launch is tried during the pause, and the alarm must last until the next one.
            failure.until = duration::after(failure.until, failure.quota_pause());
        }
        self.0.entry(key).or_insert(failure)
    }

    pub(super) fn note_claim(&mut self, claim: &NodeClaim, diagnosis: &Diagnosis, now: Timestamp) -> &PoolFailure {
        let failure = self.note(claim.pool_name().unwrap_or_default(), diagnosis, now);
        if failure.shapes.len() >= MAX_SHAPES {
            failure.shapes.clear();
        }
        failure.shapes.extend(planned_shapes(claim).into_keys());
        failure
    }

    /// Ends the failures that a successful launch disproves. Quota and zone failures remain, since the launch may
    /// have used another quota or zone.
    /// Returns whether there were any.
    pub fn note_launch(&mut self, pool: &str, capacity_type: CapacityType, now: Timestamp) -> bool {
        let mut has_ended = false;
        for kind in [FailureKind::InsufficientCapacity, FailureKind::LaunchRefused] {
            if let Some(failure) = self.0.get_mut(&key(pool, kind, capacity_type)).filter(|it| it.until > now) {
                (failure.updated, failure.until, has_ended) = (now, now, true);
            }
        }
        has_ended
    }

    pub(super) fn merge(&mut self, other: &Self) {
        for (key, theirs) in &other.0 {
            if self.0.get(key).is_none_or(|ours| (ours.updated, ours.count) < (theirs.updated, theirs.count)) {
                self.0.insert(key.clone(), theirs.clone());
            }
        }
    }

    pub(super) fn prune(&mut self, now: Timestamp) {
        self.0.retain(|_, failure| duration::after(failure.until, KEPT_AFTER_END) > now);
    }
}

fn key(pool: &str, kind: FailureKind, capacity_type: CapacityType) -> String {
    format!("{pool}:{}:{capacity_type}", kind.as_str())
}
