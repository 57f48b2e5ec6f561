//! When a function is woken, and how soon it acts.

mod batch;
mod chain;
mod interest;
mod owners;
mod pace;
mod placeholders;

pub(crate) use batch::Arrivals;
pub use chain::Chain;
pub use interest::{Interest, Watched};
pub use owners::{OwnerId, Owners, Replicas};
pub use pace::Pace;
pub use placeholders::Placeholders;

#[cfg(test)]
mod tests;
