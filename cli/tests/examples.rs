//! `joiner plan` on the folders of `examples`.

use std::process::{Command, Output};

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

#[test]
fn schedules_follow_berlins_clock() {
    let nodes_and_pods = |time: &str| {
        let nodes =
            each(&plan("schedules", &["--feature-gates", "CapacityBuffer", "--at", time])["nodeClaims"], "pods");
        (nodes.len().min(3), nodes.iter().map(|pods| pods.as_array().unwrap().len()).sum::<usize>())
    };
    let times = ["2027-01-04T06:00Z", "2027-07-05T06:00Z", "2027-07-05T12:00Z", "2027-07-04T06:00Z"];
    assert_eq!(times.map(nodes_and_pods), [(1, 3), (3, 32), (3, 3), (1, 3)]);
}
