//! The kubelet settings that Joiner itself reads.

use std::borrow::Cow;
use std::collections::BTreeMap;

use itertools::Itertools;
use macro_rules_attribute::apply;

use super::EC2NodeClassSpec;
use super::object::{UnknownFields, api_struct, is_default, null_as_default};
use crate::quantity::Quantity;

pub(crate) const MAX_PODS_SETTING: &str = "maxPods";

/// What a class's CEL expressions come to on one instance type, by settings such as `maxPods` and `kubeReserved.cpu`.
pub type KubeletValues = BTreeMap<String, String>;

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
    /// The settings that are text where a number or an amount belongs, and so CEL. `maxPods` comes first.
    pub fn kubelet_expressions(&self) -> impl Iterator<Item = (String, &str)> {
        let max_pods = self.kubelet.get(MAX_PODS_SETTING).and_then(|it| Some((MAX_PODS_SETTING.into(), it.as_str()?)));
        let reserved = ["kubeReserved", "systemReserved"].into_iter().flat_map(|field| {
            let amounts = self.kubelet.get(field).and_then(|it| it.as_object()).into_iter().flatten();
            amounts.filter_map(move |(resource, amount)| Some((format!("{field}.{resource}"), amount.as_str()?)))
        });
        max_pods.into_iter().chain(reserved.filter(|(_, text)| text.parse::<Quantity>().is_err()))
    }

    /// The spec with values in place of its expressions. Without a value, `maxPods` is unset and an amount is zero.
    pub(crate) fn with_values(&self, values: &KubeletValues) -> Cow<'_, Self> {
        let mut spec = Cow::Borrowed(self);
        for (setting, _) in self.kubelet_expressions() {
            let (kubelet, value) = (&mut spec.to_mut().kubelet, values.get(&setting));
            match (setting.split_once('.'), value.and_then(|it| it.parse::<u32>().ok())) {
                (Some((field, resource)), _) => kubelet[field][resource] = value.map_or("0", String::as_str).into(),
                (None, Some(pods)) => kubelet[MAX_PODS_SETTING] = pods.into(),
                (None, None) => drop(kubelet.remove(MAX_PODS_SETTING)),
            }
        }
        spec
    }

    pub(crate) fn kubelet_settings(&self) -> Result<Kubelet, String> {
        serde_path_to_error::deserialize(&self.with_values(&KubeletValues::new()).kubelet)
            .map_err(|error| format!("spec.kubelet.{}: {}", error.path().iter().take(1).format(""), error.inner()))
    }
}
