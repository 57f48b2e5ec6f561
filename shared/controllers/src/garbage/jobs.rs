//! What garbage collection writes.

use joiner_core::api::{self, ClassKind, Event, NodeClaim, NodeClassRef, finalizers, tags};
use joiner_core::function::Function;
use joiner_core::journal::{Entry, Kind, NodeRef, Why};
use joiner_core::launch::Instance;
use joiner_core::leaving::INSTANCE_GONE;
use joiner_core::reason::Reason;
use joiner_core::{keys, labels, metrics};
use k8s_openapi::api::core::v1::Node;
use kube_core::{Resource, ResourceExt};
use serde_json::json;

use crate::effect::{Effect, Job, Write};
use crate::gate::Permit;

const NO_CLAIM: &str = "it has no NodeClaim";

/// Terminates an instance that has run no pod, and then deletes what is left of its nodes.
pub(super) fn terminate(id: &str, nodes: &[&Node], permit: Permit) -> Job {
    let terminate = Effect::new(
        "terminate the instance",
        NO_CLAIM,
        Write::Terminate { instance_id: id.into(), permit },
    )
    .or_warn(nodes.iter().map(|node| node.object_ref(&())), "FailedTermination", "Failed to end the instance, ");
    let node =
        NodeRef { instance: Some(id.into()), ..nodes.first().map(|node| NodeRef::from(*node)).unwrap_or_default() };
    let why = Why::new(Reason::NoClaim.as_str(), "no NodeClaim records the instance, and it has run no pod");
    let terminate = terminate.then(|reports| reports.journal.push(Entry::removed(node, why)));
    let deletions =
        nodes.iter().map(|node| Effect::new("delete the node", NO_CLAIM, Write::delete_by_uid(*node, permit)));
    let job = Job::new(json!({"instance": id}), [terminate].into_iter().chain(deletions));
    job.called(format!("end instance {id}, which has no NodeClaim")).then(|it| it.wake(Function::Termination))
}

/// Updates the node's `joiner/unclaimed` annotation, if it would change.
pub(super) fn mark(node: &Node, change: impl FnOnce(&mut Node)) -> Option<Job> {
    let mut marked = node.clone();
    change(&mut marked);
    let effect = || Effect::new("note whether the node has a NodeClaim", NO_CLAIM, Write::update(node, &marked));
    (marked != *node).then(|| Job::new(json!({"node": node.name_any()}), [effect()]))
}

/// Gives an instance that runs pods a claim, so that a move can replace it.
pub(super) fn claim(instance: &Instance, node: &Node, claims: &[NodeClaim]) -> Job {
    // Reusing the lost claim's name keeps a later restore from giving the instance a second claim.
    let is_free = |name: &&String| api::syntax::is_subdomain(name) && claims.iter().all(|it| it.name() != *name);
    let mut claim =
        NodeClaim::new(instance.tags.get(tags::NODE_CLAIM).filter(is_free).unwrap_or(&instance.id), Default::default());
    let tag = |key| instance.tags.get(key).cloned().unwrap_or_default();
    claim.spec.node_class_ref = NodeClassRef::ec2(&tag(ClassKind::served().key));
    let shown = [labels::INSTANCE_TYPE, labels::ZONE, labels::CAPACITY_TYPE];
    claim.labels_mut().extend(shown.into_iter().filter_map(|key| Some((key.into(), node.labels().get(key)?.clone()))));
    claim.labels_mut().insert(labels::NODE_POOL.into(), tag(tags::NODE_POOL));
    claim.labels_mut().insert(ClassKind::served().key.into(), tag(ClassKind::served().key));
    claim.annotate(keys::UNCLAIMED_INSTANCE, &instance.id);
    finalizers::add_termination(&mut claim);
    let summary = format!("make NodeClaim {}, to replace a node that has none", claim.name());
    let message = format!("Instance {} has no NodeClaim, so it is replaced, drained and ended", instance.id);
    let create = Effect::new("create the claim", NO_CLAIM, Write::CreateClaim(claim.into()));
    Job::new(json!({"instance": instance.id}), [create]).called(summary).then(|reports| {
        reports.events.push(Event::warning(node, "LeakedInstance", message));
        reports.wake(Function::Provisioner);
    })
}

pub(super) fn delete_claim(claim: &NodeClaim, instance: &str, permit: Permit) -> Job {
    let mut marked = claim.clone();
    marked.annotations_mut().entry(keys::DEPARTURE_REASON.into()).or_insert_with(|| INSTANCE_GONE.into());
    let mut effects = Effect::update_claim(claim, &marked, INSTANCE_GONE);
    effects.push(Effect::new("delete the claim", INSTANCE_GONE, Write::delete(claim, permit)));
    let summary = format!("delete NodeClaim {}, whose instance is gone", claim.name());
    Job::new(json!({"nodeclaim": claim.name()}), effects).called(summary).then(|reports| {
        reports.events.push(Event::warning(claim, "InstanceGone", format!("Instance {instance} no longer exists")));
        reports.metrics.push(metrics::claim_disrupted(claim, INSTANCE_GONE));
        reports.journal.push(Entry::new(Kind::Interrupted, claim).because(Why::instance_gone()));
        reports.wake(Function::Termination);
    })
}
