use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Condition;
use crate::requirements::RequirementSpec;

part! {
    /// What the selectors last found.
    EC2NodeClassStatus {
        optional {
            /// The selected subnets.
            subnets: Vec<Subnet>,
            /// The selected security groups.
            security_groups: Vec<SecurityGroup>,
            /// The selected images.
            amis: Vec<Ami>,
            /// The selected capacity reservations.
            capacity_reservations: Vec<CapacityReservation>,
            /// The instance profile that nodes get.
            instance_profile: Option<String>,
            /// `Ready` sums up the others. A launch needs it true at the present generation.
            conditions: Vec<Condition>,
        }
    }
}

part! {
    Subnet {
        required {
            /// The subnet's ID.
            id: String,
            /// The name of its zone.
            zone: String,
        }
        optional {
            /// The ID of its zone, which is the same in every account.
            #[serde(rename = "zoneID")]
            zone_id: Option<String>,
        }
    }
}

part! {
    SecurityGroup {
        required {
            /// The group's ID.
            id: String,
        }
        optional {
            /// The group's name.
            name: Option<String>,
        }
    }
}

part! {
    Ami {
        required {
            /// The image's ID.
            id: String,
            /// The instance types that the image suits.
            requirements: Vec<RequirementSpec>,
        }
        optional {
            /// The image's name.
            name: Option<String>,
            /// Whether its owner has deprecated it.
            deprecated: bool,
        }
    }
}

part! {
    CapacityReservation {
        required {
            /// The reservation's ID.
            id: String,
            /// The zone that it is in.
            availability_zone: String,
            /// The instance type that it holds.
            instance_type: String,
            /// The account that owns it.
            #[serde(rename = "ownerID")]
            owner_id: String,
            /// How it accepts instances.
            instance_match_criteria: String,
        }
        optional {
            /// When it ends, if it does.
            end_time: Option<Time>,
            /// Whether its owner may take the capacity back.
            interruptible: bool,
            /// Whether it is an ordinary reservation (`default`) or a `capacity-block`.
            reservation_type: Option<String>,
            /// `active`, or `expiring` in the last 40 minutes of a capacity block.
            state: Option<String>,
        }
    }
}
