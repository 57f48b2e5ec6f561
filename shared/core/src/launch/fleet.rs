//! The `CreateFleet` request, as data that is small enough to store on the claim.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::preference::Preference;
use crate::catalog::{CapacityType, Offering, ReservationKind};

/// A request for one instance. It is stored, so a later release must read it and send the same call for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetRequest {
    pub market: Market,
    pub zones: Vec<FleetZone>,
    pub templates: Vec<FleetTemplate>,
    /// For the instance, its volumes and the fleet.
    pub tags: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// Whether EC2 is to go by the preference, or by prices that an overlay has changed, and not by its own prices.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prioritized: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub preference: Option<Preference>,
    /// The ID of the placement group that its templates name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

/// Where the capacity comes from. One request draws on one market.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Market {
    OnDemand,
    Spot,
    Reservation,
    CapacityBlock,
    InterruptibleReservation,
}

impl Market {
    pub fn of(offering: &Offering) -> Self {
        match offering.reservation.as_ref().map(|reservation| reservation.kind) {
            Some(ReservationKind::Default) => Self::Reservation,
            Some(ReservationKind::CapacityBlock) => Self::CapacityBlock,
            Some(ReservationKind::Interruptible) => Self::InterruptibleReservation,
            None if offering.capacity_type == CapacityType::Spot => Self::Spot,
            None => Self::OnDemand,
        }
    }

    pub(crate) fn reservation_kind(self) -> Option<ReservationKind> {
        match self {
            Self::OnDemand | Self::Spot => None,
            Self::Reservation => Some(ReservationKind::Default),
            Self::CapacityBlock => Some(ReservationKind::CapacityBlock),
            Self::InterruptibleReservation => Some(ReservationKind::Interruptible),
        }
    }

    pub fn capacity_type(self) -> CapacityType {
        match self {
            Self::OnDemand => CapacityType::OnDemand,
            Self::Spot => CapacityType::Spot,
            Self::Reservation | Self::CapacityBlock | Self::InterruptibleReservation => CapacityType::Reserved,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetZone {
    pub name: String,
    pub id: Option<String>,
    pub subnet: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FleetTemplate {
    pub name: String,
    pub image: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<String>,
    /// By instance type, the price in each of the request's zones, or none where it is not asked for.
    pub prices: BTreeMap<String, Vec<Option<f64>>>,
}

/// One instance type in one zone that EC2 may choose.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Override<'a> {
    pub template: &'a str,
    pub image: &'a str,
    pub reservation: Option<&'a str>,
    pub instance_type: &'a str,
    pub zone: &'a str,
    pub zone_id: Option<&'a str>,
    pub subnet: &'a str,
    pub price: f64,
}

impl FleetRequest {
    /// Everything that EC2 may choose from, best first.
    pub fn overrides(&self) -> Vec<Override<'_>> {
        let mut overrides = Vec::new();
        for template in &self.templates {
            for (instance_type, prices) in &template.prices {
                overrides.extend(self.zones.iter().zip(prices).filter_map(|(zone, price)| {
                    Some(Override {
                        template: &template.name,
                        image: &template.image,
                        reservation: template.reservation.as_deref(),
                        instance_type,
                        zone: &zone.name,
                        zone_id: zone.id.as_deref(),
                        subnet: &zone.subnet,
                        price: (*price)?,
                    })
                }));
            }
        }
        overrides.sort_by(|a, b| self.rank(a).total_cmp(&self.rank(b)));
        overrides
    }

    fn rank(&self, choice: &Override) -> f64 {
        let Override { instance_type, zone, price, .. } = *choice;
        self.preference.as_ref().map_or(price, |it| it.rank(instance_type, zone, self.market.capacity_type(), price))
    }

    /// [`Self::overrides`], each with its `Priority`. Where EC2 heeds that, it takes whole numbers, lowest first.
    pub fn overrides_by_priority(&self) -> Vec<(Override<'_>, f64)> {
        let overrides = self.overrides();
        let ranks = overrides.chunk_by(|a, b| self.rank(a) == self.rank(b)).zip(0..).flat_map(|(equals, rank)| {
            equals.iter().map(move |it| (*it, if self.prioritized { f64::from(rank) } else { it.price }))
        });
        ranks.collect()
    }

    /// Each once. Types with different pod limits share a template where the limit is not in the user data.
    pub fn template_names(&self) -> impl Iterator<Item = &str> {
        self.templates.iter().map(|template| template.name.as_str()).collect::<BTreeSet<_>>().into_iter()
    }
}
