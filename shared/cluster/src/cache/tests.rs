use serde_json::{Value, json};

use super::*;
use crate::tests::scripted;

fn pod(name: &str, phase: &str, spec: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}})
}

#[tokio::test]
async fn finished_pods_stay_out_of_a_snapshot_even_if_unreadable() {
    let list = |items: Vec<Value>| (200, vec![json!({"metadata": {"resourceVersion": "1"}, "items": items})]);
    let pods = vec![
        pod("done", "Succeeded", json!({"containers": []})),
        pod("odd", "Running", json!({"containers": 7})),
        pod("odd-and-done", "Failed", json!({"containers": 7})),
        pod("running", "Running", json!({"containers": []})),
    ];
    let (mut cache, mut snapshot) = (ObjectCache::default(), Snapshot::default());
    cache.update(&scripted(vec![list(vec![]), list(pods)]).0).await.unwrap();
    let unreadable = cache.copy_into(&mut snapshot);
    assert_eq!(Vec::from_iter(snapshot.pods.iter().map(|pod| &*pod.name)), ["running"]);
    assert_eq!(Vec::from_iter(unreadable.iter().map(|pod| pod.reference.name.as_deref())), [Some("odd")]);
}

#[test]
fn an_unreadable_pod_is_unbound_exactly_where_the_api_server_would_list_it() {
    let listed =
        |phase, spec| is_unbound(&Err(crate::read::unreadable_object::<Pod>(pod("a", phase, spec), "bad").into()));
    assert!(listed("Pending", json!({})));
    assert!(!listed("Pending", json!({"nodeName": "n"})));
    assert!(!listed("Failed", json!({})));
}
