//! Amazon Linux 2023. nodeadm merges every `NodeConfig` part in order, so Joiner's comes last and wins.

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};
use serde_saphyr::options::DuplicateKeyPolicy;

use super::mime::{self, Part};
use super::{Bootstrap, UserDataError};

const NODE_CONFIG: &str = "application/node.eks.aws";
const GROUP: &str = "node.eks.aws";

pub(crate) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, UserDataError> {
    let mut parts = own_parts(own)?;
    parts.push(node_config_part(&node_config(bootstrap)?));
    Ok(mime::join(&parts))
}

fn own_parts(own: &str) -> Result<Vec<Part>, UserDataError> {
    if own.contains(GROUP) && !mime::declares_its_type(own) {
        // One part for each YAML document, since nodeadm reads only the first of a part.
        return Ok(node_configs(own)?.iter().map(node_config_part).collect());
    }
    let parts = mime::cloud_init_parts(own)?;
    // One that nodeadm cannot read stops it. A body without a colon is not YAML but base64, which it also takes.
    for body in parts.iter().filter_map(|part| part.body_if(NODE_CONFIG)).filter(|body| body.contains(':')) {
        node_configs(&body)?;
    }
    Ok(parts)
}

fn node_configs(yaml: &str) -> Result<Vec<Value>, UserDataError> {
    let invalid = UserDataError::NodeConfig;
    let options = serde_saphyr::options! { duplicate_keys: DuplicateKeyPolicy::LastWins, with_snippet: false };
    let mut documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(yaml, options).map_err(|error| invalid(error.to_string()))?;
    documents.retain(|document| !document.is_null());
    let is_node_config = |document: &Value| {
        document["kind"] == "NodeConfig" && document["apiVersion"].as_str().is_some_and(|it| it.starts_with(GROUP))
    };
    if !documents.iter().all(is_node_config) {
        let cause = "a document lacks `kind: NodeConfig` or its apiVersion (a script must start with #!)";
        return Err(invalid(cause.into()));
    }
    Ok(documents)
}

/// nodeadm takes JSON too, in which no text can be mistaken for a number or a boolean.
fn node_config_part(config: &Value) -> Part {
    Part::verbatim(NODE_CONFIG, &config.to_string())
}

fn node_config(bootstrap: &Bootstrap) -> Result<Value, UserDataError> {
    let Bootstrap { cluster, class, taints, max_pods, .. } = bootstrap;
    // The kubelet refuses a taint that has a time.
    let taints: Vec<_> = taints.iter().map(|taint| Taint { time_added: None, ..taint.clone() }).collect();
    let mut kubelet = class.kubelet.clone();
    kubelet.insert("maxPods".into(), json!(max_pods));
    kubelet.insert("registerWithTaints".into(), json!(taints));
    let mut spec = json!({
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            // nodeadm derives the cluster's DNS address and the node's address family from it.
            "cidr": bootstrap.service_cidr()?,
        },
        "kubelet": {"config": kubelet, "flags": [format!("--node-labels={}", bootstrap.node_labels())]},
    });
    if bootstrap.uses_instance_store() {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    Ok(json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": "NodeConfig", "spec": spec}))
}
