//! Faults in `spec.kubelet` with which a kubelet would not start, or would not get the setting.

use std::net::IpAddr;

use crate::api::{EC2NodeClassSpec, Family, Kubelet};
use crate::duration;
use crate::quantity::Quantity;

const RESERVABLE: &[&str] = &["cpu", "memory", "ephemeral-storage", "pid"];
const SIGNALS: &[&str] = &[
    "memory.available",
    "allocatableMemory.available",
    "nodefs.available",
    "nodefs.inodesFree",
    "imagefs.available",
    "imagefs.inodesFree",
    "containerfs.available",
    "containerfs.inodesFree",
    "pid.available",
];

/// What a map's values must be, and the test for it.
type Rule = (&'static str, fn(&str) -> bool);
const AMOUNT: Rule = ("a quantity of zero or more", is_amount);
const THRESHOLD: Rule = ("a quantity or a percentage of zero or more", is_threshold);
const PERIOD: Rule = ("a duration such as 90s", is_period);

pub(super) fn check(spec: &EC2NodeClassSpec) -> Result<(), String> {
    let kubelet = spec.kubelet_settings()?;
    // Only nodeadm takes the kubelet's whole configuration. A custom image gets none of it.
    if let Some(field) = kubelet.others.keys().next()
        && !matches!(Family::of(spec), Family::Al2023 | Family::Custom)
    {
        return Err(format!("spec.kubelet: only AL2023 takes the field {field:?}; set it in spec.userData"));
    }
    check_maps(&kubelet)?;
    if let Some(address) = kubelet.cluster_dns.iter().find(|address| address.parse::<IpAddr>().is_err()) {
        return Err(format!("spec.kubelet.clusterDNS: {address:?} is not an IP address"));
    }
    match (kubelet.image_gc_low_threshold_percent, kubelet.image_gc_high_threshold_percent) {
        (Some(101..), _) | (_, Some(101..)) => Err("spec.kubelet: an imageGC threshold is at most 100".into()),
        (Some(low), Some(high)) if low >= high => {
            Err("spec.kubelet.imageGCLowThresholdPercent must be below imageGCHighThresholdPercent".into())
        }
        _ => Ok(()),
    }
}

fn check_maps(kubelet: &Kubelet) -> Result<(), String> {
    for (field, map, keys, (wanted, is_valid)) in [
        ("kubeReserved", &kubelet.kube_reserved, RESERVABLE, AMOUNT),
        ("systemReserved", &kubelet.system_reserved, RESERVABLE, AMOUNT),
        ("evictionHard", &kubelet.eviction_hard, SIGNALS, THRESHOLD),
        ("evictionSoft", &kubelet.eviction_soft, SIGNALS, THRESHOLD),
        ("evictionSoftGracePeriod", &kubelet.eviction_soft_grace_period, SIGNALS, PERIOD),
    ] {
        for (key, value) in map {
            if !keys.contains(&key.as_str()) {
                return Err(format!("spec.kubelet.{field}: {key:?} is none of {}", keys.join(", ")));
            }
            if !is_valid(value) {
                return Err(format!("spec.kubelet.{field}[{key:?}]: {value:?} is not {wanted}"));
            }
        }
    }
    match kubelet.eviction_soft.keys().find(|signal| !kubelet.eviction_soft_grace_period.contains_key(*signal)) {
        Some(signal) => Err(format!("spec.kubelet.evictionSoft[{signal:?}] has no evictionSoftGracePeriod")),
        None => Ok(()),
    }
}

fn is_amount(text: &str) -> bool {
    // Unlike the API server, the kubelet does not trim it.
    text == text.trim() && text.parse::<Quantity>().is_ok_and(|quantity| !quantity.is_negative())
}

fn is_threshold(text: &str) -> bool {
    match text.strip_suffix('%') {
        Some(percent) => percent.parse().is_ok_and(|percent| (0.0..=100.0).contains(&percent)),
        None => is_amount(text),
    }
}

fn is_period(text: &str) -> bool {
    duration::parse(text).is_ok_and(|period| !period.is_negative())
}

#[cfg(test)]
mod tests;
