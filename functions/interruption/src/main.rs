//! Acts on what EC2 is about to do to a node, whether a message or the sweep brings the news.

use joiner_runtime::{Function, lambda};

fn main() -> anyhow::Result<()> {
    lambda::run(Function::Interruption)
}
