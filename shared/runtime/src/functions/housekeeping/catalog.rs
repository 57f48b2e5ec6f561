//! Refreshing the stored catalog. A source that fails keeps its last answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use joiner_cloud::CloudError;
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::{Catalog, Source, TypeFacts, ZonalPrices, Zone};
use tokio::time::{Instant, timeout_at};

use crate::{Function, Invocation};

/// A new cluster waits this long at most for real prices before it launches by estimates.
const READ_LIMIT: Duration = Duration::from_secs(90);

#[derive(Clone)]
enum Answer {
    InstanceTypes(Vec<Zone>, Vec<TypeFacts>, BTreeMap<String, BTreeSet<String>>),
    OnDemandPrices(BTreeMap<String, f64>),
    SpotPrices(ZonalPrices),
}

/// Reads and stores whatever is due.
pub(crate) async fn refresh(invocation: &Invocation, stored: &Catalog) -> Result<()> {
    // Wake-ups come in bursts, and each would read the same lists.
    if !invocation.is_sweep() && !stored.is_empty() {
        return Ok(());
    }
    let now = invocation.now();
    let sources = [Source::InstanceTypes, Source::OnDemandPrices, Source::SpotPrices];
    let reads_price_list = invocation.settings.config.reads_price_list(invocation.cloud.region());
    let sources = sources.into_iter().filter(|source| *source != Source::OnDemandPrices || reads_price_list);
    let due = sources.filter(|source| stored.is_due(*source, now));
    let reads = due.map(async |source| (source, read(invocation, source, now).await));
    let answers = futures::future::join_all(reads).await;
    if answers.is_empty() {
        return Ok(());
    }

    let mut failures = Vec::new();
    let amended = invocation.cluster.amend(|catalog: &mut Catalog| {
        catalog.region = invocation.cloud.region().into();
        failures.clear();
        for (source, answer) in &answers {
            let answer = answer.as_ref().map_err(|error| anyhow!("{error:#}"));
            if let Err(error) = answer.and_then(|answer| apply(catalog, answer.clone(), now)) {
                catalog.refresh_failed(*source, now);
                failures.push(error.context(format!("refreshing the catalog's {}", source.name())));
            }
        }
    });
    let catalog = amended.await.context("storing the catalog")?;
    failures.iter().for_each(|error| invocation.report(error));
    ensure!(!catalog.is_empty(), "the catalog has no instance types yet");
    if catalog.prices_are_estimates() {
        tracing::warn!("no on-demand price has been read, so instances are chosen by estimated prices");
    }
    if failures.len() < answers.len() {
        let sources: Vec<_> =
            answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(source, _)| source.name()).collect();
        tracing::info!(sources = sources.join(","), "refreshed the catalog");
        invocation.wake(Function::Provisioner).await?;
        // NodePools were judged by the catalog as it was.
        invocation.wake(Function::Housekeeping).await?;
    }
    Ok(())
}

async fn read(invocation: &Invocation, source: Source, now: Timestamp) -> Result<Answer> {
    let cloud = &invocation.cloud;
    let answer = async {
        Ok::<_, CloudError>(match source {
            Source::InstanceTypes => {
                let (zones, types, offered) =
                    futures::try_join!(cloud.zones(), cloud.instance_types(), cloud.instance_type_zones())?;
                Answer::InstanceTypes(zones, types, offered)
            }
            Source::OnDemandPrices => Answer::OnDemandPrices(cloud.on_demand_prices().await?),
            Source::SpotPrices => Answer::SpotPrices(cloud.spot_prices(now).await?),
        })
    };
    let limit = invocation.deadline.min(Instant::now() + READ_LIMIT);
    Ok(timeout_at(limit, answer).await.context("AWS did not answer in time")??)
}

fn apply(catalog: &mut Catalog, answer: Answer, now: Timestamp) -> Result<()> {
    Ok(match answer {
        Answer::InstanceTypes(zones, types, offered) => catalog.refresh_types(zones, types, offered, now),
        Answer::OnDemandPrices(prices) => catalog.refresh_on_demand(prices, now),
        Answer::SpotPrices(prices) => catalog.refresh_spot(prices, now),
    }?)
}

/// Stores how much room the classes' reservations have, for readers that cannot ask EC2.
pub(crate) async fn count_reservations(
    invocation: &Invocation,
    stored: &Catalog,
    classes: &[EC2NodeClass],
) -> Result<()> {
    let reservations = classes.iter().flat_map(|class| &class.status.capacity_reservations);
    let ids: Vec<_> = reservations.map(|reservation| reservation.id.clone()).collect();
    let counts = invocation.cloud.reservation_counts(&ids).await?;
    if counts != *stored.reservation_counts() {
        let store = invocation.cluster.amend(|catalog: &mut Catalog| catalog.set_reservation_counts(counts.clone()));
        store.await.context("storing reservation counts")?;
    }
    Ok(())
}
