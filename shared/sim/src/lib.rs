//! Runs Joiner's real functions against an in-memory cluster and AWS account, under a virtual clock.
//!
//! [`Sim`] is for scenarios written by hand, and [`run_seed`] makes one up. `docs/internals/simulator.md` has the rest.

mod api;
mod aws;
mod checker;
mod clock;
mod faults;
mod kubernetes;
pub mod manifests;
mod random;
mod records;
mod seed;
mod sim;
mod story;
mod world;

pub use api::{Kind, Object};
pub use aws::{Instance, Shortage, State, Usage, ZONES};
pub use clock::{hours, minutes, seconds};
pub use faults::{Fault, FaultRates, Server};
pub use kubernetes::Behaviour;
pub use records::{Fleet, Invocation, LogLine};
pub use seed::{FIRST_WITH_FEATURES, Length, Outcome, run_seed};
pub use sim::Sim;

/// With the system's allocator, two fifths of a simulation's time go to allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
