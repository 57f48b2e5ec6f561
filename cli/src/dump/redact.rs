//! Takes out of an object whatever may be secret and bears on no decision.
//!
//! Where users write free text, it lists what to keep, so a field that Kubernetes adds later is left out.

use joiner_core::api::FIELD_MANAGER;
use joiner_core::keys;
use serde_json::Value;

/// By prefix. Others, such as kubectl's last applied configuration, can repeat the whole object.
const ANNOTATIONS: [&str; 11] = [
    keys::PREFIX,
    "karpenter.",
    "compatibility.karpenter.",
    "controller.kubernetes.io/pod-deletion-cost",
    "kubernetes.io/config.mirror",
    "pv.kubernetes.io/bind-completed",
    "storageclass.beta.kubernetes.io/is-default-class",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
    "volume.kubernetes.io/selected-node",
    "vpaObservedContainers",
];
const CONTAINER: [&str; 4] = ["name", "ports", "resources", "restartPolicy"];
const CONTAINER_STATUS: [&str; 3] = ["allocatedResources", "name", "resources"];
const POD_VOLUME: [&str; 4] = ["ephemeral", "hostPath", "name", "persistentVolumeClaim"];
const PERSISTENT_VOLUME: [&str; 8] = [
    "accessModes",
    "awsElasticBlockStore",
    "capacity",
    "claimRef",
    "csi",
    "nodeAffinity",
    "storageClassName",
    "volumeMode",
];

pub(super) fn object(object: &mut Value) {
    let kind = object["kind"].as_str().unwrap_or_default().to_owned();
    annotations(object);
    // They tell who cordoned a node, and who nominated a pod.
    if let Some(Value::Array(entries)) = object.pointer_mut("/metadata/managedFields") {
        entries.retain(|entry| kind == "Node" || (kind == "Pod" && entry["manager"] == FIELD_MANAGER));
    }
    match kind.as_str() {
        "Pod" => pod(object),
        "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => {
            object.pointer_mut("/spec/template").into_iter().for_each(pod);
            items(object, "/spec/volumeClaimTemplates").for_each(annotations);
        }
        "Node" => retain(object, "/status", |field| field != "images"),
        "PersistentVolume" => {
            keep(object, "/spec", &PERSISTENT_VOLUME);
            keep(object, "/spec/csi", &["driver", "volumeHandle"]);
        }
        "StorageClass" => retain(object, "", |field| !["mountOptions", "parameters"].contains(&field)),
        "VolumeAttachment" => {
            keep(object, "/spec/source", &["persistentVolumeName"]);
            keep(object, "/status", &["attached"]);
        }
        "PodTemplate" => object.pointer_mut("/template").into_iter().for_each(pod),
        "Service" => {
            keep(object, "/spec", &["selector"]);
            keep(object, "/status", &[]);
        }
        "ResourceClaim" => {
            keep(object, "/spec/devices", &["constraints", "requests"]);
            keep(object, "/status", &["allocation"]);
            keep(object, "/status/allocation/devices", &["results"]);
        }
        "ResourceClaimTemplate" => {
            keep(object, "/spec", &["spec"]);
            keep(object, "/spec/spec/devices", &["constraints", "requests"]);
        }
        "DeviceClass" => retain(object, "/spec", |field| field != "config"),
        _ => {}
    }
}

/// Also a pod template.
fn pod(pod: &mut Value) {
    annotations(pod);
    retain(pod, "/spec", |field| field != "ephemeralContainers");
    retain(pod, "/status", |field| field != "ephemeralContainerStatuses");
    for (list, fields) in [
        ("/spec/containers", &CONTAINER[..]),
        ("/spec/initContainers", &CONTAINER),
        ("/spec/volumes", &POD_VOLUME),
        ("/status/containerStatuses", &CONTAINER_STATUS),
        ("/status/initContainerStatuses", &CONTAINER_STATUS),
    ] {
        items(pod, list).for_each(|item| keep(item, "", fields));
    }
    items(pod, "/spec/volumes").filter_map(|it| it.pointer_mut("/ephemeral/volumeClaimTemplate")).for_each(annotations);
}

