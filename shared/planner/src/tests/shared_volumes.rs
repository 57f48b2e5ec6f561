//! Pods that mount one `ReadWriteOnce` volume.

use super::volumes::using;
use crate::testing::{World, zone_in};

fn mounting(cpu: &str, claims: &[&str]) -> String {
    using(claims).replace("cpu: 10m", &format!("cpu: {cpu}"))
}

fn with_volume() -> World {
    World::new().bound_volume("data", &zone_in("a"))
}

fn pair(world: World) -> World {
    world.pods("web", 1, &mounting("2500m", &["data"])).pods("job", 1, &mounting("1500m", &["data"]))
}

#[test]
fn they_get_one_node_unless_the_volume_can_serve_several() {
    let unbound = |class, mode| {
        World::new().storage_class(class).volume_claim("data", &format!("spec: {{accessModes: [{mode}]}}"))
    };
    assert_eq!(pair(with_volume()).buys(), ["c6a.2xlarge"]);
    assert_eq!(pair(unbound("", "ReadWriteOnce")).buys(), ["c6a.2xlarge"]);
    assert_eq!(pair(unbound("", "ReadWriteMany")).buys().len(), 2);
    assert_eq!(pair(unbound("provisioner: efs.csi.aws.com", "ReadWriteOnce")).buys().len(), 2);
    assert!(pair(with_volume()).launched(&[]).buys().is_empty());
}

#[test]
fn a_node_with_room_for_only_one_of_them_gets_neither() {
    assert_eq!(pair(with_volume().node("old", 'a', "3", "")).buys(), ["c6a.2xlarge"]);
    assert!(pair(with_volume().node("old", 'a', "3", "").node("big", 'a', "4", "")).buys().is_empty());
}

#[test]
fn a_pod_with_two_such_volumes_joins_their_other_users() {
    let world = with_volume().bound_volume("logs", &zone_in("a")).pods("both", 1, &mounting("100m", &["data", "logs"]));
    let world = world.pods("web", 1, &mounting("2500m", &["data"])).pods("job", 1, &mounting("1500m", &["logs"]));
    assert_eq!(world.buys(), ["c6a.2xlarge"]);
}

#[test]
fn a_pod_goes_to_the_node_that_has_its_volume_or_nowhere() {
    let world = |cpu| {
        let world = with_volume().node("free", 'a', "2", "").node("old", 'a', cpu, "");
        world.bound("db", 1, "old", &mounting("1000m", &["data"])).pods("job", 1, &mounting("1000m", &["data"]))
    };
    assert_eq!(world("8").plan().assignments[0].node.as_deref(), Some("old"));
    world("1").assert_refused("shares a ReadWriteOnce volume");
}

#[test]
fn they_move_only_where_the_scheduler_cannot_separate_them() {
    let pod = mounting("1000m", &["data"]);
    let world =
        |other| with_volume().node("old", 'a', "8", "").bound("web", 1, "old", &pod).bound(other, 1, "old", &pod);
    assert!(world("job").node("next", 'a', "2", "").node("far", 'b', "2", "").can_empty("old"));
    assert_eq!(world("job").moving(&["old"], true).nodes.len(), 1);
    assert!(!world("job").node("next", 'a', "2", "").node("near", 'a', "1", "").can_empty("old"));
    assert!(!world("web").node("next", 'a', "2", "").can_empty("old"), "no replica would be left to serve");
}
