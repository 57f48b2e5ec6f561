//! EC2's vCPU quotas. An account has one for each group of families, for on-demand and for spot apart.

use super::CapacityType;

/// The group of an instance type, as the quotas' names spell it.
pub(super) fn group(instance_type: &str) -> &'static str {
    match instance_type.split(|it: char| !it.is_ascii_alphabetic()).next().unwrap_or_default() {
        "dl" => "DL",
        "f" => "F",
        "g" | "gr" | "vt" => "G and VT",
        "hpc" => "HPC",
        "inf" => "Inf",
        "p" => "P",
        "trn" => "Trn",
        "u" => "High Memory",
        "x" => "X",
        _ => "Standard (A, C, D, H, I, M, R, T, Z)",
    }
}

/// The name under which Service Quotas lists the one that the type counts against.
pub fn quota_name(capacity_type: CapacityType, instance_type: &str) -> String {
    let group = group(instance_type);
    match capacity_type {
        CapacityType::Spot => format!("All {group} Spot Instance Requests"),
        CapacityType::OnDemand | CapacityType::Reserved => format!("Running On-Demand {group} instances"),
    }
}

/// Among all of EC2's quotas. Those for spot P instances are left out, since accounts differ in how they are split.
pub fn is_vcpu_quota(name: &str) -> bool {
    let is_spot = name.starts_with("All ") && name.ends_with(" Spot Instance Requests");
    name.starts_with("Running On-Demand ") || (is_spot && !name.starts_with("All P"))
}
