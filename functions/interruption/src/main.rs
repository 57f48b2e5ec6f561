//! Acts on what EC2 is about to do to a node, whether a message or the sweep brings the news.

mod act;
mod batch;
mod policies;
mod sweep;
mod unclaimed;

use anyhow::{Context, Result};
use joiner_runtime::Function;

use crate::batch::Queues;

fn main() -> Result<()> {
    let url = |name: &str| std::env::var(name).with_context(|| format!("{name} is not set"));
    let queues = Queues { own: url("INTERRUPTION_QUEUE_URL")?, dead_letters: url("INTERRUPTION_DEAD_LETTERS_URL")? };
    joiner_runtime::run(Function::Interruption, async |invocation| {
        if invocation.is_sweep() { sweep::handle(invocation).await } else { batch::handle(invocation, &queues).await }
    })
}
