//! Karpenter's v1 API: `NodePool`, `NodeClaim` and `EC2NodeClass`, its alpha `NodeOverlay`, and `CapacityBuffer`.
//!
//! Readers are tolerant, so that an object from a newer release still opens: unknown fields are kept, and
//! enumerations and durations are plain strings, which validation checks later.
//!
//! `deploy/crds` is generated from these types, and their doc comments are its descriptions. A field that is
//! always written is required there, although the reader lets it be missing.

mod capacity_buffer;
mod class_kind;
pub mod condition;
mod event;
mod family;
pub mod finalizers;
mod hash;
mod kubelet;
mod names;
mod node_claim;
mod node_class;
mod node_overlay;
mod node_pool;
mod object;
mod schema;
pub mod syntax;
mod validation;

pub use capacity_buffer::*;
pub use class_kind::ClassKind;
pub use condition::{Condition, ConditionStatus};
pub use event::{Event, EventType};
pub use family::Family;
pub use hash::HASH_VERSION;
pub(crate) use kubelet::MAX_PODS_SETTING;
pub use kubelet::{Kubelet, KubeletValues};
pub use names::{FIELD_MANAGER, annotations, tags, taints};
pub use node_claim::*;
pub use node_class::*;
pub use node_overlay::*;
pub use node_pool::*;
pub use object::UnknownFields;
pub(crate) use object::is_default;
pub use validation::InvalidNodePool;

#[cfg(test)]
mod tests;
