//! The answer to a list request.

use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::Value;

use crate::api::{Event, EventType};

/// Every object of a kind. One that could not be read still exists, so it is never simply left out.
#[derive(Clone, Debug, Default)]
pub struct Listed<K> {
    pub items: Vec<K>,
    pub unreadable: Vec<Unreadable>,
}

/// An object that the API server stores but that does not fit Joiner's type for it.
#[derive(Debug, Clone)]
pub struct Unreadable {
    pub reference: ObjectReference,
    pub cause: String,
    pub json: Value,
}

impl Unreadable {
    pub fn name(&self) -> &str {
        self.reference.name.as_deref().unwrap_or_default()
    }

    /// Of a Node or a NodeClaim.
    pub fn provider_id(&self) -> Option<&str> {
        ["spec", "status"].into_iter().find_map(|part| self.json[part]["providerID"].as_str())
    }

    pub fn event(&self) -> Event {
        let cause: String = self.cause.chars().take(200).collect();
        Event {
            object: self.reference.clone(),
            type_: EventType::Warning,
            reason: "Unreadable".to_owned(),
            message: format!("Joiner cannot read this object: {cause}"),
        }
    }
}
