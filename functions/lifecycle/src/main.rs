//! Registers and initialises nodes, steers their pods to them, and gives up on those that never come.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Lifecycle)
}
