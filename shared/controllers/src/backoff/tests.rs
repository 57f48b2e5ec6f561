use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{INITIALIZED, LAUNCHED, REGISTERED};
use joiner_core::testing::NOW;
use joiner_core::timeouts::Timeouts;
use joiner_core::{keys, labels};
use joiner_planner::testing::World;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;

const TIMEOUT: i64 = 900;
const TAINTED: &str = "spec: {taints: [{key: surprise, effect: NoSchedule}]}";

fn at(seconds: i64) -> Timestamp {
    NOW + SignedDuration::from_secs(seconds)
}

fn launched(seconds: i64) -> NodeClaim {
    let mut claim = NodeClaim::new(&format!("claim-{seconds}"), Default::default());
    claim.metadata.labels = Some([(labels::NODE_POOL.into(), "general".into())].into());
    claim.metadata.creation_timestamp = Some(Time(at(seconds)));
    claim.status.provider_id = Some("aws:///us-east-1a/i-1".into());
    claim.set_true(LAUNCHED, at(seconds));
    claim
}

fn joined(seconds: i64) -> NodeClaim {
    let mut claim = launched(seconds);
    claim.set_true(REGISTERED, at(seconds + 30));
    claim.set_true(INITIALIZED, at(seconds + 60));
    claim
}

fn review(world: &mut World, claims: &[NodeClaim], seconds: i64) {
    review_joining(&mut world.snapshot.pools[0], claims, &Timeouts::default(), at(seconds));
}

/// Seconds until a plan buys a node.
fn wait(world: &World, seconds: i64) -> i64 {
    let steps = [0, 30, 120, 480, 1800, 1920, 7680, 21_600];
    let wait = steps.into_iter().find(|wait| !world.plan_at(at(seconds + wait)).nodes.is_empty()).unwrap();
    assert!(wait == 0 || world.plan_at(at(seconds + wait - 1)).nodes.is_empty());
    wait
}

fn kinds(world: &World, seconds: i64) -> Vec<Trouble> {
    troubles(&world.snapshot.pools[0], at(seconds)).map(|(trouble, _)| trouble).collect()
}

/// Its second round failed at twice the timeout.
fn paused() -> World {
    let mut world = World::new().pods("web", 1, "");
    review(&mut world, &[launched(0)], TIMEOUT);
    review(&mut world, &[launched(TIMEOUT)], 2 * TIMEOUT);
    world
}

#[test]
fn each_round_of_nodes_that_do_not_join_lengthens_the_pause_up_to_half_an_hour() {
    let (mut world, mut now) = (World::new().pods("web", 1, ""), 0);
    let waits = [(); 7].map(|()| {
        let round = [launched(now), launched(now + 1), launched(now + 2)];
        // Each fails in a pass of its own.
        (0..3).for_each(|late| review(&mut world, &round, now + TIMEOUT + late));
        let wait = wait(&world, now + TIMEOUT);
        now += TIMEOUT + wait;
        wait
    });
    assert_eq!(waits, [0, 30, 120, 480, 1800, 1800, 1800]);
}

#[test]
fn a_paused_pool_says_why_and_leaves_its_pods_to_other_pools() {
    let world = paused();
    let reason = &world.plan_at(at(2 * TIMEOUT)).unschedulable[0].reason;
    assert!(reason.contains("NodeClaim claim-900 had no node within 15m"), "{reason}");
    assert_eq!(kinds(&world, 3 * TIMEOUT + 30), [Trouble::NodesNotJoining]);
    assert_eq!(kinds(&world, 4 * TIMEOUT), []);
    assert_eq!(world.pool("spare", "", "").plan_at(at(2 * TIMEOUT)).nodes[0].pool, "spare");
}

#[test]
fn a_node_that_joins_or_an_edit_ends_the_pause() {
    let mut world = paused();
    review(&mut world, &[joined(2 * TIMEOUT - 50)], 2 * TIMEOUT + 10);
    assert_eq!(world.snapshot.pools[0].annotation(Trouble::NodesNotJoining.annotation()), None);

    let mut world = paused();
    world.snapshot.pools[0].status.node_class_observed_generation = Some(2);
    assert_eq!((wait(&world, 2 * TIMEOUT), kinds(&world, 2 * TIMEOUT)), (0, vec![]));
}

#[test]
fn failures_beside_nodes_that_join_or_hours_apart_pause_nothing() {
    let mut world = World::new().pods("web", 1, "");
    for start in [0, TIMEOUT, 2 * TIMEOUT] {
        review(&mut world, &[joined(start), launched(start + 5)], start + 5 + TIMEOUT);
    }
    for start in [10_000, 20_000] {
        review(&mut world, &[launched(start)], start + TIMEOUT);
        assert_eq!(wait(&world, start + TIMEOUT), 0);
    }
}

