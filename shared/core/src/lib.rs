//! Every decision that Joiner makes, as pure functions: no I/O, no clock and no async code.

pub mod api;
pub mod backoff;
pub mod catalog;
pub mod config;
pub mod daemonset;
pub mod disruption;
pub mod drain;
pub mod duration;
pub mod emf;
#[cfg(test)]
mod fuzz;
pub mod garbage;
pub mod gate;
pub mod handover;
pub mod install;
pub mod interruption;
pub mod labels;
pub mod launch;
pub mod leaving;
pub mod lifecycle;
pub mod manifest;
pub mod metrics;
mod node;
pub mod nodeclass;
pub mod overlay;
pub mod plan;
pub mod pod;
pub mod quantity;
pub mod requirements;
pub mod resources;
#[cfg(any(test, feature = "simulation"))]
pub mod simulation;
pub mod snapshot;
pub mod steering;
#[cfg(test)]
mod testing;
pub mod wake;
