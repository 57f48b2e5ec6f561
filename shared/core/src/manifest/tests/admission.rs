//! What the cluster would add to the manifests: bindings, and the requests of EKS's webhook.

use serde_json::{Value, json};

use super::{apply, apply_text, workload};
use crate::resources::{POD_ENI, PRIVATE_IPV4_ADDRESS};
use crate::testing::object;

fn of_kind(kind: &str, name: &str, base: Value, fields: &str) -> Value {
    let mut made: Value = object(base, fields);
    (made["kind"], made["metadata"]["name"]) = (kind.into(), name.into());
    made["apiVersion"] = if kind == "StorageClass" { "storage.k8s.io/v1" } else { "v1" }.into();
    made
}

/// In the zone of its own name.
fn volume(name: &str, fields: &str) -> Value {
    let spec = json!({"capacity": {"storage": "2Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "fast"});
    let metadata = json!({"labels": {"topology.kubernetes.io/zone": name}});
    of_kind("PersistentVolume", name, json!({"metadata": metadata, "spec": spec}), fields)
}

/// The zone that a pod's claim ties it to, if the pod can run at all.
fn zone(claim: &str, mut others: Vec<Value>) -> Option<String> {
    let size = json!({"requests": {"storage": "1Gi"}});
    let spec = json!({"storageClassName": "fast", "accessModes": ["ReadWriteOnce"], "resources": size});
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    others.push(of_kind("PersistentVolumeClaim", "data", json!({"spec": spec}), claim));
    others.push(workload("Deployment", "web", json!({"template": {"spec": {"volumes": volumes}}})));
    let snapshot = apply(&others);
    let needs = snapshot.volumes.needs(&snapshot.pods[0]).ok()?;
    Some(needs.first().and_then(|terms| terms[0].single_value(crate::labels::ZONE)).unwrap_or("any").into())
}

#[test]
fn a_claim_binds_to_the_smallest_volume_that_suits_it() {
    let large = || volume("large", "spec: {capacity: {storage: 9Gi}}");
    assert_eq!(zone("", vec![large(), volume("small", "")]).unwrap(), "small");
    for unsuitable in [
        "spec: {capacity: {storage: 1Mi}}",
        "spec: {accessModes: [ReadOnlyMany]}",
        "spec: {storageClassName: slow}",
        "spec: {volumeMode: Block}",
        "spec: {claimRef: {namespace: default, name: other}}",
        "status: {phase: Released}",
    ] {
        assert_eq!(zone("", vec![large(), volume("small", unsuitable)]).unwrap(), "large", "{unsuitable}");
    }
    assert_eq!(zone("spec: {selector: {matchLabels: {tier: gold}}}", vec![large()]), None);
}

#[test]
fn a_volume_without_a_class_or_kept_for_the_claim_binds_too() {
    let classless = || volume("plain", "spec: {storageClassName: null}");
    for class in ["''", "null"] {
        assert_eq!(zone(&format!("spec: {{storageClassName: {class}}}"), vec![classless()]).unwrap(), "plain");
    }
    let kept = volume("kept", "spec: {storageClassName: slow, claimRef: {namespace: default, name: data}}");
    assert_eq!(zone("", vec![volume("free", ""), kept]).unwrap(), "kept");
}

#[test]
fn a_class_that_binds_immediately_makes_a_new_claims_volume() {
    let class = || of_kind("StorageClass", "fast", json!({"provisioner": "efs.csi.aws.com"}), "");
    assert_eq!(zone("", vec![class()]).unwrap(), "any");
    assert_eq!(zone("metadata: {uid: stuck}", vec![class()]), None);
}

#[test]
fn eks_adds_an_address_for_windows_and_an_interface_for_a_security_group() {
    let requests = |template: &str| {
        let policy = |name, selector| {
            let spec = object::<Value>(json!({"securityGroups": {"groupIds": ["sg-1"]}}), selector);
            json!({"apiVersion": "vpcresources.k8s.aws/v1beta1", "kind": "SecurityGroupPolicy", "metadata": {"name": name}, "spec": spec})
        };
        let snapshot = apply(&[
            workload("Deployment", "web", json!({"template": object::<Value>(json!({}), template)})),
            policy("by-pod", "podSelector: {matchLabels: {app: db}}"),
            policy("by-account", "serviceAccountSelector: {matchLabels: {role: db}}"),
            of_kind("ServiceAccount", "db", json!({}), "metadata: {labels: {role: db}}"),
        ]);
        [PRIVATE_IPV4_ADDRESS, POD_ENI].map(|name| snapshot.pods[0].requests().get(name).units())
    };
    assert_eq!(requests(""), [0, 0]);
    assert_eq!(requests("spec: {nodeSelector: {kubernetes.io/os: windows}}"), [1, 0]);
    assert_eq!(requests("spec: {nodeSelector: {kubernetes.io/os: windows}, hostNetwork: true}"), [0, 0]);
    assert_eq!(requests("metadata: {labels: {app: db}}"), [0, 1]);
    assert_eq!(requests("spec: {serviceAccountName: db}"), [0, 1]);
}

#[test]
fn a_sidecar_that_a_mesh_will_inject_gets_a_note() {
    let namespace = of_kind("Namespace", "default", json!({}), "metadata: {labels: {istio-injection: enabled}}");
    let text = json!([workload("Deployment", "web", json!({})), namespace]).to_string();
    assert!(apply_text(&text, None).unwrap().notes.iter().any(|note| note.contains("sidecars")));
}
