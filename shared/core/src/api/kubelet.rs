//! The kubelet settings that Joiner itself reads.

use std::collections::BTreeMap;

use itertools::Itertools;
use macro_rules_attribute::apply;

use super::EC2NodeClassSpec;
use super::object::{UnknownFields, api_struct, is_default, null_as_default};

/// A typed view of `spec.kubelet`. The API server accepts any value there, so the class keeps the raw map. A
/// bad value is then reported in a condition, and does not make the whole class unreadable.
#[apply(api_struct!)]
pub struct Kubelet {
    #[serde(rename = "clusterDNS")]
    pub cluster_dns: Vec<String>,
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    pub system_reserved: BTreeMap<String, String>,
    pub kube_reserved: BTreeMap<String, String>,
    pub eviction_hard: BTreeMap<String, String>,
    pub eviction_soft: BTreeMap<String, String>,
    pub eviction_soft_grace_period: BTreeMap<String, String>,
    pub eviction_max_pod_grace_period: Option<i32>,
    #[serde(rename = "imageGCHighThresholdPercent")]
    pub image_gc_high_threshold_percent: Option<u32>,
    #[serde(rename = "imageGCLowThresholdPercent")]
    pub image_gc_low_threshold_percent: Option<u32>,
    #[serde(rename = "cpuCFSQuota")]
    pub cpu_cfs_quota: Option<bool>,
    /// Not every image family can be given these.
    pub others: UnknownFields,
}

impl EC2NodeClassSpec {
    pub(crate) fn kubelet_settings(&self) -> Result<Kubelet, String> {
        serde_path_to_error::deserialize(&self.kubelet)
            .map_err(|error| format!("spec.kubelet.{}: {}", error.path().iter().take(1).format(""), error.inner()))
    }
}
