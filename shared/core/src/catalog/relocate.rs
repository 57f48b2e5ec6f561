//! The built-in catalog, for a cluster in any region.

use std::collections::BTreeSet;

use super::price_file::region_of;
use super::{Catalog, Zone};

impl Catalog {
    /// Takes every type to be on offer in each of these zones, and in no other. No zones change nothing.
    pub fn in_zones(mut self, zones: Vec<Zone>) -> Self {
        if zones.is_empty() {
            return self;
        }
        let names: BTreeSet<_> = zones.iter().map(|zone| zone.name.clone()).collect();
        self.offered.values_mut().for_each(|offered| offered.clone_from(&names));
        if let Some(region) = names.iter().find_map(|name| region_of(name)) {
            self.region = region.into();
        }
        self.zones = zones;
        self
    }
}
