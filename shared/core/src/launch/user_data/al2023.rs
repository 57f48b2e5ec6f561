//! Amazon Linux 2023. nodeadm merges every `NodeConfig` part in order, so Joiner's comes last and wins.

use itertools::Itertools;
use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use super::mime::{self, Part};
use super::{Bootstrap, UserDataError, node_config};
use crate::api::taints;
use crate::catalog;

const NODE_CONFIG: &str = "application/node.eks.aws";
const GROUP: &str = "node.eks.aws";
const TAINTS_FLAG: &str = "--register-with-taints";

pub(crate) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, UserDataError> {
    let (mut parts, documents) = own_parts(own)?;
    parts.push(node_config_part(&joiners_config(bootstrap, &documents)?));
    Ok(mime::join(&parts))
}

/// Also returns the `NodeConfig` documents in them.
fn own_parts(own: &str) -> Result<(Vec<Part>, Vec<Value>), UserDataError> {
    if own.contains(GROUP) && !mime::declares_its_type(own) {
        // One part for each YAML document, since nodeadm reads only the first of a part.
        let documents = node_config::documents(own)?;
        return Ok((documents.iter().map(node_config_part).collect(), documents));
    }
    let (mut parts, mut all) = (Vec::new(), Vec::new());
    for part in mime::cloud_init_parts(own)? {
        part.check_headers()?;
        let documents = part.body_if(NODE_CONFIG).map(node_config::in_part).transpose()?;
        // An empty one would stop nodeadm.
        parts.extend(documents.as_ref().is_none_or(|it| !it.is_empty()).then_some(part));
        all.extend(documents.into_iter().flatten());
    }
    Ok((parts, all))
}

/// nodeadm takes JSON too, in which no text can be mistaken for a number or a boolean.
fn node_config_part(config: &Value) -> Part {
    Part::verbatim(NODE_CONFIG, &config.to_string())
}

fn joiners_config(bootstrap: &Bootstrap, own: &[Value]) -> Result<Value, UserDataError> {
    let Bootstrap { cluster, class, taints, max_pods, .. } = bootstrap;
    // The kubelet refuses a taint that has a time.
    let taints: Vec<_> = taints.iter().map(|taint| Taint { time_added: None, ..taint.clone() }).collect();
    let mut kubelet = class.kubelet.clone();
    kubelet.insert("maxPods".into(), json!(max_pods));
    kubelet.insert("registerWithTaints".into(), json!(taints));
    if catalog::reserves_cpus(class) {
        // nodeadm names both cgroups, and the kubelet refuses them beside reserved CPUs.
        kubelet.extend(["kubeReservedCgroup", "systemReservedCgroup"].map(|field| (field.into(), json!(""))));
    }
    let mut flags = vec![format!("--node-labels={}", bootstrap.node_labels())];
    if let Some(theirs) = node_config::last_flag(own, TAINTS_FLAG) {
        // The flag overrides the configuration, so Joiner's taints must be in it too.
        let is_ours = |text: &&str| {
            taints
                .iter()
                .any(|it| text.split(['=', ':']).next() == Some(&it.key) && text.ends_with(&format!(":{}", it.effect)))
        };
        let theirs = theirs.split(',').filter(|text| !text.is_empty() && !is_ours(text)).map(String::from);
        flags.push(format!("{TAINTS_FLAG}={}", theirs.chain(taints.iter().map(taints::display)).join(",")));
    }
    let mut spec = json!({
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            // nodeadm derives the cluster's DNS address and the node's address family from it.
            "cidr": bootstrap.service_cidr()?,
        },
        "kubelet": {"config": kubelet, "flags": flags},
    });
    if bootstrap.uses_instance_store() {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    Ok(json!({"apiVersion": node_config::API_VERSION, "kind": "NodeConfig", "spec": spec}))
}
