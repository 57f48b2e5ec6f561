//! Acts on what EC2 is about to do to a node, whether a message or the sweep brings the news.

use joiner_lambda::Function;

fn main() -> anyhow::Result<()> {
    joiner_lambda::run(Function::Interruption)
}
