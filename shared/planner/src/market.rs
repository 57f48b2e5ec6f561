//! The catalog, indexed so that a requirement is a few operations on bitsets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_core::api::{NodeClaim, NodeOverlay, NodePool};
use joiner_core::catalog::{InstanceType, Offering};
use joiner_core::labels;
use joiner_core::overlay::Overlays;
use joiner_core::requirements::Requirement;
use joiner_core::resources::Resources;

use super::dimensions::amount;

/// What each usable node class can launch.
#[derive(Debug, Default)]
pub struct Market {
    shelves: BTreeMap<String, Shelf>,
    overlays: Overlays,
    /// For each pool that an overlay selects: its class, and the shelf that stands in for that class's.
    overlaid: BTreeMap<String, (String, Arc<Shelf>)>,
}

/// One class's instance types. Bitsets and columns follow the order of `types`.
#[derive(Debug)]
pub(super) struct Shelf {
    pub types: Vec<InstanceType>,
    pub outlets: Vec<Outlet>,
    pub exotic: FixedBitSet,
    /// Labels such as tenancy, whose value a claim picks from those that a type offers.
    pub open_labels: BTreeMap<String, Requirement>,
    by_label: HashMap<String, BTreeMap<String, FixedBitSet>>,
    allocatable: HashMap<String, Vec<i64>>,
}

/// The offerings that differ only in their instance type.
#[derive(Debug)]
pub(super) struct Outlet {
    /// One of them, for its labels and its reservation.
    pub offering: Offering,
    pub prices: Vec<f64>,
    pub available: FixedBitSet,
    pub sold_out: FixedBitSet,
    /// The available types, cheapest first.
    pub by_price: Vec<usize>,
}

impl Market {
    /// Takes instance types by the name of their EC2NodeClass. A pool whose class is left out launches nothing.
    pub fn new(classes: BTreeMap<String, Vec<InstanceType>>) -> Self {
        Self {
            shelves: classes.into_iter().map(|(name, types)| (name, Shelf::new(types))).collect(),
            ..Self::default()
        }
    }

    /// Gives each pool the prices and resources that its overlays state.
    pub fn with_overlays(self, overlays: &[NodeOverlay], pools: &[NodePool]) -> Self {
        let overlays = Overlays::judge(overlays, pools, |class| self.types(class));
        let (mut shared, mut overlaid) = (BTreeMap::new(), BTreeMap::new());
        for (pool, selection) in overlays.selections() {
            let Some(types) = self.types(&selection.class) else { continue };
            let shelf = shared.entry(selection).or_insert_with(|| {
                let mut types = types.to_vec();
                overlays.apply(pool, &mut types);
                Arc::new(Shelf::new(types))
            });
            overlaid.insert(pool.to_owned(), (selection.class.clone(), shelf.clone()));
        }
        Self { overlays, overlaid, ..self }
    }

    pub fn overlays(&self) -> &Overlays {
        &self.overlays
    }

    /// Without any overlay. `None` if the class is not usable.
    pub fn types(&self, class: &str) -> Option<&[InstanceType]> {
        Some(&self.shelf(class, None)?.types)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.shelves.is_empty()
    }

    /// As the first class that has the type would launch it.
    pub(super) fn any_type_named(&self, name: &str) -> Option<&InstanceType> {
        self.shelves.values().find_map(|shelf| shelf.find(name))
    }

    pub fn types_for(&self, claim: &NodeClaim) -> &[InstanceType] {
        self.shelf_for(claim).map_or(&[], |shelf| &shelf.types)
    }

    pub fn instance_type(&self, claim: &NodeClaim) -> Option<&InstanceType> {
        self.shelf_for(claim)?.find(claim.label(labels::INSTANCE_TYPE)?)
    }

    /// The way in which the claim's instance was bought, at today's price.
    pub fn offering(&self, claim: &NodeClaim) -> Option<&Offering> {
        let keys = [labels::ZONE, labels::CAPACITY_TYPE, labels::CAPACITY_RESERVATION_ID];
        let is_its = |offering: &&Offering| keys.iter().all(|key| offering.label(key) == claim.label(key));
        self.instance_type(claim)?.offerings.iter().find(is_its)
    }

    /// All that is on sale is the slot which the claim's instance would free in its reservation.
    pub fn slot_of(&self, claim: &NodeClaim) -> Option<Self> {
        let mut offering = Offering { available: true, ..self.offering(claim)?.clone() };
        offering.reservation.as_mut().filter(|reservation| reservation.remaining == 0)?.remaining = 1;
        let only = InstanceType { offerings: vec![offering], ..self.instance_type(claim)?.clone() };
        Some(Self::new(BTreeMap::from([(claim.spec.node_class_ref.name.clone(), vec![only])])))
    }

