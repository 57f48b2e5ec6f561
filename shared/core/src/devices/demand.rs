//! What a pod's claims ask for, and the resources that stand for it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Taint, Toleration};
use k8s_openapi::api::resource::v1::{DeviceClaim, DeviceClass, DeviceConstraint, DeviceSubRequest};

use super::allocator::{self, MAX_COPIES};
use super::inventory::{Capacities, Device, Inventory};
use super::selectors::Matcher;
use super::{ALL_OF_DRIVER, FOR_CLAIMS, HAS_DRIVER, OF_DRIVER, predicted};
use crate::pod;
use crate::quantity::Quantity;
use crate::resources::Resources;

/// The parts of one device. Every number up to 16 divides it.
const PARTS: i64 = 720_720;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Request {
    /// `request`, or `request/subrequest`.
    pub name: String,
    /// Its class's selectors and its own.
    selectors: Vec<String>,
    /// `None` asks for all that match.
    pub count: Option<usize>,
    /// Access for monitoring takes nothing from a device.
    pub is_admin: bool,
    pub capacity: Capacities,
    tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Claim {
    /// Each is a list of alternatives, the preferred first.
    pub(super) requests: Vec<Vec<Request>>,
    pub(super) constraints: Vec<DeviceConstraint>,
}

#[derive(Clone, Debug)]
pub(crate) struct Demand {
    resource: String,
    claims: Vec<Claim>,
    /// What one pod adds to its requests.
    pub requests: Resources,
}

impl Request {
    fn read(
        name: String,
        asked: &DeviceSubRequest,
        classes: &[DeviceClass],
        matcher: &mut Matcher,
    ) -> Result<Self, String> {
        let class = classes.iter().find(|class| class.metadata.name.as_ref() == Some(&asked.device_class_name));
        let class = class.ok_or_else(|| format!("there is no DeviceClass {:?}", asked.device_class_name))?;
        let selectors = class.spec.selectors.iter().chain(&asked.selectors).flatten();
        let selectors: Vec<_> = selectors.flat_map(|it| &it.cel).map(|cel| cel.expression.clone()).collect();
        selectors.iter().try_for_each(|text| matcher.check(text))?;
        let count = match asked.allocation_mode.as_deref() {
            None | Some("" | "ExactCount") => Some(usize::try_from(asked.count.unwrap_or(1)).unwrap_or(1).max(1)),
            Some("All") => None,
            Some(mode) => return Err(format!("the allocation mode {mode:?} is unknown")),
        };
        let tolerations = asked.tolerations.iter().flatten().cloned().map(|it| Toleration {
            key: it.key,
            operator: it.operator,
            value: it.value,
            effect: it.effect,
            toleration_seconds: None,
        });
        let capacity = asked.capacity.as_ref().and_then(|it| it.requests.clone()).unwrap_or_default();
        Ok(Self { name, selectors, count, is_admin: false, capacity, tolerations: tolerations.collect() })
    }

    pub fn selects(&self, device: &Device, matcher: &mut Matcher) -> bool {
        self.selectors.iter().all(|text| matcher.matches(text, device))
    }

    pub fn tolerates(&self, device: &Device) -> bool {
        let taints = device.spec.taints.iter().flatten().filter(|it| matches!(&*it.effect, "NoSchedule" | "NoExecute"));
        let mut taints =
            taints.cloned().map(|it| Taint { key: it.key, value: it.value, effect: it.effect, time_added: None });
        taints.all(|taint| pod::tolerates(&self.tolerations, &taint))
    }
}

impl Claim {
    pub fn read(claim: &DeviceClaim, classes: &[DeviceClass], matcher: &mut Matcher) -> Result<Self, String> {
        let mut requests = Vec::new();
        for request in claim.requests.iter().flatten() {
            let mut alternatives = Vec::new();
            if let Some(exact) = request.exactly.clone() {
                let asked = DeviceSubRequest {
                    allocation_mode: exact.allocation_mode,
                    capacity: exact.capacity,
                    count: exact.count,
                    device_class_name: exact.device_class_name,
                    name: String::new(),
                    selectors: exact.selectors,
                    tolerations: exact.tolerations,
                };
                let read = Request::read(request.name.clone(), &asked, classes, matcher)?;
                alternatives.push(Request { is_admin: exact.admin_access == Some(true), ..read });
            }
            for asked in request.first_available.iter().flatten() {
                alternatives.push(Request::read(format!("{}/{}", request.name, asked.name), asked, classes, matcher)?);
            }
            requests.push(alternatives);
        }
        Ok(Self { requests, constraints: claim.constraints.clone().unwrap_or_default() })
    }

    /// What a request for an extended resource that the class serves amounts to.
    pub fn for_one_of(class: &DeviceClass, matcher: &mut Matcher) -> Result<Self, String> {
        let device_class_name = class.metadata.name.clone().unwrap_or_default();
        let asked = DeviceSubRequest { device_class_name, ..DeviceSubRequest::default() };
        let request = Request::read(String::new(), &asked, std::slice::from_ref(class), matcher)?;
        Ok(Self { requests: vec![vec![request]], constraints: Vec::new() })
    }

    /// Takes out the requests that select a device of the inventory, as a claim of their own.
    pub fn split_off(&mut self, inventory: &Inventory, matcher: &mut Matcher) -> Self {
        let mut selects = |request: &Request| inventory.devices.iter().any(|device| request.selects(device, matcher));
        let requests = self.requests.extract_if(.., |all| all.iter().all(&mut selects)).collect();
        Self { requests, constraints: self.constraints.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    /// For each request, the devices that it selects.
    pub fn choices<'i>(&self, inventory: &'i Inventory, matcher: &mut Matcher) -> Vec<Vec<&'i Device>> {
        let of = |all: &Vec<Request>| {
            inventory.devices.iter().filter(|device| all.iter().any(|it| it.selects(device, matcher))).collect()
        };
        self.requests.iter().map(of).collect()
    }

    /// How many times it can be allocated.
    pub fn copies_in(&self, inventory: &Inventory, matcher: &mut Matcher) -> usize {
        allocator::copies(std::slice::from_ref(self), inventory, matcher)
    }
}

fn units(amount: i64) -> Quantity {
    Quantity::from_units(amount)
}

impl Demand {
    /// `samples` show which drivers serve the claims, and how much of a device they take.
    pub fn new(name: &str, claims: Vec<Claim>, samples: &[&Inventory], matcher: &mut Matcher) -> Self {
        let (resource, predicted) = (format!("{FOR_CLAIMS}{name}"), predicted::one_of_each());
        let mut requests = Resources::from_iter([(&resource, units(1))]);
        for alternatives in claims.iter().flat_map(|claim| &claim.requests) {
            let mut most = Resources::new();
            for request in alternatives {
                for (driver, share) in shares(request, samples.iter().copied().chain([&predicted]), matcher) {
                    let parts =
                        (share * PARTS as f64).ceil() as i64 * request.count.unwrap_or(0).min(MAX_COPIES) as i64;
                    let of_all = if request.count.is_none() && !request.is_admin { PARTS } else { 1 };
                    requests.raise_to(&Resources::from_iter([(format!("{ALL_OF_DRIVER}{driver}"), units(of_all))]));
                    most.raise_to(&Resources::from_iter([(format!("{OF_DRIVER}{driver}"), units(parts))]));
                }
            }
            requests += &most.without_zeros();
        }
        Self { resource, claims, requests }
    }

    pub fn is_for(&self, claims: &[Claim]) -> bool {
        self.claims == claims
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.resource.strip_prefix(FOR_CLAIMS) == Some(name)
    }
}

/// By driver, the least of a physical device that the request can take for each that it counts.
fn shares<'i>(
    request: &Request,
    samples: impl Iterator<Item = &'i Inventory>,
    matcher: &mut Matcher,
) -> BTreeMap<&'i str, f64> {
    let mut shares = BTreeMap::new();
    for (inventory, device) in samples.flat_map(|it| it.devices.iter().map(move |device| (it, device))) {
        if let Some(cost) = device.cost(&request.capacity).filter(|_| request.selects(device, matcher)) {
            let share = if request.is_admin { 0.0 } else { inventory.share(device, &cost) };
            shares.entry(&*device.driver).and_modify(|least| *least = share.min(*least)).or_insert(share);
        }
    }
    shares
}

