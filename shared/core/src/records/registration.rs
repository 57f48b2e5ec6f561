//! Whether a NodePool's last few nodes joined the cluster.

use serde::{Deserialize, Serialize};

use crate::keys;
use crate::records::Record;

/// Stored on the pool. The record is valid only for the generations that it names, and starts afresh if unreadable.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RegistrationOutcomes {
    pub pool_generation: Option<i64>,
    pub class_generation: Option<i64>,
    /// Oldest first.
    pub outcomes: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub uid: String,
    pub registered: bool,
}

impl Record for RegistrationOutcomes {
    const KEY: &str = keys::REGISTRATION_OUTCOMES;
}
