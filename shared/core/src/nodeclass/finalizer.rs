//! The finalizer that keeps a class until its nodes, and what was made for it in AWS, are gone.

use itertools::Itertools;

use crate::api::{ClassKind, EC2NodeClass, Event, NodeClaim, finalizers};
use crate::launch::Instance;
use crate::text::first_few;

pub fn is_present(class: &EC2NodeClass) -> bool {
    class.metadata.finalizers.iter().flatten().any(|name| name == finalizers::NODE_CLASS)
}

pub fn added(class: &EC2NodeClass) -> EC2NodeClass {
    let mut added = class.clone();
    if !is_present(class) {
        added.metadata.finalizers.get_or_insert_default().push(finalizers::NODE_CLASS.into());
    }
    added
}

pub fn released(class: &EC2NodeClass) -> EC2NodeClass {
    let mut released = class.clone();
    released.metadata.finalizers.get_or_insert_default().retain(|name| name != finalizers::NODE_CLASS);
    released
}

/// Says which claims a deleted class waits for, if any. Deleting a class removes none of them.
pub fn awaits_claims(class: &EC2NodeClass, claims: &[NodeClaim]) -> Option<Event> {
    let own = claims.iter().filter(|claim| claim.is_managed() && claim.spec.node_class_ref.name == class.name());
    let names = first_few(own.map(NodeClaim::name).sorted())?;
    Some(Event::normal(class, "WaitingOnNodeClaimTermination", format!("Waiting for the NodeClaims {names} to go")))
}

/// They go within a minute or two, and nothing would remove them once Joiner is uninstalled.
pub fn awaits_warm_instances(class: &EC2NodeClass, instances: &[Instance]) -> Option<Event> {
    let is_own = |it: &&Instance| it.tags.get(ClassKind::served().key).is_some_and(|name| name == class.name());
    let ids = first_few(instances.iter().filter(is_own).filter(|it| it.is_warm() && !it.is_ending()).map(|it| &it.id))?;
    Some(Event::normal(class, "WaitingOnNodeClaimTermination", format!("Waiting for the warm instances {ids} to go")))
}

/// Says which instances keep one of its profiles in use, if any.
pub fn awaits_instances(class: &EC2NodeClass, profile: &str, instances: &[String]) -> Option<Event> {
    let message = format!("The instance profile {profile} is still on {}", first_few(instances.iter().sorted())?);
    Some(Event::warning(class, "InstanceProfileInUse", message))
}
