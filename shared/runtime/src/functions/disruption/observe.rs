//! Saying what an active Joiner would do.

use anyhow::{Context, Result};
use joiner_controllers::handover::Preview;

use crate::functions::disruption::act;
use crate::functions::disruption::look::{self, Purpose};
use crate::{Invocation, Supply};

pub(crate) async fn report(invocation: &Invocation, supply: &mut Supply) -> Result<()> {
    let preview = supply.preview(invocation).await?;
    let (decision, _) = look::decide(invocation, supply, Purpose::Observe).await?;
    for job in decision.jobs.iter().filter(|job| invocation.is_news((job.stage as u8, job.reason.as_str(), &job.nodes)))
    {
        act::log(job, "would ");
    }
    for (nodeclaim, reason) in decision.new_drifts.iter().filter(|drift| invocation.is_news(drift)) {
        tracing::warn!(nodeclaim, reason, "would mark nodeclaim as drifted");
    }
    // For `joiner doctor`. Housekeeping makes the ConfigMap, once it has resolved the classes.
    if preview.is_some_and(|stored| stored.drifts != decision.new_drifts) {
        let note = |stored: &mut Preview| stored.drifts.clone_from(&decision.new_drifts);
        invocation.cluster.amend(note).await.context("storing the drift that was found")?;
    }
    Ok(())
}
