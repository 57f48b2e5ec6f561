//! The manifests of `deploy`, as this build carries them.

use anyhow::{Context, Result};
use joiner_controllers::install::OptionalRights;
use joiner_core::config::Config;
use joiner_core::keys;
use serde_json::Value;

const CRDS: &str = include_str!(concat!(env!("OUT_DIR"), "/crds.yaml"));
const RBAC: &str = include_str!("../../../deploy/rbac.yaml");
const OPTIONAL_RBAC: &str = include_str!("../../../deploy/rbac-optional.yaml");
const ADMISSION: &str = include_str!("../../../deploy/admission.yaml");

pub(crate) fn crds(config: &Config) -> Result<Vec<Value>> {
    let mut crds: Vec<Value> = serde_saphyr::from_multiple(CRDS).context("reading the built-in CRDs")?;
    // That API is not Karpenter's, and another autoscaler may bring its own version.
    crds.retain(|crd| config.capacity_buffer || crd["spec"]["names"]["kind"] != "CapacityBuffer");
    for crd in &mut crds {
        crd["metadata"]["annotations"][keys::INSTALLED] = "true".into();
    }
    Ok(crds)
}

/// In the order in which they can be applied, and with the name that Karpenter's lease has in this cluster.
pub(crate) fn rbac(lease: &str) -> Result<Vec<Value>> {
    let named = RBAC.replace("[karpenter-leader-election]", &serde_json::to_string(&[lease])?);
    serde_saphyr::from_multiple(&named).context("reading the built-in RBAC")
}

/// A binding that is not needed loses its subjects, since the installer deletes nothing.
pub(crate) fn optional_rbac(rights: OptionalRights) -> Result<Vec<Value>> {
    let mut all: Vec<Value> = serde_saphyr::from_multiple(OPTIONAL_RBAC).context("reading the optional RBAC")?;
    for binding in all.iter_mut().filter(|it| it["kind"] == "ClusterRoleBinding") {
        if !rights.needs(binding["metadata"]["name"].as_str().unwrap_or_default()) {
            binding["subjects"] = Value::Array(Vec::new());
        }
    }
    Ok(all)
}

pub(crate) fn admission_policies() -> Result<Vec<Value>> {
    serde_saphyr::from_multiple(ADMISSION).context("reading the built-in admission policies")
}
