//! Handing a cluster from Karpenter to Joiner, and back. Claims without an instance are in [`joiner_core::launch`].

mod hashes;
mod preview;
mod release;

pub use hashes::Stamp;
pub(crate) use hashes::{has_foreign_hash, restamp, stamps};
pub use preview::Preview;
pub use release::{Leftover, Undo, leftovers, released_claim, released_node};

#[cfg(test)]
mod tests;
