use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use macro_rules_attribute::apply;

use crate::api::object::{Required, Status, UnknownFields, api_struct, is_default, null_as_default};
use crate::api::{Condition, condition, schema};
use crate::requirements::RequirementSpec;

/// What the selectors last found.
#[apply(api_struct!)]
pub struct EC2NodeClassStatus {
    /// The selected subnets.
    pub subnets: Vec<Subnet>,
    /// The selected security groups.
    pub security_groups: Vec<SecurityGroup>,
    /// The selected images.
    pub amis: Vec<Ami>,
    /// The selected capacity reservations.
    pub capacity_reservations: Vec<CapacityReservation>,
    /// The instance profile that nodes get.
    pub instance_profile: Option<String>,
    /// `Ready` sums up the others. A launch needs it true at the present generation.
    #[schemars(transform = schema::keyed_by_type)]
    pub conditions: Vec<Condition>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct Subnet {
    /// The subnet's ID.
    pub id: String,
    /// The name of its zone.
    pub zone: String,
    /// The ID of its zone, which is the same in every account.
    #[serde(rename = "zoneID")]
    pub zone_id: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct SecurityGroup {
    /// The group's ID.
    pub id: String,
    /// The group's name.
    pub name: Option<String>,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct Ami {
    /// The image's ID.
    pub id: String,
    /// The instance types that the image suits.
    pub requirements: Required<Vec<RequirementSpec>>,
    /// The image's name.
    pub name: Option<String>,
    /// Whether its owner has deprecated it.
    pub deprecated: bool,
    pub unknown: UnknownFields,
}

#[apply(api_struct!)]
pub struct CapacityReservation {
    /// The reservation's ID.
    #[schemars(pattern("^cr-[0-9a-z]+$"))]
    pub id: String,
    /// The zone that it is in.
    pub availability_zone: String,
    /// The instance type that it holds.
    pub instance_type: String,
    /// The account that owns it.
    #[serde(rename = "ownerID")]
    #[schemars(pattern("^[0-9]{12}$"))]
    pub owner_id: String,
    /// How it accepts instances.
    #[schemars(extend("enum" = ["open", "targeted"]))]
    pub instance_match_criteria: String,
    /// When it ends, if it does.
    pub end_time: Option<Time>,
    /// Whether its owner may take the capacity back.
    pub interruptible: bool,
    /// Whether it is an ordinary reservation (`default`) or a `capacity-block`.
    #[schemars(extend("default" = "default", "enum" = ["default", "capacity-block"]))]
    pub reservation_type: Option<String>,
    /// `active`, or `expiring` in the last 40 minutes of a capacity block.
    #[schemars(extend("default" = "active", "enum" = ["active", "expiring"]))]
    pub state: Option<String>,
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
