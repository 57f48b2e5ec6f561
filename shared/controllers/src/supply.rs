//! What can be launched just now, and at what price.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::api::{EC2NodeClass, NodeOverlay, NodePool};
use joiner_core::catalog::{Catalog, CatalogSettings, InstanceType, ObservedMemory, Shortages};
use joiner_core::config::Config;
use joiner_core::devices::Devices;
use joiner_core::listed::Listed;
use joiner_core::nodeclass;
use joiner_core::overlay::Overlays;
use joiner_core::records::preview::Preview;
use joiner_planner::Market;

/// Bounds the memory that deleted classes could take up.
const MAX_CLASSES_KEPT: usize = 16;

/// Results that are slow to derive from the catalog, kept between invocations.
#[derive(Default)]
pub struct Cache {
    types: RefCell<BTreeMap<String, DerivedTypes>>,
    market: RefCell<Option<DerivedMarket>>,
}

type DerivedTypes = Derived<(EC2NodeClass, ObservedMemory, CatalogSettings), Vec<InstanceType>>;
type DerivedMarket = Derived<(Vec<EC2NodeClass>, Shortages, ObservedMemory, CatalogSettings, Stated), Arc<Market>>;

/// A value that serves for as long as everything that it comes from is the same.
struct Derived<I, V> {
    catalog: Arc<Catalog>,
    inputs: I,
    value: V,
}

impl<I: PartialEq, V> Derived<I, V> {
    fn get(&self, catalog: &Arc<Catalog>, inputs: &I) -> Option<&V> {
        (Arc::ptr_eq(&self.catalog, catalog) && self.inputs == *inputs).then_some(&self.value)
    }
}

pub struct Supply {
    cache: Rc<Cache>,
    catalog: Arc<Catalog>,
    /// The catalog with fresh counts of reservations, which bear only on what is in stock.
    counted: Arc<Catalog>,
    settings: CatalogSettings,
    observed: ObservedMemory,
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
        let (counted, settings, (observed, shortages, stated)) =
            (catalog.clone(), config.catalog.clone(), Default::default());
        Self { cache, catalog, counted, settings, observed, classes, shortages, stated }
    }

    /// The reservations whose free capacity is worth asking EC2 for.
    pub fn reservation_ids(&self) -> Vec<String> {
        let all = self.classes.items.iter().flat_map(|class| &class.status.capacity_reservations);
        all.map(|reservation| reservation.id.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn set_reservation_counts(&mut self, counts: BTreeMap<String, u32>) {
        Arc::make_mut(&mut self.counted).set_reservation_counts(counts);
    }

    /// Applies the shortages and memory sizes that earlier launches have shown.
    pub fn set_observations(&mut self, shortages: Shortages, memory: ObservedMemory) {
        (self.shortages, self.observed) = (shortages, memory);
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

    /// The planner's index of what is on sale.
    pub fn market(&self, devices: &Devices, now: Timestamp) -> Arc<Market> {
        let classes: Vec<_> = self.classes().iter().filter(|it| it.is_ready() && !it.is_deleting()).cloned().collect();
        // A reservation's stock changes with EC2's counts and with the clock.
        let is_steady = classes.iter().all(|class| class.status.capacity_reservations.is_empty());
        let (mut shortages, mut observed) = (self.shortages.clone(), self.observed.clone());
        shortages.prune(now);
        observed.prune(now);
        let inputs = (classes, shortages, observed, self.settings.clone(), self.stated.clone());
        let mut kept = self.cache.market.borrow_mut();
        if let Some(market) = kept
            .as_ref()
            .filter(|_| is_steady && !devices.are_requested())
            .and_then(|it| it.get(&self.catalog, &inputs))
        {
            return market.clone();
        }
        // Freed first, since a market is large.
        *kept = None;
        let (classes, shortages, .., stated) = &inputs;
        let types = classes.iter().map(|class| {
            let mut types = self.types_of(class, shortages, now);
            devices.add_to_types(class.name(), &mut types);
            (class.name().to_owned(), types)
        });
        let value = Arc::new(Market::new(types.collect()).with_overlays(&stated.overlays, &stated.pools));
        *kept =
            (!devices.are_requested()).then(|| Derived { catalog: self.catalog.clone(), inputs, value: value.clone() });
        value
    }

    pub(crate) fn types_of(&self, class: &EC2NodeClass, shortages: &Shortages, now: Timestamp) -> Vec<InstanceType> {
        let mut observed = self.observed.clone();
        observed.prune(now);
        let (inputs, mut kept) = ((class.clone(), observed, self.settings.clone()), self.cache.types.borrow_mut());
        if let Some(types) = kept.get(class.name()).and_then(|it| it.get(&self.catalog, &inputs)) {
            return self.counted.restock(types, class, shortages, now);
        }
        let types = self.counted.resolve(class, shortages, &inputs.1, &self.settings, now);
        kept.insert(class.name().to_owned(), Derived { catalog: self.catalog.clone(), inputs, value: types.clone() });
        if kept.len() > MAX_CLASSES_KEPT {
            kept.pop_first();
        }
        types
    }

    /// For a launch, which needs no market unless there are overlays to judge.
    pub fn overlays(&self, now: Timestamp) -> Overlays {
        if self.stated.overlays.is_empty() {
            Overlays::default()
        } else {
            self.market(&Devices::default(), now).overlays().clone()
        }
    }

    pub fn shifted_zones(&self) -> BTreeSet<String> {
        self.catalog.shifted_zones()
    }

    pub fn has_unread_prices(&self) -> bool {
        self.catalog.has_unread_prices()
    }

    pub(crate) fn is_in_doubt(&self, class: &str) -> bool {
        self.classes.unreadable.iter().any(|object| object.reference.name.as_deref() == Some(class))
    }

    /// Each class as it is [in effect](nodeclass::in_effect).
    pub fn classes(&self) -> &[EC2NodeClass] {
        &self.classes.items
    }

    pub fn shortages(&self) -> &Shortages {
        &self.shortages
    }
}
