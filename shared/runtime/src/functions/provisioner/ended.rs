//! Asking EC2 why a pool's instances end before they join.

use std::time::Duration;

use anyhow::{Context, Result};
use joiner_controllers::provisioner::EndedInstance;
use joiner_core::api::NodePool;
use joiner_core::catalog::Shortages;
use tokio::time::timeout;

use crate::{Function, Invocation};

/// A plan waits for this.
const TIME_FOR_EC2: Duration = Duration::from_secs(2);

pub(crate) async fn note_reasons(invocation: &Invocation, pools: &[NodePool], known: &Shortages) -> Result<()> {
    let now = invocation.now();
    let pools: Vec<_> = pools.iter().filter(|pool| EndedInstance::is_sought_for(pool, known, now)).collect();
    if pools.is_empty() {
        return Ok(());
    }
    let ended = timeout(TIME_FOR_EC2, invocation.cloud.ended_instances()).await;
    let ended = ended.context("EC2 did not answer in time")??;
    let mut is_news = false;
    if !ended.is_empty() {
        let note = |stored: &mut Shortages| {
            pools.iter().for_each(|pool| is_news |= EndedInstance::note(&ended, pool, stored, now));
        };
        invocation.cluster.amend(note).await?;
    }
    if is_news {
        invocation.wake(Function::Housekeeping).await?;
    }
    Ok(())
}
