//! A NodeClaim's way from launch to a working node, and the clean-up of one that never gets there.
//!
//! Launching is in [`joiner_core::launch`]. A node that has registered may hold pods, so nothing here removes it: only a
//! drain may.

mod daemons;
mod decision;
mod devices;
mod finalization;
mod health;
mod initialization;
mod liveness;
mod node_facts;
mod partition;
mod progress;
mod refusal;
mod registration;
mod tagging;
mod usage;

use decision::Pass;
use jiff::Timestamp;
use joiner_core::api::condition::{INITIALIZED, REGISTERED};
use joiner_core::api::{NodeClaim, finalizers};
use joiner_core::launch::Instance;
use joiner_core::node::provider_id;
use joiner_core::timeouts::Timeouts;
use k8s_openapi::api::core::v1::Node;

pub use daemons::{failing_daemon_sets, missing_daemon_sets, urgent_claims};
pub use decision::{Action, Decision, Step, reason};
pub use devices::{dra_resources, unregistered_resources};
pub use health::{Outcome, record_outcome};
pub use node_facts::{NodeFacts, has_ebs_limit, needs_pods, runs_ebs_driver};
pub use progress::LaunchProgress;
pub use refusal::{node_update_refused, refusal_events};
pub use usage::pool_usage;

/// What was read about a claim's surroundings.
#[derive(Clone, Copy, Debug)]
pub struct Facts<'a> {
    /// Every node with the claim's provider ID, from a read that succeeded. Other nodes are ignored.
    pub nodes: &'a [&'a Node],
    /// What EC2 lists under the claim's instance ID or, if it has none, under its launch tags. `None` stands for a
    /// read that failed or was not made.
    pub instances: Option<&'a [Instance]>,
    pub cluster_name: &'a str,
    /// Whether a new node is held for its pods.
    pub steers: bool,
}

/// Whether [`decide`] has a use for [`Facts::instances`].
pub fn needs_instances(claim: &NodeClaim) -> bool {
    claim.is_managed() && (finalization::is_due(claim) || partition::is_due(claim) || tagging::is_due(claim))
}

/// The next steps for one claim. Take `now` before reading the facts, so that they are no older than it.
pub fn decide(claim: &NodeClaim, facts: &Facts, timeouts: &Timeouts, now: Timestamp) -> Decision {
    decide_awaiting(claim, facts, None, timeouts, now)
}

/// As [`decide`], with what the claim's node may have to wait for.
pub fn decide_awaiting(
    claim: &NodeClaim,
    facts: &Facts,
    node_facts: Option<&NodeFacts>,
    timeouts: &Timeouts,
    now: Timestamp,
) -> Decision {
    if !claim.is_managed() {
        return Decision::default();
    }
    let unknown = NodeFacts::default();
    let node_facts = node_facts.unwrap_or(&unknown);
    let mut pass = Pass::new(claim, facts.nodes, now);
    if claim.is_deleting() {
        if finalization::is_due(claim) {
            finalization::finalize(&mut pass, facts.instances);
        }
        return pass.decision;
    }
    if !finalizers::has_termination(claim) {
        pass.step(Action::AddFinalizer, reason::ADOPTED);
    }
    if claim.provider_id().is_some() && !claim.is_true(REGISTERED) && partition::settle(&mut pass, facts) {
        registration::register(&mut pass, node_facts, facts.steers);
    }
    if !pass.claim.is_true(REGISTERED) {
        liveness::check(&mut pass, timeouts);
    } else if !claim.is_true(INITIALIZED) {
        initialization::initialize(&mut pass, node_facts, timeouts);
    } else {
        daemons::review(&mut pass, node_facts);
    }
    // Last, so that a throttled EC2 holds up nothing that pods wait for.
    if tagging::is_due(&pass.claim) {
        tagging::tag(&mut pass, facts);
    }
    pass.decision
}

/// Whether one of the labels that mark a node's progress is set.
fn is_marked(node: &Node, label: &str) -> bool {
    node.metadata.labels.as_ref().and_then(|labels| labels.get(label)).is_some_and(|value| value == "true")
}

#[cfg(test)]
mod tests;
