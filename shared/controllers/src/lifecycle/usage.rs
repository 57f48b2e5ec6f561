//! What a pool's nodes add up to.

use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{NodeClaim, NodePool, NodePoolStatus};
use joiner_core::leaving::{Leaving, NodeState};
use joiner_core::machine::Machines;
use joiner_core::quantity::Quantity;
use joiner_core::resources::{CPU, EPHEMERAL_STORAGE, MEMORY, NODES, PODS, Resources};
use k8s_openapi::api::core::v1::Node;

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
