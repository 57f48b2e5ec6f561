//! What the region sells: twelve instance types in three zones.

use crate::random::hash;

pub(crate) const REGION: &str = "us-east-1";
pub const ZONES: [&str; 3] = ["us-east-1a", "us-east-1b", "us-east-1c"];

/// Each with its GiB for a vCPU, and its dollars an hour for a vCPU.
const FAMILIES: [(&str, u32, f64); 3] = [("c6a", 2, 0.03825), ("m6a", 4, 0.0432), ("r6a", 8, 0.0567)];
/// Each with its vCPUs, network interfaces, and addresses for an interface.
const SIZES: [(&str, u32, u32, u32); 4] =
    [("large", 2, 3, 10), ("xlarge", 4, 4, 15), ("2xlarge", 8, 4, 15), ("4xlarge", 16, 8, 30)];

#[derive(Clone, Debug)]
pub(crate) struct InstanceType {
    pub name: String,
    pub vcpus: u32,
    pub memory_mib: u32,
    pub interfaces: u32,
    pub addresses_per_interface: u32,
    pub on_demand_price: f64,
}

pub(crate) fn instance_types() -> impl Iterator<Item = InstanceType> {
    FAMILIES.into_iter().flat_map(|(family, gib, price)| {
        SIZES.map(|(size, vcpus, interfaces, addresses_per_interface)| InstanceType {
            name: format!("{family}.{size}"),
            vcpus,
            memory_mib: vcpus * gib * 1024,
            interfaces,
            addresses_per_interface,
            on_demand_price: price * f64::from(vcpus),
        })
    })
}

impl InstanceType {
    /// From 35% to 44% of the on-demand price.
    pub fn spot_price(&self, zone: &str) -> f64 {
        self.on_demand_price * (35 + hash(&format!("{}{zone}", self.name)) % 10) as f64 / 100.0
    }
}

pub(crate) fn zone_id(zone: &str) -> String {
    format!("use1-az{}", ZONES.iter().position(|it| *it == zone).unwrap_or(0) + 1)
}

pub(crate) fn subnet_id(zone: &str) -> String {
    format!("subnet-{}", zone_id(zone))
}
