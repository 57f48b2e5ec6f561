//! The rounds of failure that a pool has had, stored in one of its annotations.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::api::NodePool;
use crate::{duration, keys};

const FIRST_PAUSE: SignedDuration = SignedDuration::from_secs(30);
const GROWTH: i32 = 4;
/// A node that is ordered this long after a pause has ended begins a new streak.
const FORGOTTEN_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// These two limits keep the annotation far below the 256 KiB that an object may have.
pub const MAX_STREAKS: usize = 200;
const LONGEST_CAUSE: usize = 300;

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PoolBackoff {
    /// The generations of the pool and its class. An edit to either may be the cure, and ends every streak.
    generations: [Option<i64>; 2],
    /// By shape key.
    pub streaks: BTreeMap<String, Streak>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Streak {
    rounds: u32,
    /// When its last round failed.
    pub noted: Timestamp,
    pub until: Timestamp,
    cause: String,
}

impl PoolBackoff {
    /// One that cannot be read starts afresh.
    pub fn of(pool: &NodePool, trouble: Trouble) -> Self {
        let generations = [pool.metadata.generation, pool.status.node_class_observed_generation];
        let stored = pool.annotation(trouble.annotation()).and_then(|text| super::decode(text).ok());
        let valid = stored.filter(|it: &Self| it.generations == generations);
        valid.unwrap_or(Self { generations, streaks: BTreeMap::new() })
    }

    /// Enters the failure of a node that was ordered at `ordered`. A repeat changes nothing.
    pub fn note(&mut self, trouble: Trouble, key: &str, ordered: Timestamp, cause: &str, now: Timestamp) {
        let rounds = match self.streaks.get(key) {
            Some(streak) if ordered < streak.noted => return,
            Some(streak) if ordered < duration::after(streak.until, FORGOTTEN_AFTER) => streak.rounds.saturating_add(1),
            _ => 1,
        };
        let pause = rounds.checked_sub(2).map(|earlier| FIRST_PAUSE.saturating_mul(GROWTH.saturating_pow(earlier)));
        // In whole seconds, as a claim's creation is.
        let second = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let streak = Streak {
            rounds,
            noted: second.max(duration::after(ordered, SignedDuration::from_secs(1))),
            until: duration::after(second, pause.unwrap_or_default().min(trouble.longest_pause())),
            cause: cause.chars().take(LONGEST_CAUSE).collect(),
        };
        self.streaks.insert(key.into(), streak);
        if self.streaks.len() > MAX_STREAKS
            && let Some(key) = self.streaks.iter().min_by_key(|(_, it)| it.until).map(|(key, _)| key.clone())
        {
            self.streaks.remove(&key);
        }
    }

    pub fn write_to(&self, pool: &mut NodePool, trouble: Trouble) {
        if self.streaks.is_empty() {
            pool.remove_annotation(trouble.annotation());
        } else {
            pool.annotate(trouble.annotation(), super::encode(self));
        }
    }
}

impl Streak {
    pub fn has_paused(&self) -> bool {
        self.rounds > 1
    }

    pub fn is_pausing(&self, now: Timestamp) -> bool {
        now < self.until
    }

    pub fn explanation(&self) -> String {
        format!("launches are paused until {} after {} failed rounds: {}", self.until, self.rounds, self.cause)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum Trouble {
    NodesNotJoining,
    PodsNotLanding,
}

impl Trouble {
    pub const ALL: [Self; 2] = [Self::NodesNotJoining, Self::PodsNotLanding];

    /// As it appears in events and metrics.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Where the pool keeps its record. Removing it ends the pause.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::NodesNotJoining => keys::NODES_NOT_JOINING,
            Self::PodsNotLanding => keys::PODS_NOT_LANDING,
        }
    }

    pub fn refusal(self, streak: &Streak) -> String {
        match self {
            Self::NodesNotJoining => format!("its nodes keep failing to join, so {}", streak.explanation()),
            Self::PodsNotLanding => format!("its nodes keep proving unfit for such pods, so {}", streak.explanation()),
        }
    }

    /// Nodes that fail to register are terminated, and the cause often passes. Unsuitable nodes may keep running, and
    /// add to the bill.
    fn longest_pause(self) -> SignedDuration {
        match self {
            Self::NodesNotJoining => SignedDuration::from_mins(30),
            Self::PodsNotLanding => SignedDuration::from_hours(6),
        }
    }
}

/// Why a pool's nodes, whoever they are for, are not expected to join just now.
pub fn pause(pool: &NodePool, now: Timestamp) -> Option<String> {
    let streaks =
        PoolBackoff::of(pool, Trouble::NodesNotJoining).streaks.into_values().filter(|streak| streak.is_pausing(now));
    streaks.max_by_key(|streak| streak.until).map(|streak| Trouble::NodesNotJoining.refusal(&streak))
}
