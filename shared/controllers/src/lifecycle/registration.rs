//! Registers a new node: pairs it with its claim, gives it the claim's labels and taints, and tags its instance.

use std::collections::BTreeMap;

use joiner_core::api::annotations::{CLUSTER_NAME_TAGGED, TAGGED};
use joiner_core::api::condition::REGISTERED;
use joiner_core::api::{ConditionStatus, NodeClaim, finalizers, tags, taints};
use joiner_core::keys;
use joiner_core::labels::{self, PLACEMENT_GROUP_PARTITION};
use joiner_core::node::is_ready;
use joiner_core::records::hold;
use joiner_core::records::planned_shapes::has_record;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_core::{Resource, ResourceExt};

use super::{Facts, NodeFacts, Pass, Registration, is_marked, reason};
use crate::effect::Write;
use crate::node_edit::has_taint;

pub(super) fn register(pass: &mut Pass, facts: &NodeFacts, steers: bool) {
    let node = match pass.nodes.as_slice() {
        // A node that is being deleted can take no finalizer.
        [node] if node.metadata.deletion_timestamp.is_none() || is_marked(node, labels::REGISTERED) => node.clone(),
        [] | [_] => {
            let message = "the instance has not joined the cluster";
            return pass.wait_for(REGISTERED, ConditionStatus::Unknown, "NodeNotFound", message);
        }
        several => {
            let names: Vec<_> = several.iter().map(ResourceExt::name_any).collect();
            let message = format!("the nodes {} have the same provider ID", names.join(", "));
            return pass.wait_for(REGISTERED, ConditionStatus::False, "MultipleNodesFound", &message);
        }
    };
    // With the label, an earlier pass wrote the node and was cut short before it wrote the claim.
    if !is_marked(&node, labels::REGISTERED) && !has_taint(&node, taints::UNREGISTERED) {
        let (name, taint) = (node.name_any(), taints::display(&taints::unregistered()));
        let message = format!("Node {name} joined without the taint {taint}, so pods could land on it too early");
        pass.warn("UnregisteredTaintMissing", message);
    }
    if node.metadata.deletion_timestamp.is_none() {
        let mut changed = registered(node.clone(), &pass.claim);
        // Hold the node only in the write that adds the label. A node that has the label may have been opened already.
        if steers && has_record(&pass.claim) && !is_marked(&node, labels::REGISTERED) && is_unused(&node, facts) {
            hold::place(&mut changed, pass.now);
        }
        pass.update_node(changed, reason::REGISTERING);
    }
    pass.claim.status.node_name = node.metadata.name;
    pass.mark_true(REGISTERED, reason::REGISTERED);
    pass.progress.outcome = Some(Registration::Registered);
}

/// Without the `unregistered` taint, a ready node may be getting pods at this moment. With the taint, it can get only
/// pods that tolerate everything.
fn is_unused(node: &Node, facts: &NodeFacts) -> bool {
    !facts.runs_workload() && (has_taint(node, taints::UNREGISTERED) || (facts.pods.is_some() && !is_ready(node)))
}

fn registered(mut node: Node, claim: &NodeClaim) -> Node {
    finalizers::add_termination(&mut node);
    if let Some(owner) = claim.owner_ref(&())
        && !node.owner_references().iter().any(|present| present.uid == owner.uid)
    {
        node.owner_references_mut().push(OwnerReference { block_owner_deletion: Some(true), ..owner });
    }
    node.labels_mut().extend(claim.labels().clone());
    node.labels_mut().insert(labels::REGISTERED.into(), "true".into());
    for (key, value) in claim.annotations().iter().filter(|(key, _)| !key.starts_with(keys::PREFIX)) {
        node.annotations_mut().insert(key.clone(), value.clone());
    }

    // Startup taints come from the user data alone. A missing one may have been removed already, by an agent that will
    // not remove it a second time.
    let wanted = if is_marked(&node, labels::DO_NOT_SYNC_TAINTS) { &[][..] } else { &claim.spec.taints };
    let spec = node.spec.get_or_insert_default();
    let mut present = spec.taints.take().unwrap_or_default();
    present.retain(|taint| taint.key != taints::UNREGISTERED);
    for taint in wanted {
        if !present.iter().any(|other| taints::same(other, taint)) {
            present.push(taint.clone());
        }
    }
    spec.taints = Some(present).filter(|taints| !taints.is_empty());
    node
}

/// A launch that leaves the choice of a placement group's partition to EC2 leaves the label empty.
pub(super) fn lacks_partition(claim: &NodeClaim) -> bool {
    claim.label(PLACEMENT_GROUP_PARTITION) == Some("") && claim.instance_id().is_some() && !claim.is_true(REGISTERED)
}

/// Returns whether the node may register. Pods that spread over partitions must not land before it has the label.
pub(super) fn label_partition(pass: &mut Pass, facts: &Facts) -> bool {
    if !lacks_partition(&pass.claim) {
        return true;
    }
    let mut instances = facts.instances.into_iter().flatten();
    let instance = instances.find(|instance| Some(instance.id.as_str()) == pass.claim.instance_id());
    let Some(partition) = instance.and_then(|instance| instance.placement.partition) else {
        let message = "EC2 has not reported the instance's partition";
        pass.wait_for(REGISTERED, ConditionStatus::Unknown, "RegistrationHookPending", message);
        pass.poll_ec2();
        return false;
    };
    let label = (PLACEMENT_GROUP_PARTITION.to_owned(), partition.to_string());
    pass.update_claim("label the claim", reason::REGISTERING, |claim| {
        claim.metadata.labels.get_or_insert_default().extend([label])
    });
    true
}

const TAGGED_MARKS: [&str; 2] = [TAGGED, CLUSTER_NAME_TAGGED];

/// Some instance tags are known only after registration.
pub(super) fn lacks_tags(claim: &NodeClaim) -> bool {
    !claim.is_deleting()
        && claim.status.node_name.as_ref().is_some_and(|name| !name.is_empty())
        && claim.instance_id().is_some()
        && !TAGGED_MARKS.iter().all(|key| claim.annotation(key) == Some("true"))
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
        TAGGED_MARKS.iter().for_each(|key| claim.annotate(key, "true"))
    });
}
