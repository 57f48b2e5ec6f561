//! What each function reads, and in which order.

mod disruption;
mod housekeeping;
mod interruption;
mod lifecycle;
mod provisioner;
mod termination;
mod watcher;

use anyhow::Result;

pub(crate) use self::disruption::Placements;
use crate::{Function, Invocation};

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    match invocation.function {
        Function::Disruption => Box::pin(disruption::handle(invocation)).await,
        Function::Housekeeping => Box::pin(housekeeping::handle(invocation)).await,
        Function::Interruption => Box::pin(interruption::handle(invocation)).await,
        Function::Lifecycle => Box::pin(lifecycle::handle(invocation)).await,
        Function::Provisioner => Box::pin(provisioner::handle(invocation)).await,
        Function::Termination => Box::pin(termination::handle(invocation)).await,
        Function::Watcher => Box::pin(watcher::handle(invocation)).await,
    }
}
