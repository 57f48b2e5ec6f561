use serde_json::{Value, json};

use super::*;

fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_secs(seconds)
}

fn pod(owner: &str, name: &str, created: i64) -> Value {
    json!({"namespace": "shop", "name": name, "owner": owner, "created": at(created)})
}

fn entry(seconds: i64, kind: &str, mut fields: Value) -> Entry {
    (fields["time"], fields["kind"]) = (json!(at(seconds)), kind.into());
    serde_json::from_value(fields).unwrap()
}

fn started(seconds: i64, node: &str, instance: &str, mut pod: Value) -> Entry {
    pod["started"] = json!(at(seconds));
    entry(seconds, "started", json!({"node": node, "instance": instance, "pods": [pod]}))
}

fn evicted(seconds: i64, instance: &str, pod: Value) -> Entry {
    entry(seconds, "evicted", json!({"instance": instance, "reason": "Drifted", "message": "it is old", "pods": [pod]}))
}

fn story(entries: Vec<Entry>, subject: &str) -> String {
    let mut subject = Subject::parse(subject).unwrap();
    subject.resolve(None, "default", &entries).unwrap();
    let (steps, now) = story::tell(&Index::of(entries), &subject, Some(&[]));
    let lines = steps
        .iter()
        .flat_map(|step| [format!("{} ×{}", step.text, step.count)].into_iter().chain(step.details.clone()));
    lines.chain(now).join("\n")
}

#[test]
fn objects_are_named_as_for_kubectl() {
    let named = |text| {
        let mut subject = Subject::parse(text).unwrap();
        subject.resolve(None, "default", &[]).unwrap();
        subject.to_string()
    };
    assert_eq!(
        ["pod/a", "a", "shop/a", " Pods/shop/A "].map(named),
        ["pod default/a", "pod default/a", "pod shop/a", "pod shop/a"]
    );
    assert_eq!(["deployment.apps/web", "sts/shop/db"].map(named), ["Deployment default/web", "StatefulSet shop/db"]);
    assert_eq!(
        ["node/ip-1.ec2.internal", "aws:///us-east-1a/i-0a"].map(named),
        ["node ip-1.ec2.internal", "node i-0a"]
    );
    for text in ["", "pod/", "a\" ?\"b", "service/shop/web", "nodepools/general", "a/b/c/d"] {
        assert!(Subject::parse(text).is_err(), "{text}");
    }
}

#[test]
fn a_name_in_two_namespaces_is_refused_with_both() {
    let entries =
        ["a", "b"].map(|namespace| entry(0, "evicted", json!({"pods": [{"namespace": namespace, "name": "db-0"}]})));
    let resolve = |given| Subject::parse("db-0").unwrap().resolve(given, "default", &entries);
    assert_eq!(resolve(None).unwrap_err().to_string(), "db-0 is in a and b; choose with -n");
    assert!(resolve(Some("b")).is_ok() && resolve(Some("b,metadata.name=x")).is_err());
}

#[test]
fn each_evicted_pod_gets_its_own_successor_and_a_later_scale_up_is_none() {
    let web = |name, created| pod("Deployment/web", name, created);
    let entries = vec![
        started(5, "old", "i-1", web("a", 0)),
        evicted(100, "i-1", web("a", 0)),
        evicted(100, "i-1", web("b", 0)),
        evicted(200, "i-1", web("c", 0)),
        started(110, "new", "i-2", web("x", 100)),
        started(110, "new", "i-2", web("y", 101)),
        started(910, "new", "i-2", web("z", 900)),
    ];
    assert!(story(entries.clone(), "a").contains("replaced by pod x.\nPod x started on node new, 10s after creation"));
    assert!(story(entries.clone(), "y").contains("in place of pod b, which had to leave node old because it is old"));
    assert!(!story(entries.clone(), "c").contains("replaced") && !story(entries, "z").contains("in place of"));
}

#[test]
fn a_stateful_pod_is_followed_through_its_lives() {
    let db = |name, created| pod("StatefulSet/db", name, created);
    let entries = vec![
        evicted(100, "i-1", db("db-0", 0)),
        started(120, "n", "i-2", db("db-1", 110)),
        started(150, "n", "i-2", db("db-0", 130)),
    ];
    let told = story(entries, "db-0");
    assert_eq!(told.matches("Pod db-0 was created by StatefulSet db").count(), 2, "{told}");
    assert!(told.contains("Pod db-0 was created again") && !told.contains("db-1"));
}

#[test]
fn what_befell_a_node_after_the_pod_was_last_seen_is_not_blamed_for_its_end() {
    let warned = entry(500, "interrupted", json!({"instance": "i-1", "message": "EC2 wants it"}));
    let told = story(vec![started(5, "n", "i-1", pod("Job/once", "once-1", 0)), warned], "once-1");
    assert!(!told.contains("EC2 wants it") && told.ends_with("it finished, or something else deleted it."), "{told}");
}

#[test]
fn a_pod_that_is_older_than_the_journal_hears_of_its_nodes_fate() {
    let mut old = pod("Deployment/web", "a", 0);
    old["started"] = json!(at(5));
    let live = [LivePod { pod: serde_json::from_value(old).unwrap(), node: Some("n".into()), phase: "Running".into() }];
    let mut entries = vec![entry(900, "drifted", json!({"node": "n", "instance": "i-1", "message": "it is old"}))];
    add_recent_starts(&mut entries, &live, at(0));
    let (steps, _) = story::tell(&Index::of(entries), &Subject::parse("shop/a").unwrap(), Some(&live));
    assert_eq!(steps[2].text, "Joiner marked node n for replacement, because it is old.");
}

#[test]
fn a_nodes_name_that_passes_to_another_instance_keeps_the_two_apart() {
    let web = |name| pod("Deployment/web", name, 0);
    let entries = vec![started(5, "ip-1", "i-1", web("a")), started(9, "ip-1", "i-2", web("b"))];
    assert!(!story(entries.clone(), "i-1").contains("Pod b"));
    assert_eq!(story(entries, "node/ip-1").lines().count(), 2);
}

#[test]
fn a_launch_that_keeps_failing_is_told_once_with_a_count() {
    let round = |number: i64| {
        let claim = format!("claim-{number}");
        let planned = json!({"nodeClaim": claim, "message": "pods wait", "pods": [pod("Deployment/web", "a", 0)]});
        [
            entry(60 * number, "planned", planned),
            entry(60 * number + 1, "launchFailed", json!({"nodeClaim": claim, "message": "quota"})),
        ]
    };
    assert!(story((1..=3).flat_map(round).collect(), "a").contains("EC2 did not launch what was ordered. ×3\nQuota."));
}

#[test]
fn a_replacement_that_joiner_gave_up_is_not_said_to_be_deleted_by_somebody() {
    let entries = vec![
        entry(1, "abandoned", json!({"nodeClaim": "c", "reason": "MoveUndone", "message": "the others stay"})),
        entry(
            9,
            "removed",
            json!({"nodeClaim": "c", "node": "n", "reason": "Deleted", "message": "somebody deleted it"}),
        ),
        entry(9, "removed", json!({"nodeClaim": "c", "node": "n", "reason": "Deleted"})),
    ];
    let told = story(entries, "node/n");
    assert!(
        told.matches("removed node n, because the others stay. ×1").count() == 1 && !told.contains("somebody"),
        "{told}"
    );
}
