//! Keeps the catalog fresh and the status of node classes and NodePools true, and collects garbage.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Housekeeping)
}
