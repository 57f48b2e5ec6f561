//! A dump is mostly Pods, and a typed one takes many kilobytes. So each is made compact as soon as it is read.

use k8s_openapi::api::core::v1::Pod;

use super::workloads::ephemeral_claims;
use crate::snapshot::{PodReader, PodRecord};

pub(super) enum CompactPod {
    Record(Box<PodRecord>),
    /// For one that depends on objects which may come later: it has yet to be admitted, or needs volume claims made.
    Json(Box<str>),
}

impl CompactPod {
    pub fn of(pod: &Pod, reader: &mut PodReader) -> Result<Self, String> {
        if pod.metadata.uid.is_some() && pod.spec.iter().all(|spec| ephemeral_claims(spec).is_empty()) {
            return reader
                .read_new(pod)
                .map(|it| Self::Record(it.into()))
                .map_err(|problem| format!("spec: {problem}"));
        }
        serde_json::to_string(pod).map(|json| Self::Json(json.into())).map_err(|problem| problem.to_string())
    }
}
