//! Runs Joiner's functions: reads what a controller needs, and carries out what it decides.

mod cache;
mod functions;
mod heartbeat;
mod invocation;
#[cfg(feature = "lambda")]
pub mod lambda;
mod message;
mod metrics;
mod process;
mod settings;
mod supply;
mod trigger;

pub use joiner_core::function::Function;
pub use process::{Connection, Process, Response};
pub use settings::Settings;

use invocation::Invocation;
use message::Message;
use settings::Mode;
use supply::{Supply, Types};

/// Whether somebody else wrote first, so that the next look starts from what is stored.
fn is_outdated(error: &anyhow::Error) -> bool {
    error.downcast_ref::<joiner_cluster::Error>().is_some_and(joiner_cluster::Error::is_outdated)
}
