//! Amazon Linux 2023. nodeadm merges every `NodeConfig` part in order, so Joiner's comes last and wins.

use serde_json::{Value, json};

use super::mime::{self, Part};
use super::{Bootstrap, UserDataError, node_labels};

const NODE_CONFIG: &str = "application/node.eks.aws";
const GROUP: &str = "node.eks.aws";

pub(super) fn render(bootstrap: &Bootstrap, own: &str) -> Result<String, UserDataError> {
    // A byte-order mark or a carriage return would break a script's first line.
    let own = own.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut parts = own_parts(&own)?;
    parts.push(node_config_part(&node_config(bootstrap)?));
    Ok(mime::join(&parts))
}

fn own_parts(own: &str) -> Result<Vec<Part>, UserDataError> {
    let text = own.trim_start();
    let single = |content_type| Ok(vec![Part::new(content_type, text)]);
    match text {
        "" => Ok(Vec::new()),
        _ if mime::is_document(text) => mime::split(text),
        _ if text.starts_with("#cloud-config") => single("text/cloud-config"),
        _ if text.starts_with("#cloud-boothook") => single("text/cloud-boothook"),
        _ if !text.starts_with("#!") && text.contains(GROUP) => own_node_configs(own),
        _ => single("text/x-shellscript"),
    }
}

/// One part for each YAML document, since nodeadm reads only the first of a part.
fn own_node_configs(yaml: &str) -> Result<Vec<Part>, UserDataError> {
    let invalid = UserDataError::NodeConfig;
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).map_err(|error| invalid(error.to_string()))?;
    let part = |document: &Value| match document["kind"].as_str() {
        Some("NodeConfig") => Ok(node_config_part(document)),
        _ => Err(invalid("a document lacks `kind: NodeConfig` (a script must start with #!)".into())),
    };
    documents.iter().filter(|document| !document.is_null()).map(part).collect()
}

/// nodeadm takes JSON too, in which no text can be mistaken for a number or a boolean.
fn node_config_part(config: &Value) -> Part {
    Part::verbatim(NODE_CONFIG, &config.to_string())
}

fn node_config(bootstrap: &Bootstrap) -> Result<Value, UserDataError> {
    let Bootstrap { cluster, class, labels, taints, max_pods } = bootstrap;
    let mut kubelet = class.kubelet.clone();
    kubelet.insert("maxPods".into(), json!(max_pods));
    kubelet.insert("registerWithTaints".into(), json!(taints));
    let mut spec = json!({
        "cluster": {
            "name": cluster.name,
            "apiServerEndpoint": cluster.endpoint,
            "certificateAuthority": cluster.certificate_authority,
            // nodeadm derives the cluster's DNS address from it.
            "cidr": cluster.service_cidr.as_ref().ok_or(UserDataError::NoServiceCidr)?,
        },
        "kubelet": {"config": kubelet, "flags": [format!("--node-labels={}", node_labels(labels)?)]},
    });
    if class.instance_store_policy.as_deref() == Some("RAID0") {
        spec["instance"] = json!({"localStorage": {"strategy": "RAID0"}});
    }
    Ok(json!({"apiVersion": format!("{GROUP}/v1alpha1"), "kind": "NodeConfig", "spec": spec}))
}
