use kube_core::Resource;

use super::*;

#[track_caller]
fn assert_survives<K: DeserializeOwned + serde::Serialize>(object: Value) {
    assert_eq!(json!(serde_json::from_value::<K>(object.clone()).unwrap()), object);
}

#[test]
fn unknown_fields_and_values_survive() {
    let spec = json!({
        "nodeClassRef": {"group": "g", "kind": "K", "name": "n", "later": 1},
        "requirements": [{"key": "a", "operator": "Near", "values": ["b"]}],
        "expireAfter": "43200m",
        "later": {"deep": [1]},
    });
    let status =
        json!({"conditions": [{"type": "A", "status": "True", "reason": "A", "message": "", "later": 1}], "later": 1});
    assert_survives::<NodePool>(json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "a"}, "status": status,
        "spec": {
            "template": {"spec": spec},
            "limits": {"cpu": "0"},
            "disruption": {"consolidationPolicy": "Later", "budgets": []},
        },
    }));
    assert_survives::<NodeClaim>(json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {}, "spec": spec, "status": status,
    }));
    assert_survives::<EC2NodeClass>(json!({
        "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {}, "status": status,
        "spec": {
            "amiFamily": "Later", "amiSelectorTerms": [{"later": 1}],
            "subnetSelectorTerms": [], "securityGroupSelectorTerms": [],
            "kubelet": {"maxPods": "vcpus * 8", "later": true},
            "associatePublicIPAddress": false,
            "networkInterfaces": [{"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "later"}],
        },
    }));
}

#[test]
fn null_reads_as_absent() {
    assert_eq!(pool_with("spec.template.metadata.labels", Value::Null), pool());
    assert_eq!(pool_with("spec.template.spec.requirements", Value::Null), pool());
}

#[test]
fn the_kinds_are_served_at_karpenters_paths() {
    assert_eq!(NodePool::url_path(&(), None), "/apis/karpenter.sh/v1/nodepools");
    assert_eq!(NodeClaim::url_path(&(), None), "/apis/karpenter.sh/v1/nodeclaims");
    assert_eq!(EC2NodeClass::url_path(&(), None), "/apis/karpenter.k8s.aws/v1/ec2nodeclasses");
}

#[test]
fn a_bad_kubelet_setting_is_named() {
    assert_eq!(class_with("spec.kubelet.maxPods", json!(58)).spec.kubelet_settings().unwrap().max_pods, Some(58));
    for value in [json!(-1), json!(true)] {
        let error = class_with("spec.kubelet.maxPods", value).spec.kubelet_settings().unwrap_err();
        assert!(error.to_string().starts_with("spec.kubelet.maxPods: "), "{error}");
    }
}

#[test]
fn only_a_well_formed_provider_id_has_an_instance() {
    assert_eq!(instance_id(&provider_id("us-east-1a", "i-0abc")), Some("i-0abc"));
    for bad in ["", "i-0abc", "gce:///a/i-0abc", "aws:///a/i-", "aws:///a/i-*", "aws:///a/fargate-1/i-0abc"] {
        assert_eq!(instance_id(bad), None, "{bad}");
    }
}
