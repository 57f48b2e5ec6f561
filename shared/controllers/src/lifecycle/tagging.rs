//! Adds the instance tags that are known only after registration.

use std::collections::BTreeMap;

use joiner_core::api::annotations::{CLUSTER_NAME_TAGGED, TAGGED};
use joiner_core::api::{NodeClaim, tags};

use super::{Facts, Pass, reason};
use crate::effect::Write;

const DONE: [&str; 2] = [TAGGED, CLUSTER_NAME_TAGGED];

pub(super) fn is_due(claim: &NodeClaim) -> bool {
    !claim.is_deleting()
        && claim.status.node_name.as_ref().is_some_and(|name| !name.is_empty())
        && claim.instance_id().is_some()
        && !DONE.iter().all(|key| claim.annotation(key) == Some("true"))
}

/// Adds the tags that the instance lacks. An existing value, such as the class's own `Name`, is kept.
pub(super) fn tag(pass: &mut Pass, facts: &Facts) {
    let claim = &pass.claim;
    let Some(instances) = facts.instances else { return pass.poll_ec2() };
    let instance = instances.iter().find(|instance| Some(instance.id.as_str()) == claim.instance_id());
    let Some(instance) = instance.filter(|instance| !instance.is_ending()) else { return };

    let wanted = [
        (tags::NAME, claim.status.node_name.as_deref().unwrap_or_default()),
        (tags::NODE_CLAIM, claim.name()),
        (tags::EKS_CLUSTER_NAME, facts.cluster_name),
    ];
    let missing = wanted.into_iter().filter(|(key, _)| !instance.tags.contains_key(*key));
    let tags: BTreeMap<_, _> = missing.map(|(key, value)| (key.into(), value.into())).collect();
    if !tags.is_empty() {
        pass.write("tag the instance", reason::TAGGING, Write::TagInstance { instance_id: instance.id.clone(), tags });
    }
    pass.update_claim("annotate the claim", reason::TAGGING, |claim| {
        DONE.iter().for_each(|key| claim.annotate(key, "true"))
    });
}
