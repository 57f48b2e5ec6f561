//! The supply as an active Joiner would see it.

use anyhow::{Context, Result};
use joiner_controllers::handover::Preview;

use super::Supply;
use crate::Invocation;

impl Supply {
    /// For an observer. The stored classes have Karpenter's status or none, so they get the one that Joiner would write.
    pub async fn preview(&mut self, invocation: &Invocation) -> Result<Option<Preview>> {
        let preview = invocation.cluster.load::<Preview>().await.context("reading the rehearsal")?;
        preview.iter().for_each(|preview| preview.apply_to(&mut self.classes.items));
        self.classes.items.iter_mut().for_each(|class| invocation.settings.config.narrow(class));
        Ok(preview)
    }
}
