//! Hashes of the fields whose change makes existing nodes out of date.
//!
//! They are stored on NodeClaims, so a different hash for the same object would replace every node. Any change to
//! what is hashed, or how, needs a new [`HASH_VERSION`].

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{DEFAULT_EXPIRE_AFTER, EC2NodeClass, NodePool};
use crate::duration;

/// Karpenter's versions are `v` and a number, and neither side compares hashes across versions.
pub const HASH_VERSION: &str = "joiner-1";

impl NodePool {
    /// The value of the `karpenter.sh/nodepool-hash` annotation.
    pub fn drift_hash(&self) -> String {
        let (metadata, spec) = (&self.spec.template.metadata, &self.spec.template.spec);
        digest(json!({
            "labels": metadata.labels,
            "annotations": metadata.annotations,
            "nodeClassRef": spec.node_class_ref,
            "taints": spec.taints.iter().map(super::taints::display).collect::<Vec<_>>(),
            "startupTaints": spec.startup_taints.iter().map(super::taints::display).collect::<Vec<_>>(),
            "expireAfter": by_length(spec.expire_after.as_deref().unwrap_or(DEFAULT_EXPIRE_AFTER)),
            "terminationGracePeriod": spec.termination_grace_period.as_deref().map(by_length),
        }))
    }
}

impl EC2NodeClass {
    /// The value of the `karpenter.k8s.aws/ec2nodeclass-hash` annotation.
    pub fn drift_hash(&self) -> String {
        let spec = &self.spec;
        digest(json!({
            "amiFamily": spec.resolved_ami_family(),
            "placementGroupSelector": spec.placement_group_selector,
            "role": spec.role,
            "instanceProfile": spec.instance_profile,
            "userData": spec.user_data.as_deref().filter(|data| !data.is_empty()),
            "tags": spec.tags,
            "kubelet": spec.kubelet,
            "blockDeviceMappings": spec.block_device_mappings,
            "instanceStorePolicy": spec.instance_store_policy,
            "metadataOptions": spec.metadata_options.defaulted(),
            "networkInterfaces": spec.network_interfaces,
            "associatePublicIPAddress": spec.associate_public_ip_address,
            "connectionTracking": spec.connection_tracking,
            "cpuOptions": spec.cpu_options,
            "enclaves": spec.has_enclaves().then_some(true),
            "detailedMonitoring": spec.detailed_monitoring.filter(|on| *on),
            "context": spec.context,
        }))
    }
}

/// `1h` and `60m` are the same duration.
fn by_length(text: &str) -> Value {
    duration::parse(text).map_or_else(|_| text.into(), |length| length.as_secs().into())
}

fn digest(fields: Value) -> String {
    let digest = Sha256::digest(canonical(&fields).unwrap_or_default());
    digest.iter().take(8).fold(0, |hash, byte| hash << 8 | u64::from(*byte)).to_string()
}

/// JSON with fields and items in order, and without null or empty collections.
fn canonical(value: &Value) -> Option<String> {
    let (open, mut parts, close): (_, Vec<_>, _) = match value {
        Value::Null => return None,
        Value::Array(items) => ('[', items.iter().filter_map(canonical).collect(), ']'),
        Value::Object(fields) => {
            let field = |(key, value)| Some(format!("{}:{}", json!(key), canonical(value)?));
            ('{', fields.iter().filter_map(field).collect(), '}')
        }
        scalar => return Some(scalar.to_string()),
    };
    parts.sort_unstable();
    (!parts.is_empty()).then(|| format!("{open}{}{close}", parts.join(",")))
}
