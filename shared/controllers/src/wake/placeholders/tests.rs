use jiff::SignedDuration;
use joiner_core::testing::{NOW, object};
use joiner_planner::testing::World;
use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::json;

use crate::wake::{Owners, Placeholders};

/// As the provisioner would find it if each ReplicaSet wanted that many pods, and had made its last `age` seconds ago.
fn foreseen(mut world: World, replicas: usize, age: i64, has_quota: bool) -> World {
    world.snapshot.pods.retain(|pod| !pod.is_placeholder());
    world.snapshot.pods.iter_mut().for_each(|pod| pod.created = Some(NOW - SignedDuration::from_secs(age)));
    let placeholders = Placeholders::for_pods_of(&world.snapshot, NOW);
    let set: ReplicaSet = object(json!({"metadata": {}, "spec": {"replicas": replicas, "selector": {}}}), "");
    let mut owners = Owners::default();
    owners.replicas.extend(placeholders.owners_to_read().into_iter().map(|id| (id, set.clone().into())));
    owners.without_quota.extend((!has_quota).then(|| "default".to_owned()));
    placeholders.add_to(&mut world.snapshot, &owners);
    world
}

fn wanting(replicas: usize, world: World) -> World {
    foreseen(world, replicas, 0, false)
}

#[test]
fn the_first_pod_buys_what_all_would_and_the_rest_buy_nothing() {
    let mut world = wanting(40, World::new().pods("web", 1, ""));
    let whole = World::new().pods("web", 40, "");
    assert_eq!(world.buys(), whole.buys());
    world = world.claimed();
    assert_eq!(world.snapshot.claims, whole.claimed().snapshot.claims);
    for more in [0, 9, 30] {
        world = wanting(40, world.pods("web", more, ""));
        assert_eq!(world.snapshot.pods.len(), 40);
        assert!(world.buys().is_empty());
    }
}

#[test]
fn bound_pods_count_and_free_room_is_used() {
    let world = wanting(8, World::new().node("n", 'a', "4", "").bound("web", 5, "n", "").pods("web", 1, ""));
    assert_eq!(world.snapshot.pods.len(), 8);
    assert!(world.buys().is_empty());
}

#[test]
fn nothing_stands_in_for_a_pod_that_may_never_come() {
    let one = |fields| World::new().pods("web", 1, fields);
    let doubtful = [
        foreseen(one(""), 9, 0, true),
        foreseen(one(""), 9, 15, false),
        wanting(9, one("volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]")),
        wanting(9, World::new().node("n", 'a', "1", "").bound("web", 1, "n", "")),
    ];
    assert_eq!(doubtful.map(|world| world.snapshot.pods.len()), [1; 4]);
}

#[test]
fn placeholders_are_bounded_in_number() {
    assert_eq!(wanting(1_000_000, World::new().pods("web", 1, "").pods("db", 1, "")).snapshot.pods.len(), 2002);
}

#[test]
fn an_untried_pod_is_planned_only_with_a_pending_sibling() {
    let mut world = World::new().pods("web", 2, "").pods("db", 1, "");
    world.snapshot.pods[1..].iter_mut().for_each(|pod| pod.is_provisionable = false);
    let pending: Vec<_> = wanting(2, world).snapshot.pods.iter().map(|pod| pod.is_provisionable).collect();
    assert_eq!(pending, [true, true, false]);
}

#[test]
fn placeholders_are_not_reported() {
    let world = wanting(3, World::new().pods("web", 1, "").pods("huge", 1, "requests: {cpu: '999'}"));
    let mut plan = world.plan();
    let names = vec![Some("claim".to_owned()); plan.nodes.len()];
    assert_eq!(plan.events(&world.snapshot, &names).count(), 2);
    plan.forget_unplaced_placeholders(&world.snapshot);
    assert_eq!(plan.unschedulable[0].pods.len(), 1);
}
