//! The offering that a claim was planned as. The claim allows many, and the plan chose this one for more than its price.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::api::NodeClaim;
use crate::keys;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedOffering {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: String,
}

impl PlannedOffering {
    /// The record is only a hint, so an unreadable one counts as none.
    pub fn of(claim: &NodeClaim) -> Option<Self> {
        let (instance_type, zone, capacity_type) =
            claim.annotation(keys::PLANNED_OFFERING)?.split(',').collect_tuple()?;
        Some(Self { instance_type: instance_type.into(), zone: zone.into(), capacity_type: capacity_type.into() })
    }

    pub fn write_to(&self, claim: &mut NodeClaim) {
        claim.annotate(keys::PLANNED_OFFERING, format!("{},{},{}", self.instance_type, self.zone, self.capacity_type));
    }
}
