//! Keeps the catalog fresh, and the status of node classes, NodePools and NodeOverlays true.

pub mod catalog;
pub mod classes;
pub mod levels;
pub mod pools;
pub(crate) mod readiness;
pub mod removal;
