//! Acts on what EC2 is about to do to a node, whether a message or the sweep brings the news.

mod batch;
mod cases;
mod sweep;

use anyhow::Result;

use crate::executor::Executor;
use crate::invocation::Invocation;

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    if invocation.is_sweep {
        sweep::handle(invocation, executor).await
    } else {
        batch::handle(invocation, executor).await
    }
}
