use k8s_openapi::api::apps::v1::{ReplicaSet, StatefulSet};
use k8s_openapi::api::batch::v1::Job;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::*;
use crate::wake::Replicas;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const WEB: Option<(&str, &str)> = Some(("ReplicaSet", "web-5d8f"));

fn from<T: DeserializeOwned>(json: Value) -> T {
    serde_json::from_value(json).unwrap()
}

fn ago(seconds: i64) -> Timestamp {
    NOW - SignedDuration::from_secs(seconds)
}

fn claim(name: &str, age: i64) -> NodeClaim {
    let spec = json!({"nodeClassRef": joiner_core::api::NodeClassRef::ec2("default"), "requirements": []});
    from(json!({"metadata": {"name": name, "creationTimestamp": ago(age)}, "spec": spec}))
}

#[derive(Default)]
struct View {
    arrivals: Arrivals,
    owners: Owners,
}

impl View {
    fn new() -> Self {
        let mut view = Self::default();
        view.owners.without_quota.insert("default".into());
        view
    }

    fn pods(mut self, owner: Option<(&str, &str)>, ages: impl IntoIterator<Item = i64>, conditions: Value) -> Self {
        let owner = owner.map(|(kind, name)| [json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": name})]);
        for age in ages {
            let metadata = json!({"creationTimestamp": ago(age), "ownerReferences": owner});
            self.arrivals.add_pod(&from(json!({"metadata": metadata, "status": {"conditions": conditions}})));
        }
        self
    }

    fn pending(self, owner: Option<(&str, &str)>, ages: impl IntoIterator<Item = i64>) -> Self {
        self.pods(owner, ages, json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]))
    }

    fn untried(self, owner: Option<(&str, &str)>, age: i64) -> Self {
        self.pods(owner, [age], json!([]))
    }

    fn web_wants(mut self, wanted: usize) -> Self {
        let id = OwnerId::new("default", "ReplicaSet", "web-5d8f");
        self.owners.replicas.insert(id, Replicas { wanted, reported: 0 });
        self
    }

    fn under_quota(mut self) -> Self {
        self.owners.without_quota.clear();
        self
    }

    fn deployment(mut self, name: &str, status: Value) -> Self {
        let spec = json!({"replicas": 3, "selector": {}, "template": {}});
        let metadata = json!({"namespace": "default", "name": name});
        self.owners.add_deployment(from(json!({"metadata": metadata, "spec": spec, "status": status})));
        self
    }

    fn claim(mut self, age: i64) -> Self {
        self.arrivals.add_claim(&claim("earlier", age));
        self
    }

    /// In milliseconds.
    fn wait(&self) -> Option<i128> {
        self.arrivals.wait_until(&self.owners, NOW).map(|end| end.duration_since(NOW).as_millis())
    }
}

#[test]
fn a_lone_pod_is_planned_at_once() {
    for owner in [None, WEB, Some(("Workflow", "etl"))] {
        assert_eq!(View::new().pending(owner, [0]).wait(), None);
    }
    assert_eq!(View::new().wait(), None);
}

#[test]
fn the_batch_window_sets_the_pause_and_its_bound() {
    let within = |idle, longest| {
        let (idle, longest) = (SignedDuration::from_secs(idle), SignedDuration::from_secs(longest));
        View { arrivals: Arrivals::new(BatchWindow { idle, longest }), ..View::new() }
    };
    assert_eq!(within(20, 60).pending(WEB, [5]).web_wants(1).wait(), Some(15_500));
    assert_eq!(within(20, 60).pending(None, [50, 35, 20, 5]).wait(), Some(10_000));
    assert_eq!(within(20, 60).pending(None, [21]).wait(), None);
    assert_eq!(within(0, 10).pending(None, [0, 0]).wait(), Some(500));
    assert_eq!(within(1, 0).pending(WEB, [0, 0]).deployment("db", json!({})).wait(), None);
}

