//! What a run makes in the cluster. Each has the same name, so that a later run finds what a killed one left.

use joiner_controllers::interruption::TEST_POOL;
use joiner_core::api::{ClassKind, NodeClassRef};
use joiner_core::{keys, labels};
use serde_json::{Value, json};

/// If the command is killed, the pod ends by itself, and Joiner then removes its empty node.
const LONGEST_RUN_SECONDS: u32 = 3600;

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": TEST_POOL}, "spec": spec})
}

pub(super) fn namespace() -> Value {
    object("v1", "Namespace", json!({}))
}

pub(super) fn class(mut spec: Value) -> Value {
    // These are for the user's own nodes, and spot instances could not use them.
    for field in ["capacityReservationSelectorTerms", "placementGroupSelector"] {
        spec.as_object_mut().map(|fields| fields.remove(field));
    }
    object(ClassKind::served().api_version, ClassKind::served().kind, spec)
}

pub(super) fn pool() -> Value {
    let spec = json!({
        // Two nodes, each of which may need four CPUs for the cluster's DaemonSets.
        "limits": {"cpu": 8},
        "disruption": {"consolidationPolicy": "WhenEmpty", "consolidateAfter": "5m"},
        "template": {"spec": {
            "nodeClassRef": NodeClassRef::ec2(TEST_POOL),
            "taints": [{"key": keys::VERIFY_TAINT, "effect": "NoSchedule"}],
            "terminationGracePeriod": "2m",
            "requirements": [
                {"key": labels::CAPACITY_TYPE, "operator": "In", "values": ["spot"]},
                {"key": labels::INSTANCE_CATEGORY, "operator": "In", "values": ["c", "m", "r"]},
                {"key": labels::INSTANCE_CPU, "operator": "In", "values": ["2", "4"]},
                {"key": labels::INSTANCE_GENERATION, "operator": "Gt", "values": ["4"]},
            ],
        }},
    });
    object("karpenter.sh/v1", "NodePool", spec)
}

/// Its pod is ready once it can resolve the API server's Service, and suits the strictest Pod Security Standard.
pub(super) fn job(image: &str) -> Value {
    let lookup = r#"for domain in $(sed -n 's/^search //p' /etc/resolv.conf); do nslookup "kubernetes.default.$domain." && exit; done; exit 1"#;
    let container = json!({
        "name": "verify",
        "image": image,
        "command": ["sleep", LONGEST_RUN_SECONDS.to_string()],
        "readinessProbe": {"exec": {"command": ["sh", "-c", lookup]}, "periodSeconds": 2, "timeoutSeconds": 10},
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"memory": "64Mi"}},
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    let pod = json!({
        "containers": [container],
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        "nodeSelector": {labels::NODE_POOL: TEST_POOL},
        "tolerations": [{"key": keys::VERIFY_TAINT, "operator": "Exists"}],
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65534, "seccompProfile": {"type": "RuntimeDefault"}},
    });
    let evictions_are_free =
        json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    let spec = json!({
        "activeDeadlineSeconds": LONGEST_RUN_SECONDS,
        "podFailurePolicy": evictions_are_free,
        "template": {"metadata": {"labels": {"app": TEST_POOL}}, "spec": pod},
    });
    let mut job = object("batch/v1", "Job", spec);
    job["metadata"]["namespace"] = TEST_POOL.into();
    job
}
