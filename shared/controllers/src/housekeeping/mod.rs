//! Keeps the catalog fresh, and the status of node classes, NodePools and NodeOverlays up to date.

pub mod catalog;
pub mod classes;
pub mod levels;
pub mod pools;
pub(crate) mod readiness;
pub mod removal;
