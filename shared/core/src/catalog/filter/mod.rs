//! The filters that narrow a claim's instance types before a launch.

mod reserved;
mod spot;

pub(crate) use reserved::{CapacityBlockFilter, CapacityReservationTypeFilter, ReservedOfferingFilter};
pub use spot::SpotOfferingFilter;
pub(crate) use spot::{SpotCeiling, SpotInstanceFilter};

use super::{CapacityType, InstanceType};
use crate::labels;
use crate::requirements::Requirements;
use crate::resources::Resources;

pub trait Filter {
    fn name(&self) -> &'static str;

    /// Splits the types in two. A kept type may lose offerings.
    fn apply(&self, types: Vec<InstanceType>) -> Filtered;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filtered {
    pub kept: Vec<InstanceType>,
    pub rejected: Vec<InstanceType>,
}

impl Filtered {
    pub(crate) fn unchanged(kept: Vec<InstanceType>) -> Self {
        Self { kept, rejected: Vec::new() }
    }

    /// Keeps the types for which `keep` is true. It may narrow their offerings as it goes.
    pub(crate) fn by(mut types: Vec<InstanceType>, mut keep: impl FnMut(&mut InstanceType) -> bool) -> Self {
        let rejected = types.extract_if(.., |instance_type| !keep(instance_type)).collect();
        Self { kept: types, rejected }
    }
}

/// Keeps the types that meet the claim, fit its requests and have an available offering.
pub(crate) struct CompatibleAvailableFilter<'a> {
    pub requirements: &'a Requirements,
    pub requests: &'a Resources,
}

impl Filter for CompatibleAvailableFilter<'_> {
    fn name(&self) -> &'static str {
        "compatible-available-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        Filtered::by(types, |candidate| {
            candidate.is_compatible(self.requirements)
                && self.requests.fits_in(&candidate.allocatable)
                && candidate.usable_offerings(self.requirements).next().is_some()
        })
    }
}

/// Rejects bare metal and accelerated types, unless nothing else suits the claim.
pub(crate) struct ExoticInstanceTypeFilter<'a> {
    pub requirements: &'a Requirements,
}

impl Filter for ExoticInstanceTypeFilter<'_> {
    fn name(&self) -> &'static str {
        "exotic-instance-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        if self.requirements.has_min_values() || types.iter().all(InstanceType::is_exotic) {
            return Filtered::unchanged(types);
        }
        Filtered::by(types, |candidate| !candidate.is_exotic())
    }
}

fn allows(requirements: &Requirements, capacity_type: CapacityType) -> bool {
    requirements.allows(labels::CAPACITY_TYPE, capacity_type.as_str())
}

#[cfg(test)]
mod tests;
