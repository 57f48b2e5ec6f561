//! Joiner's reads and writes of Kubernetes. This crate fetches and acts; `joiner-controllers` decides.

mod apply;
mod cache;
mod client;
mod clock;
mod config;
mod controls;
mod effects;
mod error;
mod event;
mod evict;
mod heartbeat;
mod kind_cache;
mod kubeconfig;
mod lease;
mod optional;
mod owners;
mod pod_history;
mod read;
mod snapshot;
mod steer;
mod store;
mod surges;
mod transport;
mod watch;
mod write;

pub use cache::ObjectCache;
pub use client::{Cluster, Object};
pub use clock::Clock;
pub use controls::PAUSE_CONFIG_MAP;
pub use effects::Versions;
pub use error::{Error, Result};
pub use evict::{Evictor, Removed};
pub use heartbeat::Heartbeat;
pub use kube::api::ListParams;
pub use lease::HeldLease;
pub use read::UNBOUND_PODS;
pub use store::{Decoded, Stored};
pub use watch::{Change, Position};
pub use write::retry_on_conflict;

#[cfg(test)]
mod tests;
