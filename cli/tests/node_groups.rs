//! `joiner plan` where other autoscalers have nodes: pools proposed from node groups, and one pool beside them.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

fn plan(objects: &[Value]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    let mut child =
        command.args(["plan", "-f", "-", "-o", "json"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(json!(objects).to_string().as_bytes()).unwrap();
    serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
}

fn node(name: &str, group: &str, instance_type: &str, more_labels: Value, taints: Value) -> Value {
    let mut labels = json!({
        "eks.amazonaws.com/nodegroup": group,
        "eks.amazonaws.com/capacityType": "ON_DEMAND",
        "eks.amazonaws.com/nodegroup-image": "ami-1",
        "kubernetes.io/hostname": name,
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": instance_type,
        "topology.kubernetes.io/zone": "us-east-1a",
    });
    labels.as_object_mut().unwrap().extend(more_labels.as_object().cloned().unwrap_or_default());
    let room = json!({"cpu": "7910m", "memory": "29Gi", "pods": "58"});
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
        "spec": {"providerID": format!("aws:///us-east-1a/i-{name}"), "taints": taints},
        "status": {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn pod(name: &str, cpu: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "main", "resources": {"requests": {"cpu": cpu}}}]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": true});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec})
}

fn pool(name: &str, group: &str, kind: &str, labels: Value) -> Value {
    let spec = json!({"nodeClassRef": {"group": group, "kind": kind, "name": "default"}, "requirements": []});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": {"template": template}})
}

#[test]
fn groups_that_are_alike_share_a_pool_and_the_others_keep_what_sets_them_apart() {
    let taint = json!([{"key": "db", "effect": "NoSchedule"}]);
    let report = plan(&[
        node("a", "General_A", "m5.2xlarge", json!({}), json!([])),
        node("b", "general-b", "m5.2xlarge", json!({}), json!([])),
        node("c", "db", "r5d.2xlarge", json!({"team": "db", "eks.amazonaws.com/capacityType": "SPOT"}), taint.clone()),
        pod("one", "500m", json!({"nodeName": "a"})),
        pod("two", "500m", json!({"nodeName": "b"})),
        pod(
            "three",
            "500m",
            json!({"nodeName": "c", "nodeSelector": {"team": "db"}, "tolerations": [{"key": "db", "operator": "Exists"}]}),
        ),
    ]);
    let pools = report["proposedNodePools"].as_array().unwrap();
    assert_eq!(Vec::from_iter(pools.iter().map(|it| &it["metadata"]["name"])), ["general-a", "db"]);
    let (general, db) = (&pools[0]["spec"]["template"], &pools[1]["spec"]["template"]);
    assert_eq!((&general["metadata"]["labels"], &db["metadata"]["labels"]), (&Value::Null, &json!({"team": "db"})));
    assert_eq!((&general["spec"]["requirements"][0]["values"], &db["spec"]["taints"]), (&json!(["on-demand"]), &taint));
    assert_eq!(db["spec"]["requirements"][0]["values"], json!(["spot"]));
    assert_eq!(db["spec"]["requirements"][3]["values"], json!(["r5d"]));
    assert_eq!(
        (&report["today"]["nodes"], &report["freshPlan"]["nodes"], &report["moves"]),
        (&json!(3), &json!(2), &json!([]))
    );
    let price = |side: &str| report[side]["pricePerHour"].as_f64().unwrap();
    assert!(price("freshPlan") < price("today") / 3.0, "{report}");

    let planned = plan(&[pools.clone(), vec![pod("new", "1", json!({}))]].concat());
    assert_eq!((&planned["nodeClaims"][0]["nodePool"], &planned["skippedPools"]), (&json!("general-a"), &json!([])));
}

#[test]
fn a_pool_keeps_the_groups_name_where_a_pod_selects_it() {
    let selector = json!({"eks.amazonaws.com/nodegroup": "blue"});
    let report = plan(&[
        node("a", "blue", "m5.2xlarge", json!({}), json!([])),
        pod("one", "500m", json!({"nodeName": "a", "nodeSelector": selector})),
    ]);
    assert_eq!(report["proposedNodePools"][0]["spec"]["template"]["metadata"]["labels"], selector);
    assert!(report["freshPlan"]["pricePerHour"].as_f64() < report["today"]["pricePerHour"].as_f64());
}

#[test]
fn beside_another_autoscaler_only_the_pods_that_it_cannot_serve_get_a_node() {
    let wanting = |name, selector: Value| pod(name, "9", json!({"nodeSelector": selector}));
    let mut objects = vec![
        pool("own", "joiner.internal", "JoinerNodeClass", json!({"team": "batch", "tier": "shared", "disk": "ssd"})),
        pool("theirs", "karpenter.k8s.aws", "EC2NodeClass", json!({"tier": "shared"})),
        node("a", "group", "m5.2xlarge", json!({"disk": "ssd"}), json!([])),
        wanting("by-label", json!({"team": "batch"})),
        wanting("by-name", json!({"karpenter.sh/nodepool": "own"})),
        wanting("any", json!({})),
        wanting("a-zone", json!({"topology.kubernetes.io/zone": "us-east-1b"})),
        wanting("either-pool", json!({"tier": "shared"})),
        wanting("also-a-group", json!({"disk": "ssd"})),
        wanting("nobodys", json!({"team": "other"})),
    ];
    let placed = |report: Value| {
        assert_eq!(report["unschedulable"], json!([]));
        let mut names: Vec<String> = serde_json::from_value(report["bindingOrder"].clone()).unwrap();
        names.sort();
        names
    };
    assert_eq!(placed(plan(&objects)), ["default/by-label", "default/by-name"]);
    objects[1]["spec"]["limits"] = json!({"cpu": 0});
    assert_eq!(placed(plan(&objects)), ["default/by-label", "default/by-name", "default/either-pool"]);
}
