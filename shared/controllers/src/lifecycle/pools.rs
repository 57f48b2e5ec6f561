//! What each NodePool's status and annotations say about its nodes.

use jiff::Timestamp;
use joiner_core::api::condition::{INITIALIZED, NODE_REGISTRATION_HEALTHY};
use joiner_core::api::{ConditionStatus, NodeClaim, NodePool, NodePoolStatus};
use joiner_core::labels;
use joiner_core::leaving::{Leaving, NodeState};
use joiner_core::machine::Machines;
use joiner_core::quantity::Quantity;
use joiner_core::records::Record;
use joiner_core::records::registration::{Entry, RegistrationOutcomes};
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS, Resources};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use kube_core::ResourceExt;
use serde_json::json;

use super::view::View;
use crate::effect::{Effect, Job, Write};
use crate::{backoff, install};

pub fn pool_job(
    pool: &NodePool,
    view: &View,
    machines: &Machines<Node>,
    registrations: &[(&NodeClaim, Registration)],
    now: Timestamp,
) -> Job {
    if !pool.spec.template.spec.node_class_ref.is_ec2() || pool.is_deleting() {
        return Job::default();
    }
    let mut next = pool.clone();
    if !view.unreadable.iter().any(|object| object.json["metadata"]["labels"][labels::NODE_POOL] == pool.name()) {
        next.status = pool_usage(pool, &view.claims, machines);
    }
    backoff::review_joining(&mut next, &view.claims, &view.timeouts, now);
    registrations.iter().for_each(|(claim, outcome)| record_outcome(&mut next, claim, outcome, now));
    let records = (next.metadata != pool.metadata).then(|| ("annotate the pool", Write::update(pool, &next)));
    let status = (next.status != pool.status).then(|| ("set the pool's status", Write::update_status(pool, &next)));
    let effects =
        records.into_iter().chain(status).map(|(action, write)| Effect::new(action, "its nodes changed", write));
    Job::new(json!({"nodepool": pool.name()}), effects).routine()
}

/// Termination has the right to patch pods only while a NodePool has opted in to surges.
pub fn surge_binding_job(stored: &ClusterRoleBinding, is_needed: bool) -> Job {
    let wanted = install::surge_binding(stored, is_needed);
    let write = Write::update(stored, &wanted);
    let update = Effect::new("update the ClusterRoleBinding", "a pool's choice of surges changed", write);
    Job::new(json!({"binding": install::SURGE_BINDING}), (wanted != *stored).then_some(update)).routine()
}

/// A pool's health follows from how this many of its last claims fared.
const WINDOW: usize = 4;
const UNHEALTHY_AT: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Registration {
    Registered,
    Failed { reason: String, message: String },
}

/// Enters a claim's outcome in its pool's annotation and `NodeRegistrationHealthy` condition. A repeat counts once, and
/// a claim of an earlier pool of the same name does not count.
pub(crate) fn record_outcome(pool: &mut NodePool, claim: &NodeClaim, outcome: &Registration, now: Timestamp) {
    if !claim.owner_references().iter().any(|owner| Some(&owner.uid) == pool.metadata.uid.as_ref()) {
        return;
    }
    let (pool_generation, class_generation) = (pool.metadata.generation, pool.status.node_class_observed_generation);
    let mut outcomes = RegistrationOutcomes::read(pool)
        .filter(|old| (old.pool_generation, old.class_generation) == (pool_generation, class_generation))
        .map_or_else(Vec::new, |old| old.outcomes);

    let entry = Entry { uid: claim.uid().unwrap_or_default(), registered: *outcome == Registration::Registered };
    match outcomes.iter_mut().find(|old| old.uid == entry.uid) {
        Some(old) => *old = entry,
        None => outcomes.push(entry),
    }
    outcomes.drain(..outcomes.len().saturating_sub(WINDOW));

    let unhealthy = outcomes.iter().filter(|entry| !entry.registered).count() >= UNHEALTHY_AT;
    match outcome {
        Registration::Registered if !unhealthy => pool.set_true(NODE_REGISTRATION_HEALTHY, now),
        Registration::Failed { reason, message } if unhealthy => {
            pool.set_condition(NODE_REGISTRATION_HEALTHY, ConditionStatus::False, reason, message, now)
        }
        _ => false,
    };
    let window = RegistrationOutcomes { pool_generation, class_generation, outcomes };
    window.write_to(pool);
}

/// The pool's status with `resources` and `nodes` summed over its launched claims that are not being removed.
pub(crate) fn pool_usage(pool: &NodePool, claims: &[NodeClaim], machines: &Machines<Node>) -> NodePoolStatus {
    let mut resources: Resources =
        [CPU, MEMORY, PODS, EPHEMERAL_STORAGE].map(|name| (name, Quantity::ZERO)).into_iter().collect();
    let mut count = 0;
    for claim in claims.iter().filter(|claim| claim.pool_name() == Some(pool.name()) && claim.provider_id().is_some()) {
        let node = machines.node_of(claim);
        let leaving =
            Leaving::of(Some(claim), &node.map(NodeState::from).unwrap_or_default(), std::slice::from_ref(pool));
        if !leaving.is_some_and(|it| it.is_started) {
            resources += &capacity(claim, node);
            count += 1;
        }
    }
    resources.set(NODES, Quantity::from_units(count));
    NodePoolStatus { resources, nodes: Some(count), ..pool.status.clone() }
}

/// What the node reports. Until it is initialized, the estimate stands in for what it has yet to announce.
fn capacity(claim: &NodeClaim, node: Option<&Node>) -> Resources {
    let reported = node.and_then(|node| node.status.as_ref()?.capacity.as_ref());
    let reported = Resources::from_api(reported).unwrap_or_default().without_zeros();
    if claim.is_true(INITIALIZED) && !reported.is_empty() {
        return reported;
    }
    claim.status.capacity.without_zeros().iter().chain(reported.iter()).collect()
}
