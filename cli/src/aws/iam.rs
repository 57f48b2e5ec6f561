//! Roles.

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Aws, Field, List, Nothing, field, unless};

/// Where a partition's IAM is.
pub(super) fn home_region(region: &str) -> &'static str {
    match region {
        _ if region.starts_with("cn-") => "cn-north-1",
        _ if region.starts_with("us-gov-") => "us-gov-west-1",
        _ => "us-east-1",
    }
}

/// The parts of several answers about a role. Each list is far shorter than a page.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Parts {
    instance_profiles: List<Named>,
    attached_policies: List<Named>,
    policy_names: List<String>,
    instance_profile: Profile,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Profile {
    roles: List<Named>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Named {
    #[serde(alias = "PolicyArn")]
    arn: String,
}

impl Aws {
    async fn iam<T: DeserializeOwned>(&self, action: &str, fields: &[Field]) -> Result<T> {
        self.query(("iam", "2010-05-08"), action, fields).await
    }

    /// An account needs this role once, before its first spot instance.
    pub(crate) async fn allow_spot(&self) -> Result<()> {
        let made =
            self.iam::<Nothing>("CreateServiceLinkedRole", &[field("AWSServiceName", "spot.amazonaws.com")]).await;
        unless("has been taken", made).map(drop)
    }

    pub(crate) async fn role_of_profile(&self, name: &str) -> Result<Option<String>> {
        let mut parts: Parts = self.iam("GetInstanceProfile", &[field("InstanceProfileName", name)]).await?;
        Ok(parts.instance_profile.roles.item.pop().map(|role| role.arn))
    }

    /// Whether an instance could be running as it.
    pub(crate) async fn is_role_in_a_profile(&self, name: &str) -> Result<bool> {
        let parts = self.iam::<Parts>("ListInstanceProfilesForRole", &[field("RoleName", name)]).await;
        Ok(unless("NoSuchEntity", parts)?.is_some_and(|it| !it.instance_profiles.item.is_empty()))
    }

    pub(crate) async fn delete_role(&self, name: &str) -> Result<()> {
        let role = [field("RoleName", name)];
        let with = |key, value| [role[0].clone(), field(key, value)];
        let steps = async {
            for policy in self.iam::<Parts>("ListAttachedRolePolicies", &role).await?.attached_policies.item {
                self.iam::<Nothing>("DetachRolePolicy", &with("PolicyArn", policy.arn)).await?;
            }
            for policy in self.iam::<Parts>("ListRolePolicies", &role).await?.policy_names.item {
                self.iam::<Nothing>("DeleteRolePolicy", &with("PolicyName", policy)).await?;
            }
            self.iam::<Nothing>("DeleteRole", &role).await
        };
        unless("NoSuchEntity", steps.await).map(drop)
    }
}
