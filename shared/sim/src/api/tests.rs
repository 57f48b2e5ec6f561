//! Where a lenient stand-in would let a fault of Joiner's pass.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::Kind;
use crate::manifests::{bare_pod, deployment, pod_budget, pool};
use crate::{Sim, seconds};

const PODS: &str = "/api/v1/namespaces/default/pods";
const POOL: &str = "/apis/karpenter.sh/v1/nodepools/main";

/// The status code, and the lines of the answer that are ready.
fn call_with_lag(sim: &Sim, method: &str, uri: &str, body: Value, lag: Duration) -> (u16, Vec<Value>) {
    let content_type = if body.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
    let request = http::Request::builder().method(method).uri(uri).header("content-type", content_type);
    let (head, body) = request.body(body.to_string()).unwrap().into_parts();
    sim.with(|world| match world.api.answer(&head, body.as_bytes(), lag) {
        Ok(mut lines) => {
            let ready = std::iter::from_fn(|| lines.next().now_or_never()?);
            (200, ready.map(|line| serde_json::from_str(&line).unwrap()).collect())
        }
        Err(refusal) => (refusal.code, Vec::new()),
    })
}

fn call(sim: &Sim, method: &str, uri: &str, body: Value) -> u16 {
    call_with_lag(sim, method, uri, body, Duration::ZERO).0
}

fn get(sim: &Sim, uri: &str) -> Vec<Value> {
    call_with_lag(sim, "GET", uri, Value::Null, Duration::ZERO).1
}

fn names(list: &Value) -> Vec<&str> {
    super::items(&list["items"]).iter().map(|item| super::text(&item["metadata"]["name"])).collect()
}

#[test]
fn a_patch_keeps_to_its_preconditions_its_part_and_the_schema() {
    let sim = Sim::new();
    sim.apply(pool("main"));
    let patch = |uri: &str, body| call(&sim, "PATCH", uri, body);
    assert_eq!(patch(POOL, json!({"metadata": {"resourceVersion": "1"}, "spec": {"weight": 1}})), 409);
    assert_eq!(patch(POOL, json!({"metadata": {"uid": "another"}, "spec": {"weight": 1}})), 422);
    assert_eq!(patch(POOL, json!({"spec": {"disruption": {"consolidationPolicy": "Always"}}})), 422);
    assert_eq!(patch(POOL, json!([{"op": "test", "path": "/spec/weight", "value": 1}])), 422);
    assert_eq!(patch(POOL, json!({"spec": {"weight": 2, "unknown": 1}, "status": {"nodes": 2}})), 200);
    assert_eq!(patch(&format!("{POOL}/status"), json!({"spec": {"weight": 3}, "status": {"nodes": 3}})), 200);

    let stored = sim.get(Kind::NodePool, "main").unwrap();
    let fields =
        ["/spec/weight", "/spec/unknown", "/status/nodes", "/metadata/generation", "/spec/template/spec/expireAfter"];
    assert_eq!(json!(fields.map(|it| stored.pointer(it))), json!([2, null, 3, 2, "720h"]));
    assert_eq!(patch(POOL, json!({"spec": {"weight": 2}})), 200);
    assert_eq!(sim.get(Kind::NodePool, "main").unwrap().version(), stored.version());
}

#[test]
fn a_finalizer_keeps_an_object_until_it_is_removed() {
    let sim = Sim::new();
    sim.apply(pool("main").with(json!({"metadata": {"finalizers": ["a"]}})));
    assert_eq!(call(&sim, "DELETE", POOL, json!({"preconditions": {"resourceVersion": "1"}})), 409);
    assert_eq!(call(&sim, "DELETE", POOL, json!({})), 200);
    assert!(sim.get(Kind::NodePool, "main").unwrap().is_deleting());
    assert_eq!(call(&sim, "PATCH", POOL, json!({"metadata": {"finalizers": ["a", "b"]}})), 422);
    assert_eq!(call(&sim, "PATCH", POOL, json!({"metadata": {"finalizers": null}})), 200);
    assert_eq!(call(&sim, "GET", POOL, Value::Null), 404);
}

#[test]
fn pages_share_one_version_and_only_a_cached_list_is_stale() {
    let sim = Sim::new();
    ["a", "b", "c"].into_iter().for_each(|name| sim.apply(bare_pod(name)));
    sim.run_for(seconds(5));
    let first = get(&sim, &format!("{PODS}?limit=1")).remove(0);
    assert_eq!((names(&first), &first["metadata"]["remainingItemCount"]), (vec!["a"], &json!(2)));
    sim.delete(Kind::Pod, "b");
    let next = format!("{PODS}?continue={}", super::text(&first["metadata"]["continue"]));
    assert_eq!(names(&get(&sim, &next)[0]), ["b", "c"]);

    let lagging =
        |query: &str| call_with_lag(&sim, "GET", &format!("{PODS}?{query}"), Value::Null, seconds(1)).1.remove(0);
    assert_eq!(names(&lagging("resourceVersion=0")), ["a", "b", "c"]);
    let fresh = lagging("labelSelector=app+in+(a,b)");
    assert_eq!(names(&fresh), ["a"]);
    assert_eq!(
        names(&lagging(&format!("resourceVersion={}", super::text(&fresh["metadata"]["resourceVersion"])))),
        ["a", "c"]
    );
    sim.with(|world| world.api.forget_history());
    assert_eq!(call(&sim, "GET", &next, Value::Null), 410);
}

#[test]
fn a_watch_replays_what_enters_and_leaves_its_selection_until_that_is_forgotten() {
    let sim = Sim::new();
    let from = sim.with(|world| world.api.version);
    let watch = format!("{PODS}?watch=true&fieldSelector=spec.nodeName%3D&resourceVersion={from}");
    sim.apply(bare_pod("a"));
    sim.annotate(Kind::Pod, "a", "note", Some("1"));
    sim.patch(Kind::Pod, "a", json!({"spec": {"nodeName": "elsewhere"}}));
    let types = || Vec::from_iter(get(&sim, &watch).iter().map(|event| event["type"].clone()));
    assert_eq!(types(), ["ADDED", "MODIFIED", "DELETED"]);
    sim.with(|world| world.api.forget_history());
    assert_eq!(types(), ["ERROR"]);
}

#[test]
fn an_eviction_uses_up_its_budget_at_once_and_gives_the_pod_its_grace() {
    let sim = Sim::new();
    sim.apply(pool("main"));
    sim.apply(deployment("web").replicas(3));
    sim.apply(pod_budget("web", "maxUnavailable", 1));
    sim.settle();
    sim.run_for(seconds(1));
    let evict = |pod: &super::Object| call(&sim, "POST", &format!("{PODS}/{}/eviction", pod.name()), json!({}));
    assert_eq!(Vec::from_iter(sim.pods("web").iter().map(evict)), [200, 429, 429]);
    assert_eq!(sim.pods("web")[0]["metadata"]["deletionGracePeriodSeconds"], 30);
}
