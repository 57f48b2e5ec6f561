use super::*;

/// If this fails, every node of every user would drift. Undo the change, or give it a new version.
#[test]
fn the_hashes_of_this_version_never_change() {
    assert_eq!(HASH_VERSION, "joiner-1");
    assert_eq!(pool_with("spec.template.metadata.labels.team", json!("web")).drift_hash(), "640707451736250357");
    assert_eq!(class_with("spec.kubelet.maxPods", json!(58)).drift_hash(), "3520663510963701493");
}

#[test]
fn a_pool_drifts_on_what_is_built_into_its_nodes() {
    for (path, value, drifts) in [
        ("template.metadata.labels.team", json!(""), true),
        ("template.metadata.annotations.owner", json!("web"), true),
        ("template.spec.nodeClassRef.name", json!("other"), true),
        ("template.spec.taints", json!([{"key": "a", "effect": "NoSchedule"}]), true),
        ("template.spec.startupTaints", json!([{"key": "a", "effect": "NoSchedule"}]), true),
        ("template.spec.terminationGracePeriod", json!("1h"), true),
        ("template.spec.expireAfter", json!("Never"), true),
        ("template.spec.expireAfter", json!("43200m"), false),
        ("template.spec.requirements", json!([{"key": "a", "operator": "Exists"}]), false),
        ("limits.cpu", json!(10), false),
        ("disruption.consolidateAfter", json!("1m"), false),
    ] {
        assert_eq!(pool_with(&format!("spec.{path}"), value).drift_hash() != pool().drift_hash(), drifts, "{path}");
    }
}

#[test]
fn a_class_drifts_on_what_is_built_into_its_instances() {
    for (path, value, drifts) in [
        ("amiFamily", json!("Custom"), true),
        ("amiFamily", json!("AL2023"), false),
        ("amiSelectorTerms", json!([{"alias": "al2023@v20260101"}]), false),
        ("subnetSelectorTerms", json!([{"id": "subnet-1"}]), false),
        ("ipPrefixCount", json!(1), false),
        ("role", json!("other"), true),
        ("userData", json!("echo"), true),
        ("tags.team", json!("web"), true),
        ("kubelet.cpuCFSQuota", json!(false), true),
        ("kubelet.kubeReserved", json!({}), false),
        ("blockDeviceMappings", json!([{"ebs": {"volumeSize": "50Gi"}}]), true),
        ("associatePublicIPAddress", json!(false), true),
        ("metadataOptions.httpTokens", json!("optional"), true),
        ("metadataOptions.httpTokens", json!("required"), false),
    ] {
        assert_eq!(class_with(&format!("spec.{path}"), value).drift_hash() != class().drift_hash(), drifts, "{path}");
    }
}

#[test]
fn the_order_of_a_list_does_not_matter() {
    let hash = |keys: [&str; 2]| {
        let taints = keys.map(|key| json!({"key": key, "effect": "NoSchedule"}));
        pool_with("spec.template.spec.taints", json!(taints)).drift_hash()
    };
    assert_eq!(hash(["a", "b"]), hash(["b", "a"]));
}
