//! One write, as it goes to watches, the checker and the story.

use std::collections::BTreeSet;

use super::{Kind, Object, items, text};
use crate::clock::Time;
use crate::story;
use crate::world::Actor;

#[derive(Clone)]
pub(crate) struct Change {
    pub time: Time,
    pub actor: Actor,
    pub verb: Verb,
    pub before: Option<Object>,
    /// As it was left, or as it was last seen.
    pub object: Object,
    pub is_gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Verb {
    Create,
    Update,
    Delete,
    Evict,
}

impl Change {
    pub fn after(&self) -> Option<&Object> {
        (!self.is_gone).then_some(&self.object)
    }

    /// Whether this write made the test true.
    pub fn began(&self, test: impl Fn(&Object) -> bool) -> bool {
        self.after().is_some_and(&test) && !self.before.as_ref().is_some_and(&test)
    }

    pub fn ended(&self, test: impl Fn(&Object) -> bool) -> bool {
        self.before.as_ref().is_some_and(&test) && !self.after().is_some_and(&test)
    }

    /// Adds a line to the story, if a reader would want it.
    pub fn tell(&self) {
        let (kind, name) = (self.object.kind(), self.object.name());
        if !matches!(kind, Kind::Pod | Kind::Node | Kind::NodeClaim) || self.object.is_daemon() {
            return;
        }
        let (before, after) = (self.before.iter().flat_map(summary).collect(), summary(&self.object));
        let mut words = Vec::from_iter(match self.verb {
            Verb::Create => Some("created".to_owned()),
            Verb::Evict => Some("evicted".to_owned()),
            Verb::Delete if !self.before.as_ref().is_some_and(Object::is_deleting) => Some("deleted".to_owned()),
            Verb::Delete | Verb::Update => None,
        });
        words.extend(after.difference(&before).map(|it| format!("+{it}")));
        words.extend(before.difference(&after).map(|it| format!("-{it}")));
        words.extend(self.is_gone.then(|| "gone".to_owned()));
        if !words.is_empty() {
            story::tell(self.actor, format_args!("{} {name}: {}", kind.name(), words.join(" ")));
        }
    }
}

fn summary(object: &Object) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    facts.extend(object.node_name().map(|node| format!("on:{node}")));
    let steered = items(&object["spec"]["tolerations"]).iter().filter(|it| it["key"] == "joiner/reserved-for");
    facts.extend(steered.map(|it| format!("steered:{}", text(&it["value"]))));
    facts.extend(object.taints().iter().map(|taint| format!("taint:{}", text(&taint["key"]))));
    facts.extend(object.is_cordoned().then(|| "cordon".to_owned()));
    if object.kind() == Kind::NodeClaim {
        let conditions = items(&object["status"]["conditions"]).iter().filter(|it| it["status"] == "True");
        facts.extend(conditions.map(|it| text(&it["type"]).to_owned()));
        facts.extend(object.annotation("joiner/replacements").map(|record| format!("waits:{record}")));
        let record = object.annotation("joiner/move").and_then(|text| serde_json::from_str(text).ok());
        let record: serde_json::Value = record.unwrap_or_default();
        let deferred = ["later", "lastReady"].into_iter().flat_map(|field| items(&record["deferred"][field]));
        facts.extend(deferred.map(|pod| format!("deferred:{}", text(pod))));
    } else {
        facts.extend(object.is_ready().then(|| "Ready".to_owned()));
    }
    facts
}
