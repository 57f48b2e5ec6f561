//! Keeps the catalog fresh and the status of node classes and NodePools true, and collects garbage.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Housekeeping)
}
