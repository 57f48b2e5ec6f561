//! Refreshes the stored catalog. A source that fails keeps its last answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::catalog::{Catalog, Source, ZonalShift};
use joiner_core::config::Config;
use joiner_core::function::Function;
use serde_json::{Value, json};

use crate::effect::{CatalogAnswer, CatalogUpdate, Effect, Job, Level, Store};

pub fn due_sources(stored: &Catalog, config: &Config, region: &str, is_sweep: bool, now: Timestamp) -> Vec<Source> {
    let mut sources = vec![Source::InstanceTypes, Source::OnDemandPrices, Source::SpotPrices];
    // Wake-ups come in bursts, and each would read the same lists.
    sources.retain(|source| (is_sweep || stored.is_empty()) && stored.is_due(*source, now));
    sources.retain(|source| *source != Source::OnDemandPrices || config.reads_price_list(region));
    sources
}

/// Also returns whether the catalog then has instance types.
pub fn refresh(
    stored: &Catalog,
    region: &str,
    answers: Vec<(Source, Result<CatalogAnswer, String>)>,
    now: Timestamp,
) -> (Job, bool) {
    let (mut next, mut job, mut refreshed) = (stored.clone(), Job::default(), Vec::new());
    next.region = region.into();
    for (source, answer) in &answers {
        match answer.clone().and_then(|answer| answer.apply(&mut next, now).map_err(|error| error.to_string())) {
            Ok(()) => refreshed.push(source.name()),
            Err(error) => {
                let message = format!("refreshing the catalog's {}: {error}", source.name());
                job.on_success.log(Level::Error, message, Value::Null);
            }
        }
    }
    if !next.is_empty() && next.prices_are_estimates() {
        job.on_success
            .warn("no on-demand price has been read, so instances are chosen by estimated prices", Value::Null);
    }
    if !next.is_empty() && !refreshed.is_empty() {
        job.on_success.info("refreshed the catalog", json!({"sources": refreshed.join(",")}));
        // A change in spot prices can wait for the next sweep, which saves two invocations an hour.
        if refreshed != [Source::SpotPrices.name()] || stored.has_unread_prices() {
            job.on_success.wake(Function::Provisioner);
            // NodePools were validated against the old catalog.
            job.on_success.wake(Function::Housekeeping);
        }
    }
    let answers = answers.into_iter().map(|(source, answer)| (source, answer.ok())).collect();
    let update = CatalogUpdate::Refresh { region: region.into(), answers };
    job.effects.push(Effect::store("store the catalog", Store::Catalog(update)));
    (job, !next.is_empty())
}

/// Stores how much room the classes' reservations have, for readers that cannot ask EC2.
pub fn count_reservations(stored: &Catalog, counts: BTreeMap<String, u32>) -> Job {
    let is_new = counts != *stored.reservation_counts();
    Job::store("store reservation counts", is_new.then_some(Store::Catalog(CatalogUpdate::ReservationCounts(counts))))
}

/// `shifts` is `None` if they could not be read.
pub fn follow_shifts(stored: &Catalog, shifts: Option<Vec<ZonalShift>>, now: Timestamp) -> Job {
    let mut next = stored.clone();
    if !next.refresh_shifts(shifts.as_deref(), now) {
        return Job::default();
    }
    let store = Effect::store("store zonal shifts", Store::Catalog(CatalogUpdate::ZonalShifts(shifts)));
    Job::new(json!({"zones": Vec::from_iter(next.shifted_zones()).join(",")}), [store]).then(|reports| {
        reports.warn("the zones under a zonal shift changed", Value::Null);
        reports.wake(Function::Provisioner);
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newer_spot_prices_are_stored_without_waking_a_function() {
        let now = Timestamp::UNIX_EPOCH;
        let spot = CatalogAnswer::SpotPrices([("m5.large".into(), [("us-east-1a".into(), 0.03)].into())].into());
        let on_demand = CatalogAnswer::OnDemandPrices([("m5.large".into(), 0.096)].into());
        let effects_and_wake_ups = |stored: &Catalog, source, answer: &CatalogAnswer| {
            let (job, _) = refresh(stored, "us-east-1", vec![(source, Ok(answer.clone()))], now);
            (job.effects.len(), job.on_success.wake_ups.len())
        };
        let mut stored = Catalog::built_in();
        on_demand.clone().apply(&mut stored, now).unwrap();
        assert_eq!(effects_and_wake_ups(&stored, Source::SpotPrices, &spot), (1, 2), "the first replace estimates");
        spot.clone().apply(&mut stored, now).unwrap();
        assert_eq!(effects_and_wake_ups(&stored, Source::SpotPrices, &spot), (1, 0));
        assert_eq!(effects_and_wake_ups(&stored, Source::OnDemandPrices, &on_demand), (1, 2));
    }
}
