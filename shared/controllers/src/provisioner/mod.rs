//! Turns pending pods into NodeClaims, and NodeClaims into instances.

mod buffers;
mod demand;
pub mod dry_runs;
mod ended;
pub(crate) mod entries;
mod fence;
mod growth;
mod launch;
mod planning;
mod queue;

pub use demand::Demand;
pub use ended::EndedInstance;
pub use fence::fence;
#[cfg(test)]
pub(crate) use fence::is_late;
pub use launch::{Answer, Call, Launch, Launches, MAX_THROTTLED};
pub use planning::{Draft, Planned};
pub use queue::{CallPacer, LaunchQueue};
