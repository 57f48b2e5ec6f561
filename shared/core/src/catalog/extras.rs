//! What a node costs besides its instance: volumes, a public address and CPU credits, at us-east-1's list prices.

use super::sizing::Sizing;
use super::{Catalog, CatalogSettings, DataVolume, TypeFacts, VolumeRange};
use crate::api::{EC2NodeClass, EC2NodeClassSpec, Ebs, Family};
use crate::quantity::Quantity;
use crate::resources::{CPU, EPHEMERAL_STORAGE, Resources};

const HOURS_A_MONTH: f64 = 730.0;
const PUBLIC_ADDRESS: f64 = 0.005;
/// For a volume that takes its size from an image that Joiner does not know.
const USUAL_GIB: f64 = 20.0;

/// In dollars an hour.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Extras {
    /// The volumes, at their smallest, and the address.
    pub fixed: f64,
    /// Set if the data volume's size follows the pods.
    pub volume: Option<DataVolume>,
    /// Set for a burstable type.
    pub credits: Option<Credits>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Credits {
    /// The CPUs that the instance's price covers.
    pub baseline_cpus: f64,
    /// For each CPU that is used beyond those.
    pub price: f64,
}

impl Catalog {
    pub fn extras(&self, instance_type: &str, class: &EC2NodeClass) -> Option<Extras> {
        let facts = self.types.iter().find(|facts| facts.name == instance_type)?;
        let (settings, pricing) = (CatalogSettings::default(), Pricing::of(class));
        Some(pricing.extras(facts, &Sizing::new(&class.spec, &settings)))
    }
}

/// What a class's extras cost on any type.
pub(super) struct Pricing {
    family: Family,
    fixed: f64,
    /// With the price of each further GiB.
    range: Option<(VolumeRange, f64)>,
}

impl Pricing {
    pub(super) fn of(class: &EC2NodeClass) -> Self {
        let (spec, range) = (&class.spec, VolumeRange::of(class).ok().flatten());
        let at = |gib| spec.with_data_volume(gib).volumes_price();
        let address = if spec.associate_public_ip_address == Some(true) { PUBLIC_ADDRESS } else { 0.0 };
        Self {
            family: Family::of(spec),
            fixed: class.volumes_price() + address,
            range: range.map(|range| (range, at(range.min_gib + 1) - at(range.min_gib))),
        }
    }

    pub(super) fn extras(&self, facts: &TypeFacts, sizing: &Sizing) -> Extras {
        let volume = self.range.filter(|_| !sizing.uses_local_disks(facts)).map(|(range, price_per_gib)| {
            let allocatable = [range.min_gib, range.max_gib].map(|gib| {
                let mut capacity = Resources::new();
                DataVolume::set_capacity(gib, &mut capacity);
                sizing.allocatable(facts, &capacity).get(EPHEMERAL_STORAGE).units()
            });
            DataVolume { range, price_per_gib, allocatable }
        });
        Extras { fixed: self.fixed, volume, credits: facts.burstable.then(|| credits(facts, self.family)) }
    }
}

impl EC2NodeClass {
    /// Dollars an hour for a node's volumes, at their smallest.
    pub fn volumes_price(&self) -> f64 {
        let smallest = VolumeRange::of(self).ok().flatten().map(|range| self.spec.with_data_volume(range.min_gib));
        smallest.as_ref().unwrap_or(&self.spec).volumes_price()
    }
}

impl EC2NodeClassSpec {
    fn volumes_price(&self) -> f64 {
        volumes(self, Family::of(self)) / HOURS_A_MONTH
    }
}

impl Extras {
    /// The volumes and the address of a node with this capacity.
    pub fn fixed_for(&self, capacity: &Resources) -> f64 {
        self.fixed + self.volume.map_or(0.0, |volume| volume.surcharge_of(capacity))
    }

    /// For a node whose pods use as much CPU as they request.
    pub fn price(&self, requests: &Resources) -> f64 {
        self.fixed + self.credits_for(requests.get(CPU).as_f64())
    }

    pub fn credits_for(&self, cpus: f64) -> f64 {
        self.credits.map_or(0.0, |credits| (cpus - credits.baseline_cpus).max(0.0) * credits.price)
    }
}

