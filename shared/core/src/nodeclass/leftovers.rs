//! Which launch templates and instance profiles are this cluster's to remove, whether Joiner or Karpenter made them.

use std::collections::{BTreeMap, BTreeSet};

use super::{ProfileSource, in_effect, profile_source};
use crate::api::{ClassKind, EC2NodeClass, NodeClaim, annotations, tags};
use crate::labels;
use crate::launch::{LaunchRecord, Template};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredTemplate {
    pub id: String,
    pub name: String,
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredProfile {
    pub id: String,
    pub name: String,
    pub roles: Vec<String>,
    pub tags: BTreeMap<String, String>,
}

/// What the cluster's classes and claims still name.
#[derive(Debug)]
pub struct Needs<'a> {
    cluster: &'a str,
    region: &'a str,
    templates: BTreeSet<String>,
    /// In lower case, since IAM's names ignore it.
    profiles: BTreeSet<String>,
    /// The classes of claims whose launch record cannot be read, and so may name any template.
    classes_in_doubt: BTreeSet<&'a str>,
}

impl<'a> Needs<'a> {
    /// Both lists must be complete.
    pub fn of(
        classes: impl IntoIterator<Item = &'a EC2NodeClass>,
        claims: &'a [NodeClaim],
        cluster: &'a str,
        region: &'a str,
    ) -> Self {
        let (mut templates, mut profiles, mut classes_in_doubt) = (BTreeSet::new(), Vec::new(), BTreeSet::new());
        for class in classes {
            profiles.extend(class.status.instance_profile.clone());
            profiles.extend(in_effect(class.clone()).status.instance_profile);
            profiles.extend(profile_source(class, cluster, region).map(|source| match source {
                ProfileSource::Existing(name) => name,
                ProfileSource::Managed(profile) => profile.name,
            }));
        }
        for claim in claims {
            profiles.extend(claim.annotation(annotations::INSTANCE_PROFILE_NAME).map(str::to_owned));
            match LaunchRecord::of(claim).as_ref().map(LaunchRecord::order) {
                Ok(Some(order)) => {
                    templates.extend(order.request.template_names().map(str::to_owned));
                    profiles.extend(order.instance_profile().map(str::to_owned));
                }
                Ok(None) => {}
                Err(_) => classes_in_doubt.extend([claim.spec.node_class_ref.name.as_str()]),
            }
        }
        let profiles = profiles.iter().map(|name| name.to_ascii_lowercase()).collect();
        Self { cluster, region, templates, profiles, classes_in_doubt }
    }

    /// The class that the template was made for, if it can go. No running instance needs its template.
    pub fn spares_template<'t>(&self, template: &'t StoredTemplate) -> Option<&'t str> {
        let is_spare = template.name.starts_with(Template::NAME_PREFIX) && !self.templates.contains(&template.name);
        self.class_of(&template.tags).filter(|_| is_spare)
    }

    /// Whether a profile's tags are worth reading. A list of profiles lacks them.
    pub fn may_spare_profile(&self, name: &str) -> bool {
        is_managed_name(name, self.cluster) && !self.profiles.contains(&name.to_ascii_lowercase())
    }

    /// The class that the profile was made for, if it can go once no instance has it.
    pub fn spares_profile<'p>(&self, profile: &'p StoredProfile) -> Option<&'p str> {
        // IAM is global, and another region may have a cluster of this name.
        let is_here = profile.tags.get(labels::REGION).is_some_and(|region| region == self.region);
        self.class_of(&profile.tags).filter(|_| is_here && self.may_spare_profile(&profile.name))
    }

    fn class_of<'t>(&self, all: &'t BTreeMap<String, String>) -> Option<&'t str> {
        all.get(tags::EKS_CLUSTER_NAME).filter(|cluster| *cluster == self.cluster)?;
        all.get(ClassKind::served().key).map(String::as_str).filter(|class| !self.classes_in_doubt.contains(class))
    }
}

/// Joiner and every release of Karpenter use `<cluster>_<number>`.
fn is_managed_name(name: &str, cluster: &str) -> bool {
    let number = name.strip_prefix(cluster).and_then(|rest| rest.strip_prefix('_'));
    number.is_some_and(|number| number.parse::<u64>().is_ok())
}
