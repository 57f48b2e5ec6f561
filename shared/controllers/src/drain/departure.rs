//! Pairs the Nodes and NodeClaims that are leaving.

use jiff::Timestamp;
use joiner_core::api::condition::REGISTERED;
use joiner_core::api::finalizers::has_termination;
use joiner_core::api::{self, ClassKind, NodeClaim, NodePool};
use joiner_core::journal::{NodeRef, Why};
use joiner_core::leaving::{Leaving, NodeState};
use joiner_core::listed::Unreadable;
use joiner_core::machine::{Machine, Machines};
use joiner_core::node::provider_id;
use joiner_core::reason::Reason;
use joiner_core::{deadline, keys};
use k8s_openapi::api::core::v1::Node;

/// One instance that is being removed. Deleting either its claim or its node removes both.
#[derive(Clone, Debug)]
pub struct Departure<'a> {
    pub claim: Option<&'a NodeClaim>,
    /// Seldom more than one. Nodes that share an instance are drained together, since they terminate together.
    pub nodes: Vec<&'a Node>,
    pub leaving: Leaving,
}

/// Takes complete lists, with the pools read last. The earliest deadline comes first. A machine whose node or claim
/// cannot be read is left out, since the unreadable object would seem to be gone.
pub fn departures<'a>(
    claims: &'a [NodeClaim],
    nodes: &'a [Node],
    unreadable: &'a [Unreadable],
    pools: &[NodePool],
) -> Vec<Departure<'a>> {
    let mut found = Vec::new();
    let mut add = |claim: Option<&'a NodeClaim>, nodes: Vec<&'a Node>| {
        let node = nodes.iter().find(|node| is_node_leaving(node)).or(nodes.first());
        let leaving = Leaving::of(claim, &node.map(|node| NodeState::from(*node)).unwrap_or_default(), pools);
        found.extend(leaving.map(|leaving| Departure { claim, nodes, leaving }));
    };
    claims
        .iter()
        .filter(|it| it.provider_id().is_none() && is_claim_leaving(it))
        .for_each(|it| add(Some(it), Vec::new()));
    nodes.iter().filter(|it| provider_id(it).is_none() && is_node_leaving(it)).for_each(|it| add(None, vec![it]));
    let machines = Machines::pair(claims, nodes).with_unreadable(unreadable);
    for machine in machines.iter().filter(|it| !it.is_in_doubt && it.claims.iter().all(|claim| claim.is_managed())) {
        let Machine { claims, nodes, .. } = machine;
        let mut leaving = claims.iter().copied().filter(|claim| is_claim_leaving(claim));
        if nodes.is_empty() {
            leaving.for_each(|claim| add(Some(claim), Vec::new()));
        } else if leaving.next().is_some() || nodes.iter().any(|node| is_node_leaving(node)) {
            add(machine.claim(), nodes.clone());
        }
    }
    found.sort_by_cached_key(|departure| departure.deadline().unwrap_or(Timestamp::MAX));
    found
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

    pub(super) fn node_ref(&self) -> NodeRef {
        let node = self.nodes.first().map(|node| NodeRef::from(*node));
        self.claim.map(NodeRef::from).or(node).unwrap_or_default()
    }

    pub(super) fn why(&self) -> Why {
        let on_node =
            || self.nodes.iter().find_map(|node| node.metadata.annotations.as_ref()?.get(keys::DEPARTURE_REASON));
        let on_claim = self.claim.and_then(|claim| claim.annotation(keys::DEPARTURE_REASON));
        Why::leaving(self.leaving.reason, on_claim.or_else(|| on_node().map(String::as_str)), self.claim)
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
        // An object that Kubernetes deleted with its owner may have run on for days, so the later deletion counts.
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
    let is_managed = metadata.labels.as_ref().is_some_and(|all| all.contains_key(ClassKind::served().key));
    is_managed && metadata.deletion_timestamp.is_some() && has_termination(node)
}
