use super::*;
use crate::pod::{default_requests_to_limits, requests};

fn asking(name: &str, requests: Value) -> Value {
    json!({"name": name, "resources": {"requests": requests}})
}

fn cpu(name: &str, amount: &str) -> Value {
    asking(name, json!({"cpu": amount}))
}

fn sidecar(amount: &str) -> Value {
    let mut container = cpu("sidecar", amount);
    container["restartPolicy"] = json!("Always");
    container
}

#[track_caller]
fn assert_requests(pod: &Pod, mut expected: Value) {
    expected["pods"] = json!(1);
    assert_eq!(requests(pod).unwrap(), serde_json::from_value(expected).unwrap());
}

#[test]
fn the_request_is_the_greater_of_running_and_starting() {
    for (containers, init, expected) in [
        (json!([cpu("a", "1"), cpu("b", "2")]), json!([cpu("init", "4")]), "4"),
        (json!([cpu("a", "1"), cpu("b", "2")]), json!([cpu("one", "2"), cpu("two", "2")]), "3"),
        (json!([cpu("a", "1")]), json!([sidecar("1"), cpu("init", "3")]), "4"),
        (json!([cpu("a", "1")]), json!([cpu("init", "3"), sidecar("1")]), "3"),
        (json!([cpu("a", "1")]), json!([sidecar("1")]), "2"),
    ] {
        assert_requests(
            &pod(&[("spec.containers", containers), ("spec.initContainers", init)]),
            json!({"cpu": expected}),
        );
    }
}

#[test]
fn each_resource_has_its_own_peak() {
    let pod = pod(&[
        ("spec.containers", json!([asking("a", json!({"cpu": "1", "memory": "4Gi"}))])),
        ("spec.initContainers", json!([asking("init", json!({"cpu": "2", "memory": "1Gi"}))])),
    ]);
    assert_requests(&pod, json!({"cpu": "2", "memory": "4Gi"}));
}

#[test]
fn pod_level_requests_replace_those_they_cover_and_overhead_is_added() {
    let pod = pod(&[
        ("spec.containers", json!([asking("a", json!({"cpu": "1", "memory": "1Gi"}))])),
        ("spec.resources.requests", json!({"cpu": "3", "hugepages-2Mi": "4Mi", "ephemeral-storage": "1Gi"})),
        ("spec.overhead", json!({"cpu": "250m"})),
    ]);
    assert_requests(&pod, json!({"cpu": "3250m", "memory": "1Gi", "hugepages-2Mi": "4Mi"}));
}

#[test]
fn a_resize_counts_the_greater_size_unless_it_is_infeasible() {
    let status = json!([{
        "name": "a", "image": "", "imageID": "", "ready": true, "restartCount": 0,
        "resources": {"requests": {"cpu": "2"}}, "allocatedResources": {"cpu": "2"},
    }]);
    for (wanted, reason, expected) in [("1", "", "2"), ("8", "Deferred", "8"), ("8", "Infeasible", "2")] {
        let pod = pod(&[
            ("spec.containers", json!([cpu("a", wanted)])),
            ("status.containerStatuses", status.clone()),
            ("status.conditions", json!([{"type": "PodResizePending", "status": "True", "reason": reason}])),
        ]);
        assert_requests(&pod, json!({"cpu": expected}));
    }
}

#[test]
fn limits_count_only_once_defaulted_and_an_explicit_zero_is_kept() {
    let resources = json!({"limits": {"cpu": "500m", "memory": "1Gi"}, "requests": {"memory": "0"}});
    let mut pod = pod(&[
        ("spec.containers", json!([{"name": "a", "resources": resources}])),
        ("spec.initContainers", json!([{"name": "init", "resources": {"limits": {"nvidia.com/gpu": "1"}}}])),
    ]);
    assert_requests(&pod, json!({"memory": "0"}));
    default_requests_to_limits(pod.spec.as_mut().unwrap());
    assert_requests(&pod, json!({"cpu": "500m", "memory": "0", "nvidia.com/gpu": "1"}));
}

#[test]
fn a_pod_level_limit_is_the_request_only_where_no_container_asks() {
    let mut pod = pod(&[
        ("spec.containers", json!([cpu("a", "1")])),
        ("spec.resources.limits", json!({"cpu": "4", "memory": "2Gi"})),
    ]);
    default_requests_to_limits(pod.spec.as_mut().unwrap());
    assert_requests(&pod, json!({"cpu": "1", "memory": "2Gi"}));
}

#[test]
fn a_bad_quantity_is_named() {
    let error = requests(&pod(&[("spec.containers", json!([cpu("a", "lots")]))])).unwrap_err().to_string();
    assert!(error.contains("cpu") && error.contains("lots"), "{error}");
}

#[test]
fn a_resize_of_the_whole_pod_counts_the_greater_size_too() {
    for (wanted, reason, expected) in [("1", "", "3"), ("8", "Deferred", "8"), ("8", "Infeasible", "3")] {
        let pod = pod(&[
            ("spec.containers", json!([cpu("a", "100m")])),
            ("spec.resources.requests", json!({"cpu": wanted})),
            ("status.resources.requests", json!({"cpu": "2"})),
            ("status.allocatedResources", json!({"cpu": "3"})),
            ("status.conditions", json!([{"type": "PodResizePending", "status": "True", "reason": reason}])),
        ]);
        assert_requests(&pod, json!({"cpu": expected}));
    }
}