fn annotations(object: &mut Value) {
    retain(object, "/metadata/annotations", |key| ANNOTATIONS.iter().any(|prefix| key.starts_with(prefix)));
}

fn items<'a>(object: &'a mut Value, pointer: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}

fn keep(object: &mut Value, pointer: &str, fields: &[&str]) {
    retain(object, pointer, |field| fields.contains(&field));
}

pub(super) fn retain(object: &mut Value, pointer: &str, is_kept: impl Fn(&str) -> bool) {
    if let Some(Value::Object(fields)) = object.pointer_mut(pointer) {
        fields.retain(|field, _| is_kept(field));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod_with(secret: &str) -> Value {
        let exec = json!({"exec": {"command": [secret]}});
        let container = json!({
            "name": "app", "resources": {"requests": {"cpu": "1"}}, "ports": [{"hostPort": 80}],
            "env": [{"name": "TOKEN", "value": secret}], "command": [secret], "args": [secret],
            "livenessProbe": exec, "lifecycle": {"preStop": exec}, "aFieldOfALaterRelease": secret,
        });
        let status = json!({"name": "app", "state": {"terminated": {"message": secret}}});
        json!({
            "kind": "Pod",
            "metadata": {"annotations": {
                "kubectl.kubernetes.io/last-applied-configuration": secret,
                "kubernetes.io/change-cause": secret,
                "karpenter.sh/do-not-disrupt": "true",
            }},
            "spec": {
                "containers": [container], "initContainers": [container], "ephemeralContainers": [container],
                "volumes": [
                    {"name": "a", "csi": {"volumeAttributes": {"password": secret}}},
                    {"name": "b", "persistentVolumeClaim": {"claimName": "data"}},
                ],
            },
            "status": {"containerStatuses": [status], "ephemeralContainerStatuses": [status]},
        })
    }

    fn redacted(mut value: Value) -> Value {
        object(&mut value);
        value
    }

    #[test]
    fn no_free_text_is_left_in_pods_templates_or_volumes() {
        let secret = "hunter2";
        let workloads = ["DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet"]
            .map(|kind| json!({"kind": kind, "spec": {"template": pod_with(secret)}}));
        let volume = json!({"mountOptions": [secret], "csi": {"volumeAttributes": {"password": secret}}});
        let devices = json!({"devices": {"config": [{"opaque": {"parameters": {"token": secret}}}]}});
        let others = [
            json!({"kind": "PodTemplate", "template": pod_with(secret)}),
            json!({"kind": "Service", "spec": {"externalName": secret}}),
            json!({"kind": "ResourceClaim", "spec": devices, "status": {"allocation": devices, "devices": [secret]}}),
            json!({"kind": "ResourceClaimTemplate", "spec": {"spec": devices, "metadata": {"annotations": [secret]}}}),
            pod_with(secret),
            json!({"kind": "PersistentVolume", "spec": volume}),
            json!({"kind": "VolumeAttachment", "spec": {"source": {"inlineVolumeSpec": volume}}}),
            json!({"kind": "StorageClass", "parameters": {"restuserkey": secret}}),
        ];
        for object in workloads.into_iter().chain(others).map(redacted) {
            assert!(!object.to_string().contains(secret), "{object}");
        }
    }

    #[test]
    fn what_decides_where_a_pod_goes_and_whether_it_moves_is_kept() {
        let pod = redacted(pod_with("hunter2"));
        let container = json!({"name": "app", "resources": {"requests": {"cpu": "1"}}, "ports": [{"hostPort": 80}]});
        assert_eq!(pod["spec"]["containers"], json!([container]));
        assert_eq!(pod["spec"]["volumes"][1]["persistentVolumeClaim"]["claimName"], "data");
        assert_eq!(pod["metadata"]["annotations"], json!({"karpenter.sh/do-not-disrupt": "true"}));
    }
}
