//! Plans go by a node's whole price.

use crate::testing::World;

const VOLUME: f64 = 20.0 * 0.08 / 730.0;

fn with_burstable() -> World {
    World::selling("on-demand", &[("t3a.small", 0.0188), ("c6a.large", 0.0765), ("c6a.8xlarge", 1.224)])
}

#[test]
fn a_burstable_type_is_bought_only_where_it_is_cheaper_with_its_credits() {
    let idle = with_burstable().pods("web", 1, "requests: {cpu: 300m}").plan();
    assert_eq!((&*idle.nodes[0].instance_type, idle.price()), ("t3a.small", 0.0188));
    assert!((idle.total_price() - 0.0188 - VOLUME).abs() < 1e-9);

    let busy =
        with_burstable().daemon_set("agent", "requests: {cpu: 100m}").pods("web", 1, "requests: {cpu: 900m}").plan();
    assert!((busy.total_price() - 0.0188 - VOLUME - 0.6 * 0.05).abs() < 1e-9);

    assert_eq!(with_burstable().pods("web", 1, "requests: {cpu: 1900m}").buys(), ["c6a.large"]);
    let many = with_burstable().pods("web", 200, "requests: {memory: 512Mi}").plan();
    assert!(many.total_price() < 4.0, "{}", many.total_price());
}

#[test]
fn a_volume_can_outweigh_what_several_small_nodes_save() {
    let world = || World::selling("on-demand", &[("c6a.large", 0.076), ("c6a.xlarge", 0.153)]).without_spreading();
    let mut without_volumes = world().pods("web", 2, "requests: {cpu: 1900m}");
    without_volumes.types.iter_mut().for_each(|each| each.extras.fixed = 0.0);
    assert_eq!(without_volumes.buys(), ["c6a.large"; 2]);
    assert_eq!(world().pods("web", 2, "requests: {cpu: 1900m}").buys(), ["c6a.xlarge"]);
}

#[test]
fn the_newest_generation_within_two_per_cent_is_taken() {
    let bought = |m6a, m7a| {
        World::selling("on-demand", &[("m5a.large", 0.086), ("m6a.large", m6a), ("m7a.large", m7a)])
            .pods("web", 1, "")
            .buys()
    };
    assert_eq!(bought(0.0864, 0.1159), ["m6a.large"]);
    assert_eq!(bought(0.0864, 0.0875), ["m7a.large"]);
    assert_eq!(bought(0.0875, 0.0890), ["m6a.large"]);
    assert_eq!(bought(0.0890, 0.1159), ["m5a.large"]);
}

#[test]
fn pools_that_share_no_pod_cost_the_same_together_as_alone() {
    let team = |world: World, team: usize| {
        let world = world.pool(&format!("team{team}"), "{key: kubernetes.io/os, operator: Exists}", "");
        (0..5).fold(world, |world, app| {
            let (cpu, memory) = (150 + 370 * ((team + 3 * app) % 7), 256 << ((team + app) % 5));
            let fields = format!(
                "requests: {{cpu: {cpu}m, memory: {memory}Mi}}, nodeSelector: {{karpenter.sh/nodepool: team{team}}}"
            );
            world.pods(&format!("team{team}app{app}"), 3, &fields)
        })
    };
    let alone: f64 = (0..12).map(|at| team(World::without_pools(), at).plan().total_price()).sum();
    let together = (0..12).fold(World::without_pools(), team).plan().total_price();
    assert!((together - alone).abs() < 1e-9, "{together} {alone}");
}
