//! Gets EC2 to launch a claim's planned offering while it has that, though others may be cheaper.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::api::NodeClaim;
use crate::catalog::{CapacityType, InstanceType, Offering};
use crate::records::planned_offering::PlannedOffering;
use crate::resources::CPU;

/// A spot request over fewer pools, each an instance type in a zone, is seldom filled and often interrupted.
pub const MIN_SPOT_POOLS: usize = 10;
/// How much more another type in the planned zone may cost, and still rank before other zones.
const ZONE_PREMIUM: f64 = 1.05;

/// The order of a request's overrides, where that is not by price.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preference {
    planned: PlannedOffering,
    /// By burstable type, the dollars an hour that the pods' CPU credits add.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    credits: BTreeMap<String, f64>,
}

impl Preference {
    /// Takes the selected types, whose offerings have one capacity type. `None` if EC2 can go by its own prices.
    pub(super) fn apply(claim: &NodeClaim, types: &mut Vec<InstanceType>, has_min_values: bool) -> Option<Self> {
        let planned = PlannedOffering::of(claim)?;
        match types.first()?.offerings.first()?.capacity_type {
            CapacityType::Reserved => return None,
            CapacityType::OnDemand => {}
            // With priorities EC2 would no longer weigh spot prices, so the cheaper pools are left out if possible.
            CapacityType::Spot => {
                let price = offerings(types).find(|(it, offering)| planned.is(it, offering))?.1.price;
                let stays = |it: &InstanceType, offering: &Offering| offering.price > price || planned.is(it, offering);
                let kept: Vec<_> = offerings(types).filter(|(it, offering)| stays(it, offering)).collect();
                let zones: BTreeSet<_> = kept.iter().map(|(_, offering)| &offering.zone).collect();
                if kept.len() == offerings(types).count() {
                    return None;
                }
                if kept.len() >= MIN_SPOT_POOLS && zones.len() > 1 && !has_min_values {
                    types.retain_mut(|it| {
                        it.offerings = it.offerings.iter().filter(|offering| stays(it, offering)).cloned().collect();
                        !it.offerings.is_empty()
                    });
                    return None;
                }
            }
        }
        let cpus = claim.spec.resources.requests.get(CPU).as_f64();
        let credits = types.iter().map(|it| (it.name.to_string(), it.extras.credits_for(cpus)));
        Some(Self { planned, credits: credits.filter(|(_, price)| *price > 0.0).collect() })
    }

    /// Lowest first.
    pub(super) fn rank(&self, instance_type: &str, zone: &str, capacity_type: CapacityType, price: f64) -> f64 {
        let price = price + self.credits.get(instance_type).copied().unwrap_or_default();
        match (zone == self.planned.zone, instance_type == self.planned.instance_type) {
            (true, true) if capacity_type.as_str() == self.planned.capacity_type => f64::NEG_INFINITY,
            (true, _) => price,
            (false, _) => price * ZONE_PREMIUM,
        }
    }
}

fn offerings(types: &[InstanceType]) -> impl Iterator<Item = (&InstanceType, &Offering)> {
    types.iter().flat_map(|it| it.offerings.iter().map(move |offering| (it, offering)))
}
