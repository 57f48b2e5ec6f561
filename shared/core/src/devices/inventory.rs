//! The devices that ResourceSlices publish, and what allocations have left of them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use k8s_openapi::api::core::v1::NodeSelector;
use k8s_openapi::api::resource::v1::{
    self as api, CounterSet, DeviceAttribute, DeviceCapacity, ResourceClaim, ResourceSlice, ResourceSliceSpec,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity as ApiQuantity;

use crate::quantity::Quantity;

/// Amounts of an inventory's counters, by their places.
pub(super) type Cost = Vec<(usize, i64)>;
pub(super) type Capacities = BTreeMap<String, ApiQuantity>;

#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(super) driver: String,
    pub(super) spec: api::Device,
    /// The nodes that can reach a device which is on none. `None` stands for all.
    pub node_selector: Option<NodeSelector>,
    /// The place of its only counter or, if it can be shared, of the first of those for its capacities.
    counter: usize,
    /// What it takes from the counters that it shares with the other partitions of one physical device.
    partition: Cost,
}

/// All that an allocation uses up is a counter: a whole device, a shared device's capacity, or a pool's own counter.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inventory {
    pub devices: Vec<Device>,
    totals: Vec<i64>,
    pub(super) left: Vec<i64>,
    /// By driver, pool, counter set and name.
    shared_counters: HashMap<[String; 4], usize>,
}

#[derive(Default)]
pub(crate) struct Inventories<'a> {
    pub by_node: BTreeMap<&'a str, Inventory>,
    /// The devices that are attached over a network.
    pub remote: Inventory,
    /// By driver, pool and name: a device's node, and its place in that inventory.
    places: HashMap<[&'a str; 3], (Option<&'a str>, usize)>,
}

fn millis(amount: &ApiQuantity) -> i64 {
    Quantity::try_from(amount).map_or(0, Quantity::millis)
}

impl Device {
    fn is_shared(&self) -> bool {
        self.spec.allow_multiple_allocations == Some(true)
    }

    /// Whether it is a whole physical device, which one claim takes.
    pub(super) fn is_whole(&self) -> bool {
        !self.is_shared() && self.partition.is_empty()
    }

    /// A name without a domain is in the driver's.
    fn is_same_name(&self, a: &str, b: &str) -> bool {
        let [a, b] = [a, b].map(|name| name.split_once('/').unwrap_or((&self.driver, name)));
        a == b
    }

    pub(super) fn attribute(&self, name: &str) -> Option<&DeviceAttribute> {
        self.spec.attributes.iter().flatten().find(|(own, _)| self.is_same_name(own, name)).map(|(_, value)| value)
    }

    /// What allocating it takes. `None` if it cannot give those capacities.
    pub(super) fn cost(&self, wanted: &Capacities) -> Option<Cost> {
        let capacities = || self.spec.capacity.iter().flatten();
        let has = |(name, amount): (&String, _)| {
            capacities()
                .any(|(own, capacity)| self.is_same_name(own, name) && millis(amount) <= millis(&capacity.value))
        };
        let taken = |(at, (own, capacity)): (usize, (&String, _))| {
            let asked = wanted.iter().find(|(name, _)| self.is_same_name(own, name));
            Some((self.counter + at, consumed(capacity, asked.map(|(_, amount)| millis(amount)))?))
        };
        let own = match self.is_shared() {
            true => capacities().enumerate().map(taken).collect::<Option<_>>()?,
            false => vec![(self.counter, 1)],
        };
        wanted.iter().all(has).then(|| [own, self.partition.clone()].concat())
    }
}

/// A request is rounded up to an amount that the capacity's policy allows.
fn consumed(capacity: &DeviceCapacity, asked: Option<i64>) -> Option<i64> {
    let policy = capacity.request_policy.as_ref();
    let Some(asked) = asked else {
        return Some(millis(policy.and_then(|it| it.default.as_ref()).unwrap_or(&capacity.value)));
    };
    if let Some(values) = policy.and_then(|it| it.valid_values.as_ref()) {
        return values.iter().map(millis).filter(|value| *value >= asked).min();
    }
    let Some(range) = policy.and_then(|it| it.valid_range.as_ref()) else { return Some(asked) };
    let (least, step) = (millis(&range.min), range.step.as_ref().map_or(1, millis).max(1));
    let above = asked.saturating_sub(least).max(0).unsigned_abs().next_multiple_of(step.unsigned_abs());
    Some(least.saturating_add_unsigned(above)).filter(|it| range.max.as_ref().is_none_or(|most| *it <= millis(most)))
}

