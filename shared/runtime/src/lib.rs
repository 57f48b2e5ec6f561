//! Runs Joiner's functions: reads what a controller needs, and has the executor carry out what it decides.

mod cache;
mod executor;
mod functions;
mod heartbeat;
mod invocation;
mod journal;
mod metrics;
mod process;
mod recent;
mod settings;
mod supply;
mod trigger;

pub use joiner_core::function::Function;
pub use process::{Connection, DryRun, Process, Response};
pub use settings::Settings;
