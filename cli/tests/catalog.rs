use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const HEADER: &str = "instance_type,zone,capacity_type,usd_per_hour\n";

fn joiner() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    command.arg("catalog");
    command
}

fn with_prices(file_name: &str, content: impl AsRef<[u8]>) -> Output {
    let path = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(file_name);
    std::fs::write(&path, content).unwrap();
    joiner().args(["-o", "json", "--prices"]).arg(path).output().unwrap()
}

fn entries(output: &Output) -> Vec<Value> {
    assert!(output.status.success(), "{}", stderr(output));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into()
}

#[test]
fn json_lists_each_type_with_its_labels_and_allocatable() {
    let entries = entries(&joiner().args(["-o", "json"]).output().unwrap());
    let m5 = entries.iter().find(|entry| entry["name"] == "m5.large").unwrap();
    assert_eq!(m5["labels"]["karpenter.k8s.aws/instance-cpu"], "2");
    assert_eq!(
        m5["allocatable"],
        json!({"cpu": "1930m", "memory": "6903Mi", "ephemeral-storage": "18253610976", "pods": "29", "vpc.amazonaws.com/pod-eni": "9"})
    );
    assert_eq!(m5["pricesAreEstimates"], true);
}

#[test]
fn the_table_calls_built_in_prices_estimates() {
    let table = String::from_utf8(joiner().output().unwrap().stdout).unwrap();
    assert!(table.lines().next().unwrap().contains("EST. ON-DEMAND"));
    assert!(table.contains("They are estimates"));
    let row = table.lines().find(|line| line.starts_with("m5.large ")).unwrap();
    assert_eq!(row.split_whitespace().take(5).collect::<Vec<_>>(), ["m5.large", "amd64", "1.93", "6.74Gi", "29"]);
}

#[test]
fn a_price_file_decides_what_is_listed_and_unknown_types_get_a_warning() {
    let output =
        with_prices("listed.csv", format!("{HEADER}c6a.large,us-east-1b,spot,0.03\nq1.huge,us-east-1a,spot,1\n"));
    let [entry] = &entries(&output)[..] else { panic!("not exactly one type") };
    assert_eq!(entry["offerings"], json!([{"zone": "us-east-1b", "capacityType": "spot", "pricePerHour": 0.03}]));
    assert_eq!(entry["pricesAreEstimates"], false);
    assert!(stderr(&output).contains("q1.huge"));
}

#[test]
fn a_bad_price_file_fails_with_its_name_and_the_cause() {
    for (name, content, cause) in [
        ("word.csv", format!("{HEADER}c6a.large,us-east-1a,spot,cheap\n").into_bytes(), "line 2, column usd_per_hour"),
        ("wide.csv", vec![b'i', 0, b'n', 0], "not UTF-8"),
    ] {
        let output = with_prices(name, content);
        assert_eq!(output.status.code(), Some(1));
        assert!(output.stdout.is_empty());
        assert!(stderr(&output).contains(name) && stderr(&output).contains(cause), "{}", stderr(&output));
    }
}

#[test]
fn a_reader_that_leaves_early_is_no_error() {
    let mut child = joiner().args(["-o", "json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert_eq!(stderr(&output), "");
}