#[test]
fn an_owners_pods_are_planned_at_once_when_all_have_come() {
    let view = View::new().under_quota().pending(WEB, [0, 0]).untried(WEB, 0).web_wants(3);
    assert_eq!(view.deployment("web", json!({})).deployment("db", json!({"replicas": 3})).wait(), None);
}

#[test]
fn siblings_are_waited_for_only_where_placeholders_cannot_be_used() {
    let view = |wanted| View::new().pending(WEB, [0, 1]).web_wants(wanted);
    assert_eq!(view(50).wait(), None);
    assert_eq!(view(50).under_quota().wait(), Some(5000));
    assert_eq!(view(MAX_PLACEHOLDERS + 3).wait(), Some(5000));
}

#[test]
fn a_deployment_without_pods_is_waited_for_unless_it_is_stuck() {
    let wait = |status| View::new().pending(WEB, [1]).web_wants(1).deployment("db", status).wait();
    assert_eq!(wait(json!({})), Some(4000));
    assert_eq!(wait(json!({"conditions": [{"type": "ReplicaFailure", "status": "True"}]})), None);
    assert_eq!(wait(json!({"conditions": [{"type": "Progressing", "status": "False"}]})), None);
}

#[test]
fn a_pod_that_the_scheduler_has_yet_to_try_is_waited_for_unless_it_is_old() {
    let wait = |age| View::new().pending(WEB, [0]).web_wants(1).untried(Some(("Job", "etl")), age).wait();
    assert_eq!((wait(3), wait(3600)), (Some(5000), None));
}

#[test]
fn no_promise_is_waited_for_once_pods_have_stopped_coming() {
    let view = View::new().under_quota().pending(WEB, [5]).web_wants(9).deployment("db", json!({})).untried(None, 0);
    assert_eq!(view.wait(), None);
}

#[test]
fn a_burst_is_first_planned_after_ten_seconds_and_then_each_minute() {
    let burst = |seconds| View::new().pending(WEB, 0..=seconds).web_wants(500).deployment("db", json!({}));
    assert_eq!((burst(9).wait(), burst(10).wait()), (Some(1000), None));
    assert_eq!(burst(10).claim(30).wait(), None);
    assert_eq!((burst(69).claim(59).wait(), burst(70).claim(60).wait()), (Some(1000), None));
}

#[test]
fn a_burst_of_many_owners_waits_up_to_a_minute_for_its_other_deployments() {
    let burst = |seconds| {
        let names = (1..MANY_OWNERS).map(|at| format!("app-{at}"));
        let view = names.fold(View::new(), |view, name| view.pending(Some(("ReplicaSet", &name)), [seconds]));
        view.pending(WEB, 0..=seconds).web_wants(500).deployment("db", json!({}))
    };
    assert_eq!((burst(10).wait(), burst(59).wait(), burst(60).wait()), (Some(5000), Some(1000), None));
}

#[test]
fn pods_that_nobody_counts_wait_for_a_pause_or_ten_seconds() {
    for owner in [None, Some(("Workflow", "etl"))] {
        let view = |seconds| View::new().pending(owner, 0..=seconds);
        assert_eq!((view(1).wait(), view(9).wait(), view(10).wait()), (Some(1500), Some(1000), None));
        assert_eq!((view(20).claim(9).wait(), view(20).claim(10).wait()), (Some(1000), None));
        assert_eq!(View::new().pending(owner, [2, 3]).wait(), None);
    }
}

#[test]
fn a_pod_that_has_long_been_pending_does_not_use_up_the_bound() {
    assert_eq!(View::new().pending(None, [0, 1, 3600]).wait(), Some(1500));
}

#[test]
fn a_skewed_clock_does_not_delay_planning() {
    assert_eq!(View::new().pending(WEB, [-60, -60]).deployment("db", json!({})).wait(), None);
}

