//! What each function reads, and in which order.

mod disruption;
mod housekeeping;
mod interruption;
mod lifecycle;
mod provisioner;
mod termination;
mod watcher;

use anyhow::Result;
use joiner_core::function::Function;

use crate::executor::Executor;
use crate::invocation::Invocation;

pub(crate) async fn handle(invocation: &Invocation, executor: &Executor<'_>) -> Result<()> {
    match invocation.function {
        Function::Disruption => Box::pin(disruption::handle(invocation, executor)).await,
        Function::Housekeeping => Box::pin(housekeeping::handle(invocation, executor)).await,
        Function::Interruption => Box::pin(interruption::handle(invocation, executor)).await,
        Function::Lifecycle => Box::pin(lifecycle::handle(invocation, executor)).await,
        Function::Provisioner => Box::pin(provisioner::handle(invocation, executor)).await,
        Function::Termination => Box::pin(termination::handle(invocation, executor)).await,
        Function::Watcher => Box::pin(watcher::handle(invocation)).await,
    }
}
