//! The user data that joins an instance to the cluster, by image family.

mod al2023;
mod mime;

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;

use super::{ClusterDetails, Failure};
use crate::api::EC2NodeClassSpec;

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16_384;

/// What a node is told at boot.
pub(super) struct Bootstrap<'a> {
    pub cluster: &'a ClusterDetails,
    pub class: &'a EC2NodeClassSpec,
    pub labels: &'a BTreeMap<String, String>,
    pub taints: &'a [Taint],
    pub max_pods: i64,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum UserDataError {
    #[error("the image family {0:?} is not supported: use AL2023 or Custom")]
    Family(String),
    #[error("the user data has {0} bytes with what joins the cluster, and EC2 takes {MOST_BYTES}")]
    TooLarge(usize),
    #[error("spec.userData is not a valid MIME document: {0}")]
    Mime(&'static str),
    #[error("spec.userData is not a valid NodeConfig: {0}")]
    NodeConfig(String),
    #[error("{0:?} is not a valid label")]
    Label(String),
    #[error("EKS does not report the cluster's service CIDR, which nodeadm needs")]
    NoServiceCidr,
}

impl From<UserDataError> for Failure {
    fn from(error: UserDataError) -> Self {
        let reason = match error {
            UserDataError::Family(_) => "UnsupportedAMIFamily",
            UserDataError::TooLarge(_) => "UserDataSizeLimitExceeded",
            _ => "InvalidUserData",
        };
        Self::new(reason, &error.to_string())
    }
}

pub(super) fn render(bootstrap: &Bootstrap) -> Result<String, UserDataError> {
    let own = within_limit(bootstrap.class.user_data.as_deref().unwrap_or_default())?;
    within_limit(match bootstrap.class.resolved_ami_family().unwrap_or_default() {
        "AL2023" => al2023::render(bootstrap, own)?,
        "Custom" => own.to_owned(),
        family => return Err(UserDataError::Family(family.into())),
    })
}

fn within_limit<Text: AsRef<str>>(text: Text) -> Result<Text, UserDataError> {
    match text.as_ref().len() {
        ..=MOST_BYTES => Ok(text),
        length => Err(UserDataError::TooLarge(length)),
    }
}

/// The value of the kubelet's `--node-labels`. Flags pass through systemd or a shell on their way, so a label with
/// any character that Kubernetes does not allow is refused.
fn node_labels(labels: &BTreeMap<String, String>) -> Result<String, UserDataError> {
    let is_plain = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
    let pairs = labels.iter().map(|(key, value)| match format!("{key}={value}") {
        pair if is_plain(key) && is_plain(value) => Ok(pair),
        pair => Err(UserDataError::Label(pair)),
    });
    Ok(pairs.collect::<Result<Vec<_>, _>>()?.join(","))
}

#[cfg(test)]
mod tests;
