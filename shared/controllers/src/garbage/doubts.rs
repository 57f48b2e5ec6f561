//! Keeps an unreadable Node or NodeClaim from being taken for a deleted one.

use std::collections::HashSet;

use joiner_core::api::{self, NodeClaim, tags};
use joiner_core::launch::Instance;
use joiner_core::listed::Unreadable;
use k8s_openapi::api::core::v1::Node;

use super::instance_of;

/// Takes out the machines that the unreadable objects name, so that the rest can be judged.
pub fn set_aside<'a>(
    unreadable: impl Iterator<Item = &'a Unreadable>,
    instances: &mut Vec<Instance>,
    nodes: &mut Vec<Node>,
    claims: &mut Vec<NodeClaim>,
) {
    let (mut ids, mut names) = (HashSet::new(), HashSet::new());
    for object in unreadable {
        ids.extend(object.provider_id().and_then(api::instance_id).map(str::to_owned));
        names.extend(object.json["metadata"]["name"].as_str());
    }
    let is_named = |it: &&Instance| it.tags.get(tags::NODE_CLAIM).is_some_and(|claim| names.contains(claim.as_str()));
    ids.extend(instances.iter().filter(is_named).map(|instance| instance.id.clone()));
    instances.retain(|instance| !ids.contains(&instance.id));
    nodes.retain(|node| instance_of(node).is_none_or(|id| !ids.contains(id)));
    claims.retain(|claim| claim.instance_id().is_none_or(|id| !ids.contains(id)));
}
