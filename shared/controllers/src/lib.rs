//! Every decision that Joiner makes. A controller takes a view of the cluster and a time, and returns [effects](effect)
//! for the runtime to carry out. This crate does no I/O, reads no clock and has no async code.
//!
//! A node is planned and launched by the [`provisioner`], registered by [`lifecycle`] and given its pods by
//! [`steering`]. Later [`disruption`], [`interruption`] or [`garbage`] chooses it for removal, the [`gate`] permits
//! that, and [`drain`] removes it.
//!
//! Terms used throughout:
//!
//! - *claim*, *pool*, *class*: a NodeClaim, a NodePool, an EC2NodeClass.
//! - *pass*: one reconcile. A *sweep* is the scheduled pass of each minute, and a *wake-up* is a message that asks for
//!   a pass.
//! - *move*: the removal of some nodes together with the launch of their replacements.
//! - *successor*: the pod that its owner creates in place of an evicted pod.
//! - *room*: free capacity for a pod on another node.
//! - *shape*: what interchangeable pods have in common, namely their owner and their requests.
//! - *held*: of a new node, closed to other pods until those planned for it are bound. It is then *opened*.

pub mod adoption;
pub mod backoff;
pub mod disruption;
pub mod drain;
pub mod effect;
#[cfg(test)]
mod fuzz;
pub mod garbage;
pub mod gate;
pub mod housekeeping;
pub mod install;
pub mod interruption;
pub mod lifecycle;
pub mod monitoring;
pub mod node_edit;
pub mod provisioner;
pub mod release;
pub mod steering;
pub mod supply;
pub mod wake;
pub mod warm;
