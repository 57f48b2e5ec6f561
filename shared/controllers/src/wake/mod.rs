//! When a function is woken, and how soon it acts.

mod batch;
mod interest;
mod owners;
mod placeholders;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) use batch::Arrivals;
pub use interest::{Interest, Watched};
pub use owners::{OwnerId, Owners, Replicas};
pub use placeholders::Placeholders;

const VERSION: u32 = 1;
const MAX_HOPS: u32 = 30;
const MAX_RETRIES: u32 = 3;

/// Counts the wake-ups since the change or sweep that caused the first. Functions that wake each other are exempt from
/// Lambda's loop detection, so this count is what ends a loop. The next sweep takes over from an ended chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Chain {
    hops: u32,
    retries: u32,
}

impl Chain {
    /// Any other text begins a new chain.
    pub fn from_message(body: &str) -> Self {
        serde_json::from_str(body).unwrap_or_default()
    }

    pub fn to_message(self) -> String {
        serde_json::json!({"version": VERSION, "hops": self.hops, "retries": self.retries}).to_string()
    }

    /// The chain for a wake-up sent after this one.
    pub fn next(self) -> Option<Self> {
        (self.hops < MAX_HOPS).then(|| Self { hops: self.hops + 1, ..self })
    }

    /// The chain and delay for a retry after a failed pass.
    pub fn retry(self) -> Option<(Self, Duration)> {
        let next = self.next().filter(|_| self.retries < MAX_RETRIES)?;
        Some((Self { retries: self.retries + 1, ..next }, Duration::from_secs(2 << self.retries)))
    }
}

const SHORTEST_GAP: Duration = Duration::from_millis(500);
const LONGEST_GAP: Duration = Duration::from_secs(4);

/// The pause after each wake-up of one function. The first change after a quiet spell is passed on at once; while
/// changes keep coming, the pauses grow and one wake-up stands for many.
#[derive(Debug, Default)]
pub struct Pace {
    gap: Duration,
}

impl Pace {
    /// The pause to keep after a wake-up that followed `quiet` without any change, beyond the last pause.
    pub fn pause_after(&mut self, quiet: Duration) -> Duration {
        self.gap =
            if quiet >= SHORTEST_GAP { SHORTEST_GAP } else { (self.gap * 3 / 2).clamp(SHORTEST_GAP, LONGEST_GAP) };
        self.gap
    }
}

#[cfg(test)]
mod tests;
