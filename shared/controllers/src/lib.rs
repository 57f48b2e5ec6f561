//! Every decision that Joiner makes: a view and a time in, effects out. It does no I/O, reads no clock and has no async
//! code.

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
pub mod node_edit;
pub mod provisioner;
pub mod release;
pub mod steering;
pub mod supply;
pub mod wake;
