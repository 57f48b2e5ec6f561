//! The user data that joins an instance to the cluster, by image family.

mod al2;
mod al2023;
mod bottlerocket;
mod bottlerocket_keys;
mod flags;
mod mime;
mod node_config;
mod windows;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Taint;

use super::{ClusterDetails, Failure};
use crate::api::syntax::{is_label_value, is_qualified_name};
use crate::api::{EC2NodeClassSpec, Family, Kubelet, taints};

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16_384;
/// EKS gives the DNS service this address of the service range.
const DNS_OFFSET: u8 = 10;

/// What a node is told at boot.
pub(crate) struct Bootstrap<'a> {
    pub cluster: &'a ClusterDetails,
    pub class: &'a EC2NodeClassSpec,
    pub labels: &'a BTreeMap<String, String>,
    pub taints: &'a [Taint],
    pub max_pods: i64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum UserDataError {
    #[error("the image family {0:?} is not supported")]
    Family(String),
    #[error("EKS does not support Windows nodes in an IPv6 cluster")]
    WindowsOnIpv6,
    #[error("the user data has {0} bytes with what joins the cluster, and EC2 takes {MAX_BYTES}")]
    TooLarge(usize),
    #[error("spec.userData is not a valid MIME document: {0}")]
    Mime(&'static str),
    #[error("spec.userData is not a valid NodeConfig: {0}")]
    NodeConfig(String),
    #[error("spec.userData is not valid TOML for Bottlerocket: {0}")]
    Toml(String),
    #[error(
        "spec.userData sets {name}, which is no known setting of Bottlerocket. \
         If your image has it, add the line `{allow} {name}`",
        allow = bottlerocket_keys::ALLOW
    )]
    UnknownSetting { name: String },
    #[error("spec.userData must be one PowerShell script, but it has the tag {0}")]
    PowerShell(&'static str),
    #[error("{0}")]
    Kubelet(String),
    #[error("{0:?} is not a valid label")]
    Label(String),
    #[error("{0:?} is not a valid taint")]
    Taint(String),
    #[error("{text:?} in {place} has a character that the image's bootstrap script would not keep as text")]
    NotPlain { place: &'static str, text: String },
    #[error("EKS does not report the cluster's service CIDR, which the node needs")]
    NoServiceCidr,
}

impl From<UserDataError> for Failure {
    fn from(error: UserDataError) -> Self {
        let reason = match error {
            UserDataError::Family(_) | UserDataError::WindowsOnIpv6 => "UnsupportedAMIFamily",
            UserDataError::TooLarge(_) => "UserDataSizeLimitExceeded",
            UserDataError::Kubelet(_) => "InvalidKubeletConfiguration",
            _ => "InvalidUserData",
        };
        Self::new(reason, &error.to_string())
    }
}

pub(crate) fn render(bootstrap: &Bootstrap) -> Result<String, UserDataError> {
    let own = bootstrap.class.user_data.as_deref().unwrap_or_default();
    let name = bootstrap.class.resolved_ami_family().unwrap_or_default();
    let merge = match Family::named(name).ok_or_else(|| UserDataError::Family(name.into()))? {
        Family::Al2 => al2::render,
        Family::Al2023 => al2023::render,
        Family::Bottlerocket => bottlerocket::render,
        Family::Windows { .. } => windows::render,
        Family::Custom => return within_limit(own.to_owned()),
    };
    bootstrap.check_labels_and_taints()?;
    // A byte-order mark or a carriage return would break a script's first line.
    within_limit(merge(bootstrap, &own.trim_start_matches('\u{feff}').replace("\r\n", "\n"))?)
}

fn within_limit(text: String) -> Result<String, UserDataError> {
    match text.len() {
        ..=MAX_BYTES => Ok(text),
        length => Err(UserDataError::TooLarge(length)),
    }
}

impl Bootstrap<'_> {
    /// Every image hands these to the kubelet in flags, where a comma or a space would start something else. What
    /// Kubernetes allows is safe there, and with anything else the node could not register.
    fn check_labels_and_taints(&self) -> Result<(), UserDataError> {
        let is_valid = |key: &str, value: &str| is_qualified_name(key) && is_label_value(value);
        if let Some((key, value)) = self.labels.iter().find(|(key, value)| !is_valid(key, value)) {
            return Err(UserDataError::Label(format!("{key}={value}")));
        }
        let invalid = self.taints.iter().find(|taint| {
            !is_valid(&taint.key, taint.value.as_deref().unwrap_or_default())
                || !taints::EFFECTS.contains(&taint.effect.as_str())
        });
        invalid.map_or(Ok(()), |taint| Err(UserDataError::Taint(taints::display(taint))))
    }

    /// The value of the kubelet's `--node-labels`.
    fn node_labels(&self) -> String {
        self.labels.iter().map(|(key, value)| format!("{key}={value}")).join(",")
    }

    fn kubelet(&self) -> Result<Kubelet, UserDataError> {
        self.class.kubelet_settings().map_err(UserDataError::Kubelet)
    }

    fn uses_instance_store(&self) -> bool {
        self.class.instance_store_policy.as_deref() == Some("RAID0")
    }

    fn service_cidr(&self) -> Result<&str, UserDataError> {
        self.cluster.service_cidr.as_deref().ok_or(UserDataError::NoServiceCidr)
    }

    /// Left to themselves, the older bootstrap scripts guess this from the VPC's range, and can guess wrong.
    fn default_dns(&self) -> Option<String> {
        let (network, _) = self.cluster.service_cidr.as_ref()?.split_once('/')?;
        Some(match network.parse().ok()? {
            IpAddr::V4(network) => Ipv4Addr::from_bits(network.to_bits() | u32::from(DNS_OFFSET)).to_string(),
            IpAddr::V6(network) => Ipv6Addr::from_bits(network.to_bits() | u128::from(DNS_OFFSET)).to_string(),
        })
    }

    fn first_dns(&self, kubelet: &Kubelet) -> Option<String> {
        kubelet.cluster_dns.first().cloned().or_else(|| self.default_dns())
    }
}

#[cfg(test)]
mod tests;
