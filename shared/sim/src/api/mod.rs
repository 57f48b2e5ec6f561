//! An in-memory Kubernetes API server. Joiner reaches it by HTTP requests, and the rest of the simulator by calls.

mod admission;
mod amounts;
mod change;
mod delete;
mod http;
mod kind;
mod list;
mod object;
mod patch;
mod selector;
mod watch;
mod write;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

pub(crate) use self::amounts::{Amounts, quantity};
pub(crate) use self::change::{Change, Verb};
pub(crate) use self::http::serve;
pub use self::kind::Kind;
pub use self::object::Object;
pub(crate) use self::object::{UNREADABLE_TIME, items, key, text};
pub(crate) use self::patch::merge;
pub(crate) use self::selector::{has_labels, selects};
use self::watch::Watch;
pub(crate) use self::write::Part;
use crate::clock::{self, seconds};
use crate::random::Random;
use crate::world::Actor;

/// The watch cache keeps each kind's changes for this long, and always the last hundred.
const HISTORY: Duration = seconds(75);
const MIN_HISTORY: usize = 100;

pub(crate) struct ApiServer {
    /// Who makes the present calls.
    pub actor: Actor,
    /// Changes that the checker and the controllers have yet to see.
    pub unpublished: VecDeque<Change>,
    /// As under an admission policy.
    pub refuses_new_pods: bool,
    /// The pods that Joiner evicted or deleted when they were terminating already, which the answer does not show.
    pub removed_again: BTreeSet<String>,
    /// One counter for all kinds, as in etcd.
    version: u64,
    tables: Vec<Table>,
    /// The keys of each node's pods. Unbound pods are under the empty name.
    pods_by_node: BTreeMap<String, BTreeSet<String>>,
    /// By the owner's UID.
    dependents: BTreeMap<String, BTreeSet<(Kind, String)>>,
    names: Random,
}

#[derive(Default)]
struct Table {
    objects: BTreeMap<String, Object>,
    history: VecDeque<Change>,
    /// The history has every change after this version.
    compacted: u64,
    watches: Vec<Watch>,
}

/// An answer other than success.
#[derive(Debug)]
pub(crate) struct Refusal {
    pub code: u16,
    pub message: String,
}

impl Refusal {
    fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

impl ApiServer {
    pub fn new(seed: u64) -> Self {
        Self {
            actor: Actor::Kubernetes,
            unpublished: VecDeque::new(),
            refuses_new_pods: false,
            removed_again: BTreeSet::new(),
            version: 1,
            tables: Kind::ALL.iter().map(|_| Table::default()).collect(),
            pods_by_node: BTreeMap::new(),
            dependents: BTreeMap::new(),
            names: Random::new(seed, "names"),
        }
    }

    pub fn get(&self, kind: Kind, key: &str) -> Option<&Object> {
        self.table(kind).objects.get(key)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.table(kind).objects.values()
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Object> + use<'_> {
        self.pods_by_node.get(node).into_iter().flatten().filter_map(|key| self.get(Kind::Pod, key))
    }

    pub fn unbound_pods(&self) -> impl Iterator<Item = &Object> {
        self.pods_on("")
    }

    pub fn dependents(&self, owner: &Object) -> impl Iterator<Item = &Object> + use<'_> {
        self.dependents.get(owner.uid()).into_iter().flatten().filter_map(|(kind, key)| self.get(*kind, key))
    }

    fn table(&self, kind: Kind) -> &Table {
        &self.tables[kind as usize]
    }

    fn existing(&self, kind: Kind, key: &str) -> Result<Object, Refusal> {
        self.get(kind, key).cloned().ok_or_else(|| Refusal::new(404, format!("{} {key:?} not found", kind.plural())))
    }

    /// Every write ends here. With `is_gone`, `json` is the object's last state.
    fn commit(&mut self, kind: Kind, verb: Verb, json: serde_json::Value, is_gone: bool) -> Object {
        self.version += 1;
        let object = Object::new(kind, json, self.version);
        let objects = &mut self.tables[kind as usize].objects;
        let before = match is_gone {
            true => objects.remove(object.key()),
            false => objects.insert(object.key().to_owned(), object.clone()),
        };
        before.iter().for_each(|before| self.index(before, false));
        self.index(&object, !is_gone);

        let change = Change { time: clock::now(), actor: self.actor, verb, before, object: object.clone(), is_gone };
        let table = &mut self.tables[kind as usize];
        table.watches.retain(|watch| watch.send(&change));
        table.history.push_back(change.clone());
        while table.history.len() > MIN_HISTORY
            && let Some(oldest) = table.history.pop_front_if(|it| it.time + HISTORY < change.time)
        {
            table.compacted = oldest.object.version();
        }
        self.unpublished.push_back(change);
        object
    }

    fn index(&mut self, object: &Object, is_present: bool) {
        fn set<T: Ord>(index: &mut BTreeMap<String, BTreeSet<T>>, under: &str, entry: T, is_present: bool) {
            let entries = index.entry(under.to_owned()).or_default();
            _ = if is_present { entries.insert(entry) } else { entries.remove(&entry) };
            if entries.is_empty() {
                index.remove(under);
            }
        }
        if object.kind() == Kind::Pod {
            set(&mut self.pods_by_node, object.node_name().unwrap_or_default(), object.key().to_owned(), is_present);
        }
        for owner in object.owners() {
            set(&mut self.dependents, text(&owner["uid"]), (object.kind(), object.key().to_owned()), is_present);
        }
    }
}

#[cfg(test)]
mod tests;
