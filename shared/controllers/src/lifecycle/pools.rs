//! What each NodePool's status and annotations say about its nodes.

use jiff::Timestamp;
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::labels;
use joiner_core::machine::Machines;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use serde_json::json;

use super::health::{Registration, record_outcome};
use super::usage::pool_usage;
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
    let update = || {
        Effect::new(
            "update the ClusterRoleBinding",
            "a pool's choice of surges changed",
            Write::update(stored, &wanted),
        )
    };
    Job::new(json!({"binding": install::SURGE_BINDING}), (wanted != *stored).then(update)).routine()
}
