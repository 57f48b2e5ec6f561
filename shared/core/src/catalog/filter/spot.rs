//! Filters that keep a launch from paying more for spot than the cheapest on-demand offering costs.

use super::{Filter, Filtered, allows};
use crate::catalog::{CapacityType, InstanceType};
use crate::requirements::Requirements;

/// Rejects the types whose every usable spot offering is overpriced, unless they are reserved.
pub(crate) struct SpotInstanceFilter<'a> {
    pub requirements: &'a Requirements,
}

impl Filter for SpotInstanceFilter<'_> {
    fn name(&self) -> &'static str {
        "spot-instance-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        let Some(ceiling) = price_ceiling(&types, self.requirements) else { return Filtered::unchanged(types) };
        Filtered::by(types, |candidate| {
            cheapest(candidate, CapacityType::Reserved, self.requirements).is_some()
                || cheapest(candidate, CapacityType::Spot, self.requirements).is_none_or(|price| price <= ceiling)
        })
    }
}

/// Removes each overpriced spot offering, and rejects the types that are left with no offering.
pub struct SpotOfferingFilter<'a> {
    pub requirements: &'a Requirements,
}

impl Filter for SpotOfferingFilter<'_> {
    fn name(&self) -> &'static str {
        SpotCeiling(None).name()
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        SpotCeiling::over(&types, self.requirements).apply(types)
    }
}

/// [`SpotOfferingFilter`] with its price taken beforehand, so that rejecting the cheapest type cannot raise it.
pub(crate) struct SpotCeiling(Option<f64>);

impl SpotCeiling {
    pub fn over(types: &[InstanceType], requirements: &Requirements) -> Self {
        Self(price_ceiling(types, requirements))
    }
}

impl Filter for SpotCeiling {
    fn name(&self) -> &'static str {
        "spot-offering-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        let Some(ceiling) = self.0 else { return Filtered::unchanged(types) };
        Filtered::by(types, |candidate| {
            candidate.offerings.retain(|it| it.capacity_type != CapacityType::Spot || it.price <= ceiling);
            !candidate.offerings.is_empty()
        })
    }
}

/// The lowest on-demand price, where the claim has a choice between spot and on-demand.
fn price_ceiling(types: &[InstanceType], requirements: &Requirements) -> Option<f64> {
    let lowest = |capacity_type| {
        let prices = types.iter().filter_map(|candidate| cheapest(candidate, capacity_type, requirements));
        allows(requirements, capacity_type).then(|| prices.reduce(f64::min))?
    };
    if requirements.has_min_values() {
        return None;
    }
    lowest(CapacityType::Spot).and(lowest(CapacityType::OnDemand))
}

fn cheapest(candidate: &InstanceType, capacity_type: CapacityType, requirements: &Requirements) -> Option<f64> {
    let offerings = candidate.usable_offerings(requirements).filter(|it| it.capacity_type == capacity_type);
    offerings.map(|offering| offering.price).reduce(f64::min)
}
