//! The planner's index of what is on sale, kept between invocations for as long as its inputs are the same.

use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::{Catalog, CatalogSettings, ObservedMemory, Shortages};
use joiner_planner::Market;

use super::{Stated, Types};

pub(super) struct Indexed {
    catalog: Arc<Catalog>,
    inputs: (Vec<EC2NodeClass>, Shortages, ObservedMemory, CatalogSettings, Stated),
    market: Arc<Market>,
}

pub(super) fn of(
    classes: Vec<EC2NodeClass>,
    types: &Types,
    shortages: &Shortages,
    stated: Stated,
    now: Timestamp,
) -> Arc<Market> {
    // A reservation's stock changes with EC2's counts and with the clock.
    let is_steady = classes.iter().all(|class| class.status.capacity_reservations.is_empty());
    let (mut shortages, mut observed) = (shortages.clone(), types.observed.clone());
    shortages.prune(now);
    observed.prune(now);
    let inputs = (classes, shortages, observed, types.settings.clone(), stated);
    let mut kept = types.cache.market.borrow_mut();
    kept.take_if(|known| !(is_steady && Arc::ptr_eq(&known.catalog, &types.stored) && known.inputs == inputs));
    let indexed = kept.get_or_insert_with(|| {
        let (classes, shortages, .., stated) = &inputs;
        let shelves = classes.iter().map(|class| (class.name().to_owned(), types.of(class, shortages, now)));
        let market = Market::new(shelves.collect()).with_overlays(&stated.overlays, &stated.pools).into();
        Indexed { catalog: types.stored.clone(), inputs, market }
    });
    indexed.market.clone()
}
