//! Listing and deleting launch templates and instance profiles.

use joiner_core::api::tags;
use joiner_core::nodeclass::{StoredProfile, StoredTemplate};

use crate::client::{Aws, filter};
use crate::error::failed;
use joiner_cloud::Result;

const TEMPLATES_PAGE: i32 = 200;
const PROFILES_PAGE: i32 = 1000;

impl Aws {
    pub(crate) async fn templates(&self) -> Result<Vec<StoredTemplate>> {
        let ours = filter(format!("tag:{}", tags::EKS_CLUSTER_NAME), [&self.cluster_name]);
        let pages = self.ec2.describe_launch_templates().filters(ours).into_paginator().page_size(TEMPLATES_PAGE);
        let listed = pages.items().send().try_collect().await.map_err(failed("DescribeLaunchTemplates"))?;
        let templates = listed.into_iter().filter_map(|template| {
            let tags = template.tags.into_iter().flatten().filter_map(|tag| Some((tag.key?, tag.value?))).collect();
            Some(StoredTemplate { id: template.launch_template_id?, name: template.launch_template_name?, tags })
        });
        Ok(templates.collect())
    }

    pub(crate) async fn delete_template(&self, template: &StoredTemplate) -> Result<()> {
        let answer = self.ec2.delete_launch_template().launch_template_id(&template.id).send().await;
        match answer.map_err(failed("DeleteLaunchTemplate")) {
            Ok(_) => tracing::info!(template = template.name, "deleted a launch template"),
            Err(error) if error.is("InvalidLaunchTemplateId.NotFound") => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub(crate) async fn profile_names(&self) -> Result<Vec<String>> {
        let pages = self.iam.list_instance_profiles().into_paginator().page_size(PROFILES_PAGE);
        let listed = pages.items().send().try_collect().await.map_err(failed("ListInstanceProfiles"))?;
        Ok(listed.into_iter().map(|profile| profile.instance_profile_name).collect())
    }

    pub(crate) async fn instances_with_profile(&self, profile: &StoredProfile) -> Result<Vec<String>> {
        let instances = self.describe_instances(vec![filter("iam-instance-profile.id", [&profile.id])]).await?;
        Ok(instances.into_iter().filter(|instance| !instance.is_ending()).map(|instance| instance.id).collect())
    }

    pub(crate) async fn delete_profile(&self, profile: &StoredProfile) -> Result<()> {
        match self.empty_and_delete(profile).await {
            // A profile that is gone has no tags, so the policy refuses the call.
            Err(error) if error.is("AccessDenied") && self.profile(&profile.name).await?.is_none() => Ok(()),
            outcome => outcome,
        }
    }

    async fn empty_and_delete(&self, profile: &StoredProfile) -> Result<()> {
        for role in &profile.roles {
            let call = self.iam.remove_role_from_instance_profile().instance_profile_name(&profile.name);
            unless_gone(call.role_name(role).send().await.map_err(failed("RemoveRoleFromInstanceProfile")))?;
        }
        let call = self.iam.delete_instance_profile().instance_profile_name(&profile.name);
        unless_gone(call.send().await.map_err(failed("DeleteInstanceProfile")))?;
        tracing::info!(profile = profile.name, "deleted an instance profile");
        Ok(())
    }
}

fn unless_gone<T>(answer: Result<T>) -> Result<()> {
    match answer {
        Err(error) if !error.is("NoSuchEntity") => Err(error),
        _ => Ok(()),
    }
}
