//! Which warm instances a plan starts.

use joiner_core::keys;
use joiner_core::records::Record;
use joiner_core::warm::{WarmInstance, WarmInstances};

use crate::testing::World;

const POD: &str = "requests: {cpu: 1500m}";

/// With two ready instances of the type, in zones b and c, and one that is not ready.
fn world(instance_type: &str, premium: &str) -> World {
    let mut world = World::open();
    world.settings.starts_warm_nodes = true;
    let instances = [("a", false), ("b", true), ("c", true)].map(|(letter, ready)| {
        let (id, zone) = (format!("i-{letter}"), format!("us-east-1{letter}"));
        WarmInstance { id, instance_type: instance_type.into(), zone, ready, ..WarmInstance::default() }
    });
    WarmInstances { instances: instances.into() }.write_to(&mut world.snapshot.pools[0]);
    world.snapshot.pools[0].annotate(keys::WARM_PREMIUM, premium);
    world
}

fn started(world: &World) -> Vec<String> {
    let mut ids = Vec::from_iter(world.plan().nodes.into_iter().filter_map(|node| node.warm_instance));
    ids.sort();
    ids
}

#[test]
fn one_starts_only_within_the_premium() {
    // The cheapest node is a c6g.large, which costs a ninth less.
    assert_eq!(started(&world("c6a.large", "10%").pods("web", 1, POD)).len(), 0);
    assert_eq!(started(&world("c6a.large", "15%").pods("web", 1, POD)).len(), 1);
    assert_eq!(started(&world("c6g.large", "0%").pods("web", 1, POD)).len(), 1);
}

#[test]
fn a_burst_starts_them_all_if_they_are_nearly_as_cheap_for_each_pod_as_large_nodes() {
    // A pod leaves a quarter of a warm node unused.
    assert_eq!(started(&world("c6g.large", "10%").pods("web", 30, POD)).len(), 0);
    let world = world("c6g.large", "50%").pods("web", 30, POD);
    assert_eq!((started(&world), world.pending_after_plan()), (vec!["i-b".into(), "i-c".into()], 0));
}

#[test]
fn each_goes_to_one_claim_and_only_to_pods_that_it_suits() {
    let world = world("c6g.large", "10%").pods(
        "web",
        1,
        &format!("{POD}, nodeSelector: {{topology.kubernetes.io/zone: us-east-1c}}"),
    );
    assert_eq!(world.only_claim().annotation(keys::WARM_INSTANCE), Some("i-c"));
    assert_eq!(started(&world.claimed().pods("api", 3, POD)), ["i-b"]);
    let amd = format!("{POD}, nodeSelector: {{kubernetes.io/arch: amd64}}");
    assert_eq!(started(&self::world("c6g.large", "10%").pods("web", 1, &amd)).len(), 0);
}

#[test]
fn one_is_not_taken_for_a_label_that_it_did_not_boot_with() {
    let started_for = |team: &str| {
        let mut world = world("c6g.large", "10%");
        let teams = serde_json::json!({"key": "team", "operator": "In", "values": ["a", "b"]});
        world.snapshot.pools[0].spec.template.spec.requirements.push(serde_json::from_value(teams).unwrap());
        started(&world.pods("web", 1, &format!("{POD}, nodeSelector: {{team: {team}}}"))).len()
    };
    assert_eq!(["a", "b"].map(started_for), [1, 0]);
}
