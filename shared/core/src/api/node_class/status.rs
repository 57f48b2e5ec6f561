use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::api::object::{Status, UnknownFields, is_default, null_as_default};
use crate::api::{Condition, condition, schema};
use crate::requirements::RequirementSpec;

/// What the selectors last found.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EC2NodeClassStatus {
    /// The selected subnets.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub subnets: Vec<Subnet>,
    /// The selected security groups.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub security_groups: Vec<SecurityGroup>,
    /// The selected images.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub amis: Vec<Ami>,
    /// The selected capacity reservations.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub capacity_reservations: Vec<CapacityReservation>,
    /// The instance profile that nodes get.
    pub instance_profile: Option<String>,
    /// `Ready` sums up the others. A launch needs it true at the present generation.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    /// The subnet's ID.
    #[serde(default, deserialize_with = "null_as_default")]
    pub id: String,
    /// The name of its zone.
    #[serde(default, deserialize_with = "null_as_default")]
    pub zone: String,
    /// The ID of its zone, which is the same in every account.
    #[serde(rename = "zoneID")]
    pub zone_id: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecurityGroup {
    /// The group's ID.
    #[serde(default, deserialize_with = "null_as_default")]
    pub id: String,
    /// The group's name.
    pub name: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ami {
    /// The image's ID.
    #[serde(default, deserialize_with = "null_as_default")]
    pub id: String,
    /// The instance types that the image suits.
    #[serde(default, deserialize_with = "null_as_default")]
    pub requirements: Vec<RequirementSpec>,
    /// The image's name.
    pub name: Option<String>,
    /// Whether its owner has deprecated it.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub deprecated: bool,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReservation {
    /// The reservation's ID.
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(pattern("^cr-[0-9a-z]+$"))]
    pub id: String,
    /// The zone that it is in.
    #[serde(default, deserialize_with = "null_as_default")]
    pub availability_zone: String,
    /// The instance type that it holds.
    #[serde(default, deserialize_with = "null_as_default")]
    pub instance_type: String,
    /// The account that owns it.
    #[serde(rename = "ownerID", default, deserialize_with = "null_as_default")]
    #[schemars(pattern("^[0-9]{12}$"))]
    pub owner_id: String,
    /// How it accepts instances.
    #[serde(default, deserialize_with = "null_as_default")]
    #[schemars(extend("enum" = ["open", "targeted"]))]
    pub instance_match_criteria: String,
    /// When it ends, if it does.
    pub end_time: Option<Time>,
    /// Whether its owner may take the capacity back.
    #[serde(default, deserialize_with = "null_as_default", skip_serializing_if = "is_default")]
    pub interruptible: bool,
    /// Whether it is an ordinary reservation (`default`) or a `capacity-block`.
    #[schemars(extend("default" = "default", "enum" = ["default", "capacity-block"]))]
    pub reservation_type: Option<String>,
    /// `active`, or `expiring` in the last 40 minutes of a capacity block.
    #[schemars(extend("default" = "active", "enum" = ["active", "expiring"]))]
    pub state: Option<String>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

impl Status for EC2NodeClassStatus {
    const READY_DEPENDS_ON: &[&str] = &[
        condition::AMIS_READY,
        condition::SUBNETS_READY,
        condition::SECURITY_GROUPS_READY,
        condition::INSTANCE_PROFILE_READY,
        condition::PLACEMENT_GROUP_READY,
        condition::CAPACITY_RESERVATIONS_READY,
        condition::VALIDATION_SUCCEEDED,
    ];

    fn conditions(&self) -> &[Condition] {
        &self.conditions
    }

    fn conditions_mut(&mut self) -> &mut Vec<Condition> {
        &mut self.conditions
    }
}
