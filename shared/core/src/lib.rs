//! What Joiner's crates have in common: API types, stored records, the model and the catalog. It does no I/O, reads no
//! clock and has no async code.

pub mod account;
pub mod api;
pub mod catalog;
pub mod commitments;
pub mod config;
pub mod daemonset;
pub mod deadline;
pub mod devices;
pub mod duration;
mod expression;
pub mod function;
pub mod journal;
pub mod keys;
pub mod labels;
pub mod launch;
pub mod leaving;
pub mod limits;
pub mod listed;
pub mod machine;
pub mod manifest;
pub mod metrics;
pub mod node;
pub mod nodeclass;
pub mod overlay;
pub mod patch;
pub mod pod;
pub mod quantity;
pub mod reason;
pub mod records;
pub mod requirements;
pub mod resources;
pub mod schedule;
pub mod snapshot;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod timeouts;
pub mod warm;
