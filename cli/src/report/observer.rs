//! What Joiner would have done in observe mode, beside what Karpenter did with the same pods and nodes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;
use joiner_core::journal::{Actor, Kind};

use crate::history::{Action, Change};
use crate::journal::{Index, NodeId, key_of};

/// One group of pods, and the nodes that each would give them. Pods that share a node on either side are one group.
pub(super) struct Launches<'c, 'a> {
    pub time: Timestamp,
    pub pods: usize,
    pub joiner: Vec<&'c Change<'a>>,
    pub karpenter: Vec<&'c Change<'a>>,
}

/// A node that either chose to remove.
pub(super) struct Removal<'c, 'a> {
    pub node: &'a str,
    pub joiner: Option<&'c Change<'a>>,
    pub karpenter: Option<&'c Change<'a>>,
}

pub(super) fn launches<'c, 'a>(index: &'a Index, changes: &'c [Change<'a>]) -> Vec<Launches<'c, 'a>> {
    let by = |actor| changes.iter().filter(move |it| it.actor == actor && it.action == Action::Launch);
    let launched: BTreeMap<NodeId, _> = by(Actor::Karpenter).filter_map(|change| Some((change.id?, change))).collect();
    let starts = index.entries.iter().filter(|(entry, _)| entry.kind == Kind::Started);
    let homes: HashMap<_, _> =
        starts.flat_map(|(entry, node)| entry.pods.iter().filter_map(|pod| Some((key_of(pod), (*node)?)))).collect();

    let mut groups: Vec<(Vec<&Change>, BTreeSet<NodeId>)> = Vec::new();
    let mut group_of = HashMap::<NodeId, usize>::new();
    for change in by(Actor::Observer) {
        // A node that was launched before the pod existed was not launched for it.
        let nodes = change.pods.iter().filter_map(|pod| {
            homes.get(&key_of(pod)).filter(|id| launched.get(id).is_some_and(|it| Some(it.time) >= pod.created))
        });
        let (mut own, mut nodes) = (vec![change], BTreeSet::from_iter(nodes.copied()));
        for at in BTreeSet::from_iter(nodes.iter().filter_map(|id| group_of.get(id).copied())) {
            let (changes, others) = std::mem::take(&mut groups[at]);
            own.extend(changes);
            nodes.extend(others);
        }
        group_of.extend(nodes.iter().map(|id| (*id, groups.len())));
        groups.push((own, nodes));
    }
    groups.retain(|(changes, _)| !changes.is_empty());
    groups.extend(launched.keys().filter(|id| !group_of.contains_key(id)).map(|id| (Vec::new(), [*id].into())));

    let mut all = Vec::from_iter(groups.into_iter().map(|(joiner, nodes)| {
        let karpenter = Vec::from_iter(nodes.iter().map(|id| launched[id]));
        let time = joiner.iter().chain(&karpenter).map(|it| it.time).min().unwrap_or_default();
        let pods = if joiner.is_empty() { &karpenter } else { &joiner }.iter().map(|it| it.pods.len()).sum();
        Launches { time, pods, joiner, karpenter }
    }));
    all.sort_by_key(|it| std::cmp::Reverse(it.time));
    all
}

pub(super) fn removals<'c, 'a>(index: &'a Index, changes: &'c [Change<'a>]) -> Vec<Removal<'c, 'a>> {
    let mut by_node = BTreeMap::<NodeId, Removal>::new();
    for change in changes.iter().filter(|it| it.action == Action::Removal && it.actor != Actor::Joiner) {
        let Some(id) = change.id else { continue };
        let removal =
            by_node.entry(id).or_insert(Removal { node: index.nodes[id].name(), joiner: None, karpenter: None });
        *(if change.actor == Actor::Observer { &mut removal.joiner } else { &mut removal.karpenter }) = Some(change);
    }
    by_node.into_values().rev().collect()
}
