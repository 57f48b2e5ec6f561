//! What disruption remembers beyond the life of the objects that it concerns.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The workloads that a move has touched and that have yet to recover, by [`super::WorkloadId`].
    pub evicted: BTreeMap<String, Evicted>,
    /// The sizes of each pool's budgets, so that a deleted pool keeps its pace.
    pub budgets: BTreeMap<String, Vec<String>>,
    /// When consolidation has lately drained nodes, by a digest of their type and their pods' workloads.
    pub consolidated: BTreeMap<String, BTreeSet<Timestamp>>,
    /// Each pool's last few loads, oldest first.
    pub load: BTreeMap<String, Vec<Load>>,
    /// When a pod was last seen to leave each node. A short job leaves no trace in a list.
    pub pod_left: BTreeMap<String, Timestamp>,
    /// The resource version up to which those have been seen.
    pub pods_version: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evicted {
    /// How many of its pods were ready before.
    pub ready: usize,
    /// When the drains began.
    pub at: Timestamp,
}

/// What a pool's pods request, with memory counted as CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Load {
    pub since: Timestamp,
    pub millicores: u64,
}

impl History {
    /// Makes the changes that turned `before` into `after`, and keeps those that another invocation has made since.
    pub fn merge(&mut self, before: &Self, after: &Self) {
        merge(&mut self.evicted, &before.evicted, &after.evicted);
        merge(&mut self.budgets, &before.budgets, &after.budgets);
        merge(&mut self.consolidated, &before.consolidated, &after.consolidated);
        merge(&mut self.load, &before.load, &after.load);
        merge(&mut self.pod_left, &before.pod_left, &after.pod_left);
        if before.pods_version != after.pods_version {
            self.pods_version.clone_from(&after.pods_version);
        }
    }

    pub fn note_pods_left<'a>(&mut self, nodes: impl Iterator<Item = &'a str>, now: Timestamp) {
        self.pod_left.extend(nodes.map(|node| (node.to_owned(), now)));
    }
}

fn merge<V: Clone + PartialEq>(
    stored: &mut BTreeMap<String, V>,
    before: &BTreeMap<String, V>,
    after: &BTreeMap<String, V>,
) {
    stored.retain(|key, value| after.contains_key(key) || before.get(key) != Some(value));
    let changed = after.iter().filter(|(key, value)| before.get(*key) != Some(value));
    stored.extend(changed.map(|(key, value)| (key.clone(), value.clone())));
}
