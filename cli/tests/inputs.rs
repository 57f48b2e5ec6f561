//! A plan from files is what the cluster would run, and says what it could make nothing of.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const CLASS: &str = "nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}";

/// The JSON, or the error.
fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> Result<Value, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    command.args(arguments).args(["-f", "-", "-o", "json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // A refusal may come before all is read.
    _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8(output.stderr).unwrap())
}

fn plan(documents: &[&str]) -> Value {
    run(&["plan"], documents.join("\n---\n")).unwrap()
}

fn template(requests: &str, more: &str) -> String {
    format!("template: {{spec: {{containers: [{{name: a, resources: {{requests: {{{requests}}}}}}}], {more}}}}}")
}

fn object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}")
}

fn deployment(name: &str, replicas: &str) -> String {
    object("apps/v1", "Deployment", name, &format!("{replicas} {}", template("cpu: 100m", "")))
}

fn pool(key: &str, values: &str, more: &str) -> String {
    let spec = format!(
        "template: {{spec: {{{CLASS}, requirements: [{{key: {key}, operator: In, values: [{values}]}}]}}}}, {more}"
    );
    object("karpenter.sh/v1", "NodePool", "general", &spec)
}

fn placed(report: &Value) -> usize {
    report["bindingOrder"].as_array().unwrap().len()
}

fn has_note(report: &Value, text: &str) -> bool {
    report["notes"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains(text))
}

#[test]
fn an_autoscaler_sets_the_range_of_its_targets_replicas() {
    let target = "scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}";
    let hpa = |version| {
        object(version, "HorizontalPodAutoscaler", "web", &format!("{target}, minReplicas: 20, maxReplicas: 30"))
    };
    let keda = object(
        "keda.sh/v1alpha1",
        "ScaledObject",
        "web",
        "scaleTargetRef: {name: web}, minReplicaCount: 4, triggers: []",
    );
    let pods = |replicas, scaler: &str| placed(&plan(&[scaler, &deployment("web", replicas)]));
    assert_eq!(
        ["", "replicas: 25,", "replicas: 99,", "replicas: 0,"].map(|it| pods(it, &hpa("autoscaling/v2"))),
        [20, 25, 30, 0]
    );
    assert_eq!([pods("", &hpa("autoscaling/v1")), pods("replicas: 0,", &keda)], [20, 4]);
    assert!(has_note(&plan(&[&keda]), "Deployment web, is not in the files") && !has_note(&plan(&[&keda]), "unknown"));
}

#[test]
fn rollouts_and_cron_jobs_get_their_pods() {
    let rollout = |spec: &str| {
        object("argoproj.io/v1alpha1", "Rollout", "web", &format!("replicas: 20, strategy: {{canary: {{}}}}, {spec}"))
    };
    assert_eq!(placed(&plan(&[&rollout(&template("cpu: 100m", ""))])), 20);
    let by_reference = rollout("workloadRef: {apiVersion: apps/v1, kind: Deployment, name: web}");
    assert_eq!(placed(&plan(&[&by_reference, &deployment("web", "replicas: 0,")])), 20);

    let job = format!("schedule: '@daily', jobTemplate: {{spec: {{parallelism: 3, {}}}}}", template("cpu: 1", ""));
    let cron_job = |more| object("batch/v1", "CronJob", "nightly", &format!("{job}, {more}"));
    assert_eq!(["", "suspend: true"].map(|more| placed(&plan(&[&cron_job(more)]))), [3, 0]);
}

#[test]
fn under_a_limit_the_pod_of_the_higher_priority_class_gets_the_node() {
    let class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}";
    let limited = pool("node.kubernetes.io/instance-type", "c6a.large", "limits: {cpu: 2}");
    for winner in ["a", "b"] {
        let priority = |name| if name == winner { "priorityClassName: high" } else { "" };
        let [a, b] =
            ["a", "b"].map(|name| object("apps/v1", "Deployment", name, &template("cpu: 1500m", priority(name))));
        assert_eq!(plan(&[&limited, &a, &b, class])["bindingOrder"], json!([format!("default/{winner}-0")]));
    }
}

