use joiner_core::snapshot::PodReader;
use serde_json::json;

use super::*;

/// Three replicas, of which `count` wait for the claim `new`.
fn waiting(count: usize) -> Scene {
    let scene = ["a", "b", "c"].iter().fold(Scene::new(), |scene, name| scene.pod(name, []));
    let key = PodReader::default().read(&scene.pods.as_ref().unwrap().readable[0]).unwrap().substitution_key();
    scene.annotate(REPLACEMENTS, json!({"version": 1, "claims": {"new": {key: count}}}).to_string())
}

#[test]
fn pods_with_room_go_and_the_rest_wait_until_their_node_is_initialised() {
    let mut scene = waiting(2);
    assert_eq!(scene.removes(0), ["evict c"]);
    scene.pods.as_mut().unwrap().readable.pop();
    scene.claims.push(NodeClaim::new("new", Default::default()));
    assert!(scene.removes(50).is_empty());
    scene.claims[1].set_true(condition::INITIALIZED, at(51));
    assert_eq!(scene.removes(51), ["evict a", "evict b"]);
}

#[test]
fn the_wait_leaves_time_to_evict_before_the_deadline() {
    let mut scene = waiting(3).deadline(110);
    assert!(scene.removes(69).is_empty());
    assert_eq!(scene.removes(70), ["evict a", "evict b", "evict c"]);
    assert_eq!(scene.removes(81)[0], "delete a in 29");
}

#[test]
fn a_node_whose_pods_all_wait_is_reconciled_less_often_but_in_time() {
    assert_eq!(waiting(2).pass(0).on_success.poll_at, Some(at(1)));
    assert_eq!(waiting(3).pass(0).on_success.poll_at, Some(at(5)));
    assert_eq!(waiting(3).deadline(110).pass(68).on_success.poll_at, Some(at(70)));
}

#[test]
fn without_a_deadline_the_wait_ends_after_five_minutes() {
    assert_eq!([299, 300].map(|now| waiting(3).begun_at(0).removes(now).len()), [0, 3]);
    assert_eq!([899, 900].map(|now| waiting(3).begun_at(600).removes(now).len()), [0, 3]);
}

#[test]
fn a_silent_provisioner_is_waited_for_twenty_seconds() {
    let unanswered = || waiting(3).annotate(REPLACEMENTS, "junk".into());
    assert_eq!([19, 20].map(|now| unanswered().begun_at(0).removes(now).len()), [0, 3]);
    assert_eq!([79, 80].map(|now| unanswered().begun_at(60).removes(now).len()), [0, 3]);
}

#[test]
fn the_pods_of_a_dead_instance_never_wait() {
    for state in [InstanceState::Stopped, InstanceState::ShuttingDown, InstanceState::Terminated] {
        let mut scene = waiting(3);
        scene.state(state);
        assert_eq!(scene.removes(0).len(), 3);
    }
}
