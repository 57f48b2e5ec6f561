//! A cache of one kind, kept between invocations, and how to tell that it has caught up.
//!
//! A watch replays changes in order, so the cache is always the kind as it was at one version. But the watch does not
//! say when it has reached the present: a bookmark takes a second or more, `timeoutSeconds` cuts the watch off wherever
//! it is, and a list's version counts the writes of every kind, so no event need ever reach that version. So a fresh
//! list is summarised, and the watch is followed until the cache agrees with the summary.

mod follow;

use std::collections::BTreeMap;

use joiner_core::listed::Unreadable;
use joiner_core::resources::ResourceError;
use serde::Deserialize;
use serde_json::Value;

use crate::client::Object;

pub(crate) use self::follow::Check;

/// A resource version. Those of one kind rise with each change.
type Version = u64;
pub(crate) type Entry<R> = Result<R, Box<Unreadable>>;
pub(crate) type Made<R> = Result<R, ResourceError>;

/// Fewer objects than this are listed sooner than a watch can catch up.
const FEWEST_FOLLOWED: usize = 200;

pub(crate) struct KindCache<R> {
    /// By `namespace/name`, which is a list's order, so that a plan does not depend on how its input was read.
    entries: BTreeMap<Box<str>, Entry<R>>,
    /// `None` until a list has been read to its end.
    version: Option<Version>,
}

/// What a consistent list showed of the objects that `selects` picks.
struct ListSummary<R> {
    selects: fn(&Entry<R>) -> bool,
    version: Version,
    count: usize,
    /// The latest change to any of them that was listed.
    newest: Version,
}

/// As much of an object as tells which it is.
#[derive(Deserialize)]
struct Versioned {
    metadata: Stamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stamp {
    namespace: Option<String>,
    name: Option<String>,
    resource_version: Option<String>,
}

impl<R> Default for KindCache<R> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), version: None }
    }
}

impl<R> KindCache<R> {
    pub(crate) fn records(&self) -> impl Iterator<Item = &R> {
        self.entries.values().flatten()
    }

    pub(crate) fn unreadable(&self) -> impl Iterator<Item = &Unreadable> {
        self.entries.values().filter_map(|entry| entry.as_ref().err().map(Box::as_ref))
    }

    pub(crate) fn is_small(&self) -> bool {
        self.version.is_some() && self.entries.len() < FEWEST_FOLLOWED
    }

    fn store<K: Object>(&mut self, object: &K, make: &mut impl FnMut(&K) -> Made<R>) {
        let unreadable =
            |cause| crate::read::unreadable_object::<K>(serde_json::to_value(object).unwrap_or_default(), cause);
        let key = key(object.meta().namespace.as_deref(), object.meta().name.as_deref());
        self.entries.insert(key, make(object).map_err(|cause| unreadable(cause).into()));
    }

    fn store_unreadable(&mut self, object: Unreadable) {
        self.entries.insert(key_of(&object.json), Err(object.into()));
    }

    /// Takes an object that a watch reports as added or modified.
    fn change<K: Object>(&mut self, json: &str, make: &mut impl FnMut(&K) -> Made<R>) {
        match serde_json::from_str::<K>(json) {
            Ok(object) => {
                self.version = parse(object.meta().resource_version.as_deref());
                self.store(&object, make);
            }
            Err(cause) => {
                let json: Value = serde_json::from_str(json).unwrap_or_default();
                self.version = parse(json["metadata"]["resourceVersion"].as_str());
                self.store_unreadable(crate::read::unreadable_object::<K>(json, cause));
            }
        }
    }

    fn remove(&mut self, json: &str) -> serde_json::Result<()> {
        let Stamp { namespace, name, resource_version } = serde_json::from_str::<Versioned>(json)?.metadata;
        self.version = parse(resource_version.as_deref());
        self.entries.remove(&key(namespace.as_deref(), name.as_deref()));
        Ok(())
    }

    /// Whether the cache is at least as new as the list.
    fn has_passed(&self, list: &ListSummary<R>) -> bool {
        self.version >= Some(list.version)
    }

    /// Past the newest listed change, the cache has every listed object as listed. Equal counts then mean that it has
    /// no other.
    fn agrees_with(&self, list: &ListSummary<R>) -> bool {
        let count = || self.entries.values().filter(|entry| (list.selects)(entry)).count();
        self.has_passed(list) || (self.version >= Some(list.newest) && count() == list.count)
    }
}

fn key(namespace: Option<&str>, name: Option<&str>) -> Box<str> {
    [namespace.unwrap_or_default(), name.unwrap_or_default()].join("/").into()
}

fn key_of(json: &Value) -> Box<str> {
    key(json["metadata"]["namespace"].as_str(), json["metadata"]["name"].as_str())
}

fn parse(version: Option<&str>) -> Option<Version> {
    version?.parse().ok()
}

#[cfg(test)]
mod tests;
