use jiff::SignedDuration;
use serde_json::json;

use super::*;
use crate::reason::Reason;
use crate::testing::{NOW, object};

fn with_pods(count: usize, time: Timestamp) -> Entry {
    let pod = |at| PodRef {
        namespace: "n".repeat(63),
        name: format!("{at:0>253}"),
        owner: Some(format!("StatefulSet/{}", "o".repeat(253))),
        created: Some(NOW),
        started: Some(NOW),
    };
    let (message, rejected) = ("é".repeat(5000), vec!["\u{1}".repeat(100); 500]);
    Entry { time, message, rejected, ..Entry::new(Kind::Planned, NodeRef::default()).with_pods((0..count).map(pod)) }
}

#[test]
fn batches_keep_to_the_limits_of_put_log_events_and_lose_no_pod() {
    let mut backlog = Backlog::default();
    for (pods, minutes_ago) in [(5000, 1), (0, 30), (251, 2)] {
        backlog.push(with_pods(pods, NOW - SignedDuration::from_mins(minutes_ago)));
    }
    (0..12_000).for_each(|_| backlog.push(Entry { time: NOW, ..Entry::default() }));
    let mut written = Vec::new();
    while !backlog.is_empty() {
        let batch = backlog.next_batch(NOW);
        assert!(batch.len() <= 10_000 && batch.iter().map(|it| it.text.len() + 26).sum::<usize>() <= 1_048_576);
        assert!(batch.iter().all(|line| line.text.len() < 256 * 1024 - 26));
        backlog.remove(batch.len());
        written.extend(batch.iter().map(|line| serde_json::from_str::<Entry>(&line.text).unwrap()));
    }
    assert!(written.is_sorted_by_key(|entry| entry.time));
    assert_eq!(written.iter().map(|entry| entry.pods.len()).sum::<usize>(), 5251);
    assert_eq!(backlog.take_dropped(), 0);
}

#[test]
fn a_backlog_that_cannot_be_written_drops_its_oldest_and_counts_them() {
    let mut backlog = Backlog::default();
    backlog.push(with_pods(0, NOW - SignedDuration::from_hours(24)));
    backlog.push(with_pods(1, NOW));
    assert_eq!((backlog.next_batch(NOW).len(), backlog.take_dropped()), (1, 1));
    backlog.push(with_pods(60_000, NOW));
    assert!(backlog.take_dropped() > 0);
}

#[test]
fn a_stored_entry_reads_back_and_so_does_one_of_a_later_release() {
    let stored = r#"{"time":"2027-01-02T03:12:00Z","kind":"evicted","nodeClaim":"a-1","node":"ip-1","instance":"i-1","pricePerHour":0.5,"reason":"Drifted","pods":[{"namespace":"shop","name":"web-0","created":"2027-01-01T00:00:00Z","owner":"StatefulSet/web"}]}"#;
    let entry: Entry = serde_json::from_str(stored).unwrap();
    assert_eq!((entry.kind, Vec::from_iter(entry.node.names())), (Kind::Evicted, vec!["a-1", "ip-1", "i-1"]));
    assert_eq!(serde_json::to_string(&entry).unwrap(), stored);
    let later: Entry = serde_json::from_str(r#"{"kind":"hibernated","node":"ip-1","more":1}"#).unwrap();
    assert_eq!((later.kind, later.node.node.as_deref()), (Kind::Unknown, Some("ip-1")));
}

#[test]
fn a_pod_goes_by_its_deployment_also_once_a_drain_has_freed_it_from_its_replica_set() {
    let owner = |kind, name, labels| {
        let owners = json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1"}]);
        PodRef::from(&object::<Pod>(json!({"metadata": {"labels": labels, "ownerReferences": owners}}), "")).owner
    };
    assert_eq!(owner("ReplicaSet", "web-5d9", json!({"pod-template-hash": "5d9"})).unwrap(), "Deployment/web");
    assert_eq!(owner("Deployment", "web", json!({})).unwrap(), "Deployment/web");
    assert_eq!(owner("ReplicaSet", "bare", json!({})).unwrap(), "ReplicaSet/bare");
}

#[test]
fn a_spot_warning_a_users_deletion_and_a_lost_instance_differ_in_reason_and_words() {
    let all = [
        Why::leaving(Reason::Interrupted, Some("spot_interrupted"), None),
        Why::leaving(Reason::Deleted, None, None),
        Why::leaving(Reason::Interrupted, Some("garbage_collected"), None),
        // A user has deleted a node that was being replaced for maintenance.
        Why::leaving(Reason::Deleted, Some("scheduled_change"), None),
    ];
    assert_eq!(all.each_ref().map(|why| &*why.reason), ["SpotInterrupted", "Deleted", "InstanceGone", "Deleted"]);
    assert_eq!(all[0].message, "EC2 is taking the spot instance back");
}
