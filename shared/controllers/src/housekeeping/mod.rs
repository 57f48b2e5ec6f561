//! Keeps the catalog fresh and the status of node classes, NodePools and NodeOverlays up to date, and publishes the
//! gauges of each sweep.

pub mod account;
pub mod catalog;
pub mod classes;
pub mod pools;
pub(crate) mod readiness;
pub mod removal;

use jiff::Timestamp;
use joiner_core::api::{NodeClaim, NodePool};
use joiner_core::catalog::Catalog;
use joiner_core::config::Config;
use joiner_core::function::Function;
use joiner_core::metrics;
use serde_json::json;

use crate::backoff;
use crate::effect::{Job, Reports, Store};

/// What each pool runs.
pub fn pool_gauges(pools: &[NodePool], claims: &[NodeClaim], catalog: &Catalog, now: Timestamp) -> Reports {
    let mut reports = Reports::default();
    for (pool, totals) in metrics::pool_totals(pools, claims, |claim| catalog.price_of(claim)) {
        reports.measure(metrics::POOL_NODES, pool, totals.nodes as f64);
        reports.measure(metrics::POOL_PRICE, pool, totals.price_per_hour);
    }
    for (trouble, _) in pools.iter().flat_map(|pool| backoff::troubles(pool, now)) {
        reports.count(metrics::POOLS_BACKING_OFF, Some(trouble.as_str()), 1);
    }
    reports
}

/// The functions that have stopped sweeping, so that one series and one alarm cover them all.
pub fn silent_functions(
    last_sweep: impl Fn(Function) -> Option<Timestamp>,
    has_watcher: bool,
    now: Timestamp,
) -> Reports {
    let (silent, mut reports) = (metrics::silent_functions(last_sweep, has_watcher, now), Reports::default());
    if !silent.is_empty() {
        let names: Vec<_> = silent.iter().map(|function| function.name()).collect();
        reports.info("some functions have not swept lately", json!({"functions": names.join(",")}));
    }
    reports.measure(metrics::SILENT_FUNCTIONS, None, silent.len() as f64);
    reports
}

pub fn publish_settings(config: &Config) -> Job {
    Job::store("store the settings", Some(Store::Settings(config.clone())))
}
