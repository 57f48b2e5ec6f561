//! The kubelet settings that Joiner itself reads.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;

use super::EC2NodeClassSpec;

/// A typed view of `spec.kubelet`. The API server accepts any value there, so the class keeps the raw map. A
/// bad value is then reported in a condition, and does not make the whole class unreadable.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kubelet {
    pub cluster_dns: Vec<String>,
    pub max_pods: Option<u32>,
    pub pods_per_core: Option<u32>,
    pub system_reserved: BTreeMap<String, String>,
    pub kube_reserved: BTreeMap<String, String>,
    pub eviction_hard: BTreeMap<String, String>,
    pub eviction_soft: BTreeMap<String, String>,
    pub eviction_soft_grace_period: BTreeMap<String, String>,
    pub eviction_max_pod_grace_period: Option<i32>,
    pub image_gc_high_threshold_percent: Option<u32>,
    pub image_gc_low_threshold_percent: Option<u32>,
    pub cpu_cfs_quota: Option<bool>,
}

impl Kubelet {
    /// The fields of this view, which every image family can be given.
    pub(crate) const FIELDS: [&str; 12] = [
        "clusterDNS",
        "maxPods",
        "podsPerCore",
        "systemReserved",
        "kubeReserved",
        "evictionHard",
        "evictionSoft",
        "evictionSoftGracePeriod",
        "evictionMaxPodGracePeriod",
        "imageGCHighThresholdPercent",
        "imageGCLowThresholdPercent",
        "cpuCFSQuota",
    ];
}

#[derive(Debug, thiserror::Error)]
#[error("spec.kubelet.{field}: {cause}")]
pub struct InvalidKubelet {
    field: &'static str,
    cause: serde_json::Error,
}

impl EC2NodeClassSpec {
    pub(crate) fn kubelet_settings(&self) -> Result<Kubelet, InvalidKubelet> {
        Ok(Kubelet {
            cluster_dns: self.kubelet_field("clusterDNS")?,
            max_pods: self.kubelet_field("maxPods")?,
            pods_per_core: self.kubelet_field("podsPerCore")?,
            system_reserved: self.kubelet_field("systemReserved")?,
            kube_reserved: self.kubelet_field("kubeReserved")?,
            eviction_hard: self.kubelet_field("evictionHard")?,
            eviction_soft: self.kubelet_field("evictionSoft")?,
            eviction_soft_grace_period: self.kubelet_field("evictionSoftGracePeriod")?,
            eviction_max_pod_grace_period: self.kubelet_field("evictionMaxPodGracePeriod")?,
            image_gc_high_threshold_percent: self.kubelet_field("imageGCHighThresholdPercent")?,
            image_gc_low_threshold_percent: self.kubelet_field("imageGCLowThresholdPercent")?,
            cpu_cfs_quota: self.kubelet_field("cpuCFSQuota")?,
        })
    }

    fn kubelet_field<T: Default + DeserializeOwned>(&self, field: &'static str) -> Result<T, InvalidKubelet> {
        let Some(value) = self.kubelet.get(field) else { return Ok(T::default()) };
        super::object::null_as_default(value).map_err(|cause| InvalidKubelet { field, cause })
    }
}
