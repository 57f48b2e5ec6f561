//! Faults that the spec alone shows. The CRD refuses many of them, but a class may come from a file or an older CRD.

mod kubelet;

use std::collections::{BTreeMap, BTreeSet};

use super::{image_queries, images, reservation_queries, security_group_queries, subnet_queries};
use crate::api::{EC2NodeClass, EC2NodeClassSpec, Ebs, tags};
use crate::catalog::Catalog;
use crate::config::Config;
use crate::launch::{self, ClusterDetails};

/// EC2 takes 50 on a resource. Joiner writes six, and `Name` unless the class does.
const MAX_TAGS: usize = 43;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct InvalidNodeClass {
    /// One word in camel case, for a condition or an event.
    pub reason: &'static str,
    message: String,
}

/// As [`validate_in`], where the cluster is not known.
pub fn validate(class: &EC2NodeClass) -> Result<(), InvalidNodeClass> {
    validate_in(class, &ClusterDetails::typical())
}

/// The first reason why the class could not launch a node.
pub fn validate_in(class: &EC2NodeClass, cluster: &ClusterDetails) -> Result<(), InvalidNodeClass> {
    let spec = &class.spec;
    let because = |reason| move |message| InvalidNodeClass { reason, message };
    selectors(spec).map_err(because("InvalidSelector"))?;
    images::check_family(spec).map_err(because("UnsupportedAMIFamily"))?;
    identity(spec).map_err(because("InvalidRole"))?;
    resource_tags(&spec.tags).map_err(because("TagValidationFailed"))?;
    kubelet::check(spec).map_err(because("InvalidKubeletConfiguration"))?;
    disks(spec).map_err(because("InvalidBlockDeviceMapping"))?;
    interfaces(spec).map_err(because("InvalidNetworkInterfaces"))?;
    launch::check_class(class, cluster)
        .map_err(|fault| InvalidNodeClass { reason: fault.reason, message: fault.message })
}

/// What the class's CEL expressions need beyond their syntax: the feature gate, and a type on which they have values.
pub fn validate_expressions(class: &EC2NodeClass, config: &Config) -> Result<(), InvalidNodeClass> {
    let checked = match class.spec.kubelet_expressions().next() {
        None => Ok(()),
        Some(_) if config.node_class_cel => Catalog::built_in().check_expressions(class, &config.catalog),
        Some((setting, text)) => {
            Err(format!("spec.kubelet.{setting}: {text:?} is no number or amount, and CEL needs NodeClassCEL=on"))
        }
    };
    checked.map_err(|message| InvalidNodeClass { reason: "InvalidKubeletConfiguration", message })
}

fn ensure(is_valid: bool, fault: impl FnOnce() -> String) -> Result<(), String> {
    if is_valid { Ok(()) } else { Err(fault()) }
}

fn selectors(spec: &EC2NodeClassSpec) -> Result<(), String> {
    let images = &spec.ami_selector_terms;
    let by_parameter = images.iter().filter(|term| term.alias.is_some() || term.ssm_parameter.is_some()).count();
    let reservations = spec.capacity_reservation_selector_terms.len();
    for (field, terms, selective) in [
        ("subnetSelectorTerms", spec.subnet_selector_terms.len().max(1), subnet_queries(spec).len()),
        (
            "securityGroupSelectorTerms",
            spec.security_group_selector_terms.len().max(1),
            security_group_queries(spec).len(),
        ),
        ("amiSelectorTerms", images.len().max(1), image_queries(spec, []).len() + by_parameter),
        ("capacityReservationSelectorTerms", reservations, reservation_queries(spec).len()),
    ] {
        ensure(selective >= terms, || format!("spec.{field} is empty or has a term that names nothing"))?;
    }
    let Some(alias) = images.iter().find_map(|term| term.alias.as_ref()) else { return Ok(()) };
    ensure(images.len() == 1, || "spec.amiSelectorTerms: an alias must be the only term".into())?;
    let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.');
    ensure(spec.alias().is_some_and(|(_, release)| is_word(release)), || {
        format!("spec.amiSelectorTerms: alias {alias:?} is not like al2023@latest or al2023@v20250915")
    })
}

fn identity(spec: &EC2NodeClassSpec) -> Result<(), String> {
    match (spec.role.as_deref(), spec.instance_profile.as_deref()) {
        (Some(name), None) | (None, Some(name)) if !name.is_empty() => Ok(()),
        _ => Err("exactly one of spec.role and spec.instanceProfile is required".into()),
    }
}

fn resource_tags(all: &BTreeMap<String, String>) -> Result<(), String> {
    let count = all.keys().filter(|key| *key != tags::NAME).count();
    ensure(count <= MAX_TAGS, || format!("spec.tags has {count} tags besides Name; the most is {MAX_TAGS}"))?;
    all.iter().try_for_each(|(key, value)| {
        let is_reserved = tags::is_restricted(key) || key.to_ascii_lowercase().starts_with("aws:");
        ensure(!is_reserved, || format!("spec.tags: the key {key:?} is reserved"))?;
        ensure((1..=128).contains(&key.chars().count()) && value.chars().count() <= 256, || {
            format!("spec.tags: {key:?} needs a key of 1 to 128 characters and a value of at most 256")
        })
    })
}

/// Only what EC2 refuses on every instance type. Its limits change, so they are left to it.
fn disks(spec: &EC2NodeClassSpec) -> Result<(), String> {
    let mut devices = BTreeSet::new();
    for (index, mapping) in spec.block_device_mappings.iter().enumerate() {
        let fault = match mapping.device_name.as_deref().unwrap_or_default() {
            "" => Some("deviceName is required".into()),
            device if !devices.insert(device) => Some(format!("the device {device:?} is listed twice")),
            _ => mapping.ebs.as_ref().and_then(volume_fault),
        };
        if let Some(fault) = fault {
            return Err(format!("spec.blockDeviceMappings[{index}]: {fault}"));
        }
    }
    Ok(())
}

/// A field that is unset may come from the image's own mapping.
fn volume_fault(ebs: &Ebs) -> Option<String> {
    if ebs.kms_key_id.as_ref().is_some_and(|key| !key.is_empty()) && ebs.encrypted == Some(false) {
        return Some("kmsKeyID needs encrypted: true".into());
    }
    match ebs.volume_type.as_deref()? {
        kind @ ("standard" | "gp2" | "sc1" | "st1") if ebs.iops.is_some() => Some(format!("{kind} takes no iops")),
        kind @ ("standard" | "gp2" | "sc1" | "st1" | "io1" | "io2") if ebs.throughput.is_some() => {
            Some(format!("{kind} takes no throughput"))
        }
        _ => None,
    }
}

fn interfaces(spec: &EC2NodeClassSpec) -> Result<(), String> {
    let is_refused = spec.associate_public_ip_address == Some(true) && spec.network_interfaces.len() > 1;
    ensure(!is_refused, || "spec.associatePublicIPAddress cannot be true with more than one network interface".into())
}
