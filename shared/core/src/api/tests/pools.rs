use super::*;
use crate::labels::{ARCH, CAPACITY_TYPE};

const REQUIREMENTS: &str = "spec.template.spec.requirements";

fn on(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

#[test]
fn each_fault_is_named_with_its_field() {
    let taint = json!({"key": "a", "effect": "NoSchedule"});
    for (path, value, cause) in [
        ("metadata.name", json!("x".repeat(64)), "at most 63"),
        ("spec.weight", json!(0), "between 1 and 100"),
        ("spec.replicas", json!(-3), "negative"),
        ("spec.limits", json!({"cpu": "-1"}), "negative"),
        ("spec.disruption.consolidateAfter", json!("1d"), "\"1d\" is not a duration"),
        ("spec.template.spec.expireAfter", json!("9999999999h"), "longest duration"),
        ("spec.template.spec.terminationGracePeriod", json!("Never"), "not a duration"),
        ("spec.template.spec.nodeClassRef", json!({"kind": "EC2Nodeclass"}), "\"EC2Nodeclass\""),
        ("spec.template.metadata.labels", json!({"a b": "c"}), "not a valid label key"),
        ("spec.template.metadata.labels", json!({"a": "b,c=d"}), "not a valid value"),
        ("spec.template.metadata.labels", json!({"karpenter.sh/nodepool": "a"}), "restricted"),
        ("spec.template.metadata.annotations", json!({"a/b/c": ""}), "not a valid key"),
        ("spec.template.spec.taints", json!([taint, taint]), "repeats"),
        ("spec.template.spec.startupTaints", json!([{"key": "a", "effect": "Never"}]), "effect"),
        (REQUIREMENTS, json!([on("kubernetes.io/hostname", "Exists", &[])]), "restricted"),
        (REQUIREMENTS, json!([on("a", "Near", &[])]), "unknown operator \"Near\""),
        (REQUIREMENTS, json!([on("a", "In", &[])]), "at least one value"),
        (REQUIREMENTS, json!([on("a", "Gt", &["many"])]), "one integer"),
        (REQUIREMENTS, json!([on(ARCH, "In", &["arm64"]), on(ARCH, "In", &["amd64"])]), "contradict"),
        (REQUIREMENTS, json!([on(CAPACITY_TYPE, "In", &["ondemand"])]), "none of on-demand, spot, reserved"),
        (REQUIREMENTS, json!([{"key": "a", "operator": "In", "values": ["b", "b"], "minValues": 2}]), "only 1"),
        (REQUIREMENTS, json!(vec![on("a", "Exists", &[]); 101]), "limit of 100"),
    ] {
        let message = pool_with(path, value).validate().unwrap_err().to_string();
        assert!(message.starts_with(path) && message.contains(cause), "{path}: {message}");
    }
}
