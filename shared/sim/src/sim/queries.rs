//! What a test can see.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Sim;
use super::actions::key_of;
use crate::api::text;
use crate::{Instance, Kind, Object, Usage, story};

impl Sim {
    pub fn get(&self, kind: Kind, name: &str) -> Option<Object> {
        self.with(|world| world.api.get(kind, &key_of(kind, name)).cloned())
    }

    pub fn list(&self, kind: Kind) -> Vec<Object> {
        self.with(|world| world.api.all(kind).cloned().collect())
    }

    pub fn pods(&self, app: &str) -> Vec<Object> {
        self.with(|world| world.api.all(Kind::Pod).filter(|pod| pod.label("app") == Some(app)).cloned().collect())
    }

    /// How many workload pods are ready and not on their way out.
    pub fn serving(&self) -> usize {
        self.with(|world| world.api.all(Kind::Pod).filter(|pod| pod.is_serving() && !pod.is_daemon()).count())
    }

    /// Every instance that the cluster has had, oldest first.
    pub fn launched(&self) -> Vec<Instance> {
        self.with(|world| world.ec2.own_instances().cloned().collect())
    }

    /// The IDs of the instances that run.
    pub fn running(&self) -> BTreeSet<String> {
        self.with(|world| world.ec2.own_instances().filter(|it| it.is_running()).map(|it| it.id.clone()).collect())
    }

    pub fn running_types(&self) -> Vec<String> {
        self.launched().iter().filter(|it| it.is_running()).map(|it| it.instance_type().to_owned()).collect()
    }

    /// The workload pods that Joiner has evicted or deleted, as they were just before.
    pub fn evicted(&self) -> Vec<Object> {
        self.with(|world| world.checker.evicted.clone())
    }

    /// Of the nodes that go at a pace, the most that were leaving a pool at once.
    pub fn max_leaving(&self) -> usize {
        self.with(|world| world.checker.max_leaving)
    }

    /// Whether a Kubernetes event has the text in its reason or message.
    pub fn has_event(&self, wanted: &str) -> bool {
        self.list(Kind::Event)
            .iter()
            .any(|event| ["reason", "message"].iter().any(|field| text(&event[field]).contains(wanted)))
    }

    /// Its entries, in the order in which they were written.
    pub fn journal(&self) -> Vec<Value> {
        self.with(|world| {
            world.journal.iter().map(|line| serde_json::from_str(line).expect("an entry is JSON")).collect()
        })
    }

    pub fn story(&self) -> String {
        story::text()
    }

    /// By function.
    pub fn usage(&self) -> BTreeMap<&'static str, Usage> {
        self.with(|world| world.lambda.usage.clone())
    }
}