#[test]
fn an_instance_that_ends_at_once_or_never_initialises_has_failed_and_one_that_is_called_off_has_not() {
    let failure = |change: &dyn Fn(&mut NodeClaim), seconds| {
        let mut claim = launched(0);
        change(&mut claim);
        Timeouts::default().failure_to_join(&claim, at(seconds)).is_some()
    };
    let deleted = |reason: &'static str| {
        move |claim: &mut NodeClaim| {
            claim.metadata.deletion_timestamp = Some(Time(at(5)));
            claim.annotate(keys::DEPARTURE_REASON, reason);
        }
    };
    let registered = |claim: &mut NodeClaim| _ = claim.set_true(REGISTERED, at(100));
    assert!(failure(&deleted("instance_terminated"), 6));
    assert!(!failure(&deleted("spot_interrupted"), 2 * TIMEOUT));
    assert_eq!([failure(&registered, 99 + TIMEOUT), failure(&registered, 100 + TIMEOUT)], [false, true]);
    assert!(!failure(&|claim| claim.status.provider_id = None, 2 * TIMEOUT));
}

#[test]
fn the_stored_record_still_opens() {
    let stored = r#"{"version":1,"generations":[null,null],"later":0,"streaks":{"-":
        {"rounds":2,"noted":"2027-01-15T08:00:00Z","until":"2027-01-15T08:02:00Z","cause":"x"}}}"#;
    for (text, seconds) in [(stored, 120), ("{", 0)] {
        let mut world = World::new().pods("web", 1, "");
        world.snapshot.pools[0].annotate(Trouble::NodesNotJoining.annotation(), text);
        assert_eq!(wait(&world, 0), seconds);
    }
}

/// Launches the plan's node, which comes ten seconds later with these fields, and reviews the next plan.
fn arrive(mut world: World, seconds: i64, fields: &str) -> World {
    let planned = &world.plan_at(at(seconds)).nodes[0];
    let (name, mut claim) = (format!("n{seconds}"), planned.to_claim(&world.snapshot));
    claim.metadata.name = Some(name.clone());
    claim.metadata.creation_timestamp = Some(Time(at(seconds)));
    claim.status.provider_id = Some(format!("aws:///us-east-1a/i-{name}"));
    claim.status.node_name = Some(name.clone());
    [LAUNCHED, REGISTERED, INITIALIZED].into_iter().for_each(|each| _ = claim.set_true(each, at(seconds + 10)));
    world.snapshot.claims.push(claim);
    reviewed(world.node(&name, 'a', "2", fields), seconds + 10)
}

fn reviewed(mut world: World, seconds: i64) -> World {
    for changed in review_landing(&world.snapshot, &world.plan_at(at(seconds)), &Timeouts::default(), at(seconds)) {
        world.snapshot.pools[0] = changed;
    }
    world
}

fn made(seconds: i64) -> String {
    format!("metadata: {{creationTimestamp: '{}'}}", at(seconds))
}

#[test]
fn a_pod_that_never_lands_gets_nodes_ever_more_rarely() {
    let (mut world, mut now) = (World::new().pods("web", 1, &made(0)), 0);
    let mut waits = Vec::new();
    for _ in 0..8 {
        world = reviewed(arrive(world, now, TAINTED), now + 10);
        waits.push(wait(&world, now + 10));
        now += 10 + waits[waits.len() - 1];
        world = reviewed(world, now);
    }
    assert_eq!(waits, [0, 30, 120, 480, 1920, 7680, 21_600, 21_600]);
    assert_eq!(kinds(&world, now), [Trouble::PodsNotLanding]);
}

#[test]
fn a_node_is_found_unfit_as_soon_as_it_registers() {
    let mut world = arrive(World::new().pods("web", 1, &made(0)), 0, TAINTED);
    world.snapshot.pools[0].remove_annotation(Trouble::PodsNotLanding.annotation());
    world.snapshot.claims[0].remove_condition(INITIALIZED);
    let noted = |now| review_landing(&world.snapshot, &world.plan_at(at(now)), &Timeouts::default(), at(now)).len();
    assert_eq!([noted(11), noted(11 + TIMEOUT)], [1, 0]);
}

