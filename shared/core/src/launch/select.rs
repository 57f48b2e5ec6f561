//! Which instance types and offerings a launch offers to EC2.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::EC2NodeClass;
use crate::catalog::filter::{
    CapacityBlockFilter, CapacityReservationTypeFilter, CompatibleAvailableFilter, ExoticInstanceTypeFilter, Filter,
    Filtered, ReservedOfferingFilter, SpotCeiling, SpotInstanceFilter,
};
use crate::catalog::{CapacityType, InstanceType, ami_for};
use crate::requirements::Requirements;
use crate::resources::Resources;

const MAX_TYPES: usize = 60;

/// The types that one filter turned away.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rejection {
    pub filter: &'static str,
    pub instance_types: Vec<Arc<str>>,
}

/// The cheapest types that pass every filter, left with their usable offerings of the one best capacity type.
/// The error says why there are none.
pub fn select(
    mut types: Vec<InstanceType>,
    class: &EC2NodeClass,
    requirements: &Requirements,
    requests: &Resources,
    relax_min_values: bool,
    rejections: &mut Vec<Rejection>,
) -> Result<Vec<InstanceType>, String> {
    let mut apply = |filter: &dyn Filter, types| {
        let Filtered { kept, rejected } = filter.apply(types);
        if !rejected.is_empty() {
            let instance_types = rejected.into_iter().map(|instance_type| instance_type.name).collect();
            rejections.push(Rejection { filter: filter.name(), instance_types });
        }
        if kept.is_empty() {
            Err(format!("{} left no instance type for {requirements}", filter.name()))
        } else {
            Ok(kept)
        }
    };
    types = apply(&CompatibleAvailableFilter { requirements, requests }, types)?;
    types = apply(&ImageFilter { class }, types)?;
    types = apply(&CapacityReservationTypeFilter { requirements }, types)?;
    types = apply(&CapacityBlockFilter { requirements }, types)?;
    types = apply(&ReservedOfferingFilter { requirements }, types)?;
    types = apply(&ExoticInstanceTypeFilter { requirements }, types)?;
    let spot_ceiling = SpotCeiling::over(&types, requirements);
    types = apply(&WhileSpotSurvives(SpotInstanceFilter { requirements }), types)?;
    types = apply(&spot_ceiling, types)?;

    for candidate in &mut types {
        candidate.offerings.retain(|offering| offering.is_usable(requirements));
    }
    let cheapest = |it: &InstanceType| it.offerings.iter().map(|it| it.price).fold(f64::INFINITY, f64::min);
    types.sort_by(|a, b| cheapest(a).total_cmp(&cheapest(b)).then_with(|| a.name.cmp(&b.name)));
    types.truncate(MAX_TYPES);

    let best = types.iter().flat_map(|candidate| &candidate.offerings).map(|offering| offering.capacity_type).min();
    // Flexibility guards against shortages, and a reservation has none.
    if best != Some(CapacityType::Reserved) && !relax_min_values {
        check_min_values(&types, requirements)?;
    }
    types.retain_mut(|candidate| {
        candidate.offerings.retain(|offering| Some(offering.capacity_type) == best);
        !candidate.offerings.is_empty()
    });
    Ok(types)
}

fn check_min_values(types: &[InstanceType], requirements: &Requirements) -> Result<(), String> {
    for (key, requirement) in requirements.iter() {
        let Some(least) = requirement.min_values() else { continue };
        let offered = types.iter().filter_map(|candidate| candidate.requirements.get(key)?.finite_values());
        let values: BTreeSet<_> = offered.flatten().filter(|value| requirement.allows(value)).collect();
        if values.len() < least as usize {
            return Err(format!("{key} has minValues {least}, but the types on offer have {}", values.len()));
        }
    }
    Ok(())
}

struct ImageFilter<'a> {
    class: &'a EC2NodeClass,
}

impl Filter for ImageFilter<'_> {
    fn name(&self) -> &'static str {
        "image-filter"
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        Filtered::by(types, |candidate| ami_for(self.class, candidate).is_some())
    }
}

/// Where all spot is overpriced the launch will be on-demand, and spot prices must not decide its types.
struct WhileSpotSurvives<'a>(SpotInstanceFilter<'a>);

impl Filter for WhileSpotSurvives<'_> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn apply(&self, types: Vec<InstanceType>) -> Filtered {
        let filtered = self.0.apply(types.clone());
        let has_spot = |candidate: &InstanceType| {
            candidate.usable_offerings(self.0.requirements).any(|it| it.capacity_type == CapacityType::Spot)
        };
        if filtered.kept.iter().any(has_spot) { filtered } else { Filtered::unchanged(types) }
    }
}
