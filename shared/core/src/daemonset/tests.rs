use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube_core::{Expression, Selector};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn daemon_set(spec: Value) -> DaemonSet {
    let template = json!({"metadata": {"labels": {"app": "agent"}}, "spec": spec});
    read(json!({"metadata": {"name": "agent", "namespace": "ops"}, "spec": {"selector": {}, "template": template}}))
}

fn requiring(terms: Value) -> Value {
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

fn placement(spec: Value, taints: Value) -> (bool, bool) {
    let metadata = json!({"name": "node-a", "labels": {"team": "web", "cores": "4"}});
    let node = read(json!({"metadata": metadata, "spec": {"taints": taints}}));
    let placement = node_should_run_daemon_pod(&node, &daemon_set(spec));
    (placement.should_run, placement.should_continue_running)
}

#[test]
fn a_toleration_is_appended_kept_or_replaced() {
    let toleration = |operator: &str, seconds: Option<i64>| -> Toleration {
        read(json!({"key": "a", "operator": operator, "tolerationSeconds": seconds}))
    };
    let mut spec = PodSpec::default();
    assert!(add_or_update_toleration_in_pod_spec(&mut spec, &toleration("", None)));
    assert!(!add_or_update_toleration_in_pod_spec(&mut spec, &read(json!({"key": "a"}))));
    assert!(add_or_update_toleration_in_pod_spec(&mut spec, &toleration("Equal", None)));
    assert!(add_or_update_toleration_in_pod_spec(&mut spec, &toleration("", Some(5))));
    assert_eq!(spec.tolerations.unwrap(), [toleration("", Some(5)), toleration("Equal", None)]);
}

#[test]
fn a_timed_toleration_is_replaced_in_place_by_an_endless_one() {
    let endless = json!({"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute"});
    let mut timed = endless.clone();
    timed["tolerationSeconds"] = json!(300);
    let mut spec: PodSpec = read(json!({"tolerations": [timed]}));
    add_or_update_daemon_pod_tolerations(&mut spec);
    let tolerations = spec.tolerations.unwrap();
    assert_eq!((tolerations.len(), &tolerations[0]), (6, &read(endless)));
}

#[test]
fn the_host_network_adds_a_seventh_toleration_once() {
    let mut spec: PodSpec = read(json!({"hostNetwork": true}));
    add_or_update_daemon_pod_tolerations(&mut spec);
    add_or_update_daemon_pod_tolerations(&mut spec);
    assert_eq!(spec.tolerations.unwrap().len(), 7);
}

#[test]
fn a_new_pod_is_the_template_on_a_node() {
    let pod = new_pod(&daemon_set(json!({})), "node-a");
    assert_eq!(pod.metadata, read(json!({"namespace": "ops", "labels": {"app": "agent"}})));
    assert!(!pod::is_owned_by_daemon_set(&pod));
    let spec = pod.spec.unwrap();
    assert_eq!((spec.node_name.unwrap().as_str(), spec.tolerations.unwrap().len()), ("node-a", 6));
}

#[test]
fn taints_keep_a_pod_from_starting_or_also_from_running() {
    for (key, effect, expected) in [
        ("node.kubernetes.io/unschedulable", "NoSchedule", (true, true)),
        ("node.kubernetes.io/not-ready", "NoSchedule", (false, true)),
        ("node.kubernetes.io/not-ready", "NoExecute", (true, true)),
        ("dedicated", "NoExecute", (false, false)),
        ("dedicated", "PreferNoSchedule", (true, true)),
    ] {
        assert_eq!(placement(json!({}), json!([{"key": key, "effect": effect}])), expected, "{key}:{effect}");
    }
}

#[test]
fn the_node_name_and_selector_must_match() {
    for (spec, expected) in [
        (json!({"nodeName": "node-a", "nodeSelector": {"team": "web"}}), true),
        (json!({"nodeName": "node-b"}), false),
        (json!({"nodeSelector": {"team": "batch"}}), false),
    ] {
        assert_eq!(placement(spec, json!([])), (expected, expected));
    }
}

#[test]
fn any_affinity_term_may_match_and_a_malformed_one_does_not() {
    let on = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let label = |key, operator, values: &[&str]| json!({"matchExpressions": [on(key, operator, values)]});
    let named = |name| json!([on("metadata.name", "In", &[name])]);
    for (terms, expected) in [
        (json!([]), false),
        (json!([{}]), false),
        (json!([{}, label("team", "In", &["web"])]), true),
        (json!([label("other", "NotIn", &["web"])]), true),
        (json!([label("other", "NotIn", &[])]), false),
        (json!([label("not a key", "DoesNotExist", &[])]), false),
        (json!([label("team", "Exists", &[])]), true),
        (json!([label("team", "Exists", &["web"])]), false),
        (json!([label("cores", "Gt", &["3"])]), true),
        (json!([label("cores", "Lt", &["4"])]), false),
        (json!([label("cores", "Gte", &["3"])]), false),
        (json!([{"matchFields": named("node-a")}]), true),
        (json!([{"matchFields": named("node-b"), "matchExpressions": [on("team", "Exists", &[])]}]), false),
    ] {
        assert_eq!(placement(requiring(terms.clone()), json!([])), (expected, expected), "{terms}");
    }
}

#[test]
fn a_templates_limit_stands_in_for_its_missing_request() {
    let daemon_set = daemon_set(json!({"containers": [{"name": "a", "resources": {"limits": {"cpu": "500m"}}}]}));
    assert_eq!(pod::requests(&representative_pod(&daemon_set, None)).unwrap().get("cpu").millis(), 500);
}

#[test]
fn a_live_pod_gives_the_size_and_the_template_the_place() {
    let mut live = requiring(json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a"]}]}]));
    live["nodeName"] = json!("a");
    live["containers"] = json!([{"name": "injected", "resources": {"requests": {"cpu": "1"}}}]);
    let live = read(json!({"spec": live}));
    let batch_only = requiring(json!([{"matchExpressions": [{"key": "team", "operator": "In", "values": ["batch"]}]}]));
    for template in [batch_only, json!({})] {
        let pod = representative_pod(&daemon_set(template.clone()), Some(&live));
        assert_eq!(pod::requests(&pod).unwrap().get("cpu").millis(), 1000);
        assert_eq!(required_affinity(pod.spec.as_ref().unwrap()), required_affinity(&read(template)));
        assert!(!pod::is_scheduled(&pod));
    }
}

#[test]
fn quantities_are_equal_by_value() {
    let equal = |a: &str, b: &str| semantic_eq(&Quantity(a.into()), &Quantity(b.into()));
    assert!(equal("1Gi", "1024Mi") && equal("1Ki", "1024") && equal("0.5", "500m") && equal("", "0"));
    assert!(!equal("1G", "1Gi") && !equal("1n", "2n"));
}

#[test]
fn times_are_equal_as_instants() {
    assert!(semantic_eq::<Time>(&read(json!("2026-01-01T12:00:00Z")), &read(json!("2026-01-01T13:00:00+01:00"))));
    assert!(!semantic_eq::<MicroTime>(
        &read(json!("2026-01-01T12:00:00.000001Z")),
        &read(json!("2026-01-01T12:00:00.000002Z"))
    ));
}

#[test]
fn only_spelling_is_ignored_inside_an_object() {
    let equal = |a: Value, b: Value| semantic_eq(&daemon_set(a), &daemon_set(b));
    let limit = |memory| json!({"containers": [{"name": "a", "resources": {"limits": {"memory": memory}}}]});
    assert!(equal(limit("1Gi"), limit("1024Mi")));
    assert!(!equal(limit("1Gi"), limit("1G")));
    assert!(equal(json!({"tolerations": [], "nodeSelector": {}, "resources": {}}), json!({})));
    assert!(!equal(json!({"nodeSelector": {"disk": "1Gi"}}), json!({"nodeSelector": {"disk": "1024Mi"}})));

    let spread = |selector| json!({"topologySpreadConstraints": [{"labelSelector": selector}]});
    assert!(equal(spread(json!({})), spread(json!({"matchLabels": {}}))));
    assert!(!equal(spread(json!({})), spread(Value::Null)), "everything is not nothing");
}

#[test]
fn selectors_are_equal_whatever_their_order() {
    let selector = |keys: [&str; 2]| Selector::from_iter(keys.map(|key| Expression::Exists(key.into())));
    assert!(selectors_eq(&selector(["a", "b"]), &selector(["b", "a"])));
    assert!(!selectors_eq(&selector(["a", "b"]), &selector(["a", "c"])));
}
