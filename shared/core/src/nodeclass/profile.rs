//! The instance profile that a class's nodes get.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};

use crate::api::{ClassKind, EC2NodeClass, tags};
use crate::labels;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProfileSource {
    /// The user's own, by name.
    Existing(String),
    Managed(ManagedProfile),
}

/// A profile that Joiner creates for a role.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManagedProfile {
    /// Differs from role to role, so that changing a class's role never changes that of a running node.
    pub name: String,
    /// For an EC2NodeClass it is Karpenter's, so that it removes the profile if the cluster goes back to it.
    pub path: String,
    /// Without its path, as IAM wants it.
    pub role: String,
    pub tags: BTreeMap<String, String>,
    /// The profile in the class's status. It is kept while it has the role, even if Karpenter made it.
    pub in_use: Option<String>,
}

pub fn profile_source(class: &EC2NodeClass, cluster: &str, region: &str) -> Option<ProfileSource> {
    if let Some(name) = &class.spec.instance_profile {
        return Some(ProfileSource::Existing(name.clone()));
    }
    let role = class.spec.role.as_deref()?.rsplit('/').next()?;
    // IAM is global, so clusters of one name in two regions must not meet.
    let kind = ClassKind::served();
    let parts = [region, class.name(), role].into_iter().chain(kind.shares_the_cluster().then_some(kind.kind));
    let digest = Sha256::digest(Vec::from_iter(parts).join("\n"));
    let number = digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
    let mut all_tags = class.spec.tags.clone();
    all_tags.retain(|key, value| suits_iam(key) && suits_iam(value));
    all_tags.extend([
        (tags::cluster(cluster), tags::OWNED.into()),
        (tags::EKS_CLUSTER_NAME.into(), cluster.into()),
        (ClassKind::served().key.into(), class.name().into()),
        (labels::REGION.into(), region.into()),
    ]);
    Some(ProfileSource::Managed(ManagedProfile {
        name: format!("{cluster}_{number}"),
        path: match &class.metadata.uid {
            Some(uid) => format!("/{}/{region}/{cluster}/{uid}/", kind.profile_path),
            None => "/".into(),
        },
        role: role.into(),
        tags: all_tags,
        in_use: class.status.instance_profile.clone(),
    }))
}

/// EC2 takes any character in a tag. IAM would refuse the whole profile.
fn suits_iam(text: &str) -> bool {
    text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c))
}
