//! Limits how often functions may wake each other in a row.

use std::time::Duration;

use serde::{Deserialize, Serialize};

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
