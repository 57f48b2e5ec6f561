//! Finding, or making, the instance profile that carries a node role.

use aws_sdk_iam::types::Tag;
use joiner_core::nodeclass::{ManagedProfile, ProfileSource, StoredProfile};

use crate::client::Aws;
use crate::error::{caused_by, failed};
use joiner_cloud::Result;

const CREATE: &str = "CreateInstanceProfile";

impl Aws {
    pub(crate) async fn ensure_instance_profile(&self, source: &ProfileSource) -> Result<Option<String>> {
        match source {
            ProfileSource::Existing(name) => {
                Ok(self.profile_roles(name).await?.filter(|roles| !roles.is_empty()).map(|_| name.clone()))
            }
            ProfileSource::Managed(profile) => self.ensure_managed(profile).await.map(Some),
        }
    }

    /// Each step can be repeated, so a run that is cut short or doubled does no harm.
    async fn ensure_managed(&self, profile: &ManagedProfile) -> Result<String> {
        // IAM's names ignore case.
        let has_role = |roles: &[String]| roles.iter().any(|role| role.eq_ignore_ascii_case(&profile.role));
        if let Some(in_use) = profile.in_use.as_ref().filter(|name| **name != profile.name)
            && self.profile_roles(in_use).await?.is_some_and(|roles| has_role(&roles))
        {
            return Ok(in_use.clone());
        }
        match self.profile_roles(&profile.name).await? {
            Some(roles) if has_role(&roles) => return Ok(profile.name.clone()),
            Some(_) => {}
            None => self.create_profile(profile).await?,
        }
        let add = self.iam.add_role_to_instance_profile().instance_profile_name(&profile.name).role_name(&profile.role);
        if let Err(error) = add.send().await.map_err(failed("AddRoleToInstanceProfile")) {
            // A profile has only one role, so this is also how IAM says that another run has just added it.
            let is_full = error.is("LimitExceeded") || error.is("EntityAlreadyExists");
            if !(is_full && self.profile_roles(&profile.name).await?.is_some_and(|roles| has_role(&roles))) {
                return Err(error);
            }
        }
        Ok(profile.name.clone())
    }

    async fn create_profile(&self, profile: &ManagedProfile) -> Result<()> {
        let mut request = self.iam.create_instance_profile().instance_profile_name(&profile.name).path(&profile.path);
        for (key, value) in &profile.tags {
            let tag = Tag::builder().key(key).value(value).build();
            request = request.tags(tag.map_err(|error| caused_by(CREATE, &error))?);
        }
        match request.send().await.map_err(failed(CREATE)) {
            Err(error) if !error.is("EntityAlreadyExists") => Err(error),
            _ => Ok(()),
        }
    }

    async fn profile_roles(&self, name: &str) -> Result<Option<Vec<String>>> {
        Ok(self.profile(name).await?.map(|profile| profile.roles))
    }

    pub(crate) async fn profile(&self, name: &str) -> Result<Option<StoredProfile>> {
        let answer = self.iam.get_instance_profile().instance_profile_name(name).send().await;
        match answer.map_err(failed("GetInstanceProfile")) {
            Ok(answer) => Ok(answer.instance_profile.map(|profile| StoredProfile {
                id: profile.instance_profile_id,
                name: profile.instance_profile_name,
                roles: profile.roles.into_iter().map(|role| role.role_name).collect(),
                tags: profile.tags.into_iter().flatten().map(|tag| (tag.key, tag.value)).collect(),
            })),
            Err(error) if error.is("NoSuchEntity") => Ok(None),
            Err(error) => Err(error),
        }
    }
}