/// Dollars a month. The image's own volumes are attached whether or not the class lists them.
fn volumes(spec: &EC2NodeClassSpec, family: Family) -> f64 {
    let (mappings, defaults) = (&spec.block_device_mappings, family.default_disks());
    let default_gib = |device: Option<&str>| defaults.iter().find(|it| Some(it.0) == device).map(|it| f64::from(it.1));
    let listed = mappings.iter().filter_map(|mapping| {
        let ebs = mapping.ebs.as_ref()?;
        let size = ebs.volume_size.as_ref().and_then(|size| size.parse::<Quantity>().ok());
        let gib = size.map(|size| (size.as_f64() / f64::from(1 << 30)).ceil());
        Some(volume(ebs, gib.or(default_gib(mapping.device_name.as_deref())).unwrap_or(USUAL_GIB)))
    });
    let is_listed = |device: &str| mappings.iter().any(|mapping| mapping.device_name.as_deref() == Some(device));
    let unlisted = defaults.iter().filter(|(device, _)| !is_listed(device)).map(|(_, gib)| f64::from(*gib));
    let unknown = (defaults.is_empty() && mappings.is_empty()).then_some(USUAL_GIB);
    listed.chain(unlisted.chain(unknown).map(|gib| volume(&Ebs::default(), gib))).sum()
}

fn volume(ebs: &Ebs, gib: f64) -> f64 {
    let above = |amount: Option<i64>, included: i64| (amount.unwrap_or_default().max(included) - included) as f64;
    let iops_above = |included| above(ebs.iops, included);
    match ebs.volume_type.as_deref() {
        Some("gp2") => 0.10 * gib,
        Some("io1") => 0.125 * gib + 0.065 * iops_above(0),
        // The price of an IOPS falls by 30% at each of two tiers.
        Some("io2") => 0.125 * gib + 0.065 * (iops_above(0) - 0.3 * iops_above(32_000) - 0.21 * iops_above(64_000)),
        Some("st1") => 0.045 * gib,
        Some("sc1") => 0.015 * gib,
        Some("standard") => 0.05 * gib,
        _ => 0.08 * gib + 0.005 * iops_above(3000) + 0.04 * above(ebs.throughput, 125),
    }
}

/// T2 is throttled by default and not charged, which is no better for pods that request the CPU.
fn credits(facts: &TypeFacts, family: Family) -> Credits {
    let share = match (facts.family(), facts.size()) {
        (_, "nano") => 0.05,
        (_, "micro") => 0.1,
        (_, "small" | "medium") => 0.2,
        (_, "large") => 0.3,
        ("t2", "xlarge") => 0.225,
        ("t2", _) => 0.17,
        _ => 0.4,
    };
    let price = match () {
        () if family.is_windows() => 0.096,
        () if facts.architecture == "arm64" => 0.04,
        () => 0.05,
    };
    Credits { baseline_cpus: share * f64::from(facts.vcpus), price }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::object;

    fn extras(name: &str, spec: &str) -> Extras {
        Catalog::built_in().extras(name, &EC2NodeClass::new("a", object(json!({}), spec))).unwrap()
    }

    #[test]
    fn volumes_and_addresses_cost_their_list_prices() {
        let root = |ebs: &str| format!("blockDeviceMappings: [{{deviceName: /dev/xvda, ebs: {{{ebs}}}}}]");
        let cases = [
            (String::new(), 1.6),
            ("amiFamily: Bottlerocket".into(), 1.92),
            ("amiFamily: Custom".into(), 1.6),
            ("associatePublicIPAddress: true".into(), 1.6 + 3.65),
            (root("volumeSize: 100Gi, volumeType: gp2"), 10.0),
            (root("volumeSize: 100G, volumeType: gp3, iops: 4000, throughput: 250"), 94.0 * 0.08 + 5.0 + 5.0),
            (root("volumeType: io2, iops: 40000"), 2.5 + 32_000.0 * 0.065 + 8000.0 * 0.0455),
            ("blockDeviceMappings: [{deviceName: /dev/xvdb, ebs: {volumeSize: 500Gi, volumeType: st1}}]".into(), 24.1),
        ];
        for (spec, month) in cases {
            assert!((extras("c6a.large", &spec).fixed * HOURS_A_MONTH - month).abs() < 1e-9, "{spec}");
        }
    }

    #[test]
    fn credits_are_charged_for_the_cpu_above_the_baseline() {
        let cases =
            [("t3a.small", 1.0, 0.03), ("t3a.small", 0.4, 0.0), ("t4g.xlarge", 3.6, 0.08), ("c6a.large", 2.0, 0.0)];
        for (name, cpus, price) in cases {
            assert!((extras(name, "").credits_for(cpus) - price).abs() < 1e-9, "{name}");
        }
    }
}
