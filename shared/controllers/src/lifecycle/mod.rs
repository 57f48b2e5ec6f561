//! Takes a NodeClaim from launch to a working node, and cleans up a claim that never gets there.
//!
//! Launching is in [`crate::provisioner`]. A registered node may have pods, so nothing here removes it. Only a drain
//! may.

mod daemons;
mod devices;
mod initialization;
mod liveness;
mod pass;
mod pools;
mod registration;
mod round;
mod view;

use jiff::Timestamp;
use joiner_core::api::condition::{INITIALIZED, REGISTERED};
use joiner_core::api::{NodeClaim, finalizers};
use joiner_core::launch::Instance;
use joiner_core::timeouts::Timeouts;
use k8s_openapi::api::core::v1::Node;

use self::liveness::needs_finalizing;
use self::pass::{Pass, Progress, reason};
use self::registration::{label_partition, lacks_partition, lacks_tags};
use self::view::NodeFacts;

pub use self::pools::{Registration, pool_job, surge_binding_job};
pub use self::round::{Round, node_update_refused, reconcile, refusal_events};
pub use self::view::{NodePods, View, has_ebs_limit, runs_ebs_driver};

/// What was read for one claim.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts<'a> {
    /// Every node with the claim's provider ID, from a read that succeeded.
    pub nodes: &'a [&'a Node],
    /// What EC2 lists under the claim's instance ID or, if it has none, under its launch tags. `None` stands for a
    /// read that failed or was not made.
    pub instances: Option<&'a [Instance]>,
    pub cluster_name: &'a str,
    /// Whether a new node is held for its pods.
    pub steers: bool,
}

/// Whether the decision on the claim depends on what EC2 lists for it.
pub fn needs_instances(claim: &NodeClaim) -> bool {
    claim.is_managed() && (needs_finalizing(claim) || lacks_partition(claim) || lacks_tags(claim))
}

/// Take `now` before reading the facts, so that they are no older than it.
pub(crate) fn decide(
    claim: &NodeClaim,
    facts: &Facts,
    node_facts: Option<&NodeFacts>,
    timeouts: &Timeouts,
    now: Timestamp,
) -> Progress {
    let is_settled = claim.is_true(INITIALIZED) && claim.is_true(REGISTERED) && finalizers::has_termination(claim);
    if !claim.is_managed() || (is_settled && node_facts.is_none() && !lacks_tags(claim)) {
        return Progress::default();
    }
    let unknown = NodeFacts::default();
    let node_facts = node_facts.unwrap_or(&unknown);
    let mut pass = Pass::new(claim, facts.nodes, now);
    if claim.is_deleting() {
        if needs_finalizing(claim) {
            liveness::finalize(&mut pass, facts.instances);
        }
        return pass.progress;
    }
    if !finalizers::has_termination(claim) {
        pass.update_claim("add the finalizer", reason::ADOPTED, finalizers::add_termination);
    }
    if claim.provider_id().is_some() && !claim.is_true(REGISTERED) && label_partition(&mut pass, facts) {
        registration::register(&mut pass, node_facts, facts.steers);
    }
    if !pass.claim.is_true(REGISTERED) {
        liveness::check(&mut pass, timeouts);
    } else if !claim.is_true(INITIALIZED) {
        initialization::initialize(&mut pass, node_facts, timeouts);
    } else {
        daemons::review(&mut pass, node_facts);
    }
    // Tagging comes last, so that a throttled EC2 delays nothing that pods wait for.
    if lacks_tags(&pass.claim) {
        registration::tag(&mut pass, facts);
    }
    pass.progress
}

/// Whether one of the labels that mark a node's progress is set.
fn is_marked(node: &Node, label: &str) -> bool {
    node.metadata.labels.as_ref().and_then(|labels| labels.get(label)).is_some_and(|value| value == "true")
}

#[cfg(test)]
mod tests;
