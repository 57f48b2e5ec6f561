//! Which instance types and offerings a launch offers to EC2.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::api::EC2NodeClass;
use crate::catalog::filter::{self, Filtered};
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

impl Rejection {
    /// `None` for the filters that every claim's own requirements explain.
    pub fn in_words(&self) -> Option<String> {
        let cause = match self.filter {
            "image-filter" => "The node class has no image for",
            "exotic-instance-filter" => "No pod needs the accelerators or the bare metal of",
            "spot-instance-filter" | "spot-offering-filter" => "Spot costs more than on-demand for",
            _ => return None,
        };
        Some(format!("{cause} {}", crate::text::first_few(&self.instance_types)?))
    }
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
    let mut apply = |filter, Filtered { kept, rejected }| {
        if !rejected.is_empty() {
            let instance_types = rejected.into_iter().map(|instance_type| instance_type.name).collect();
            rejections.push(Rejection { filter, instance_types });
        }
        if kept.is_empty() { Err(format!("{filter} left no instance type for {requirements}")) } else { Ok(kept) }
    };
    types = apply("compatible-available-filter", filter::compatible_available(types, requirements, requests))?;
    types = apply("image-filter", Filtered::by(types, |candidate| ami_for(class, candidate).is_some()))?;
    types = apply("capacity-reservation-type-filter", filter::capacity_reservation_type(types, requirements))?;
    types = apply("capacity-block-filter", filter::capacity_block(types, requirements))?;
    types = apply("reserved-offering-filter", filter::reserved_offering(types, requirements))?;
    types = apply("exotic-instance-filter", filter::exotic_instance(types, requirements))?;
    // Taken first, so that rejecting the cheapest type cannot raise it.
    let spot_ceiling = filter::spot_ceiling(&types, requirements);
    types = apply("spot-instance-filter", spot_instance_if_spot_survives(types, requirements))?;
    types = apply("spot-offering-filter", filter::spot_offering(types, spot_ceiling))?;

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

/// Where all spot is overpriced the launch will be on-demand, and spot prices must not decide its types.
fn spot_instance_if_spot_survives(types: Vec<InstanceType>, requirements: &Requirements) -> Filtered {
    let filtered = filter::spot_instance(types.clone(), requirements);
    let has_spot =
        |it: &InstanceType| it.usable_offerings(requirements).any(|it| it.capacity_type == CapacityType::Spot);
    if filtered.kept.iter().any(has_spot) { filtered } else { Filtered::unchanged(types) }
}
