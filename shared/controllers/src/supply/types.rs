//! Each class's instance types. Their labels and sizes are slow to work out, so those are kept between invocations
//! for as long as everything that they come from is the same.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::api::EC2NodeClass;
use joiner_core::catalog::{Catalog, CatalogSettings, InstanceType, ObservedMemory, Shortages};

/// Bounds the memory that deleted classes could take up.
const MAX_CLASSES_KEPT: usize = 16;

pub(super) struct Resolved {
    catalog: Arc<Catalog>,
    class: EC2NodeClass,
    observed: ObservedMemory,
    settings: CatalogSettings,
    types: Vec<InstanceType>,
}

pub(crate) struct Types {
    pub(super) cache: Rc<super::Cache>,
    pub(super) stored: Arc<Catalog>,
    /// The stored catalog with fresh counts of reservations, which bear only on what is in stock.
    counted: Arc<Catalog>,
    pub(super) settings: CatalogSettings,
    pub(super) observed: ObservedMemory,
}

impl Types {
    pub(super) fn new(cache: Rc<super::Cache>, stored: Arc<Catalog>, settings: CatalogSettings) -> Self {
        Self { cache, counted: stored.clone(), stored, settings, observed: Default::default() }
    }

    pub(super) fn set_reservation_counts(&mut self, counts: BTreeMap<String, u32>) {
        Arc::make_mut(&mut self.counted).set_reservation_counts(counts);
    }

    pub fn of(&self, class: &EC2NodeClass, shortages: &Shortages, now: Timestamp) -> Vec<InstanceType> {
        let mut observed = self.observed.clone();
        observed.prune(now);
        let mut kept = self.cache.types.borrow_mut();
        if let Some(known) = kept.get(class.name())
            && Arc::ptr_eq(&known.catalog, &self.stored)
            && (&known.class, &known.observed, &known.settings) == (class, &observed, &self.settings)
        {
            return self.counted.restock(&known.types, class, shortages, now);
        }
        let types = self.counted.resolve(class, shortages, &observed, &self.settings, now);
        let (catalog, settings) = (self.stored.clone(), self.settings.clone());
        let resolved = Resolved { catalog, class: class.clone(), observed, settings, types: types.clone() };
        kept.insert(class.name().to_owned(), resolved);
        if kept.len() > MAX_CLASSES_KEPT {
            kept.pop_first();
        }
        types
    }
}