#[test]
fn only_owners_whose_pods_have_just_come_are_read() {
    let view = View::new().pending(WEB, [1]).pending(Some(("Job", "old")), [60]).untried(Some(("Job", "new")), 0);
    assert_eq!(view.arrivals.owners_to_read(NOW), [OwnerId::new("default", "ReplicaSet", "web-5d8f")]);
}

fn wanted<K: DeserializeOwned + Into<Replicas>>(mut spec: Value, status: Value) -> usize {
    (spec["selector"], spec["template"]) = (json!({}), json!({}));
    from::<K>(json!({"metadata": {}, "spec": spec, "status": status})).into().wanted
}

#[test]
fn a_set_promises_its_replicas_unless_it_is_stuck_or_goes_in_order() {
    let failure = json!({"replicas": 1, "conditions": [{"type": "ReplicaFailure", "status": "True"}]});
    assert_eq!(wanted::<ReplicaSet>(json!({"replicas": 5}), Value::Null), 5);
    assert_eq!(wanted::<ReplicaSet>(json!({"replicas": 5}), failure), 0);
    assert_eq!(wanted::<StatefulSet>(json!({"replicas": 5, "podManagementPolicy": "Parallel"}), Value::Null), 5);
    assert_eq!(wanted::<StatefulSet>(json!({"replicas": 5, "podManagementPolicy": "OrderedReady"}), Value::Null), 0);
}

#[test]
fn a_job_promises_its_parallelism_while_it_has_that_much_left_to_do() {
    let of_ten = |status| wanted::<Job>(json!({"parallelism": 4, "completions": 10}), status);
    assert_eq!(of_ten(json!({})), 4);
    assert_eq!(of_ten(json!({"succeeded": 7, "uncountedTerminatedPods": {"succeeded": ["a"]}})), 2);
    assert_eq!(of_ten(json!({"failed": 1})), 0);
    assert_eq!(wanted::<Job>(json!({"parallelism": 4}), json!({"succeeded": 1})), 0);
    assert_eq!(wanted::<Job>(json!({"parallelism": 4, "suspend": true}), json!({})), 0);
}

#[test]
fn many_owners_at_once_are_taken_for_a_manifest_that_has_more() {
    let owners = |count| {
        (0..count).fold(View::new(), |mut view, at| {
            let name = format!("app-{at}");
            view.owners.replicas.insert(OwnerId::new("default", "Job", &name), Replicas { wanted: 1, reported: 1 });
            view.pending(Some(("Job", &name)), [1])
        })
    };
    let wait = |view: View| view.arrivals.wait_until(&view.owners, NOW);
    assert_eq!((wait(owners(7)), wait(owners(8))), (None, Some(ago(-2))));
}

#[test]
fn a_large_manifest_waits_longer_for_pods_that_the_scheduler_has_yet_to_try() {
    let burst = |seconds| {
        let names = (0..MANY_OWNERS).map(|at| format!("app-{at}"));
        names.fold(View::new(), |view, name| view.pending(Some(("ReplicaSet", &name)), 0..=seconds))
    };
    assert_eq!(burst(10).wait(), None);
    assert_eq!([10, 20].map(|seconds| burst(seconds).untried(WEB, 1).wait()), [Some(3000), None]);
}

#[test]
fn a_claim_made_since_the_snapshot_shows_that_another_planner_came_first() {
    let mut known = Arrivals::default();
    known.add_claim(&claim("earlier", 0));
    assert!(!known.lacks_any_of(&[]));
    assert!(!known.lacks_any_of(&[claim("earlier", 0)]));
    assert!(known.lacks_any_of(&[claim("earlier", 0), claim("in-the-same-second", 0)]));
}

#[test]
fn neither_a_trickle_of_pods_nor_another_providers_claims_stretch_the_bound() {
    assert_eq!(View::new().pending(WEB, [0, 5, 10]).deployment("db", json!({})).wait(), None);
    let mut view = View::new().pending(None, 0..=10);
    view.arrivals.add_claim(&NodeClaim { spec: Default::default(), ..claim("foreign", 1) });
    assert_eq!(view.wait(), None);
}
