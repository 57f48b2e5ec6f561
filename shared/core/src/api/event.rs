//! Kubernetes events as data.

use k8s_openapi::api::core::v1::ObjectReference;
use kube_core::Resource;

/// The most that `events.k8s.io` accepts in an event's note.
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub enum EventType {
    Normal,
    Warning,
}

impl EventType {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// An event to publish. A controller returns it on every reconcile while its cause lasts, and the publisher drops the
/// repeats.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub object: ObjectReference,
    pub type_: EventType,
    pub reason: String,
    pub message: String,
}

impl Event {
    pub fn normal(object: &impl Resource<DynamicType = ()>, reason: &str, message: impl Into<String>) -> Self {
        Self::new(object.object_ref(&()), EventType::Normal, reason, message.into())
    }

    pub fn warning(object: &impl Resource<DynamicType = ()>, reason: &str, message: impl Into<String>) -> Self {
        Self::new(object.object_ref(&()), EventType::Warning, reason, message.into())
    }

    pub fn invalid_annotation(pool: &super::NodePool, key: &str, value: &str, wanted: &str) -> Self {
        Self::warning(pool, "InvalidAnnotation", format!("{key} is ignored: it must be {wanted}, not {value:?}"))
    }

    pub fn new(object: ObjectReference, type_: EventType, reason: &str, mut message: String) -> Self {
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self { object, type_, reason: reason.to_owned(), message }
    }
}
