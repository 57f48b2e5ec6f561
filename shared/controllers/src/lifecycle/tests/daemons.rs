use joiner_core::keys;

use super::*;
use crate::lifecycle::daemons::{failing_daemon_sets, missing_daemon_sets, urgent_claims};

fn agent_pod(cpu: &str) -> Pod {
    pod_of("DaemonSet", "agent", cpu)
}

/// The seconds that the node waits for a pod that never comes, from a start late in its hold.
fn wait(mut world: World) -> i64 {
    let is_done = |seconds: &i64| {
        world.run(170 + seconds);
        assert!(hold::lasts_past(&world.nodes[0], at(170 + seconds)));
        world.claim.is_true(INITIALIZED)
    };
    (0..10 * MINUTE).find(is_done).unwrap()
}

#[test]
fn a_node_is_initialised_once_its_daemon_is_bound() {
    let mut world = World::held();
    assert_eq!(world.run(MINUTE).job.on_success.poll_at, Some(at(MINUTE)));
    assert_eq!(world.cause(INITIALIZED), "DaemonSetPodNotBound");
    assert!(!is_marked(&world.nodes[0], joiner_core::labels::INITIALIZED));

    world.bind(agent_pod("1"));
    let done = world.run(MINUTE + 1);
    assert!(world.claim.is_true(INITIALIZED) && done.job.on_success.events.is_empty());
    assert_eq!(missing_daemon_sets(&world.claim).count(), 0);
}

#[test]
fn the_wait_for_a_daemon_is_short_only_if_it_has_failed_other_nodes_or_a_deadline_is_near() {
    assert_eq!(wait(World::held()), 2 * MINUTE);
    let (mut failing, mut urgent) = (World::held(), World::held());
    failing.facts.failing_daemon_sets.insert("ops/agent");
    urgent.facts.is_urgent = true;
    assert_eq!([wait(failing), wait(urgent)], [20, 20]);
}

#[test]
fn only_the_replacements_of_a_node_near_its_deadline_are_urgent() {
    let urgent = |deadline: Option<i64>| {
        let mut claim = World::held().claim;
        claim.set_true(REGISTERED, at(0));
        claim.metadata.deletion_timestamp = Some(Time(at(0)));
        joiner_core::api::finalizers::add_termination(&mut claim);
        claim.annotate("joiner/replacements", json!({"claims": {"next": {"web": 1}}}).to_string());
        let key = joiner_core::api::annotations::TERMINATION_TIMESTAMP;
        if let Some(seconds) = deadline {
            claim.annotate(key, at(seconds).to_string());
        }
        Vec::from_iter(urgent_claims(&[claim], at(0)))
    };
    assert_eq!([Some(2 * MINUTE), Some(60 * MINUTE), None].map(urgent), [vec!["next"], vec![], vec![]]);
}

#[test]
fn a_daemon_for_initialised_nodes_is_waited_for_too() {
    let selector = json!({"nodeSelector": {"karpenter.sh/initialized": "true"}});
    let mut world = World::planned(vec![daemon_set("agent", selector)]);
    world.turn_schedulable();
    world.run(0);
    assert!(is_marked(&world.nodes[0], joiner_core::labels::INITIALIZED));
    assert_eq!((world.claim.is_true(INITIALIZED), world.closed_by()), (false, "cordon"));
}

#[test]
fn only_a_daemon_that_belongs_on_the_node_is_waited_for() {
    let mut deleted = daemon_set("deleted", json!({}));
    deleted.metadata.deletion_timestamp = Some(Time(at(0)));
    let mut world = World::planned(vec![deleted, daemon_set("gpu", json!({"nodeSelector": {"gpu": "some"}}))]);
    world.turn_schedulable();
    world.run(0);
    assert!(world.claim.is_true(INITIALIZED));
}

/// A node that opened without its daemon and took a workload pod, when the daemon's pod comes for `target`.
fn with_late_daemon(cpu: &str, target: &str) -> World {
    let mut world = World::held();
    world.run(0);
    assert_eq!(events(&world.run(2 * MINUTE)), ["DaemonSetPodNotBound"]);
    world.bind(pod_of("ReplicaSet", "web", "1500m"));
    let mut pod = json!(agent_pod(cpu));
    let term = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [target]}]});
    pod["spec"]["affinity"] =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    pod["status"] = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]});
    world.facts.pending_daemon_pods = vec![read(pod)].leak();
    world.run(3 * MINUTE);
    world
}

#[test]
fn a_claim_is_marked_for_as_long_as_its_late_daemon_has_no_room() {
    let mut world = with_late_daemon("1", "node-1");
    assert_eq!(world.claim.annotation(keys::DAEMON_SET_WITHOUT_ROOM), Some("ops/agent"));
    assert_eq!(world.run(4 * MINUTE).job.effects, []);
    let failing = |seconds| failing_daemon_sets(std::slice::from_ref(&world.claim), at(seconds)).len();
    assert_eq!([119, 120].map(failing), [0, 1]);

    world.facts.pods = Some(vec![agent_pod("1")]);
    world.run(5 * MINUTE);
    assert_eq!(world.claim.annotation(keys::DAEMON_SET_WITHOUT_ROOM), None);
    assert_eq!(missing_daemon_sets(&world.claim).count(), 0);
}

#[test]
fn a_passing_taint_leaves_the_mark() {
    for key in [taints::DISRUPTED, "node.kubernetes.io/not-ready"] {
        let mut world = with_late_daemon("1", "node-1");
        world.nodes[0].spec.get_or_insert_default().taints = Some(vec![taint(key)]);
        world.run(4 * MINUTE);
        assert_eq!(world.claim.annotation(keys::DAEMON_SET_WITHOUT_ROOM), Some("ops/agent"), "{key}");
    }
}

#[test]
fn a_daemon_that_a_users_taint_keeps_away_is_no_longer_missing() {
    let mut world = with_late_daemon("1", "node-1");
    world.nodes[0].spec.get_or_insert_default().taints = Some(vec![taint("dedicated")]);
    world.run(4 * MINUTE);
    assert_eq!(world.claim.annotation(keys::DAEMON_SET_WITHOUT_ROOM), None);
    assert_eq!(missing_daemon_sets(&world.claim).count(), 0);
}

#[test]
fn a_claim_is_not_marked_where_a_new_node_would_not_help() {
    for (cpu, target) in [("100m", "node-1"), ("3", "node-1"), ("1", "node-2")] {
        assert_eq!(with_late_daemon(cpu, target).claim.annotation(keys::DAEMON_SET_WITHOUT_ROOM), None);
    }
}

#[test]
fn the_pods_of_starting_nodes_are_read_before_those_of_nodes_under_review() {
    let mut old = World::held();
    old.claim.set_true(INITIALIZED, at(1));
    old.claim.annotate(keys::MISSING_DAEMON_SETS, "ops/agent");
    let mut new = World::joined();
    let provider_id = Some("aws:///us-east-1a/i-2".to_owned());
    (new.claim.metadata.name, new.claim.metadata.uid) = (Some("general-2".into()), Some("claim-2".into()));
    (new.claim.status.provider_id, new.nodes[0].metadata.name) = (provider_id.clone(), Some("node-2".into()));
    new.nodes[0].spec.as_mut().unwrap().provider_id = provider_id;

    let (claims, nodes) = (vec![old.claim, new.claim], [old.nodes, new.nodes].concat());
    let view = View { now: at(2), reviews_daemon_sets: true, claims, nodes, ..View::default() };
    assert_eq!(view.nodes_needing_pods(), ["node-2", "node-1"]);
}
