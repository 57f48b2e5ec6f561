//! Gives termination the right to patch pods only while a NodePool has opted in to surges.

use anyhow::{Context, Result};
use joiner_controllers::install::{self, SURGE_BINDING};
use joiner_core::api::{NodeClaim, NodePool};

use crate::Invocation;

/// The right is given at once, and taken back by a sweep.
pub(crate) async fn update(invocation: &Invocation, pools: &[NodePool], claims: &[NodeClaim]) -> Result<()> {
    let is_needed = install::needs_surge(pools, claims);
    if !is_needed && !invocation.is_sweep() {
        return Ok(());
    }
    let edit = invocation.cluster.edit(SURGE_BINDING, |stored| install::surge_binding(stored, is_needed));
    edit.await.with_context(|| format!("updating the ClusterRoleBinding {SURGE_BINDING}"))
}
