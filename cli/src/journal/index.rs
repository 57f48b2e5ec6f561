//! Entries in order, each with the node that it is about.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_core::journal::{Entry, Kind, NodeRef, PodRef};

/// A place in [`Index::nodes`].
pub(crate) type NodeId = usize;
/// A pod's namespace, name and time of creation.
pub(crate) type PodKey<'a> = (&'a str, &'a str, Option<Timestamp>);

pub(crate) fn key_of(pod: &PodRef) -> PodKey<'_> {
    (&pod.namespace, &pod.name, pod.created)
}

#[derive(Default)]
pub(crate) struct Index {
    pub entries: Vec<(Entry, Option<NodeId>)>,
    pub nodes: Vec<Node>,
}

#[derive(Default)]
pub(crate) struct Node {
    /// All that its entries say of it.
    pub facts: NodeRef,
    entries: Vec<usize>,
}

impl Index {
    pub(crate) fn of(mut entries: Vec<Entry>) -> Self {
        entries.sort_by_key(|entry| entry.time);
        let (mut index, mut by_name) = (Self::default(), HashMap::<String, NodeId>::new());
        for entry in entries {
            // A Node's name can pass to another instance, so it counts only where there is nothing else.
            let NodeRef { instance, node_claim, node, .. } = &entry.node;
            let lasting = Vec::from_iter([instance, node_claim].into_iter().flatten());
            let names = if lasting.is_empty() { Vec::from_iter(node) } else { lasting };
            let id = (!names.is_empty()).then(|| {
                let known = names.iter().find_map(|name| by_name.get(*name).copied());
                let by_node = node.as_ref().and_then(|name| by_name.get(name).copied());
                known.or(by_node.filter(|id| index.nodes[*id].facts.names().count() == 1)).unwrap_or_else(|| {
                    index.nodes.push(Node::default());
                    index.nodes.len() - 1
                })
            });
            if let Some(id) = id {
                by_name.extend(entry.node.names().map(|name| (name.to_owned(), id)));
            }
            index.add(entry, id);
        }
        index
    }

    fn add(&mut self, mut entry: Entry, id: Option<NodeId>) {
        // The parts of one entry, and the evictions of one call, differ only in their pods.
        let mut pods = std::mem::take(&mut entry.pods);
        let same_time = self.entries.iter_mut().rev().take_while(|(known, _)| known.time == entry.time);
        for (known, _) in
            same_time.filter(|(known, _)| known.kind == entry.kind && (id.is_some() || entry.kind != Kind::Planned))
        {
            let mut own = std::mem::take(&mut known.pods);
            let is_same = *known == entry;
            if is_same {
                own.append(&mut pods);
            }
            known.pods = own;
            if is_same {
                return;
            }
        }
        if let Some(node) = id.map(|id| &mut self.nodes[id]) {
            // Two invocations can both remove a claim's last finalizer.
            if entry.kind == Kind::Removed && node.entries.iter().any(|at| self.entries[*at].0.kind == Kind::Removed) {
                return;
            }
            node.learn(&entry.node);
            node.entries.push(self.entries.len());
        }
        self.entries.push((Entry { pods, ..entry }, id));
    }

    /// With their places in [`Self::entries`].
    pub(crate) fn about(&self, node: NodeId) -> impl DoubleEndedIterator<Item = (usize, &Entry)> {
        self.nodes[node].entries.iter().map(|at| (*at, &self.entries[*at].0))
    }

    pub(crate) fn first(&self, node: NodeId, kind: Kind) -> Option<&Entry> {
        self.about(node).map(|(_, entry)| entry).find(|entry| entry.kind == kind)
    }

    /// The entry whose reason explains this one. To its drain, a node that Joiner gave up looks deleted by a user.
    pub(crate) fn explaining<'a>(&'a self, entry: &'a Entry, node: Option<NodeId>) -> &'a Entry {
        let node = node.filter(|_| matches!(&*entry.reason, "Deleted" | "NeverJoined"));
        node.and_then(|node| self.first(node, Kind::Abandoned)).unwrap_or(entry)
    }
}

impl Node {
    fn learn(&mut self, newer: &NodeRef) {
        let (older, newer) = (std::mem::take(&mut self.facts), newer.clone());
        self.facts = NodeRef {
            node_claim: newer.node_claim.or(older.node_claim),
            node: newer.node.or(older.node),
            instance: newer.instance.or(older.instance),
            node_pool: newer.node_pool.or(older.node_pool),
            instance_type: newer.instance_type.or(older.instance_type),
            zone: newer.zone.or(older.zone),
            capacity_type: newer.capacity_type.or(older.capacity_type),
            price_per_hour: newer.price_per_hour.or(older.price_per_hour),
        };
    }

    /// The name that a user is most likely to know.
    pub(crate) fn name(&self) -> &str {
        let NodeRef { node, instance, node_claim, .. } = &self.facts;
        node.as_deref().or(instance.as_deref()).or(node_claim.as_deref()).unwrap_or_default()
    }
}
