//! The note on a claim that its last move was undone.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::keys;
use crate::records::Record;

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