/// What a node with these devices has free of the resources that stand for the demands.
pub(crate) fn room_in(inventory: &Inventory, demands: &[Demand], matcher: &mut Matcher) -> Resources {
    let drivers = inventory.drivers();
    let mut room: Resources = drivers.iter().map(|driver| (format!("{HAS_DRIVER}{driver}"), units(1))).collect();
    // By resource: the largest request, and the least that any one demand alone could use.
    let mut bounds: BTreeMap<&str, (i64, i64)> = BTreeMap::new();
    for demand in demands {
        let copies = allocator::copies(&demand.claims, inventory, matcher) as i64;
        for (name, amount) in demand.requests.iter().filter(|_| copies > 0) {
            let (largest, least) = bounds.entry(name).or_insert((0, i64::MAX));
            (*largest, *least) = (amount.units().max(*largest), (copies * amount.units()).min(*least));
        }
    }
    for (name, (largest, least)) in bounds {
        let own = || inventory.devices.iter().filter(|device| name.strip_prefix(OF_DRIVER) == Some(&device.driver));
        let amount = match () {
            () if name.starts_with(ALL_OF_DRIVER) => PARTS,
            () if own().next().is_some() && own().all(Device::is_whole) => {
                PARTS * own().filter(|device| inventory.is_free(device)).count() as i64
            }
            // Parts of devices need not add up, so no mix of demands gets more than the most awkward one would.
            () => least,
        };
        room.set(name, units(amount.max(largest)));
    }
    room
}
