//! Each NodePool's choices.

use std::collections::HashMap;

use anyhow::{Context, Result};
use joiner_core::api::{NodeClaim, NodePool, Notice};
use joiner_core::interruption::Policy;
use joiner_runtime::Invocation;

#[derive(Default)]
pub(crate) struct Policies {
    by_pool: HashMap<String, Policy>,
    pub(crate) warnings: Vec<Notice>,
}

impl Policies {
    pub(crate) async fn read(invocation: &Invocation) -> Result<Self> {
        let mut pools = invocation.cluster.list::<NodePool>().await.context("listing NodePools")?;
        // The choices are annotations, which hold even where the spec cannot be read.
        for unreadable in pools.unreadable {
            let metadata = serde_json::from_value(unreadable.json["metadata"].clone()).context("reading a NodePool")?;
            pools.items.push(NodePool { metadata, ..NodePool::default() });
        }
        let mut policies = Self::default();
        for pool in &pools.items {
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