#[test]
fn a_static_pool_is_priced_and_takes_the_waiting_pods() {
    let input =
        [pool("node.kubernetes.io/instance-type", "g6e.8xlarge", "replicas: 2"), deployment("web", "")].join("\n---\n");
    let report = run(&["plan", "--feature-gates", "StaticCapacity"], &input).unwrap();
    let nodes = report["nodeClaims"].as_array().unwrap();
    assert_eq!(Vec::from_iter(nodes.iter().map(|it| &it["instanceType"])), ["g6e.8xlarge"; 2]);
    assert!(report["pricePerHour"].as_f64() > Some(2.0));
    assert_eq!(
        (&nodes[0]["pods"], &report["existing"], &report["unschedulable"]),
        (&json!(["default/web-0"]), &json!([]), &json!([]))
    );
    assert!(has_note(&run(&["plan"], &input).unwrap(), "gets none of its 2 nodes, at $"));
    assert_eq!(report["skippedPools"], json!([]));
    assert_eq!(run(&["explain", "web-0", "--feature-gates", "StaticCapacity"], &input).unwrap()["state"], "newNode");
}

#[test]
fn a_pod_goes_to_a_static_node_only_if_that_is_in_its_zone() {
    let in_zone = |name| {
        let selector = format!("nodeSelector: {{topology.kubernetes.io/zone: us-east-1{name}}}");
        object("apps/v1", "Deployment", name, &template("cpu: 1", &selector))
    };
    let input = [pool("node.kubernetes.io/instance-type", "m5.xlarge", "replicas: 2"), in_zone("a"), in_zone("b")];
    let report = run(&["plan", "--feature-gates", "StaticCapacity"], input.join("\n---\n")).unwrap();
    let node = &report["nodeClaims"][0];
    assert_eq!((&node["zone"], &node["pods"]), (&json!("us-east-1a"), &json!(["default/a-0"])));
    assert_eq!(report["unschedulable"][0]["pod"], "default/b-0");
}

#[test]
fn a_region_is_found_under_any_key_and_past_a_typo_or_else_the_assumed_one_is_named() {
    let zones = "eu-wset-1a, eu-west-1b";
    for pool in [pool("topology.kubernetes.io/region", "eu-west-1", ""), pool("topology.kubernetes.io/zone", zones, "")]
    {
        let report = plan(&[&pool, &deployment("web", "")]);
        assert!(report["nodeClaims"][0]["zone"].as_str().unwrap().starts_with("eu-west-1"));
    }
    assert!(has_note(&plan(&[&pool("topology.k8s.aws/zone-id", "euw1-az1", "")]), "us-east-1 is assumed"));
}

#[test]
fn what_helm_and_kubectl_print_without_a_cluster_is_understood() {
    let range = "scaleTargetRef: {kind: Deployment, name: web}, minReplicas: 4, maxReplicas: 9";
    let report =
        plan(&[&deployment("web", ""), &object("autoscaling/v2beta2", "HorizontalPodAutoscaler", "web", range)]);
    assert!(placed(&report) == 4 && has_note(&report, "read as autoscaling/v2"));
    assert!(has_note(&plan(&["{apiVersion: v1, kind: List, items: []}"]), "holds no objects"));
}

#[test]
fn a_deployment_that_its_rollout_scales_down_is_not_counted_too() {
    let spec = "replicas: 5, workloadRef: {kind: Deployment, name: web, scaleDown: onsuccess}";
    let rollout = object("argoproj.io/v1alpha1", "Rollout", "web", spec);
    assert_eq!(placed(&plan(&[&rollout, &deployment("web", "replicas: 5,")])), 5);
}

#[test]
fn a_large_file_may_nest_as_deep_as_a_small_one() {
    let padding = format!("---\nkind: ConfigMap\ndata: {}\n", "x".repeat(1 << 20)).repeat(9);
    let nested = |levels| format!("{padding}---\nkind: ConfigMap\ndata: {}{}", "[".repeat(levels), "]".repeat(levels));
    assert!(run(&["plan"], nested(95)).is_ok());
    assert!(run(&["plan"], nested(200)).unwrap_err().contains("nests deeper than 100 levels"));
}

#[test]
fn the_region_follows_the_zones_that_a_pool_or_a_pod_names() {
    let selecting = object(
        "apps/v1",
        "Deployment",
        "web",
        &template("cpu: 1", "nodeSelector: {topology.kubernetes.io/zone: eu-west-1b}"),
    );
    let by_pool = [pool("topology.kubernetes.io/zone", "eu-west-1b", ""), deployment("web", "")].join("\n---\n");
    for report in [plan(&[&by_pool]), plan(&[&selecting])] {
        assert_eq!(report["nodeClaims"][0]["zone"], "eu-west-1b");
        assert!(has_note(&report, "the region is taken to be eu-west-1"));
    }
}

