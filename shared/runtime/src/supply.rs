//! What can be launched just now, and at what price.

mod market;
mod overlays;
mod preview;
mod types;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_cluster::{Cluster, Listed};
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::Shortages;
use joiner_core::nodeclass;
use joiner_core::overlay::Overlays;
use joiner_planner::Market;

use self::overlays::Stated;
use crate::Invocation;

pub use self::types::Types;

/// What is slow to work out from the catalog.
#[derive(Default)]
pub(crate) struct Resolved {
    types: RefCell<BTreeMap<String, types::Resolved>>,
    market: RefCell<Option<market::Indexed>>,
}

pub struct Supply {
    types: Types,
    classes: Listed<EC2NodeClass>,
    shortages: Shortages,
    /// `None` while the gate is off.
    overlays: Option<Stated>,
}

impl Supply {
    /// `None` while there is no catalog.
    pub async fn read(invocation: &Invocation) -> Result<Option<Self>> {
        let cluster = &invocation.cluster;
        let read = tokio::try_join!(cluster.load_shared(&invocation.cache.catalog), cluster.list::<EC2NodeClass>());
        let (catalog, mut classes) = read.context("reading the catalog and the node classes")?;
        let Some(catalog) = catalog.filter(|catalog| !catalog.is_empty()) else { return Ok(None) };
        let config = &invocation.settings.config;
        let mut types = Types::new(invocation.cache.supply.clone(), catalog, config.catalog.clone());
        classes.items = classes.items.into_iter().map(nodeclass::in_effect).collect();
        classes.items.iter_mut().for_each(|class| config.narrow(class));

        let reservations = classes.items.iter().flat_map(|class| &class.status.capacity_reservations);
        let ids: BTreeSet<_> = reservations.map(|reservation| reservation.id.clone()).collect();
        if !ids.is_empty() {
            // Housekeeping's counts serve if EC2 does not answer: a full reservation only costs an attempt.
            match invocation.cloud.reservation_counts(&Vec::from_iter(ids)).await {
                Ok(counts) => types.set_reservation_counts(counts),
                Err(error) => invocation.report(&error.into()),
            }
        }
        let mut supply = Self {
            types,
            classes,
            shortages: Shortages::default(),
            overlays: config.node_overlay.then(Stated::default),
        };
        supply.read_lessons(cluster).await?;
        Ok(Some(supply))
    }

    /// Reads what earlier launches showed. It is stored before a claim is given up or registered, so a read after
    /// the claims' never misses the lesson of one. Overlays are read here too, so that they cover every pool of a plan.
    pub async fn read_lessons(&mut self, cluster: &Cluster) -> Result<()> {
        let (shortages, observed) = tokio::try_join!(cluster.load(), cluster.load()).context("reading shortages")?;
        (self.shortages, self.types.observed) = (shortages.unwrap_or_default(), observed.unwrap_or_default());
        if let Some(overlays) = &mut self.overlays {
            *overlays = Stated::read(cluster).await?;
        }
        Ok(())
    }

    pub fn market(&self, now: Timestamp) -> Arc<Market> {
        let usable = self.classes.items.iter().filter(|class| class.is_ready() && !class.is_deleting());
        market::of(
            usable.cloned().collect(),
            &self.types,
            &self.shortages,
            self.overlays.clone().unwrap_or_default(),
            now,
        )
    }

    /// For a launch, which needs no market unless there are overlays to judge.
    pub fn overlays(&self, now: Timestamp) -> Overlays {
        let stated = self.overlays.as_ref().filter(|stated| !stated.overlays.is_empty());
        stated.map(|_| self.market(now).overlays().clone()).unwrap_or_default()
    }

    pub fn shifted_zones(&self) -> BTreeSet<String> {
        self.types.stored.shifted_zones()
    }

    pub fn has_unread_prices(&self) -> bool {
        self.types.stored.has_unread_prices()
    }

    pub fn is_in_doubt(&self, class: &str) -> bool {
        self.classes.unreadable.iter().any(|object| object.reference.name.as_deref() == Some(class))
    }

    /// Each as it is [in effect](nodeclass::in_effect).
    pub fn classes(&self) -> &[EC2NodeClass] {
        &self.classes.items
    }

    pub fn types(&self) -> &Types {
        &self.types
    }

    pub fn shortages(&self) -> &Shortages {
        &self.shortages
    }
}
