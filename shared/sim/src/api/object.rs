//! One stored version of an object.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::{Amounts, Kind};

/// A Kubernetes object as JSON. It never changes, and is cheap to clone.
#[derive(Clone, Debug)]
pub struct Object(Arc<Stored>);

#[derive(Debug)]
struct Stored {
    kind: Kind,
    key: String,
    version: u64,
    json: Value,
    text: OnceLock<String>,
    metadata_text: OnceLock<String>,
    amounts: OnceLock<Amounts>,
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.json
    }
}

pub(crate) const UNREADABLE_TIME: &str = "some time ago";

/// The items of a list that may be missing.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A string that may be missing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `namespace/name`, or the name alone.
pub(crate) fn key(namespace: &str, name: &str) -> String {
    if namespace.is_empty() { name.to_owned() } else { format!("{namespace}/{name}") }
}

impl Object {
    pub(super) fn new(kind: Kind, mut json: Value, version: u64) -> Self {
        json["metadata"]["resourceVersion"] = version.to_string().into();
        let key = key(text(&json["metadata"]["namespace"]), text(&json["metadata"]["name"]));
        let [text, metadata_text] = Default::default();
        Self(Arc::new(Stored { kind, key, version, json, text, metadata_text, amounts: OnceLock::new() }))
    }

    /// Made once, since most objects are listed many times.
    pub(super) fn serialized(&self, metadata_only: bool) -> &str {
        match metadata_only {
            true => self.0.metadata_text.get_or_init(|| format!(r#"{{"metadata":{}}}"#, self["metadata"])),
            false => self.0.text.get_or_init(|| self.0.json.to_string()),
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn key(&self) -> &str {
        &self.0.key
    }

    pub(crate) fn version(&self) -> u64 {
        self.0.version
    }

    pub(crate) fn json(&self) -> Value {
        self.0.json.clone()
    }

    pub fn name(&self) -> &str {
        self.key().split_once('/').map_or(self.key(), |(_, name)| name)
    }

    pub(crate) fn namespace(&self) -> &str {
        self.key().split_once('/').map_or("", |(namespace, _)| namespace)
    }

    /// What a pod requests, or what a node has allocatable.
    pub(crate) fn amounts(&self) -> Amounts {
        *self.0.amounts.get_or_init(|| Amounts::of(self))
    }

    pub(crate) fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// `null` if the object has no such condition.
    pub fn condition(&self, name: &str) -> &Value {
        items(&self["status"]["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready")["status"] == "True"
    }

    pub(crate) fn owners(&self) -> &[Value] {
        items(&self["metadata"]["ownerReferences"])
    }

    /// The kind and key of the owner that manages it.
    pub(crate) fn controller(&self) -> Option<(Kind, String)> {
        let owner = self.owners().iter().find(|it| it["controller"] == true)?;
        Some((Kind::named(text(&owner["kind"]))?, key(self.namespace(), text(&owner["name"]))))
    }

    /// The node that a pod is bound to.
    pub fn node_name(&self) -> Option<&str> {
        self["spec"]["nodeName"].as_str()
    }

    /// Whether it is the pod through which a warm instance pulls its images.
    pub fn only_pulls(&self) -> bool {
        self.namespace() == "joiner"
    }

    pub(crate) fn is_daemon(&self) -> bool {
        self.owners().iter().any(|it| it["kind"] == "DaemonSet")
    }

    /// Whether a pod is ready and not on its way out.
    pub fn is_serving(&self) -> bool {
        self.is_ready() && !self.is_deleting()
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        self["status"]["startTime"] == UNREADABLE_TIME
    }

    pub fn taints(&self) -> &[Value] {
        items(&self["spec"]["taints"])
    }

    pub fn has_taint(&self, key: &str) -> bool {
        self.taints().iter().any(|taint| taint["key"] == key)
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"] == true
    }

    /// The instance of a node or a claim.
    pub fn instance_id(&self) -> Option<&str> {
        let part = if self.kind() == Kind::Node { "spec" } else { "status" };
        self[part]["providerID"].as_str()?.rsplit('/').next()
    }
}
