//! `joiner plan` on the folders of `examples`.

use std::process::{Command, Output};

use joiner_core::quantity::Quantity;
use serde_json::{Value, json};

fn run(folder: &str, arguments: &[&str]) -> Output {
    let folder = format!("{}/../examples/{folder}", env!("CARGO_MANIFEST_DIR"));
    Command::new(env!("CARGO_BIN_EXE_joiner")).args(["plan", "-f", &folder]).args(arguments).output().unwrap()
}

fn plan(folder: &str, arguments: &[&str]) -> Value {
    let output = run(folder, &[arguments, &["-o", "json"]].concat());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|it| it[field].clone()).collect()
}

fn written(name: &str, content: &[u8]) -> String {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&path, content).unwrap();
    path.display().to_string()
}

#[test]
fn commitments_are_used_and_lower_what_the_plan_adds_to_the_bill() {
    let report = plan("commitments", &[]);
    assert_eq!(each(&report["commitments"], "share"), [1.0, 0.45, 0.3]);
    assert_eq!(each(&report["commitments"], "used")[..2], [1.0, 0.45]);
    let [total, covered, added] =
        ["totalPricePerHour", "coveredPerHour", "addedPerHour"].map(|it| report[it].as_f64().unwrap());
    assert!(covered > 1.0 && (total - covered - added).abs() < 1e-3);
    assert!(each(&report["nodeClaims"], "capacityType").contains(&json!("spot")));
}

#[test]
fn a_file_of_commitments_replaces_the_config_map_and_its_mistakes_are_named() {
    let file =
        written("one.yaml", b"\xEF\xBB\xBFreservedInstances:\r\n- {id: one, instanceType: M6A.large, count: 1}\r\n");
    assert_eq!(each(&plan("commitments", &["--commitments", &file])["commitments"], "id"), ["one"]);
    let output = run("commitments", &["--commitments", &written("bad.yaml", b"share: half")]);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && error.contains("bad.yaml: \"half\" is not a percentage"), "{error}");
}

#[test]
fn under_the_clusters_limits_only_the_reports_wait() {
    let report = plan("cluster-limits", &[]);
    let waiting = each(&report["unschedulable"], "pod");
    assert!(!waiting.is_empty() && waiting.iter().all(|pod| pod.as_str().unwrap().contains("reports")));
    assert!(report["clusterLimits"].as_array().unwrap().iter().all(|it| it["used"].as_f64() <= it["limit"].as_f64()));
}

#[test]
fn each_node_has_the_volume_of_its_pod() {
    let mut sizes = each(&plan("disk-sizes", &[])["nodeClaims"], "volumeGib");
    sizes.sort_by_key(Value::as_u64);
    assert_eq!(sizes, [20, 80, 350]);
}

#[test]
fn warm_nodes_cost_their_volumes() {
    let warm = &plan("warm-nodes", &["--feature-gates", "WarmNodes"])["warmNodes"][0];
    assert!(warm["wanted"] == 2 && (warm["pricePerHour"].as_f64().unwrap() * 730.0 - 3.2).abs() < 0.01);
}

/// How many nodes there are, and whether they have the memory for the 32 pods of the morning's rush.
fn nodes_and_rush(report: &Value) -> (usize, bool) {
    let nodes = each(&report["nodeClaims"], "allocatable");
    let pods = nodes.iter().map(|it| it["memory"].as_str().unwrap().parse::<Quantity>().unwrap().units() >> 30);
    (nodes.len(), pods.sum::<i64>() >= 32)
}

#[test]
fn schedules_follow_berlins_clock() {
    let at = |time: &str| nodes_and_rush(&plan("schedules", &["--feature-gates", "CapacityBuffer", "--at", time]));
    let times = ["2027-01-04T06:00Z", "2027-07-05T06:00Z", "2027-07-05T12:00Z", "2027-07-04T06:00Z"];
    assert_eq!(times.map(at), [(1, false), (3, true), (3, false), (1, false)]);
}

fn plan_with(folder: &str, name: &str, manifest: &str, arguments: &[&str]) -> Value {
    plan(folder, &[&[written(name, manifest.as_bytes()).as_str()], arguments].concat())
}

#[test]
fn a_scheduled_buffer_with_only_limits_is_empty_between_its_entries() {
    let buffer =
        include_str!("../../examples/schedules/buffer.yaml").replace("  replicas: 1\n", "  limits: {cpu: 100}\n");
    let at = |time: &str| {
        nodes_and_rush(&plan_with(
            "schedules",
            "limits.yaml",
            &buffer,
            &["--feature-gates", "CapacityBuffer", "--at", time],
        ))
    };
    assert_eq!(["2027-01-04T07:00Z", "2027-01-04T02:00Z"].map(at), [(3, true), (1, false)]);
}

#[test]
fn a_minimum_counts_the_nodes_for_pods_and_uses_commitments() {
    let file =
        written("m6a.yaml", b"savingsPlans: [{id: a, type: EC2Instance, family: m6a, commitment: 3, discount: 30%}]");
    let large = include_str!("../../examples/schedules/workloads.yaml").replace("500m", "14");
    let report = plan_with("schedules", "large.yaml", &large, &["--commitments", &file, "--at", "2027-01-04T09:00Z"]);
    assert_eq!(each(&report["nodeClaims"], "capacityType"), ["on-demand"; 3]);
    assert!(report["addedPerHour"].as_f64().unwrap() < 0.01);
}

#[test]
fn a_commitment_saves_the_price_that_an_overlay_states() {
    let overlay = "{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {name: discount}, \
                   spec: {requirements: [], priceAdjustment: -30%}}";
    let report = plan_with("commitments", "overlay.yaml", overlay, &["--feature-gates", "NodeOverlay"]);
    let claims = report["nodeClaims"].as_array().unwrap().iter().filter(|it| it["capacityType"] == "on-demand");
    let (price, covered) =
        (claims.map(|it| it["pricePerHour"].as_f64().unwrap()).sum::<f64>(), &report["coveredPerHour"]);
    assert!((0.8 * price..price + 1e-4).contains(&covered.as_f64().unwrap()), "{covered} of {price}");
}
