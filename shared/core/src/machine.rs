//! Pairs NodeClaims, Nodes and instances.
//!
//! They belong together if they name the same instance. A Node's name does not count, since one that is made from an
//! address can pass to another instance.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;

use crate::api::{self, NodeClaim};
use crate::launch::Instance;
use crate::listed::Unreadable;
use crate::snapshot::NodeRecord;

/// A Node, whole or as a snapshot records it.
pub trait HasProviderId {
    fn provider_id(&self) -> Option<&str>;
}

impl HasProviderId for Node {
    fn provider_id(&self) -> Option<&str> {
        crate::node::provider_id(self)
    }
}

impl HasProviderId for NodeRecord {
    fn provider_id(&self) -> Option<&str> {
        self.provider_id.as_deref()
    }
}

/// One instance and the objects that name it. There is seldom more than one of each.
#[derive(Debug)]
pub struct Machine<'a, N> {
    pub claims: Vec<&'a NodeClaim>,
    pub nodes: Vec<&'a N>,
    /// `None` unless EC2 was asked, and lists it.
    pub instance: Option<&'a Instance>,
    /// An object that cannot be read names it too, so a missing claim or node proves nothing.
    pub is_in_doubt: bool,
}

impl<'a, N> Machine<'a, N> {
    /// `None` if there are several, since nobody can tell which is the right one.
    pub fn claim(&self) -> Option<&'a NodeClaim> {
        only(&self.claims)
    }

    /// `None` if there are several.
    pub fn node(&self) -> Option<&'a N> {
        only(&self.nodes)
    }
}

fn only<T: Copy>(all: &[T]) -> Option<T> {
    all.first().copied().filter(|_| all.len() == 1)
}

/// A cluster's machines. An object without a provider ID is in none.
#[derive(Debug)]
pub struct Machines<'a, N>(BTreeMap<&'a str, Machine<'a, N>>);

/// A dump or a test may have provider IDs that are not EC2's.
fn key(provider_id: &str) -> &str {
    api::instance_id(provider_id).unwrap_or(provider_id)
}

impl<'a, N: HasProviderId> Machines<'a, N> {
    pub fn pair(claims: &'a [NodeClaim], nodes: &'a [N]) -> Self {
        let mut machines = Self(BTreeMap::new());
        for (id, claim) in claims.iter().filter_map(|claim| Some((claim.provider_id()?, claim))) {
            machines.entry(id).claims.push(claim);
        }
        for (id, node) in nodes.iter().filter_map(|node| Some((node.provider_id()?, node))) {
            machines.entry(id).nodes.push(node);
        }
        machines
    }

    pub fn with_instances(mut self, instances: impl IntoIterator<Item = &'a Instance>) -> Self {
        instances.into_iter().for_each(|instance| self.entry(&instance.id).instance = Some(instance));
        self
    }

    pub fn with_unreadable(mut self, objects: &'a [Unreadable]) -> Self {
        objects.iter().filter_map(Unreadable::provider_id).for_each(|id| self.entry(id).is_in_doubt = true);
        self
    }

    fn entry(&mut self, id: &'a str) -> &mut Machine<'a, N> {
        let empty = || Machine { claims: Vec::new(), nodes: Vec::new(), instance: None, is_in_doubt: false };
        self.0.entry(key(id)).or_insert_with(empty)
    }

    /// By provider ID or instance ID.
    pub fn get(&self, id: &str) -> Option<&Machine<'a, N>> {
        self.0.get(key(id))
    }

    pub fn of_claim(&self, claim: &NodeClaim) -> Option<&Machine<'a, N>> {
        self.get(claim.provider_id()?)
    }

    pub fn node_of(&self, claim: &NodeClaim) -> Option<&'a N> {
        self.of_claim(claim)?.node()
    }

    pub fn claim_of(&self, node: &N) -> Option<&'a NodeClaim> {
        self.get(node.provider_id()?)?.claim()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Machine<'a, N>> {
        self.0.values()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn claim(id: &str) -> NodeClaim {
        serde_json::from_value(json!({"status": {"providerID": id, "nodeName": "a"}})).unwrap()
    }

    fn node(name: &str, id: &str) -> NodeRecord {
        NodeRecord { name: name.into(), provider_id: Some(id.into()), ..NodeRecord::default() }
    }

    #[test]
    fn only_the_instance_pairs_them_and_several_count_as_none() {
        let claims = ["aws:///a/i-1", "aws:///a/i-2", "aws:///a/i-3", ""].map(claim);
        let nodes = [
            node("a", "aws:///a/i-9"),
            node("b", "aws:///a/i-2"),
            node("c", "aws:///a/i-3"),
            node("d", "aws:///b/i-3"),
        ];
        let machines = Machines::pair(&claims, &nodes);
        assert_eq!(
            claims.each_ref().map(|it| machines.node_of(it).map(|node| &*node.name)),
            [None, Some("b"), None, None]
        );
        assert_eq!(nodes.each_ref().map(|it| machines.claim_of(it).is_some()), [false, true, true, true]);
    }

    #[test]
    fn an_unreadable_object_puts_its_machine_in_doubt() {
        let json = json!({"spec": {"providerID": "aws:///a/i-1"}});
        let (claims, unreadable) =
            ([claim("aws:///a/i-1")], [Unreadable { reference: Default::default(), cause: String::new(), json }]);
        assert!(
            Machines::<NodeRecord>::pair(&claims, &[]).with_unreadable(&unreadable).get("i-1").unwrap().is_in_doubt
        );
    }
}
