use joiner_core::snapshot::Snapshot;

use super::*;
use crate::lifecycle::daemons::missing_daemon_sets;
use crate::lifecycle::view::needs_pods;

#[test]
fn a_node_is_cordoned_only_while_a_daemon_that_needs_it_is_being_bound() {
    let mut world = World::planned(vec![daemon_set("agent", json!({}))]);
    world.claim.spec.resources.requests.set("nvidia.com/gpu", joiner_core::quantity::Quantity::from_units(1));
    world.run(0);
    assert_eq!(world.closed_by(), "taint");
    world.turn_schedulable();
    assert!(needs_pods(&world.decide(1), &world.nodes[0], world.facts.daemon_sets));
    world.run(1);
    assert_eq!(world.closed_by(), "cordon");
    world.bind(pod_of("DaemonSet", "agent", "1"));
    world.run(2);
    assert_eq!((world.closed_by(), world.cause(INITIALIZED)), ("taint", "ResourceNotRegistered"));
}

#[test]
fn a_daemon_that_tolerates_everything_needs_no_cordon() {
    let mut world = World::planned(vec![daemon_set("agent", json!({"tolerations": [{"operator": "Exists"}]}))]);
    world.turn_schedulable();
    world.run(0);
    assert_eq!((world.closed_by(), world.cause(INITIALIZED)), ("taint", "DaemonSetPodNotBound"));
}

#[test]
fn an_administrators_cordon_outlasts_the_hold() {
    let mut world = World::held();
    world.nodes[0].spec.as_mut().unwrap().unschedulable = Some(true);
    world.run(1);
    assert_eq!(world.closed_by(), "both");
    world.nodes[0] = hold::lifted(&world.nodes[0], at(2));
    assert_eq!(world.closed_by(), "cordon");
}

#[test]
fn a_node_that_has_or_may_be_getting_workload_pods_is_not_held() {
    let mut used = World::planned(vec![]);
    used.bind(pod_of("ReplicaSet", "tolerant", "1"));
    let (mut untainted, mut unread) = (World::planned(vec![]), World::planned(vec![]));
    untainted.node_taints().clear();
    untainted.turn_ready();
    unread.node_taints().clear();
    unread.facts.pods = None;
    for mut world in [used, untainted, unread] {
        world.run(0);
        assert_eq!((world.closed_by(), world.claim.is_true(REGISTERED)), ("nothing", true));
    }
}

#[test]
fn a_held_node_is_not_cordoned_once_a_pod_has_landed_or_while_its_pods_are_unknown() {
    let mut world = World::held();
    world.facts.pods = None;
    world.run(1);
    assert_eq!((world.closed_by(), world.claim.is_true(INITIALIZED)), ("taint", false));
    world.bind(pod_of("ReplicaSet", "tolerant", "1"));
    world.run(2);
    assert_eq!((world.closed_by(), hold::lasts_past(&world.nodes[0], at(2))), ("taint", false));
    assert_eq!(Vec::from_iter(missing_daemon_sets(&world.claim)), ["ops/agent"]);
}

#[test]
fn a_replacement_waits_a_while_for_its_volume_limit() {
    let mut world = World::held();
    world.run(1);
    world.bind(pod_of("DaemonSet", "agent", "1"));
    world.facts.lacks_volume_limit = true;
    world.run(2);
    world.run(46);
    assert_eq!((world.closed_by(), world.cause(INITIALIZED)), ("taint", "VolumeLimitUnknown"));
    world.run(47);
    assert!(world.claim.is_true(INITIALIZED));
}

#[test]
fn a_refused_node_is_reported_on_its_claim_and_pods_and_is_never_given_up() {
    const ANSWER: &str = r#"admission webhook "nodes.example.com" denied the request"#;
    let (mut world, mut pending) = (World::joined(), Snapshot::default());
    for owner in ["web", "other"] {
        pending.add_pod(&pod_of("ReplicaSet", owner, "1")).unwrap();
    }
    world.claim.annotate("joiner/planned-shapes", format!("{}=1", pending.pods[0].shape_key()));
    let claim = world.claim.clone();
    let refused = [round::Refusal { claim: &claim, node: "node-1", answer: ANSWER }];
    let refusal = node_update_refused(&refused[0], at(1));
    refusal.effects.iter().for_each(|step| world.apply(step, 1));
    let events = [refusal.on_success.events, refusal_events(&refused, &pending.pods)].concat();
    assert_eq!(Vec::from_iter(events.iter().map(|it| it.message.contains(ANSWER))), [true, true]);

    let later = 60 * MINUTE;
    assert!(world.decide(later).job.effects.iter().all(|step| !matches!(step.write, Write::Delete { .. })));
    assert!(Timeouts::default().counts_as_on_its_way(&world.claim, at(later)));
    assert!(Timeouts::default().failure_to_join(&world.claim, at(later)).unwrap().contains(ANSWER));
}