#[test]
fn other_pods_still_get_the_pools_nodes() {
    let world = arrive(arrive(World::new().pods("web", 1, &made(0)), 0, TAINTED), 10, TAINTED).pods("db", 1, "");
    let plan = world.plan_at(at(20));
    assert_eq!(&*world.snapshot.pod(plan.nodes[0].pods[0]).name, "db-0");
    let reason = &plan.unschedulable[0].reason;
    assert!(reason.contains("pod default/web-0 cannot run on node n10, which was made for it"), "{reason}");
}

#[test]
fn a_node_that_will_take_its_pods_or_is_older_than_them_is_no_failure() {
    let is_noted = |world: &World| world.snapshot.pools[0].annotation(Trouble::PodsNotLanding.annotation()).is_some();
    let more_than_fit = arrive(World::new().pods("web", 1, &made(0)), 0, "").pods("web", 20, &made(0));
    assert!(!is_noted(&reviewed(more_than_fit, 11)));
    assert!(!is_noted(&arrive(World::new().pods("web", 1, &made(11)), 0, TAINTED)));
}

#[test]
fn a_streak_ends_with_its_pods() {
    let mut world = arrive(World::new().pods("web", 1, &made(0)), 0, TAINTED);
    world.snapshot.pods.clear();
    assert_eq!(wait(&arrive(world.pods("web", 1, &made(100)), 100, TAINTED), 110), 0);
}

#[test]
fn a_pause_spares_a_leaving_sibling_and_a_mended_one() {
    let world = arrive(arrive(World::new().pods("web", 1, &made(0)), 0, TAINTED), 10, TAINTED);
    let leaving = world.node("old", 'a', "2", &format!("metadata: {{deletionTimestamp: '{NOW}'}}"));
    let world = leaving.bound("web", 1, "old", &made(0)).pods("web", 1, &made(25));
    assert_eq!(planned(&world, 25), ["web-1", "web-2"]);
}

#[test]
fn in_a_working_pool_only_the_pods_whose_nodes_fail_to_join_wait() {
    let mut world = arrive(World::new().pods("db", 1, ""), 0, "");
    world.snapshot.pods.clear();
    world = world.pods("gpu", 1, &format!("requests: {{cpu: '3'}}, {}", made(0)));
    for start in [100, 100 + TIMEOUT] {
        let (mut failed, mut other) = (launched(start), joined(start + 200));
        let node = &world.plan_at(at(start)).nodes[0];
        failed.metadata.annotations = node.to_claim(&world.snapshot).metadata.annotations;
        other.annotate("joiner/planned-shapes", "another=1");
        review(&mut world, &[failed, other], start + TIMEOUT);
    }
    let world = world.pods("web", 1, &format!("requests: {{cpu: '5'}}, {}", made(0)));
    assert_eq!(planned(&world, 100 + 2 * TIMEOUT), ["web-0"]);
    assert_eq!(kinds(&world, 100 + 2 * TIMEOUT), [Trouble::NodesNotJoining]);
}

fn planned(world: &World, seconds: i64) -> Vec<&str> {
    let pods = world.plan_at(at(seconds)).nodes.into_iter().flat_map(|node| node.pods);
    pods.map(|pod| &*world.snapshot.pod(pod).name).collect()
}

#[test]
fn a_pool_whose_instances_end_at_once_gets_ec2s_reason() {
    use crate::provisioner::EndedInstance;
    use joiner_core::catalog::Shortages;
    use joiner_core::launch::{Instance, InstanceState};
    let ended = |pool: &str, seconds, reason: &str| {
        let (id, instance_type, zone, image_id, placement) = Default::default();
        let (state, launched_at) = (InstanceState::Terminated, Some(at(seconds)));
        let tags = [(labels::NODE_POOL.into(), pool.into())].into();
        let instance = Instance { id, instance_type, zone, image_id, state, launched_at, tags, placement };
        EndedInstance { instance, reason: reason.into() }
    };
    let (world, mut shortages, now) = (paused(), Shortages::default(), at(2 * TIMEOUT));
    let pool = &world.snapshot.pools[0];
    assert!(!EndedInstance::is_sought_for(&World::new().snapshot.pools[0], &shortages, now));
    assert!(EndedInstance::is_sought_for(pool, &shortages, now));
    let unrelated = [ended("other", TIMEOUT, "Server.InternalError"), ended("general", 0, "Server.InternalError")];
    assert!(!EndedInstance::note(&unrelated, pool, &mut shortages, now));

    assert!(EndedInstance::note(&[ended("general", TIMEOUT, "Client.InternalError: no")], pool, &mut shortages, now));
    let message = &shortages.failures.of("general", now)[0].diagnosis.message;
    assert!(message.contains("Client.InternalError: no. Check that the volumes' KMS key"), "{message}");
    assert!(!EndedInstance::is_sought_for(pool, &shortages, now));
}
