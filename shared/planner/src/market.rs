//! Indexes the instance types of each EC2NodeClass, so that testing a requirement is a few operations on bitsets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use joiner_core::api::{NodeClaim, NodeOverlay, NodePool};
use joiner_core::catalog::{CapacityType, InstanceType, Offering};
use joiner_core::labels;
use joiner_core::overlay::Overlays;
use joiner_core::requirements::Requirement;
use joiner_core::resources::Resources;

use crate::dimensions::amount;

/// The instance types, offerings and prices that each usable EC2NodeClass can launch.
#[derive(Debug, Default)]
pub struct Market {
    catalogs: BTreeMap<String, ClassCatalog>,
    overlays: Overlays,
    /// For each pool that a NodeOverlay selects: the pool's class, and that class's catalog with the overlays applied.
    overlaid: BTreeMap<String, (String, Arc<ClassCatalog>)>,
}

/// The instance types of one EC2NodeClass. Bitsets and columns are indexed like `types`.
#[derive(Debug)]
pub(crate) struct ClassCatalog {
    pub types: Vec<InstanceType>,
    pub offering_groups: Vec<OfferingGroup>,
    /// Types that a launch avoids while an ordinary type fits. See [`InstanceType::is_exotic`].
    pub exotic: FixedBitSet,
    /// Labels such as tenancy, for which a type offers several values and the claim must pick one.
    pub open_labels: BTreeMap<String, Requirement>,
    by_label: HashMap<String, BTreeMap<String, FixedBitSet>>,
    allocatable: HashMap<String, Vec<i64>>,
}

/// The offerings that share a zone, a capacity type and a reservation, and differ only in their instance type.
#[derive(Debug)]
pub(crate) struct OfferingGroup {
    /// Any offering of the group, to read the shared labels and reservation from.
    pub sample: Offering,
    /// The instances' prices.
    pub prices: Vec<f64>,
    /// What a plan goes by: the prices with the fixed extras, and with the work that interruptions would waste.
    pub costs: Vec<f64>,
    pub available: FixedBitSet,
    pub unavailable: FixedBitSet,
    /// The available types, cheapest first.
    pub by_price: Vec<usize>,
}

impl Market {
    /// Takes instance types by the name of their EC2NodeClass. A pool whose class is left out launches nothing.
    pub fn new(classes: BTreeMap<String, Vec<InstanceType>>) -> Self {
        Self {
            catalogs: classes.into_iter().map(|(name, types)| (name, ClassCatalog::new(types))).collect(),
            ..Self::default()
        }
    }

    /// Gives each pool the prices and resources that its overlays state.
    pub fn with_overlays(self, overlays: &[NodeOverlay], pools: &[NodePool]) -> Self {
        let overlays = Overlays::judge(overlays, pools, |class| self.types(class));
        let (mut shared, mut overlaid) = (BTreeMap::new(), BTreeMap::new());
        for (pool, selection) in overlays.selections() {
            let Some(types) = self.types(&selection.class) else { continue };
            let catalog = shared.entry(selection).or_insert_with(|| {
                let mut types = types.to_vec();
                overlays.apply(pool, &mut types);
                Arc::new(ClassCatalog::new(types))
            });
            overlaid.insert(pool.to_owned(), (selection.class.clone(), catalog.clone()));
        }
        Self { overlays, overlaid, ..self }
    }

    pub fn overlays(&self) -> &Overlays {
        &self.overlays
    }

    /// The class's instance types without any overlay. `None` if the class is not usable.
    pub fn types(&self, class: &str) -> Option<&[InstanceType]> {
        Some(&self.catalog(class, None)?.types)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.catalogs.is_empty()
    }

    /// Finds an instance type in whichever class has it first.
    pub(crate) fn any_type_named(&self, name: &str) -> Option<&InstanceType> {
        self.catalogs.values().find_map(|catalog| catalog.find(name))
    }

    pub fn types_for(&self, claim: &NodeClaim) -> &[InstanceType] {
        self.catalog_for(claim).map_or(&[], |catalog| &catalog.types)
    }

    pub fn instance_type(&self, claim: &NodeClaim) -> Option<&InstanceType> {
        self.catalog_for(claim)?.find(claim.label(labels::INSTANCE_TYPE)?)
    }

    /// The offering that the claim's instance was launched from, at today's price.
    pub fn offering(&self, claim: &NodeClaim) -> Option<&Offering> {
        let keys = [labels::ZONE, labels::CAPACITY_TYPE, labels::CAPACITY_RESERVATION_ID];
        let is_its = |offering: &&Offering| keys.iter().all(|key| offering.label(key) == claim.label(key));
        self.instance_type(claim)?.offerings.iter().find(is_its)
    }

