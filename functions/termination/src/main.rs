//! Drains the nodes that are being deleted, ends their instances, and lets their objects go.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Termination)
}
