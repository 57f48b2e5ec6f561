//! Failures that a real API server cannot be made to show on demand.

use std::cell::RefCell;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Node;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::client::Cluster;
use crate::clock::Clock;
use crate::watch::Change;

/// A cluster that gives these answers in order, each a status and lines of JSON, and the queries that it was sent.
pub(crate) fn scripted(answers: Vec<(u16, Vec<Value>)>) -> (Cluster, Arc<Mutex<Vec<String>>>) {
    let queries = Arc::new(Mutex::new(Vec::new()));
    let (log, mut answers) = (queries.clone(), answers.into_iter());
    let service = tower::service_fn(move |request: http::Request<Body>| {
        log.lock().unwrap().push(request.uri().query().unwrap_or_default().to_owned());
        let (status, lines) = answers.next().expect("a request beyond the script");
        // The API server writes an event's type before its object.
        let text = |line: &Value| match line.get("object") {
            Some(object) => format!("{{\"type\":{},\"object\":{object}}}\n", line["type"]),
            None => format!("{line}\n"),
        };
        let body: String = lines.iter().map(text).collect();
        let response = http::Response::builder().status(status).body(Body::from(body.into_bytes()));
        std::future::ready(Ok::<_, Infallible>(response.unwrap()))
    });
    (Cluster::with_client(kube::Client::new(service, "joiner"), "joiner", Clock::system()), queries)
}

pub(crate) fn expired() -> Value {
    json!({"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "too old"})
}

#[tokio::test]
async fn a_list_has_every_page_in_order() {
    let page = |names: std::ops::Range<u32>, next: &str| {
        let items = Vec::from_iter(names.map(|name| json!({"metadata": {"name": name.to_string()}})));
        (200, vec![json!({"metadata": {"continue": next}, "items": items})])
    };
    let (cluster, _) = scripted(vec![page(0..25, "a"), page(0..0, "b"), page(25..30, "")]);
    let names = cluster.list::<Node>().await.unwrap().items.into_iter().flat_map(|node| node.metadata.name);
    assert_eq!(Vec::from_iter(names), Vec::from_iter((0..30).map(|name| name.to_string())));
}

#[tokio::test]
async fn a_list_that_expires_between_pages_is_an_error_and_not_a_short_list() {
    let first = json!({"metadata": {"continue": "more"}, "items": [{"metadata": {"name": "a"}}]});
    let (cluster, queries) = scripted(vec![(200, vec![first]), (410, vec![expired()])]);
    assert!(cluster.list::<Node>().await.unwrap_err().to_string().contains("410"));
    assert!(queries.lock().unwrap()[1].contains("continue=more"));
}

#[tokio::test]
async fn a_watch_resumes_after_an_unreadable_object_and_starts_over_once_expired() {
    let head = |version| (200, vec![json!({"metadata": {"resourceVersion": version}})]);
    let added =
        |version, spec| json!({"type": "ADDED", "object": {"metadata": {"resourceVersion": version}, "spec": spec}});
    let (cluster, queries) = scripted(vec![
        head("1"),
        (200, vec![added("2", json!({"taints": 7}))]),
        (200, vec![json!({"type": "ERROR", "object": expired()})]),
        head("9"),
        (200, vec![added("10", json!({}))]),
    ]);
    let (seen, done) = (RefCell::new(Vec::new()), Notify::new());
    let report = |change: Change<Node>| {
        let is_known = matches!(change, Change::Stored(_));
        seen.borrow_mut().push(is_known);
        if is_known {
            done.notify_one();
        }
    };
    let position = cluster.present::<Node>().await.unwrap();
    tokio::select! {
        () = cluster.watch(None, position, report) => panic!("the watch ended"),
        () = done.notified() => {}
    }
    assert_eq!(seen.into_inner(), [false, false, true]);
    let queries = queries.lock().unwrap();
    let versions: Vec<_> = queries.iter().filter_map(|query| Some(query.split_once("resourceVersion=")?.1)).collect();
    assert_eq!(versions, ["1", "2", "9"]);
}