    pub(super) fn shelf_for(&self, claim: &NodeClaim) -> Option<&Shelf> {
        self.shelf(&claim.spec.node_class_ref.name, claim.pool_name())
    }

    pub(super) fn shelf(&self, class: &str, pool: Option<&str>) -> Option<&Shelf> {
        let own = pool.and_then(|pool| self.overlaid.get(pool)).filter(|(its_class, _)| its_class == class);
        own.map(|(_, shelf)| &**shelf).or_else(|| self.shelves.get(class))
    }
}

impl Shelf {
    fn new(mut types: Vec<InstanceType>) -> Self {
        types.sort_by(|a, b| a.name.cmp(&b.name));
        let none = FixedBitSet::with_capacity(types.len());
        let mut exotic = none.clone();
        let mut open_labels = BTreeMap::new();
        let mut by_label: HashMap<String, BTreeMap<String, FixedBitSet>> = HashMap::new();
        let mut allocatable: HashMap<String, Vec<i64>> = HashMap::new();
        for (at, each) in types.iter().enumerate() {
            exotic.set(at, each.is_exotic());
            for (key, offered) in each.requirements.iter().filter(|(key, _)| InstanceType::decides(key)) {
                let Some(values) = offered.finite_values() else { continue };
                if values.len() > 1 {
                    open_labels.entry(key.to_owned()).or_insert_with(|| offered.clone());
                }
                let index = by_label.entry(key.into()).or_default();
                values.iter().for_each(|value| index.entry(value.clone()).or_insert_with(|| none.clone()).insert(at));
            }
            for (name, quantity) in each.allocatable.iter() {
                allocatable.entry(name.into()).or_insert_with(|| vec![0; types.len()])[at] = amount(name, quantity);
            }
        }
        Self { outlets: Outlet::all_of(&types), types, exotic, open_labels, by_label, allocatable }
    }

    pub(super) fn no_types(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.types.len())
    }

    pub(super) fn find(&self, name: &str) -> Option<&InstanceType> {
        self.types.binary_search_by(|each| (*each.name).cmp(name)).ok().map(|at| &self.types[at])
    }

    /// The types that have each value of a label.
    pub(super) fn by_value(&self, key: &str) -> impl Iterator<Item = (&str, &FixedBitSet)> {
        self.by_label.get(key).into_iter().flatten().map(|(value, types)| (value.as_str(), types))
    }

    pub(super) fn types_meeting(&self, key: &str, wanted: &Requirement) -> FixedBitSet {
        let (mut meeting, mut unlabelled) = (self.no_types(), self.no_types());
        unlabelled.insert_range(..);
        for (value, types) in self.by_value(key) {
            unlabelled.difference_with(types);
            if wanted.allows(value) {
                meeting.union_with(types);
            }
        }
        if wanted.may_be_absent() {
            meeting.union_with(&unlabelled);
        }
        meeting
    }

    /// One resource's allocatable amount on each type, if any has it.
    pub(super) fn allocatable(&self, resource: &str) -> Option<&[i64]> {
        self.allocatable.get(resource).map(Vec::as_slice)
    }

    pub(super) fn capacity(&self, instance_type: usize) -> &Resources {
        &self.types[instance_type].capacity
    }
}

impl Outlet {
    fn all_of(types: &[InstanceType]) -> Vec<Self> {
        let mut outlets = BTreeMap::new();
        for (at, offering) in
            types.iter().enumerate().flat_map(|(at, each)| each.offerings.iter().map(move |o| (at, o)))
        {
            let reservation = offering.reservation.as_ref().map(|reservation| &reservation.id);
            let outlet = outlets.entry((offering.capacity_type, &offering.zone, reservation)).or_insert_with(|| Self {
                offering: offering.clone(),
                prices: vec![f64::INFINITY; types.len()],
                available: FixedBitSet::with_capacity(types.len()),
                sold_out: FixedBitSet::with_capacity(types.len()),
                by_price: Vec::new(),
            });
            if offering.available && offering.price.is_finite() {
                outlet.prices[at] = offering.price;
                outlet.available.insert(at);
            } else {
                outlet.sold_out.insert(at);
            }
        }
        let mut outlets: Vec<_> = outlets.into_values().collect();
        for Self { by_price, available, prices, .. } in &mut outlets {
            by_price.extend(available.ones());
            by_price.sort_by(|a, b| prices[*a].total_cmp(&prices[*b]));
        }
        outlets
    }
}