    /// What the claim's instance costs today, or else what it did at its launch.
    pub fn price_of(&self, claim: &NodeClaim) -> Option<f64> {
        let today = self.offering(claim).map(|it| it.price).filter(|it| it.is_finite() && *it >= 0.0);
        today.or_else(|| claim.price_at_launch())
    }

    /// Without any overlay.
    pub(crate) fn price(&self, instance_type: &str, zone: &str, capacity_type: CapacityType) -> Option<f64> {
        let mut offerings = self.catalogs.values().filter_map(|it| it.find(instance_type)).flat_map(|it| &it.offerings);
        offerings.find(|it| it.capacity_type == capacity_type && *it.zone == *zone).map(|it| it.price)
    }

    /// `None` unless an overlay selects the pool.
    pub(crate) fn overlaid_on_demand_price(&self, pool: &str, instance_type: &str, zone: &str) -> Option<f64> {
        let mut offerings = self.overlaid.get(pool)?.1.find(instance_type)?.offerings.iter();
        offerings.find(|it| it.capacity_type == CapacityType::OnDemand && *it.zone == *zone).map(|it| it.price)
    }

    /// A market whose only offering is the slot that the claim's instance would free in its full capacity reservation.
    pub fn slot_of(&self, claim: &NodeClaim) -> Option<Self> {
        let mut offering = Offering { available: true, ..self.offering(claim)?.clone() };
        offering.reservation.as_mut().filter(|reservation| reservation.remaining == 0)?.remaining = 1;
        let only = InstanceType { offerings: vec![offering], ..self.instance_type(claim)?.clone() };
        Some(Self::new(BTreeMap::from([(claim.spec.node_class_ref.name.clone(), vec![only])])))
    }

    pub(crate) fn catalog_for(&self, claim: &NodeClaim) -> Option<&ClassCatalog> {
        self.catalog(&claim.spec.node_class_ref.name, claim.pool_name())
    }

    pub(crate) fn catalog(&self, class: &str, pool: Option<&str>) -> Option<&ClassCatalog> {
        let own = pool.and_then(|pool| self.overlaid.get(pool)).filter(|(its_class, _)| its_class == class);
        own.map(|(_, catalog)| &**catalog).or_else(|| self.catalogs.get(class))
    }
}

impl ClassCatalog {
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
        Self { offering_groups: OfferingGroup::all_of(&types), types, exotic, open_labels, by_label, allocatable }
    }

    pub fn no_types(&self) -> FixedBitSet {
        FixedBitSet::with_capacity(self.types.len())
    }

    pub fn find(&self, name: &str) -> Option<&InstanceType> {
        self.types.binary_search_by(|each| (*each.name).cmp(name)).ok().map(|at| &self.types[at])
    }

    /// The types that have each value of a label.
    pub fn by_value(&self, key: &str) -> impl Iterator<Item = (&str, &FixedBitSet)> {
        self.by_label.get(key).into_iter().flatten().map(|(value, types)| (value.as_str(), types))
    }

    pub fn types_meeting(&self, key: &str, wanted: &Requirement) -> FixedBitSet {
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

    /// The allocatable amount of a resource on each type. `None` if no type has the resource.
    pub fn allocatable(&self, resource: &str) -> Option<&[i64]> {
        self.allocatable.get(resource).map(Vec::as_slice)
    }

    pub fn capacity(&self, instance_type: usize) -> &Resources {
        &self.types[instance_type].capacity
    }
}

impl OfferingGroup {
    fn all_of(types: &[InstanceType]) -> Vec<Self> {
        let mut offering_groups = BTreeMap::new();
        for (at, offering) in
            types.iter().enumerate().flat_map(|(at, each)| each.offerings.iter().map(move |o| (at, o)))
        {
            let reservation = offering.reservation.as_ref().map(|reservation| &reservation.id);
            let group =
                offering_groups.entry((offering.capacity_type, &offering.zone, reservation)).or_insert_with(|| Self {
                    sample: offering.clone(),
                    prices: vec![f64::INFINITY; types.len()],
                    costs: vec![f64::INFINITY; types.len()],
                    available: FixedBitSet::with_capacity(types.len()),
                    unavailable: FixedBitSet::with_capacity(types.len()),
                    by_price: Vec::new(),
                });
            if offering.available && offering.price.is_finite() {
                group.prices[at] = offering.price;
                group.costs[at] = (offering.price + types[at].extras.fixed) * (1.0 + offering.lost_share);
                group.available.insert(at);
            } else {
                group.unavailable.insert(at);
            }
        }
        let mut offering_groups: Vec<_> = offering_groups.into_values().collect();
        for Self { by_price, available, costs, .. } in &mut offering_groups {
            by_price.extend(available.ones());
            by_price.sort_by(|a, b| costs[*a].total_cmp(&costs[*b]));
        }
        offering_groups
    }
}
