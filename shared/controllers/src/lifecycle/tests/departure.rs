use joiner_core::api::ConditionStatus;
use joiner_core::api::condition::INSTANCE_TERMINATING;
use joiner_core::keys;

use super::*;

#[test]
fn a_claim_is_deleted_after_five_minutes_without_an_instance() {
    let mut world = World::unlaunched();
    assert_eq!(world.decide(5 * MINUTE - 1), waiting_until(5 * MINUTE));

    world.claim.set_condition(LAUNCHED, ConditionStatus::Unknown, "Unauthorized", "no PassRole", at(0));
    let decision = world.run(5 * MINUTE);
    assert_eq!((reasons(&decision), events(&decision)), (vec![reason::LAUNCH_TIMEOUT], vec!["LaunchTimeout"]));
    let message = "No instance launched within 5m: no PassRole".into();
    assert_eq!(decision.outcome, Some(Registration::Failed { reason: "Unauthorized".into(), message }));
    assert!(world.claim.is_deleting());
}

#[test]
fn a_claim_whose_node_never_comes_is_deleted_and_its_instance_ended() {
    let mut world = World::launched();
    assert_eq!(world.run(15 * MINUTE - 1).job.on_success.requeue_at, Some(at(15 * MINUTE)));
    assert_eq!(reasons(&world.run(15 * MINUTE)), [reason::REGISTRATION_TIMEOUT]);
    assert!(needs_instances(&world.claim) && !Timeouts::default().counts_as_on_its_way(&world.claim, at(15 * MINUTE)));

    assert!(
        matches!(&world.run(901).job.effects[0].write, Write::Terminate { instance_id, .. } if instance_id == "i-1")
    );
    assert!(world.claim.is_true(INSTANCE_TERMINATING));
    assert_eq!(world.decide(902), waiting_until(907));

    world.instance("i-1").state = InstanceState::Terminated;
    assert_eq!(reasons(&world.run(907)), [reason::FINALIZED]);
    assert_eq!(world.decide(908), Progress::default());
}

#[test]
fn the_timeouts_can_be_set() {
    let timeouts = Timeouts { registration: SignedDuration::from_secs(5), ..Timeouts::default() };
    let facts = Facts { nodes: &[], instances: None, cluster_name: "prod", steers: true };
    let deletes = |world: World| decide(&world.claim, &facts, None, &timeouts, at(5)).outcome.is_some();
    assert!(deletes(World::launched()) && !deletes(World::unlaunched()));
}

#[test]
fn a_node_found_after_the_timeout_still_registers() {
    let mut world = World::joined();
    world.run(60 * MINUTE);
    assert!(world.claim.is_true(REGISTERED) && !world.claim.is_deleting());
}

#[test]
fn a_doubled_node_buys_no_time() {
    let mut world = World::joined();
    world.nodes.push(world.nodes[0].clone());
    assert_eq!(world.run(14 * MINUTE).job.on_success.requeue_at, Some(at(15 * MINUTE)));
}

#[test]
fn a_failed_read_of_ec2_decides_nothing() {
    for world in [World::unlaunched(), World::launched()] {
        let mut world = World { instances: None, ..world };
        world.delete(10);
        assert_eq!(world.decide(3600), waiting_until(3605));
    }
}

#[test]
fn an_unlisted_instance_is_gone_only_once_it_had_time_to_show() {
    let mut world = World { instances: Some(vec![instance("i-2", InstanceState::Running)]), ..World::launched() };
    world.delete(1);
    assert_eq!(world.decide(5 * MINUTE - 1).job.effects, []);
    assert_eq!(reasons(&world.decide(5 * MINUTE)), [reason::FINALIZED]);
}

#[test]
fn a_claim_that_never_asked_for_an_instance_goes_at_once() {
    let mut world = World::unlaunched();
    world.delete(1);
    assert_eq!(reasons(&world.decide(1)), [reason::FINALIZED]);
}

#[test]
fn a_launch_in_doubt_is_waited_for_and_its_instance_ended() {
    let mut world = World::unlaunched();
    world.claim.annotations_mut().insert(keys::LAUNCH.into(), "unreadable".into());
    world.delete(1);
    assert_eq!(world.decide(2), waiting_until(7));
    assert_eq!(reasons(&world.decide(60 * MINUTE)), [reason::FINALIZED]);

    world.instances = Some(vec![instance("i-9", InstanceState::Pending)]);
    assert!(matches!(&world.run(7).job.effects[0].write, Write::Terminate { instance_id, .. } if instance_id == "i-9"));
    assert!(finalizers::has_termination(&world.claim));
}

#[test]
fn a_node_that_was_opened_to_pods_is_left_for_a_drain() {
    let mut world = World::joined();
    let node_write = world.decide(30).job.effects.remove(0);
    world.apply(&node_write, 30);
    world.delete(31);

    assert_eq!(reasons(&world.run(32)), [reason::REGISTERED]);
    assert_eq!(world.decide(60 * MINUTE), Progress::default());
    assert_eq!(world.instance("i-1").state, InstanceState::Running);
}
