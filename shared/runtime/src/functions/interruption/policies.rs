//! Each NodePool's choices.

use std::collections::HashMap;

use anyhow::{Context, Result};
use joiner_controllers::interruption::Policy;
use joiner_core::api::{Event, NodeClaim};

use crate::Invocation;

#[derive(Default)]
pub(crate) struct Policies {
    by_pool: HashMap<String, Policy>,
    pub(crate) warnings: Vec<Event>,
}

impl Policies {
    pub(crate) async fn read(invocation: &Invocation) -> Result<Self> {
        let pools = invocation.cluster.pools_or_their_metadata().await.context("listing NodePools")?;
        let mut policies = Self::default();
        for pool in &pools {
            let (policy, warnings) = Policy::of(pool);
            policies.by_pool.insert(pool.name().to_owned(), policy);
            policies.warnings.extend(warnings);
        }
        Ok(policies)
    }

    pub(crate) fn of(&self, claim: &NodeClaim) -> Policy {
        claim.pool_name().and_then(|name| self.by_pool.get(name)).copied().unwrap_or_default()
    }
}
