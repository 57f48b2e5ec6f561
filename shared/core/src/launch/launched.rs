//! What a claim says once it has an instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Failure, FleetInstance, Order};
use crate::api::{NodeClaim, condition, provider_id};
use crate::catalog::{CapacityType, DataVolume, InstanceType, Offering, Reservation};
use crate::resources::{EFA, Resources};
use crate::{keys, labels};

#[derive(Clone, Debug, PartialEq)]
pub struct Launched {
    pub instance_id: String,
    pub instance_type: String,
    pub zone: String,
    pub subnet: String,
    pub capacity_type: CapacityType,
    pub price_per_hour: f64,
    image: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    capacity: Resources,
    allocatable: Resources,
}

impl Launched {
    /// `types` supplies the estimates and the type's labels. An instance whose type has left it is recorded without.
    pub fn new(order: &Order, instance: &FleetInstance, types: &[InstanceType]) -> Result<Self, Failure> {
        let overrides = order.request.overrides();
        let matching: Vec<_> = overrides.iter().filter(|choice| instance.pool.covers(choice)).collect();
        let [choice] = matching[..] else {
            let message = format!("cannot tell which of the requested types and zones {} has", instance.id);
            return Err(Failure::new("LaunchFailed", &message));
        };
        let market = order.request.market;
        let reservation = choice.reservation.zip(market.reservation_kind());
        let offering = Offering {
            capacity_type: market.capacity_type(),
            zone: choice.zone.into(),
            zone_id: choice.zone_id.map(Arc::from),
            reservation: reservation.map(|(id, kind)| Reservation { id: id.into(), kind, remaining: 0 }),
            price: choice.price,
            lost_share: 0.0,
            available: true,
        };
        let known = types.iter().find(|candidate| *candidate.name == *choice.instance_type);

        let mut labels = known.map(|known| known.requirements.labels()).unwrap_or_default();
        labels.retain(|key, _| !Offering::KEYS.contains(&key.as_str()));
        labels.extend(offering.labels());
        labels.insert(labels::INSTANCE_TYPE.into(), choice.instance_type.into());
        labels.extend(order.labels.clone());
        let mut annotations = order.annotations.clone();
        annotations.insert(keys::PRICE_PER_HOUR.into(), choice.price.to_string());
        let attached = |resources: &Resources| {
            let mut resources = resources.without_zeros();
            if !order.efa {
                resources.remove(EFA);
            }
            resources
        };
        let mut capacity = known.map(|known| attached(&known.capacity)).unwrap_or_default();
        let mut allocatable = known.map(|known| attached(&known.allocatable)).unwrap_or_default();
        if let Some((volume, gib)) = known.and_then(|known| known.extras.volume).zip(order.volume_gib) {
            DataVolume::set_capacity(gib, &mut capacity);
            volume.set_allocatable(gib, &mut allocatable);
        }
        Ok(Self {
            instance_id: instance.id.clone(),
            instance_type: choice.instance_type.into(),
            zone: choice.zone.into(),
            subnet: choice.subnet.into(),
            capacity_type: offering.capacity_type,
            price_per_hour: choice.price,
            image: choice.image.into(),
            labels,
            annotations,
            capacity,
            allocatable,
        })
    }

    pub fn provider_id(&self) -> String {
        provider_id(&self.zone, &self.instance_id)
    }

    /// Store this before the status: a claim with a provider ID is taken to have its labels.
    pub fn write_metadata(&self, claim: &mut NodeClaim) {
        let labels = claim.metadata.labels.get_or_insert_default();
        for (key, value) in &self.labels {
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        claim.metadata.annotations.get_or_insert_default().extend(self.annotations.clone());
    }

    pub fn write_status(&self, claim: &mut NodeClaim, now: Timestamp) {
        claim.status.provider_id = Some(self.provider_id());
        claim.status.image_id = Some(self.image.clone());
        claim.status.capacity = self.capacity.clone();
        claim.status.allocatable = self.allocatable.clone();
        claim.set_true(condition::LAUNCHED, now);
    }
}
