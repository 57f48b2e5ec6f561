//! Which subnet a launch uses in each zone.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Prepared;
use super::fleet::FleetZone;
use crate::api::{EC2NodeClass, Subnet};
use crate::catalog::{Shortage, Shortages};

/// Free addresses by subnet: EC2's counts, less what this run's launches will use. An unknown count is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FreeAddresses(BTreeMap<String, i64>);

impl FreeAddresses {
    pub fn new(counts: BTreeMap<String, u32>) -> Self {
        Self(counts.into_iter().map(|(subnet, count)| (subnet, count.into())).collect())
    }

    /// The subnets whose counts matter, since they share a zone with another of the class's.
    pub fn needed_for(class: &EC2NodeClass) -> impl Iterator<Item = &str> {
        let subnets = &class.status.subnets;
        let has_rival = |subnet: &&Subnet| subnets.iter().any(|it| it.zone == subnet.zone && it.id != subnet.id);
        subnets.iter().filter(has_rival).map(|subnet| subnet.id.as_str())
    }

    /// Counts a launch against every subnet that it may use, so that a burst spreads over a zone's subnets.
    pub fn reserve(&mut self, launch: &Prepared) {
        for (subnet, count) in &launch.addresses {
            *self.0.entry(subnet.clone()).or_default() -= count;
        }
    }

    /// Gives back the addresses that were reserved in all but the subnet that EC2 chose.
    pub fn release(&mut self, launch: &Prepared, used: Option<&str>) {
        for (subnet, count) in launch.addresses.iter().filter(|(subnet, _)| Some(subnet.as_str()) != used) {
            *self.0.entry(subnet.clone()).or_default() += count;
        }
    }

    /// In each zone, the roomiest subnet that EC2 has not just called full.
    pub fn choose(&self, class: &EC2NodeClass, shortages: &Shortages, now: Timestamp) -> Vec<FleetZone> {
        let free = |subnet: &Subnet| self.0.get(&subnet.id).copied().unwrap_or_default();
        let is_open = |subnet: &&Subnet| !shortages.contains(&Shortage::Subnet(subnet.id.clone()), now);
        let mut subnets: Vec<_> = class.status.subnets.iter().filter(is_open).collect();
        subnets.sort_by(|a, b| a.zone.cmp(&b.zone).then(free(b).cmp(&free(a))));
        subnets.dedup_by(|a, b| a.zone == b.zone);
        let zone = |it: &Subnet| FleetZone { name: it.zone.clone(), id: it.zone_id.clone(), subnet: it.id.clone() };
        subnets.into_iter().map(zone).collect()
    }
}
