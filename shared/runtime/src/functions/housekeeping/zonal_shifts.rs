//! Keeping the catalog's zonal shifts true.

use anyhow::{Context, Result};
use joiner_core::catalog::Catalog;

use crate::{Function, Invocation};

pub(crate) async fn refresh(invocation: &Invocation, stored: &Catalog) -> Result<()> {
    let answer = match &invocation.settings.zonal_shift_resource {
        Some(cluster_arn) => invocation.cloud.zonal_shifts(cluster_arn).await,
        None if stored.shifted_zones().is_empty() => return Ok(()),
        None => Ok(Vec::new()),
    };
    let now = invocation.now();
    let refresh = |catalog: &mut Catalog| catalog.refresh_shifts(answer.as_deref().ok(), now);
    if refresh(&mut stored.clone()) {
        let amended = invocation.cluster.amend(|catalog: &mut Catalog| _ = refresh(catalog));
        let zones = amended.await.context("storing zonal shifts")?.shifted_zones();
        tracing::warn!(zones = Vec::from_iter(zones).join(","), "the zones under a zonal shift changed");
        invocation.wake(Function::Provisioner).await?;
    }
    answer.map(drop).context("reading zonal shifts, which must be enabled on the EKS cluster too")
}
