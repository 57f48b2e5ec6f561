use std::io::Write;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

const WEB: &str = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 40, template: {spec:
  {containers: [{name: main, resources: {requests: {cpu: 1500m, example.com/fuse: 1}}}]}}}}";

fn joiner(arguments: &str, input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_joiner"));
    command.args(arguments.split(' ')).args(["-o", "json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn report(arguments: &str, input: &str) -> Value {
    let output = joiner(arguments, input);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn with_overlays(overlays: &[(&str, &str)]) -> String {
    let overlay = |(name, spec): &(&str, &str)| {
        format!(
            "\n---\n{{apiVersion: karpenter.sh/v1alpha1, kind: NodeOverlay, metadata: {{name: {name}}}, spec: {{{spec}}}}}"
        )
    };
    WEB.to_owned() + &overlays.iter().map(overlay).collect::<String>()
}

fn named<'a>(types: &'a Value, name: &str) -> &'a Value {
    types.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()
}

#[test]
fn overlays_in_files_count_only_with_their_gate_on() {
    let free = "priceAdjustment: '-100%', requirements: [{key: karpenter.k8s.aws/instance-family, operator: In, values: [r5]}]";
    let input = with_overlays(&[("fuse", "capacity: {example.com/fuse: 2}"), ("free", free), ("bad", "price: cheap")]);

    let off = report("plan -f -", &input);
    assert_eq!(off["unschedulable"].as_array().unwrap().len(), 40);
    assert!(off["notes"].to_string().contains("--feature-gates NodeOverlay"));

    let on = report("plan -f - --feature-gates NodeOverlay=true,NodeRepair=false,CapacityBuffer=false", &input);
    assert_eq!(on["unschedulable"], json!([]));
    assert!(
        on["nodeClaims"].as_array().unwrap().iter().all(|it| it["instanceType"].as_str().unwrap().starts_with("r5."))
    );
    assert!(on["notes"].to_string().contains("NodeOverlay bad is ignored: spec.price"));

    let types = report("catalog -f - --feature-gates NodeOverlay", &input);
    assert_eq!(named(&types, "m5.large")["allocatable"]["example.com/fuse"], "2");
    assert_eq!(report("explain web-0 -f - --feature-gates NodeOverlay", &input)["state"], "newNode");
}

#[test]
fn the_catalog_is_sized_by_the_flags() {
    let types = report("catalog --reserved-enis 1 --vm-memory-overhead-percent 0.25", "");
    let capacity = &named(&types, "m5.large")["capacity"];
    assert_eq!((&capacity["pods"], &capacity["memory"]), (&json!("20"), &json!("6Gi")));
}

#[test]
fn a_bad_setting_is_a_wrong_flag_that_says_what_is_wanted() {
    for (flag, wanted) in [
        ("--vm-memory-overhead-percent 7.5", "0.075"),
        ("--reserved-enis many", "a whole number"),
        ("--feature-gates Later", "supports"),
        ("--scheduler-config profiles:", "profiles is unknown"),
        ("--feature-gates NodeRepair=maybe", "true or false"),
    ] {
        let output = joiner(&format!("catalog {flag}"), "");
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains(wanted), "{flag}");
    }
}
