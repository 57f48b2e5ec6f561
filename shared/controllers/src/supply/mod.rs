//! What can be launched just now, and at what price.

mod market;
mod types;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::api::{EC2NodeClass, NodeOverlay, NodePool};
use joiner_core::catalog::{Catalog, ObservedMemory, Shortages};
use joiner_core::config::Config;
use joiner_core::listed::Listed;
use joiner_core::nodeclass;
use joiner_core::overlay::Overlays;
use joiner_core::records::preview::Preview;
use joiner_planner::Market;

pub(crate) use self::types::Types;

/// Results that are slow to derive from the catalog. Each is used only while its inputs are the same.
#[derive(Default)]
pub struct Cache {
    types: RefCell<BTreeMap<String, types::Resolved>>,
    market: RefCell<Option<market::Indexed>>,
}

pub struct Supply {
    types: Types,
    classes: Listed<EC2NodeClass>,
    shortages: Shortages,
    stated: Stated,
}

/// The NodeOverlays and the pools that they may select, without their status, which would make the market stale.
#[derive(Clone, Default, PartialEq)]
struct Stated {
    overlays: Vec<NodeOverlay>,
    pools: Vec<NodePool>,
}

impl Supply {
    pub fn new(catalog: Arc<Catalog>, mut classes: Listed<EC2NodeClass>, config: &Config, cache: Rc<Cache>) -> Self {
        classes.items = classes.items.into_iter().map(nodeclass::in_effect).collect();
        classes.items.iter_mut().for_each(|class| config.narrow(class));
        let types = Types::new(cache, catalog, config.catalog.clone());
        Self { types, classes, shortages: Shortages::default(), stated: Stated::default() }
    }

    /// The reservations whose free capacity is worth asking EC2 for.
    pub fn reservation_ids(&self) -> Vec<String> {
        let all = self.classes.items.iter().flat_map(|class| &class.status.capacity_reservations);
        all.map(|reservation| reservation.id.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn set_reservation_counts(&mut self, counts: BTreeMap<String, u32>) {
        self.types.set_reservation_counts(counts);
    }

    /// Applies the shortages and memory sizes that earlier launches have shown.
    pub fn set_observations(&mut self, shortages: Shortages, memory: ObservedMemory) {
        (self.shortages, self.types.observed) = (shortages, memory);
    }

    pub fn set_overlays(&mut self, overlays: &[NodeOverlay], pools: &[NodePool]) {
        self.stated = Stated {
            overlays: overlays.iter().map(|it| NodeOverlay::new(it.name(), it.spec.clone())).collect(),
            pools: pools.iter().map(|it| NodePool::new(it.name(), it.spec.clone())).collect(),
        };
    }

    /// For observe mode. The stored classes have Karpenter's status or none, so they get the status that Joiner would
    /// write.
    pub fn apply_preview(&mut self, preview: &Preview, config: &Config) {
        preview.apply_to(&mut self.classes.items);
        self.classes.items.iter_mut().for_each(|class| config.narrow(class));
    }

    pub fn market(&self, now: Timestamp) -> Arc<Market> {
        let usable = self.classes.items.iter().filter(|class| class.is_ready() && !class.is_deleting());
        market::of(usable.cloned().collect(), &self.types, &self.shortages, self.stated.clone(), now)
    }

    /// For a launch, which needs no market unless there are overlays to judge.
    pub fn overlays(&self, now: Timestamp) -> Overlays {
        if self.stated.overlays.is_empty() { Overlays::default() } else { self.market(now).overlays().clone() }
    }

    pub fn shifted_zones(&self) -> BTreeSet<String> {
        self.types.stored.shifted_zones()
    }

    pub fn has_unread_prices(&self) -> bool {
        self.types.stored.has_unread_prices()
    }

    pub(crate) fn is_in_doubt(&self, class: &str) -> bool {
        self.classes.unreadable.iter().any(|object| object.reference.name.as_deref() == Some(class))
    }

    /// Each class as it is [in effect](nodeclass::in_effect).
    pub fn classes(&self) -> &[EC2NodeClass] {
        &self.classes.items
    }

    pub(crate) fn types(&self) -> &Types {
        &self.types
    }

    pub fn shortages(&self) -> &Shortages {
        &self.shortages
    }
}
