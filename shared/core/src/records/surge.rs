//! The note on a pod that a drain has freed from its ReplicaSet, so that its successor starts first.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::keys;

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Handover {
    pub at: Timestamp,
    pub replica_set_uid: String,
    pub template_hash: String,
}

/// Whether another pod has been made in this one's place.
pub fn has_successor(pod: &Pod) -> bool {
    handover(pod).is_some()
}

pub fn handover(pod: &Pod) -> Option<Handover> {
    serde_json::from_str(pod.annotations().get(keys::SUCCEEDED)?).ok()
}
