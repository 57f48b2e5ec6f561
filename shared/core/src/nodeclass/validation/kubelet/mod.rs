//! Faults in `spec.kubelet` with which a kubelet would not start, or would not get the setting.

use std::net::IpAddr;

use crate::api::{EC2NodeClassSpec, Family, Kubelet};
use crate::quantity::Quantity;
use crate::{catalog, duration};

const GC_LOW: &str = "imageGCLowThresholdPercent";
const GC_HIGH: &str = "imageGCHighThresholdPercent";
const DEFAULT_GC_LOW: u32 = 80;
const DEFAULT_GC_HIGH: u32 = 85;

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
const THRESHOLD: Rule = ("a quantity above zero, a percentage below 100, or 100% for none", is_threshold);
const PERIOD: Rule = ("a duration such as 90s", is_period);

pub(super) fn check(spec: &EC2NodeClassSpec) -> Result<(), String> {
    catalog::Expressions::of(spec)?;
    let kubelet = spec.kubelet_settings()?;
    // Only nodeadm takes the kubelet's whole configuration. A custom image gets none of it.
    if let Some(field) = kubelet.others.keys().next()
        && !matches!(Family::of(spec), Family::Al2023 | Family::Custom)
    {
        return Err(format!("spec.kubelet: only AL2023 takes the field {field:?}; set it in spec.userData"));
    }
    check_maps(&kubelet)?;
    if let Some(setting) = refused_by_bottlerocket(&kubelet).filter(|_| Family::of(spec) == Family::Bottlerocket) {
        return Err(format!("spec.kubelet: Bottlerocket does not boot with {setting}"));
    }
    if let Some(address) = kubelet.cluster_dns.iter().find(|address| address.parse::<IpAddr>().is_err()) {
        return Err(format!("spec.kubelet.clusterDNS: {address:?} is not an IP address"));
    }
    check_image_gc(spec)
}

/// The kubelet compares the two thresholds after it has filled in its defaults.
fn check_image_gc(spec: &EC2NodeClassSpec) -> Result<(), String> {
    let (low, high) = catalog::image_gc_thresholds(spec);
    if let Some((field, _)) = [(GC_LOW, low), (GC_HIGH, high)].into_iter().find(|(_, percent)| *percent > Some(100)) {
        return Err(format!("{field} is at most 100"));
    }
    let is_default = |field: &str, flag: &str| match Family::of(spec) {
        Family::Custom => false,
        Family::Bottlerocket => true,
        // A script that names the setting may well write it.
        _ => !spec.user_data.as_ref().is_some_and(|text| text.contains(field) || text.contains(flag)),
    };
    match (low, high) {
        (Some(low), Some(high)) if low >= high => Err(format!("{GC_LOW} ({low}) must be below {GC_HIGH} ({high})")),
        (None, Some(high @ ..=DEFAULT_GC_LOW)) if is_default(GC_LOW, "image-gc-low-threshold") => {
            Err(format!("{GC_HIGH} ({high}) must be above {GC_LOW}, which is {DEFAULT_GC_LOW} unless you set it"))
        }
        (Some(low @ DEFAULT_GC_HIGH..), None) if is_default(GC_HIGH, "image-gc-high-threshold") => {
            Err(format!("{GC_LOW} ({low}) must be below {GC_HIGH}, which is {DEFAULT_GC_HIGH} unless you set it"))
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

/// Its settings allow less than the kubelet does.
fn refused_by_bottlerocket(kubelet: &Kubelet) -> Option<String> {
    let thresholds = || kubelet.eviction_hard.iter().chain(&kubelet.eviction_soft);
    let mut signals = thresholds().chain(&kubelet.eviction_soft_grace_period).map(|(signal, _)| signal);
    let signal = signals.find(|it| it.starts_with("containerfs.") || it.starts_with("allocatableMemory."));
    let others = [
        (thresholds().any(|(_, value)| value == "100%"), "a threshold of 100%"),
        (kubelet.eviction_max_pod_grace_period.is_some_and(i32::is_negative), "a negative evictionMaxPodGracePeriod"),
    ];
    let other = others.into_iter().find_map(|(applies, setting)| applies.then(|| setting.into()));
    signal.map(|signal| format!("the signal {signal}")).or(other)
}

fn is_amount(text: &str) -> bool {
    // Unlike the API server, the kubelet does not trim it.
    text == text.trim() && text.parse::<Quantity>().is_ok_and(|quantity| !quantity.is_negative())
}

fn is_threshold(text: &str) -> bool {
    match text.strip_suffix('%') {
        Some(percent) => percent == "100" || percent.parse().is_ok_and(|percent| (0.0..100.0_f32).contains(&percent)),
        None => is_amount(text) && text.parse().is_ok_and(|amount: Quantity| !amount.is_zero()),
    }
}

fn is_period(text: &str) -> bool {
    duration::parse(text).is_ok_and(|period| !period.is_negative())
}

#[cfg(test)]
mod tests;
