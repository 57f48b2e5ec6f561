//! Registers and initialises nodes, steers their pods to them, and gives up on those that never come.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Lifecycle)
}
