use serde_json::json;

use super::*;

fn critical() -> Value {
    json!({"spec": {"priorityClassName": "system-cluster-critical"}})
}

fn protected(value: &str) -> Value {
    json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": value}}, "status": {"startTime": at(0)}})
}

fn grace(seconds: i64) -> Value {
    json!({"spec": {"terminationGracePeriodSeconds": seconds}})
}

#[test]
fn groups_are_evicted_one_after_another() {
    let mut scene =
        Scene::new().pod("a", []).pod("b", [daemon()]).pod("c", [critical()]).pod("d", [critical(), daemon()]);
    for name in ["a", "b", "c", "d"] {
        assert_eq!(scene.removes(0), [format!("evict {name}")]);
        scene.pods.as_mut().unwrap().readable.remove(0);
    }
}

#[test]
fn a_terminating_pod_blocks_the_next_group_until_it_is_stuck() {
    let mut scene = Scene::new().pod("web", [terminating(30, 30)]).pod("agent", [daemon()]);
    assert!(scene.removes(90).is_empty());
    assert_eq!(scene.removes(91), ["evict agent"]);
}

#[test]
fn finished_mirror_and_tolerating_pods_neither_go_nor_block_the_drain() {
    let done = json!({"status": {"phase": "Succeeded"}});
    let mut scene = Scene::new().pod("a", [done]).pod("b", [owner("v1", "Node")]).pod("c", [tolerant()]);
    assert!(scene.removes(0).is_empty());
    assert!(scene.pass(5).terminates().is_some());
}

#[test]
fn a_refused_pod_without_a_deadline_keeps_the_instance_and_is_tried_ever_less_often() {
    let mut scene = Scene::new().pod("web", []);
    for (now, next) in [(0, 1), (100, 110), (36_000, 39_600)] {
        let decision = scene.pass(now);
        assert_eq!(removals(&decision), ["evict web"]);
        assert_eq!((decision.terminates(), decision.on_success.poll_at), (None, Some(at(next))));
    }
}

#[test]
fn a_wait_is_announced_once_and_names_its_cause() {
    let mut scene = Scene::new().pod("job", [protected("true")]).pod("agent", [daemon()]);
    let (first, second) = (scene.pass(0), scene.pass(1));
    assert!(first.on_success.events[0].message.contains("protected by do-not-disrupt: default/job"));
    assert_eq!(
        (second.effects, second.on_success.events, second.on_success.reminders),
        (vec![], vec![], first.on_success.events)
    );
}

#[test]
fn timed_protection_ends() {
    let mut scene = Scene::new().pod("job", [protected("1h")]);
    assert_eq!(scene.pass(3590).on_success.poll_at, Some(at(3600)));
    assert_eq!(scene.removes(3600), ["evict job"]);
}

#[test]
fn a_protected_pod_is_deleted_at_the_deadline_less_its_grace_period() {
    let mut scene = Scene::new().deadline(300).pod("job", [protected("true"), grace(60)]);
    assert_eq!(scene.pass(238).on_success.poll_at, Some(at(240)));
    assert!(scene.removes(240).is_empty());
    assert_eq!(scene.removes(241), ["delete job in 59"]);
}

#[test]
fn a_grace_period_is_cut_to_the_time_left_but_never_to_zero() {
    assert_eq!(Scene::new().deadline(300).pod("a", [grace(600)]).removes(0), ["delete a in 300"]);
    assert_eq!(Scene::new().deadline(300).pod("a", [grace(i64::MAX)]).removes(0), ["delete a in 300"]);
    assert_eq!(Scene::new().deadline(-10).pod("a", [grace(30)]).removes(0), ["delete a in 1"]);
}

#[test]
fn a_terminating_pod_that_would_outlast_the_deadline_is_deleted_again_once() {
    assert_eq!(Scene::new().deadline(300).pod("a", [terminating(400, 400)]).removes(20), ["delete a in 300"]);
    assert_eq!(Scene::new().deadline(110).pod("a", [terminating(600, 3600)]).removes(0), ["delete a in 3110"]);
    assert_eq!(Scene::new().deadline(-10).pod("a", [terminating(30, 30)]).removes(2), ["delete a in 1"]);
    assert!(Scene::new().deadline(-10).pod("a", [terminating(1, 1)]).removes(2).is_empty());
}

#[test]
fn a_pod_that_is_due_does_not_wait_for_its_group() {
    let mut scene = Scene::new().deadline(300).pod("web", []).pod("dns", [critical(), grace(600)]);
    assert_eq!(scene.removes(0), ["delete dns in 300", "evict web"]);
}

#[test]
fn the_deadline_comes_from_the_grace_period_unless_an_earlier_one_is_written() {
    for (written, deadline) in [("soon".into(), 60), (at(500).to_string(), 60), (at(40).to_string(), 40)] {
        let mut scene = Scene::new().annotate(TERMINATION_TIMESTAMP, written).pod("a", [grace(600)]);
        scene.claims[0].spec.termination_grace_period = Some("1m".into());
        assert_eq!(scene.removes(0), [format!("delete a in {deadline}")]);
        assert_eq!(scene.claims[0].annotation(TERMINATION_TIMESTAMP), Some(at(deadline).to_string().as_str()));
    }
}

#[test]
fn a_node_without_a_claim_bears_its_own_deadline() {
    let mut scene = Scene { claims: Vec::new(), ..Scene::new() }.pod("job", [protected("true")]);
    scene.nodes[0].metadata.annotations = Some([(TERMINATION_TIMESTAMP.into(), at(110).to_string())].into());
    assert!(scene.removes(80).is_empty());
    assert_eq!(scene.removes(81), ["delete job in 29"]);
}
