//! Drains the nodes that are being deleted, ends their instances, and lets their objects go.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Termination)
}
