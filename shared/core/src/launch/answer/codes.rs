//! EC2's error codes: what kind of failure each one is, and what a user can do about it.

use super::Failure;
use crate::catalog::{CapacityType, FailureKind, quota_name};

pub(crate) const SUBNET_FULL: &str = "InsufficientFreeAddressesInSubnet";
/// The start of `InvalidSubnetID.NotFound` and its like.
pub(crate) const NO_SUBNET: &str = "InvalidSubnetID";
pub(crate) const NO_VOLUME_TYPE: &str = "VolumeTypeNotAvailableInZone";
pub(crate) const NO_SPOT_ROLE: &str = "AuthFailure.ServiceLinkedRoleCreationNotPermitted";
/// Said of one override, it means that the zone does not offer the type. Said of none, the request is at fault.
pub(crate) const NOT_OFFERED: &str = "InvalidFleetConfiguration";
/// A cluster placement group already has instances in another zone.
pub(crate) const GROUP_ELSEWHERE: &str = "InvalidPlacementGroup.InUse";
/// EC2 also says this of the overrides that it did not try, once another error has stopped the fleet.
pub(crate) const UNFULFILLABLE: &str = "UnfulfillableCapacity";
pub const SOLD_OUT: [&str; 5] =
    ["SpotMaxPriceTooLow", "InsufficientInstanceCapacity", UNFULFILLABLE, "Unsupported", "ReservationCapacityExceeded"];
pub(crate) const VCPU_QUOTAS: [&str; 2] = ["VcpuLimitExceeded", "MaxSpotInstanceCountExceeded"];
pub(crate) const FLEET_QUOTA: &str = "MaxFleetCountExceeded";
/// Prefixes of the codes that the same request would get again.
const LASTING: [&str; 11] = [
    "AccessDenied",
    "AuthFailure",
    "Blocked",
    "Invalid",
    "Missing",
    "OptInRequired",
    "PendingVerification",
    "Tag",
    "Unauthorized",
    "Unsupported",
    "VolumeLimitExceeded",
];

/// The first whose phrase is in the code or message applies.
const REMEDIES: [(&str, &str); 12] = [
    (FLEET_QUOTA, "Ask AWS Support to raise the account's quota of fleets"),
    (SUBNET_FULL, "Free addresses there, or add a subnet to the node class"),
    (NO_SUBNET, "Check the node class's subnetSelectorTerms"),
    (NO_VOLUME_TYPE, "Change the node class's volumeType, or leave out that zone"),
    (NO_SPOT_ROLE, "Run: aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"),
    (GROUP_ELSEWHERE, "Keep the pool to its placement group's zone"),
    ("KMS", KEY_REMEDY),
    // All that EC2 says of an instance whose key it may not use.
    ("Client.InternalError", KEY_REMEDY),
    ("VolumeLimitExceeded", "Raise the account's EBS storage quota, or delete unused volumes"),
    ("iam:PassRole", "Add the node's role to the stack's NodeRoleArns"),
    ("Unauthorized", "Look for a service control policy or permissions boundary that denies the provisioner's role"),
    ("PendingVerification", "Wait for AWS to verify the account, or ask AWS Support"),
];
const KEY_REMEDY: &str = "Check that the volumes' KMS key is enabled, and that its policy lets the provisioner's role \
                          use it through EC2";

/// `None` for an error that may pass by itself.
pub(crate) fn classify(code: &str, message: &str) -> Option<FailureKind> {
    // EC2 takes some seconds to learn of a new profile or template.
    let is_early = [Failure::PROFILE_NOT_FOUND, Failure::TEMPLATE_NOT_FOUND]
        .contains(&Failure::of(&format!("{code}: {message}")).reason);
    if SOLD_OUT.contains(&code) {
        Some(FailureKind::InsufficientCapacity)
    } else if VCPU_QUOTAS.contains(&code) || code == FLEET_QUOTA {
        Some(FailureKind::QuotaExceeded)
    } else if [SUBNET_FULL, NO_VOLUME_TYPE, NO_SPOT_ROLE, GROUP_ELSEWHERE].contains(&code)
        || code.starts_with(NO_SUBNET)
    {
        Some(FailureKind::PartlyRefused)
    } else {
        (!is_early && LASTING.iter().any(|start| code.starts_with(start))).then_some(FailureKind::LaunchRefused)
    }
}

/// Whether the code says only that one instance type or zone cannot be had just now.
pub(crate) fn is_shortage(code: &str) -> bool {
    SOLD_OUT.contains(&code)
        || VCPU_QUOTAS.contains(&code)
        || [FLEET_QUOTA, SUBNET_FULL, GROUP_ELSEWHERE].contains(&code)
}

/// EC2's error, followed by the remedy.
pub fn explain(kind: FailureKind, error: &str, bought_as: CapacityType, instance_type: &str) -> String {
    let remedy = if VCPU_QUOTAS.iter().any(|code| error.starts_with(code)) {
        &format!("Raise the service quota \"{}\"", quota_name(bought_as, instance_type))
    } else if kind == FailureKind::InsufficientCapacity {
        "Allow more instance types, zones or capacity types"
    } else {
        let known = REMEDIES.iter().find(|(phrase, _)| error.contains(phrase));
        known.map_or("Mend what EC2 names, in the node class or the account", |(_, remedy)| remedy)
    };
    // That part is thousands of characters that only STS can read, and it differs each time.
    let error = error.split("Encoded authorization failure message").next().unwrap_or_default();
    format!("{bought_as} launch: {}. {remedy}", Failure::of(error).message.trim_end_matches(['.', ' ']))
}
