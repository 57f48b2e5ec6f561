//! The last spec of a node class that resolved, and what it found.

use serde::{Deserialize, Serialize};

use crate::api::{EC2NodeClassSpec, EC2NodeClassStatus};
use crate::keys;
use crate::records::Record;
use crate::records::placement_group::PlacementGroup;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Revision {
    /// Reveals a copied annotation, on a class that was made from another's YAML.
    pub uid: Option<String>,
    pub generation: Option<i64>,
    pub spec: EC2NodeClassSpec,
    /// Without conditions.
    pub status: EC2NodeClassStatus,
    pub placement_group: Option<PlacementGroup>,
}

impl Record for Revision {
    const KEY: &str = keys::LAST_RESOLVED;
}
