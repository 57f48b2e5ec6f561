//! `explain`, `catalog` for a pool, `completions`, and finding a cluster.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};

fn scratch(name: &str, content: impl ToString) -> String {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, content.to_string()).unwrap();
    path.display().to_string()
}

fn joiner(arguments: &[&str], kubeconfig: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    command.args(arguments).env_clear().env("KUBECONFIG", kubeconfig).output().unwrap()
}

fn offline(arguments: &[&str]) -> Output {
    joiner(arguments, "/no/such/kubeconfig")
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn parsed(output: Output) -> Value {
    serde_json::from_str(&printed(output)).unwrap()
}

#[track_caller]
fn assert_fails(output: Output, saying: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && output.stdout.is_empty() && stderr.contains(saying), "{stderr}");
}

fn pool(name: &str, types: &[&str]) -> Value {
    let requirements = json!([
        {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": types},
        {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    ]);
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"template": {"spec": {"nodeClassRef": class, "requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}

fn pod(namespace: &str, name: &str, memory: &str, mut spec: Value) -> Value {
    spec["containers"] = json!([{"name": "app", "image": "app", "resources": {"requests": {"memory": memory}}}]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

fn manifests(file: &str) -> String {
    let mut preempting = pod("default", "preempting", "1Gi", json!({}));
    preempting["status"] = json!({"phase": "Pending", "nominatedNodeName": "n1"});
    let items = json!([
        pool("small", &["c5.large"]),
        pool("large", &["m5.4xlarge", "m5.2xlarge", "m5.large"]),
        {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}},
        pod("default", "huge", "400Gi", json!({})),
        pod("shop", "web", "6Gi", json!({})),
        pod("a", "twin", "1Gi", json!({})),
        pod("b", "twin", "1Gi", json!({})),
        pod("default", "bound", "1Gi", json!({"nodeName": "n1"})),
        pod("default", "gated", "1Gi", json!({"schedulingGates": [{"name": "quota"}]})),
        preempting,
    ]);
    scratch(file, json!({"apiVersion": "v1", "kind": "List", "items": items}))
}

#[test]
fn explain_gives_each_pools_offer_or_nearest_miss() {
    let file = manifests("misses.json");
    let web = parsed(offline(&["explain", "web", "-f", &file, "-o", "json"]));
    assert_eq!((&web["state"], &web["newNode"]["nodePool"]), (&json!("newNode"), &json!("large")));
    assert_eq!(web["nodePools"][0]["instanceType"], "m5.large");
    assert!(web["nodePools"][1]["reason"].as_str().unwrap().contains("6 GiB"), "{web}");
    let huge = printed(offline(&["explain", "-f", &file, "huge"]));
    assert!(huge.starts_with("default/huge gets no node"), "{huge}");
    assert_eq!(huge.lines().filter(|line| line.contains("400 GiB")).count(), 2, "{huge}");
}

#[test]
fn explain_says_why_a_pod_is_not_planned_for() {
    let file = manifests("states.json");
    for state in ["bound", "gated", "preempting"] {
        assert_eq!(parsed(offline(&["explain", state, "-f", &file, "-o", "json"]))["state"], state);
    }
}

#[test]
fn a_pod_is_named_as_with_kubectl_and_doubt_is_an_error() {
    let file = manifests("names.json");
    let explain = |name: &[&str]| offline(&[&["explain", "-f", &file, "-o", "json"], name].concat());
    for name in [&["b/twin"][..], &["twin", "-n", "b"], &["pod/twin", "-n", "b"]] {
        assert_eq!(parsed(explain(name))["pod"], "b/twin");
    }
    assert_fails(explain(&["twin"]), "a/twin, b/twin");
    assert_fails(explain(&["web", "-n", "a"]), "did you mean shop/web?");
}

#[test]
fn catalog_lists_what_a_pool_allows_cheapest_first() {
    let file = manifests("pools.json");
    let listed = parsed(offline(&["catalog", "-f", &file, "--nodepool", "large", "-o", "json"]));
    let names: Vec<_> = listed.as_array().unwrap().iter().map(|entry| &entry["name"]).collect();
    assert_eq!(names, ["m5.large", "m5.2xlarge", "m5.4xlarge"]);
    assert!(!listed.to_string().contains("spot"));
    assert_fails(offline(&["catalog", "-f", &file]), "choose a NodePool");
    assert_fails(offline(&["catalog", "-f", &file, "--nodepool", "typo"]), "no NodePool typo");
}

#[test]
fn completions_know_the_flags_and_piped_help_has_no_colour() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(printed(offline(&["completions", shell])).contains("kubeconfig"));
    }
    for command in ["plan", "explain", "status", "catalog", "completions"] {
        let help = printed(offline(&[command, "--help"]));
        assert!(help.contains("Examples:") && !help.contains('\x1b'));
    }
}

/// A kubeconfig for a local API server that refuses everything with this code.
fn refusing(code: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            let body = json!({"kind": "Status", "status": "Failure", "code": code, "message": "no"});
            let _ = write!(stream, "HTTP/1.1 {code} No\r\nconnection: close\r\n\r\n{body}");
        }
    });
    let kubeconfig = json!({
        "current-context": "local",
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "me"}}],
        "clusters": [{"name": "local", "cluster": {"server": server}}],
        "users": [{"name": "me", "user": {}}],
    });
    scratch(&format!("kubeconfig-{code}"), kubeconfig)
}

#[test]
fn a_cluster_that_cannot_be_read_gets_the_cause_and_a_remedy() {
    assert_fails(offline(&["status"]), "no kubeconfig at [\"/no/such/kubeconfig\"]");
    for (code, remedy) in [(401, "sign in again"), (403, "joiner:viewer"), (404, "deploy/crds")] {
        let file = refusing(code);
        assert_fails(joiner(&["status"], &format!("/no/such/kubeconfig:{file}")), remedy);
        // A plan needs none of the CRDs.
        assert_fails(offline(&["plan", "--kubeconfig", &file]), if code == 404 { "daemonsets" } else { remedy });
        assert_fails(joiner(&["status", "--context", "typo"], &file), "no context \"typo\"; it has local");
    }
}
