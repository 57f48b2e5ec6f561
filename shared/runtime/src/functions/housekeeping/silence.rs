//! Counting the functions that have stopped sweeping, so that one series and one alarm cover them all.

use anyhow::Result;
use joiner_core::metrics;

use crate::{Function, Invocation};

pub(crate) async fn measure(invocation: &Invocation) -> Result<()> {
    let heartbeats = invocation.cluster.heartbeats().await?;
    let last_sweep = |function: Function| heartbeats.get(function.name()).map(|heartbeat| heartbeat.time);
    let silent = metrics::silent_functions(last_sweep, invocation.settings.has_watcher, invocation.now());
    if !silent.is_empty() {
        let names: Vec<_> = silent.iter().map(|function| function.name()).collect();
        tracing::info!(functions = names.join(","), "some functions have not swept lately");
    }
    invocation.measure(metrics::SILENT_FUNCTIONS, None, silent.len() as f64);
    Ok(())
}
