//! Pairs the Nodes and NodeClaims that are leaving.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::api::condition::REGISTERED;
use joiner_core::api::finalizers::has_termination;
use joiner_core::api::{self, Event, NodeClaim, NodePool};
use joiner_core::leaving::{Leaving, NodeState};
use joiner_core::node::provider_id;
use joiner_core::reason::Reason;
use joiner_core::{deadline, labels};
use k8s_openapi::api::core::v1::Node;

/// One instance on its way out. Deleting either its claim or its node removes both.
#[derive(Clone, Debug)]
pub struct Departure<'a> {
    pub claim: Option<&'a NodeClaim>,
    /// Seldom more than one. Nodes that share an instance are drained together, since they end together.
    pub nodes: Vec<&'a Node>,
    pub leaving: Leaving,
}

/// Takes complete lists, with the pools read last. The earliest deadline comes first.
pub fn departures<'a>(claims: &'a [NodeClaim], nodes: &'a [Node], pools: &[NodePool]) -> Vec<Departure<'a>> {
    let mut found = Vec::new();
    let mut add = |claim: Option<&'a NodeClaim>, nodes: Vec<&'a Node>| {
        let node = nodes.iter().find(|node| is_node_leaving(node)).or(nodes.first());
        let leaving = Leaving::of(claim, &node.map(|node| NodeState::from(*node)).unwrap_or_default(), pools);
        found.extend(leaving.map(|leaving| Departure { claim, nodes, leaving }));
    };
    let mut instances: BTreeMap<&str, (Vec<&NodeClaim>, Vec<&Node>)> = BTreeMap::new();
    for claim in claims {
        match claim.provider_id() {
            Some(id) => instances.entry(id).or_default().0.push(claim),
            None if is_claim_leaving(claim) => add(Some(claim), Vec::new()),
            None => {}
        }
    }
    for node in nodes {
        match provider_id(node) {
            Some(id) => instances.entry(id).or_default().1.push(node),
            None if is_node_leaving(node) => add(None, vec![node]),
            None => {}
        }
    }
    for (claims, nodes) in instances.into_values().filter(|(claims, _)| claims.iter().all(|it| it.is_managed())) {
        let mut leaving = claims.iter().copied().filter(|claim| is_claim_leaving(claim));
        if nodes.is_empty() {
            leaving.for_each(|claim| add(Some(claim), Vec::new()));
        } else if leaving.next().is_some() || nodes.iter().any(|node| is_node_leaving(node)) {
            // Several claims count as none.
            add(claims.first().copied().filter(|_| claims.len() == 1), nodes);
        }
    }
    found.sort_by_cached_key(|departure| departure.deadline().unwrap_or(Timestamp::MAX));
    found
}

/// Warnings for an instance's nodes and its claim that EC2 did not end it.
pub fn termination_failed(claim: Option<&NodeClaim>, nodes: &[&Node], error: &str) -> Vec<Event> {
    const REASON: &str = "FailedTermination";
    // This ending differs at every call, and would make each repeat a new event.
    let error = error.split_once(" Encoded authorization failure message").map_or(error, |(start, _)| start);
    let message = format!("Failed to end the instance, {error}");
    let on_nodes = nodes.iter().map(|node| Event::warning(*node, REASON, &message));
    on_nodes.chain(claim.map(|claim| Event::warning(claim, REASON, &message))).collect()
}

impl Departure<'_> {
    /// The node's name, or else the claim's.
    pub fn name(&self) -> &str {
        let node = self.nodes.first().and_then(|node| node.metadata.name.as_deref());
        node.or(self.claim.map(NodeClaim::name)).unwrap_or_default()
    }

    pub fn provider_id(&self) -> Option<&str> {
        self.claim.and_then(NodeClaim::provider_id).or_else(|| provider_id(self.nodes.first()?))
    }

    pub fn instance_id(&self) -> Option<&str> {
        api::instance_id(self.provider_id()?)
    }

    pub(super) fn deadline(&self) -> Option<Timestamp> {
        match self.claim {
            Some(claim) => deadline::of(claim, self.leaving.reason, self.began()),
            None => {
                self.nodes.iter().filter_map(|node| deadline::written_in(node.metadata.annotations.as_ref()?)).min()
            }
        }
    }

    /// When a move began to drain it, or a user deleted it.
    pub(super) fn began(&self) -> Option<Timestamp> {
        let all = self.nodes.iter().map(|node| &node.metadata).chain(self.claim.map(|claim| &claim.metadata));
        // One that Kubernetes deleted with its owner may have run on for days, so the later deletion counts.
        let deleted = all.filter_map(|metadata| Some(metadata.deletion_timestamp.as_ref()?.0)).max();
        let chosen =
            self.claim.filter(|_| self.leaving.reason != Reason::Deleted).and_then(|claim| claim.draining_since());
        chosen.or(deleted)
    }
}

/// A claim that never registered has no pods, and is left to [`crate::lifecycle`].
pub(super) fn is_claim_leaving(claim: &NodeClaim) -> bool {
    claim.is_managed() && claim.leaving_since().is_some() && claim.is_true(REGISTERED) && has_termination(claim)
}

fn is_node_leaving(node: &Node) -> bool {
    let metadata = &node.metadata;
    let is_managed = metadata.labels.as_ref().is_some_and(|all| all.contains_key(labels::NODE_CLASS));
    is_managed && metadata.deletion_timestamp.is_some() && has_termination(node)
}
