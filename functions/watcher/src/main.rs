//! Turns changes in the cluster into wake-ups for the other functions.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Watcher)
}
