//! Acts on what EC2 is about to do to a node, whether a message or the sweep brings the news.

mod act;
mod batch;
mod policies;
mod sweep;
mod unclaimed;

use anyhow::Result;

use crate::Invocation;

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    if invocation.is_sweep() { sweep::handle(invocation).await } else { batch::handle(invocation).await }
}