impl Inventory {
    fn add_counter(&mut self, total: i64) -> usize {
        self.totals.push(total);
        self.left.push(total);
        self.left.len() - 1
    }

    pub(super) fn add(&mut self, driver: &str, pool: &str, spec: api::Device, sets: &[&CounterSet]) -> &mut Device {
        let mut partition = Cost::new();
        for consumption in spec.consumes_counters.iter().flatten() {
            let set = sets.iter().find(|set| set.name == consumption.counter_set);
            for (name, amount) in &consumption.counters {
                let key = [driver, pool, &consumption.counter_set, name].map(String::from);
                let total = set.and_then(|set| set.counters.get(name)).map_or(0, |it| millis(&it.value));
                let at = self.shared_counters.get(&key).copied().unwrap_or_else(|| self.add_counter(total));
                self.shared_counters.insert(key, at);
                partition.push((at, millis(&amount.value)));
            }
        }
        let device = Device { driver: driver.into(), spec, node_selector: None, counter: self.left.len(), partition };
        match device.is_shared() {
            true => device.spec.capacity.iter().flatten().for_each(|(_, it)| _ = self.add_counter(millis(&it.value))),
            false => _ = self.add_counter(1),
        }
        self.devices.push_mut(device)
    }

    /// How much of a physical device the cost is.
    pub(super) fn share(&self, device: &Device, cost: &Cost) -> f64 {
        if device.is_whole() {
            return 1.0;
        }
        let parts = &cost[usize::from(!device.is_shared())..];
        let shares = parts.iter().map(|(at, amount)| *amount as f64 / self.totals[*at].max(1) as f64);
        shares.sum::<f64>() / parts.len().max(1) as f64
    }

    pub(super) fn is_free(&self, device: &Device) -> bool {
        !device.is_shared() && self.left[device.counter] > 0
    }

    pub fn drivers(&self) -> BTreeSet<&str> {
        self.devices.iter().map(|device| &*device.driver).collect()
    }

    /// A taint is a failure of one device, and says nothing of the next node's.
    pub fn without_taints(&self) -> Self {
        let mut inventory = self.clone();
        inventory.devices.iter_mut().for_each(|device| device.spec.taints = None);
        inventory
    }
}

impl<'a> Inventories<'a> {
    /// As kube-scheduler does, it takes the newest generation of each pool, and only once all its slices are there.
    pub fn of(slices: impl IntoIterator<Item = &'a ResourceSlice>) -> Self {
        let mut pools: BTreeMap<_, Vec<&ResourceSliceSpec>> = BTreeMap::new();
        slices
            .into_iter()
            .for_each(|it| pools.entry((&*it.spec.driver, &*it.spec.pool.name)).or_default().push(&it.spec));
        let mut all = Self::default();
        for ((driver, pool), mut slices) in pools {
            let newest = slices.iter().map(|slice| slice.pool.generation).max();
            slices.retain(|slice| Some(slice.pool.generation) == newest);
            let sets: Vec<_> = slices.iter().flat_map(|slice| slice.shared_counters.iter().flatten()).collect();
            for slice in slices.iter().filter(|slice| slice.pool.resource_slice_count == slices.len() as i64) {
                for device in slice.devices.iter().flatten() {
                    let node = slice.node_name.as_deref().or(device.node_name.as_deref()).filter(|it| !it.is_empty());
                    let inventory = node.map_or(&mut all.remote, |node| all.by_node.entry(node).or_default());
                    all.places.insert([driver, pool, &device.name], (node, inventory.devices.len()));
                    inventory.add(driver, pool, device.clone(), &sets).node_selector =
                        slice.node_selector.clone().or_else(|| device.node_selector.clone());
                }
            }
        }
        all
    }

    /// Takes out what is allocated to the claim.
    pub fn subtract(&mut self, claim: &'a ResourceClaim) {
        let allocation = claim.status.as_ref().and_then(|status| status.allocation.as_ref()?.devices.as_ref());
        for result in allocation.iter().flat_map(|it| it.results.iter().flatten()) {
            let place = self.places.get(&[&*result.driver, &result.pool, &result.device]);
            let Some((node, at)) = place.filter(|_| result.admin_access != Some(true)) else { continue };
            let inventory = node.map_or(&mut self.remote, |node| self.by_node.entry(node).or_default());
            let (device, wanted) = (&inventory.devices[*at], result.consumed_capacity.clone().unwrap_or_default());
            for (counter, amount) in
                device.cost(&wanted).or_else(|| device.cost(&Capacities::new())).unwrap_or_default()
            {
                inventory.left[counter] = inventory.left[counter].saturating_sub(amount);
            }
        }
    }
}
