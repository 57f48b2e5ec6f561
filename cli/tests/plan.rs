use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const SHOP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shop.yaml");
const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, template: {spec:
  {containers: [{name: main, resources: {requests: {cpu: 1500m}}}]}}}}";

fn plan(arguments: &[&str], input: &[u8]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    command.arg("plan").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait_with_output().unwrap()
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn report(arguments: &[&str], input: &[u8]) -> Value {
    serde_json::from_str(&printed(plan(&[arguments, &["-o", "json"]].concat(), input))).unwrap()
}

fn written(name: &str, content: &str) -> String {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("plan").join(name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, content).unwrap();
    path.display().to_string()
}

fn one_price(name: &str) -> String {
    written(name, "instance_type,zone,capacity_type,usd_per_hour\nc6a.large,us-east-1a,on-demand,0.0765\n")
}

#[test]
fn the_shop_example_is_placed_whole() {
    let report = report(&["-f", SHOP], b"");
    assert_eq!(report["bindingOrder"].as_array().unwrap().len(), 24);
    assert_eq!((&report["unschedulable"], &report["pricesAreEstimates"]), (&json!([]), &json!(true)));
}

#[test]
fn json_describes_each_node_of_the_stated_default_pool() {
    let report = report(&["-f", "-", "--prices", &one_price("json.csv")], WEB.as_bytes());
    let claim = &report["nodeClaims"][0];
    assert_eq!(report["pricePerHour"], 0.153);
    assert_eq!(claim["pods"], json!(["default/web-0"]));
    assert_eq!(claim["requested"]["cpu"], "1500m");
    assert_eq!(claim["labels"]["topology.kubernetes.io/zone"], "us-east-1a");
    assert_eq!(claim["labels"]["karpenter.sh/nodepool"], "default");
    assert!(report["notes"][0].as_str().unwrap().starts_with("no NodePool"));
}

#[test]
fn the_table_folds_equal_nodes_and_lists_what_fits_nowhere() {
    let huge = written("huge.yaml", &WEB.replace("web", "huge").replace("1500m", "64"));
    let utf16: Vec<u8> = format!("\u{feff}{WEB}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let table = printed(plan(&["-f", "-", &huge, "--prices", &one_price("table.csv")], &utf16));
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["default", "c6a.large", "us-east-1a", "on-demand", "2", "1/29", "78%", "0%", "0.1530"]);
    assert!(table.contains("$0.1530 an hour, $111.69 a month") && table.contains("default/huge-0 and 1 more: "));
}

#[test]
fn a_folder_is_read_to_its_depth_only_when_asked() {
    let folder = written("tree/web.yml", WEB).replace("web.yml", "");
    written("tree/README.md", "not: [yaml");
    written("tree/more/bad.yaml", &WEB.replace("1500m", "lots"));
    assert_eq!(report(&["-f", &folder], b"")["bindingOrder"].as_array().unwrap().len(), 2);
    let deep = plan(&["-R", "-f", &folder], b"");
    assert_eq!(deep.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&deep.stderr).contains("bad.yaml: Deployment default/web: spec.template"));
}

/// A dump of one c6a.xlarge of the default pool, with a small pod.
fn dump() -> String {
    let labels = json!({
        "karpenter.sh/nodepool": "default", "karpenter.sh/capacity-type": "on-demand", "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "c6a.xlarge", "topology.kubernetes.io/zone": "us-east-1a",
        "karpenter.k8s.aws/instance-category": "c", "karpenter.k8s.aws/instance-generation": "6",
    });
    let room = json!({"cpu": "4", "memory": "7Gi", "pods": "58"});
    let status = json!({"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]});
    let node =
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": labels}, "status": status});
    let spec = json!({"nodeName": "a", "containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]});
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "1", "controller": true});
    let metadata = json!({"name": "web", "ownerReferences": [owner]});
    format!("{node}\n---\n{}", json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}))
}

#[test]
fn a_dump_shows_its_moves_beside_a_fresh_plan() {
    let rows = "c6a.large,us-east-1a,on-demand,0.0765\nc6a.xlarge,us-east-1a,on-demand,0.153\n";
    let prices = written("two.csv", &format!("instance_type,zone,capacity_type,usd_per_hour\n{rows}"));
    let report = report(&["-f", "-", "--prices", &prices], dump().as_bytes());
    let first = &report["moves"][0];
    assert_eq!((&first["nodes"], &first["savingPerHour"]), (&json!(["a"]), &json!(0.0765)));
    assert_eq!(first["replacements"][0]["instanceType"], "c6a.large");
    assert_eq!([&report["today"]["pricePerHour"], &report["freshPlan"]["pricePerHour"]], [0.153, 0.0765]);
    let table = printed(plan(&["-f", "-", "--prices", &prices], dump().as_bytes()));
    // Half of the instance's price, and none of the volume's.
    assert!(table.contains("saves 49%") && !table.contains("estimated"), "{table}");
    assert!(printed(plan(&["-f", "-"], dump().as_bytes())).contains("Savings are from estimated prices"));
}

#[test]
fn explain_says_why_a_node_stays_or_how_it_goes() {
    let explain = |file: &str, name: &str| {
        Command::new(env!("CARGO_BIN_EXE_joiner")).args(["explain", name, "-f", file]).output().unwrap()
    };
    let protected = r#""name":"web","annotations":{"karpenter.sh/do-not-disrupt":"true"}"#;
    let (free, kept) =
        (written("free.yaml", &dump()), written("kept.yaml", &dump().replace(r#""name":"web""#, protected)));
    assert!(
        printed(explain(&free, "a")).starts_with("a goes. The next move (Underutilized) removes a and evicts 1 pod")
    );
    assert!(
        printed(explain(&kept, "node/a"))
            .contains("a stays. Pod has \"karpenter.sh/do-not-disrupt\" annotation: default/web")
    );
    let bare = printed(explain(&written("bare.yaml", &dump().replace("ownerReferences", "none")), "a"));
    assert!(bare.starts_with("a stays") && bare.contains("no owner"), "{bare}");
    assert!(String::from_utf8_lossy(&explain(&free, "node/b").stderr).contains("found no node or NodeClaim b"));
}

#[test]
fn reservations_whose_free_slots_are_unknown_get_a_note() {
    let reservation = "{id: cr-a, availabilityZone: us-east-1a, instanceType: c6a.large}";
    let class = format!(
        "{{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {{name: default}}, \
         status: {{capacityReservations: [{reservation}]}}}}"
    );
    let notes = report(&["-f", "-"], format!("[{WEB}, {class}]").as_bytes())["notes"].to_string();
    assert!(notes.contains("free slots") && notes.contains("cr-a"), "{notes}");
}
