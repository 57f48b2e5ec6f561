use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use super::*;

/// Each record is the pod's node.
type Pods = KindCache<Option<String>>;

fn node_of(pod: &Pod) -> Made<Option<String>> {
    Ok(pod.spec.as_ref().and_then(|spec| spec.node_name.clone()))
}

fn pod(name: &str, version: Version, node: Option<&str>) -> Value {
    let metadata = json!({"name": name, "resourceVersion": version.to_string()});
    json!({"metadata": metadata, "spec": {"containers": [], "nodeName": node}})
}

fn after(changes: &[Value]) -> Pods {
    let mut pods = Pods::default();
    changes.iter().for_each(|pod| pods.change(&pod.to_string(), &mut node_of));
    pods
}

fn unbound(count: usize, newest: Version) -> ListSummary<Option<String>> {
    ListSummary { selects: |pod| matches!(pod, Ok(None)), version: 100, count, newest }
}

#[test]
fn a_pod_that_has_left_the_pending_list_is_awaited_and_then_counts_once() {
    let mut pods = after(&[pod("bound", 1, None), pod("waiting", 2, None)]);
    assert!(!pods.agrees_with(&unbound(1, 2)));
    pods.change(&pod("bound", 3, Some("n")).to_string(), &mut node_of);
    assert!(pods.agrees_with(&unbound(1, 2)));
    assert_eq!(Vec::from_iter(pods.records().map(Option::as_deref)), [Some("n"), None]);
}

#[test]
fn equal_counts_do_not_do_before_the_newest_listed_change() {
    assert!(!after(&[pod("bound-since", 1, None)]).agrees_with(&unbound(1, 3)));
}

#[test]
fn a_cache_that_is_newer_than_the_list_need_not_match_it() {
    assert!(after(&[pod("later", 101, None)]).agrees_with(&unbound(0, 0)));
}

#[test]
fn a_namesake_takes_the_place_of_a_deleted_pod() {
    let mut pods = after(&[pod("db-0", 1, Some("n"))]);
    pods.remove(&pod("db-0", 2, Some("n")).to_string()).unwrap();
    assert_eq!((pods.records().count(), pods.version), (0, Some(2)));
    pods.change(&pod("db-0", 3, None).to_string(), &mut node_of);
    assert_eq!(Vec::from_iter(pods.records()), [&None]);
}

#[test]
fn an_unreadable_object_replaces_its_record_until_it_is_mended() {
    let mut broken = pod("a", 2, None);
    broken["spec"]["containers"] = json!(7);
    let mut pods = after(&[pod("a", 1, None), broken]);
    assert_eq!((pods.records().count(), pods.unreadable().count()), (0, 1));
    pods.change(&pod("a", 3, None).to_string(), &mut node_of);
    assert_eq!((pods.records().count(), pods.unreadable().count()), (1, 0));
}

/// The cache at version 1,000, of enough pods to be followed.
fn large() -> Pods {
    after(&Vec::from_iter((0..FEWEST_FOLLOWED).map(|n| pod(&n.to_string(), 1000, Some("n")))))
}

fn count_at(version: Version, count: usize) -> (u16, Vec<Value>) {
    let metadata = json!({"resourceVersion": version.to_string(), "continue": "t", "remainingItemCount": count - 1});
    (200, vec![json!({"metadata": metadata, "items": [pod("0", 1, None)]})])
}

fn list_of_one() -> (u16, Vec<Value>) {
    (200, vec![json!({"metadata": {"resourceVersion": "7"}, "items": [pod("only", 7, None)]})])
}

fn watch(kind: &str, object: Value) -> (u16, Vec<Value>) {
    (200, vec![json!({"type": kind, "object": object})])
}

async fn update(pods: &mut Pods, answers: Vec<(u16, Vec<Value>)>) -> crate::error::Result<Vec<String>> {
    let (cluster, queries) = crate::tests::scripted(answers);
    pods.update(&cluster, &[Check::Count], node_of).await?;
    Ok(queries.lock().unwrap().clone())
}

#[tokio::test]
async fn a_watch_resumes_at_the_cached_version() {
    let mut pods = large();
    let answers = vec![count_at(1001, FEWEST_FOLLOWED - 1), watch("DELETED", pod("5", 1001, None))];
    assert!(update(&mut pods, answers).await.unwrap()[1].contains("resourceVersion=1000"));
    assert_eq!((pods.records().count(), pods.version), (FEWEST_FOLLOWED - 1, Some(1001)));
}

#[tokio::test]
async fn any_doubt_ends_in_a_list() {
    let ahead = || count_at(2000, FEWEST_FOLLOWED + 2);
    let uncounted = json!({"metadata": {"resourceVersion": "2000", "continue": "t"}});
    for (doubt, mut answers) in [
        ("expired", vec![ahead(), watch("ERROR", crate::tests::expired())]),
        ("refused", vec![ahead(), (403, vec![])]),
        ("cut off", vec![ahead(), watch("ADDED", pod("new", 1001, None))]),
        ("restored", vec![count_at(999, FEWEST_FOLLOWED)]),
        ("uncounted", vec![(200, vec![uncounted])]),
    ] {
        let mut pods = large();
        answers.push(list_of_one());
        update(&mut pods, answers).await.unwrap();
        assert_eq!((pods.records().count(), pods.version), (1, Some(7)), "{doubt}");
    }
}

#[tokio::test]
async fn half_a_list_is_never_resumed() {
    let all = Vec::from_iter((0..FEWEST_FOLLOWED).map(|n| pod(&n.to_string(), 1, None)));
    let first = json!({"metadata": {"resourceVersion": "5", "continue": "t"}, "items": all});
    let mut pods = Pods::default();
    assert!(update(&mut pods, vec![(200, vec![first]), (410, vec![crate::tests::expired()])]).await.is_err());
    update(&mut pods, vec![list_of_one()]).await.unwrap();
    assert_eq!(pods.records().count(), 1);
}
