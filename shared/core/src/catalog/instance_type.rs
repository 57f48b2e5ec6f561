//! An instance type as one node class would launch it, and the ways to buy it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr};

use super::Extras;
use crate::api::KubeletValues;
use crate::labels;
use crate::records::planned_offering::PlannedOffering;
use crate::requirements::Requirements;
use crate::resources::{ACCELERATORS, CPU, EPHEMERAL_STORAGE, MEMORY, Resources};

/// Ordered as a launch prefers them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CapacityType {
    Reserved,
    Spot,
    OnDemand,
}

impl CapacityType {
    /// The value of the `karpenter.sh/capacity-type` label.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Ordered as ties in price are broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReservationKind {
    Default,
    CapacityBlock,
    Interruptible,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub id: String,
    pub kind: ReservationKind,
    /// How many more instances it has room for.
    pub remaining: u32,
}

/// One way to buy an instance type: a zone and a capacity type, or a reservation.
#[derive(Clone, Debug, PartialEq)]
pub struct Offering {
    pub capacity_type: CapacityType,
    pub zone: Arc<str>,
    pub zone_id: Option<Arc<str>>,
    /// Set exactly when the capacity type is reserved.
    pub reservation: Option<Reservation>,
    /// Dollars an hour.
    pub price: f64,
    /// The share of a spot node's work that interruptions are expected to waste.
    pub lost_share: f64,
    pub available: bool,
}

impl Offering {
    /// The labels whose value depends on the offering.
    pub const KEYS: [&str; 6] = [
        labels::CAPACITY_TYPE,
        labels::ZONE,
        labels::ZONE_ID,
        labels::CAPACITY_RESERVATION_ID,
        labels::CAPACITY_RESERVATION_TYPE,
        labels::CAPACITY_RESERVATION_INTERRUPTIBLE,
    ];

    /// The value that a node bought this way has for one of [`Self::KEYS`].
    pub fn label(&self, key: &str) -> Option<&str> {
        let reservation = self.reservation.as_ref();
        let is = |kind| reservation.map(|reservation| reservation.kind == kind);
        match key {
            labels::CAPACITY_TYPE => Some(self.capacity_type.as_str()),
            labels::ZONE => Some(&self.zone),
            labels::ZONE_ID => self.zone_id.as_deref(),
            labels::CAPACITY_RESERVATION_ID => reservation.map(|reservation| reservation.id.as_str()),
            labels::CAPACITY_RESERVATION_TYPE => {
                is(ReservationKind::CapacityBlock).map(|block| if block { "capacity-block" } else { "default" })
            }
            labels::CAPACITY_RESERVATION_INTERRUPTIBLE => {
                is(ReservationKind::Interruptible).map(|yes| if yes { "true" } else { "false" })
            }
            _ => None,
        }
    }

    pub fn labels(&self) -> impl Iterator<Item = (String, String)> {
        Self::KEYS.into_iter().filter_map(|key| Some((key.into(), self.label(key)?.into())))
    }

    pub fn is_compatible(&self, wanted: &Requirements) -> bool {
        Self::KEYS.iter().all(|key| wanted.get(key).is_none_or(|requirement| requirement.matches(self.label(key))))
    }

    pub fn is_usable(&self, wanted: &Requirements) -> bool {
        self.available && self.is_compatible(wanted)
    }
}

/// Cheap to clone but for the offerings, which filters narrow per launch.
#[derive(Clone, Debug, PartialEq)]
pub struct InstanceType {
    pub name: Arc<str>,
    /// The values that each well-known label can have on this type. A key that is left out is absent on its nodes.
    pub requirements: Arc<Requirements>,
    pub capacity: Arc<Resources>,
    pub allocatable: Arc<Resources>,
    /// How many EBS volumes its pods are expected to be able to attach.
    pub volume_slots: u32,
    pub extras: Extras,
    pub kubelet: Arc<KubeletValues>,
    pub offerings: Vec<Offering>,
}

impl InstanceType {
    pub fn usable_offerings<'a>(&'a self, wanted: &Requirements) -> impl Iterator<Item = &'a Offering> {
        self.offerings.iter().filter(|offering| offering.is_usable(wanted))
    }

    /// Whether its well-known labels can meet `wanted`. The pool's name and custom labels are not the type's to meet.
    pub fn is_compatible(&self, wanted: &Requirements) -> bool {
        wanted.iter().all(|(key, wanted)| match self.requirements.get(key) {
            Some(offered) => offered.intersects(wanted),
            None => wanted.may_be_absent() || !Self::decides(key),
        })
    }

    /// Whether the label's value comes from the instance type alone.
    pub fn decides(key: &str) -> bool {
        labels::is_well_known(key) && key != labels::NODE_POOL && !Offering::KEYS.contains(&key)
    }

    /// The size of its data volume for pods with these requests. `None` if the class fixes that.
    pub fn volume_gib_for(&self, requests: &Resources) -> Option<u32> {
        Some(self.extras.volume?.gib_for(requests.get(EPHEMERAL_STORAGE).units()))
    }

    pub fn generation(&self) -> u32 {
        self.requirements.single_value(labels::INSTANCE_GENERATION).and_then(|it| it.parse().ok()).unwrap_or_default()
    }

    /// Whether it has less than a CPU or 2 GiB for pods. A node that no pod waits for is larger, if its pool allows.
    pub fn is_tiny(&self) -> bool {
        self.allocatable.get(CPU).millis() < 1000 || self.allocatable.get(MEMORY).units() < 2 << 30
    }

    /// Bare metal or accelerated: launched only when no ordinary type will do.
    pub fn is_exotic(&self) -> bool {
        self.requirements.single_value(labels::INSTANCE_SIZE).is_some_and(|size| size.contains("metal"))
            || ACCELERATORS.iter().any(|name| !self.capacity.get(name).is_zero())
    }
}

impl PlannedOffering {
    pub fn is(&self, instance_type: &InstanceType, offering: &Offering) -> bool {
        *instance_type.name == self.instance_type
            && *offering.zone == self.zone
            && offering.capacity_type.as_str() == self.capacity_type
    }
}
