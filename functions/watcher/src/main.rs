//! Turns changes in the cluster into wake-ups for the other functions.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Watcher)
}
