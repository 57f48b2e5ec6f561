//! Reads the catalog's sources.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use jiff::Timestamp;
use joiner_cloud::CloudError;
use joiner_controllers::effect::CatalogAnswer;
use joiner_controllers::housekeeping::catalog;
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::{Catalog, Source};
use tokio::time::{Instant, timeout_at};

use crate::executor::Executor;
use crate::invocation::Invocation;

/// A new cluster waits this long at most for real prices before it launches by estimates.
const READ_LIMIT: Duration = Duration::from_secs(90);

pub(super) async fn refresh(invocation: &Invocation, executor: &Executor<'_>, stored: &Catalog) -> Result<()> {
    let (region, now) = (invocation.cloud.region(), invocation.now());
    let due = catalog::due_sources(stored, &invocation.settings.config, region, invocation.is_sweep, now);
    if !due.is_empty() {
        let reads =
            due.into_iter().map(async |it| (it, read(invocation, it, now).await.map_err(|error| format!("{error:#}"))));
        let (job, has_types) = catalog::refresh(stored, region, join_all(reads).await, now);
        executor.require(&job).await?;
        executor.flush().await;
        ensure!(has_types, "the catalog has no instance types yet");
    }
    Ok(())
}

async fn read(invocation: &Invocation, source: Source, now: Timestamp) -> Result<CatalogAnswer> {
    let cloud = &invocation.cloud;
    let answer = async {
        Ok::<_, CloudError>(match source {
            Source::InstanceTypes => {
                let (zones, types, offered) =
                    futures::try_join!(cloud.zones(), cloud.instance_types(), cloud.instance_type_zones())?;
                CatalogAnswer::InstanceTypes(zones, types, offered)
            }
            Source::OnDemandPrices => CatalogAnswer::OnDemandPrices(cloud.on_demand_prices().await?),
            Source::SpotPrices => CatalogAnswer::SpotPrices(cloud.spot_prices(now).await?),
        })
    };
    let limit = invocation.deadline.min(Instant::now() + READ_LIMIT);
    Ok(timeout_at(limit, answer).await.context("AWS did not answer in time")??)
}

pub(super) async fn count_reservations(
    invocation: &Invocation,
    executor: &Executor<'_>,
    stored: &Catalog,
    classes: &[EC2NodeClass],
) -> Result<()> {
    let ids: Vec<_> =
        classes.iter().flat_map(|class| &class.status.capacity_reservations).map(|it| it.id.clone()).collect();
    executor.require(&catalog::count_reservations(stored, invocation.cloud.reservation_counts(&ids).await?)).await
}

pub(super) async fn follow_shifts(invocation: &Invocation, executor: &Executor<'_>, stored: &Catalog) -> Result<()> {
    let answer = match invocation.settings.config.zonal_shift {
        true => invocation.cloud.zonal_shifts(&invocation.details.arn).await,
        false if stored.shifted_zones().is_empty() => return Ok(()),
        false => Ok(Vec::new()),
    };
    executor.require(&catalog::follow_shifts(stored, answer.clone().ok(), invocation.now())).await?;
    answer.map(drop).context("reading zonal shifts, which must be enabled on the EKS cluster too")
}
