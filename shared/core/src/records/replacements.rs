//! What the pods of a leaving node wait for. An unreadable record counts as none, and the provisioner writes it again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::keys;
use crate::records::Record;

/// What a leaving claim's pods wait for. Empty, it says that they need not wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replacements {
    /// For each starting claim, how many pods of each key it is to take.
    pub claims: BTreeMap<String, BTreeMap<String, usize>>,
    /// How many pods of each key no node can be found or launched for.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unplaced: BTreeMap<String, usize>,
    /// How many pods of each key have been given no room because they cannot be evicted yet.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub blocked: BTreeMap<String, usize>,
    /// The pods that have been given no room because they could not be read, as `namespace/name`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unreadable: BTreeSet<String>,
}

impl Record for Replacements {
    const KEY: &str = keys::REPLACEMENTS;
}

impl Replacements {
    /// The claims that leaving pods wait for.
    pub fn claim_names(&self) -> impl Iterator<Item = &str> {
        self.claims.keys().map(String::as_str)
    }
}
