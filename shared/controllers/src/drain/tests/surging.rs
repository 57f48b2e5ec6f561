use joiner_core::keys;
use serde_json::json;

use super::*;

fn ready_replica() -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "app", "controller": true});
    json!({
        "metadata": {"labels": {"app": "web", "pod-template-hash": "abc"}, "ownerReferences": [owner]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// The only pod of a Deployment with this spec.
fn only_pod(mut spec: Value) -> Scene {
    let mut scene = Scene::new().annotate(keys::SURGE_SINGLE_REPLICAS, "true".into()).pod("a", [ready_replica()]);
    (spec["selector"], spec["template"]) = (json!({}), json!({}));
    scene.surges.insert(Surges::default()).add_owners(
        &from(json!({"metadata": {"uid": "app"}})),
        &from(json!({"metadata": {"name": "web", "uid": "web"}, "spec": spec})),
    );
    scene
}

fn handed_over() -> Scene {
    let mut scene = only_pod(json!({}));
    let decision = scene.pass(0);
    let after = decision.effects.iter().find_map(|effect| match &effect.write {
        Write::Update { after: Object::Pod(after), .. } => Some((**after).clone()),
        _ => None,
    });
    assert!(removals(&decision).is_empty());
    scene.pods.as_mut().unwrap().readable = vec![after.unwrap()];
    scene
}

#[test]
fn the_only_pod_serves_until_its_successor_is_ready() {
    let mut scene = handed_over();
    let pod = &scene.pods.as_ref().unwrap().readable[0];
    assert_eq!(json!(pod.metadata.labels), json!({"app": "web"}));
    assert_eq!(Surges::read_for(pod), Some(SurgeRead::Siblings { selector: "pod-template-hash=abc".into() }));
    assert!(scene.removes(60).is_empty());
    scene.surges.as_mut().unwrap().add_sibling(&from(ready_replica()));
    assert_eq!(scene.removes(61), ["evict a"]);
}

#[test]
fn the_pod_has_an_owner_once_its_replica_set_has_let_go() {
    let scene = handed_over();
    let mut owners = scene.pods.unwrap().readable[0].metadata.owner_references.clone().unwrap();
    owners.retain(|owner| owner.kind != "ReplicaSet");
    assert_eq!(json!(owners), json!([{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "web"}]));
}

#[test]
fn neither_a_successor_that_never_comes_nor_a_label_that_remains_blocks_the_drain_for_ever() {
    assert_eq!([299, 300].map(|now| handed_over().removes(now).len()), [0, 1]);
    assert_eq!([599, 600].map(|now| only_pod(json!({})).removes(now).len()), [0, 1]);
}

#[test]
fn a_deployment_with_more_pods_or_against_overlap_is_evicted_as_usual() {
    for spec in [
        json!({"replicas": 2}),
        json!({"strategy": {"type": "Recreate"}}),
        json!({"strategy": {"rollingUpdate": {"maxSurge": 0}}}),
    ] {
        assert_eq!(only_pod(spec).removes(0), ["evict a"]);
    }
    assert_eq!(only_pod(json!({})).annotate(keys::SURGE_SINGLE_REPLICAS, "false".into()).removes(0), ["evict a"]);
}
