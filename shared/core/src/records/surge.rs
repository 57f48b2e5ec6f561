//! The note on a pod that a drain has freed from its ReplicaSet, so that its successor starts first.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

use crate::keys;
use crate::records::Record;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Surge {
    pub at: Timestamp,
    pub replica_set_uid: String,
    pub template_hash: String,
}

impl Record for Surge {
    const KEY: &str = keys::SUCCEEDED;
}

/// Whether another pod has been made in this one's place.
pub fn has_successor(pod: &Pod) -> bool {
    Surge::read(pod).is_some()
}