#[test]
fn a_value_that_matches_nothing_is_named_with_the_nearest() {
    let report = plan(&[&pool("karpenter.sh/capacity-type", "Spot, on-demand", "")]);
    assert!(has_note(&report, r#"the value "Spot", which matches nothing; the nearest is "spot""#));
    let typo = object(
        "apps/v1",
        "Deployment",
        "web",
        &template("cpu: 1", "nodeSelector: {node.kubernetes.io/instance-type: c5.xlarg}"),
    );
    assert!(has_note(&plan(&[&typo]), r#"the nearest is "c5.xlarge""#));
    assert!(!has_note(&plan(&[&pool("karpenter.k8s.aws/instance-family", "c5, m7g", "")]), "matches nothing"));

    let prices = concat!(env!("CARGO_TARGET_TMPDIR"), "/typo.csv");
    let rows =
        "instance_type,zone,capacity_type,usd_per_hour\nc5.large,us-east-1a,spot,1\nc5.xlarg,us-east-1a,spot,2\n";
    std::fs::write(prices, rows).unwrap();
    let report = run(&["plan", "--prices", prices], "").unwrap();
    assert!(has_note(&report, r#""c5.xlarg" (the nearest is c5.xlarge)"#) && has_note(&report, "holds no objects"));
}

#[test]
fn a_pod_that_needs_more_disk_is_told_of_the_classs_volume() {
    let report = plan(&[&object("apps/v1", "Deployment", "web", &template("ephemeral-storage: 500Gi", ""))]);
    let reason = report["unschedulable"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("Raise its volumeSize") && !reason.contains("largest type"), "{reason}");
}

#[test]
fn deep_nesting_is_refused_for_that_cause_alone() {
    for text in [
        format!("a: {}", "[".repeat(5000)),
        "[".repeat(5000),
        String::from_iter((0..200).map(|at| format!("{}a:\n", " ".repeat(at)))),
    ] {
        let error = run(&["plan"], text).unwrap_err();
        assert!(
            error.contains("nests deeper than 100 levels") && !error.contains(['{', '(']) && !error.contains("aliases"),
            "{error}"
        );
    }
}

/// Each is 5 KB, and every tenth has yet to be admitted.
fn heavy_pods(count: usize) -> Vec<Value> {
    let pod = |at: usize| {
        let container = json!({"name": "a", "args": ["x".repeat(5000)], "resources": {"limits": {"cpu": "10m"}, "requests": {"cpu": "10m"}}});
        let metadata = json!({"name": format!("p-{at}"), "uid": (!at.is_multiple_of(10)).then(|| at.to_string())});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}})
    };
    (0..count).map(pod).collect()
}

#[test]
fn a_file_too_large_to_hold_gives_the_same_plan_in_every_form() {
    let pods = heavy_pods(1800);
    let list = json!({"apiVersion": "v1", "items": pods, "kind": "List"});
    let yaml = serde_saphyr::to_string(&list).unwrap();
    let documents = String::from_iter(pods.iter().map(|pod| format!("---\n{pod}\n---\n")));
    let utf16 = Vec::from_iter(format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes));
    let forms = [
        list.to_string().into_bytes(),
        format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into(),
        documents.into(),
        utf16,
    ];
    let reports = forms.map(|form| {
        assert!(form.len() > 8 << 20);
        run(&["plan"], form).unwrap()
    });
    assert!(reports.iter().all(|it| placed(it) == 1800 && it["nodeClaims"] == reports[0]["nodeClaims"]));
}

#[test]
fn a_fault_in_a_large_file_names_its_place_and_one_huge_object_is_refused() {
    let mut pods = heavy_pods(1800);
    pods[1700]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "much".into();
    let text = json!(pods).to_string();
    assert!(
        run(&["plan"], &text).unwrap_err().contains("Pod default/p-1700: spec.containers[0].resources.requests.cpu")
    );
    assert!(run(&["plan"], &text[..text.len() * 94 / 100]).unwrap_err().contains("invalid JSON"));
    let huge = format!("{{\"a\": [{}0]}}", "0,".repeat(5_000_000));
    assert!(run(&["plan"], huge).unwrap_err().contains("one of its objects is larger than 8 MiB"));
}
