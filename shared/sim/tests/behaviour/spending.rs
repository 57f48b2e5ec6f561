//! Commitments, the cluster's limits, sized volumes and schedules, as the cluster changes.

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim, minutes};
use serde_json::json;

use crate::support::*;

fn consolidating() -> Pool {
    small_pool().capacity_types(&["spot", "on-demand"]).consolidate_after("0s").budgets(&["100%"])
}

fn on_demand(sim: &Sim) -> usize {
    sim.launched().iter().filter(|it| it.is_running() && !it.is_spot).count()
}

fn reserve(sim: &Sim, count: u32) {
    sim.apply(commitments(json!({"reservedInstances": [{"id": "ri", "instanceType": "c6a.large", "count": count}]})));
}

#[test]
fn nodes_follow_a_commitment_as_it_is_bought_and_ends_and_otherwise_stay() {
    let sim = Sim::new();
    start(&sim, consolidating(), [deployment("web").replicas(4).cpu("1500m")]);
    assert_eq!(on_demand(&sim), 0);
    for count in [2, 1] {
        reserve(&sim, count);
        sim.run_until("the nodes to follow", || on_demand(&sim) == count as usize && sim.running().len() == 4);
        sim.come_to_rest();
        let running = sim.running();
        sim.run_while("the nodes stay", minutes(90), || sim.running() == running);
        assert_eq!(on_demand(&sim), count as usize);
    }
}

#[test]
fn a_mistake_in_the_commitments_moves_no_covered_node() {
    let sim = Sim::new();
    reserve(&sim, 2);
    let running = start(&sim, consolidating(), [deployment("web").replicas(2).cpu("1500m")]);
    assert_eq!(on_demand(&sim), 2);
    sim.apply(commitments(json!({"share": "half"})));
    sim.run_while("the nodes stay", minutes(60), || sim.running() == running);
    assert!(sim.has_event("\"half\" is not a percentage"));
}

#[test]
fn a_static_pool_and_a_minimum_keep_to_the_clusters_limits() {
    let sim = Sim::new();
    set_parameter(&sim, "StaticCapacity", "on");
    sim.apply(limits(json!({"cpu": "7"})));
    sim.apply(pool("static").replicas(2));
    sim.apply(small_pool().annotation("joiner/min-nodes", "3"));
    sim.run_for(minutes(10));
    assert_eq!(sim.running_types(), ["c6a.large"; 3]);
    assert!(sim.has_event("would exceed the cluster's limit (cpu: 7"));
    sim.delete(Kind::ConfigMap, "joiner/joiner-limits");
    sim.come_to_rest();
    assert_eq!(sim.running().len(), 5);
}

#[test]
fn a_known_quota_is_warned_of_and_not_run_into() {
    let sim = Sim::recording();
    sim.set_vcpu_quota(Some(10));
    ready_pool(&sim, small_pool());
    sim.run_for(minutes(3));
    sim.apply(deployment("web").replicas(7).cpu("1500m"));
    sim.run_for(minutes(15));
    assert_eq!((sim.running().len(), sim.fleets().len()), (5, 5));
    assert!(sim.has_event("uses 10 of the 10 vCPUs") && sim.has_event("would exceed the account's vCPU quota"));
    sim.set_vcpu_quota(Some(100));
    sim.settle();
}

#[test]
fn volumes_fit_their_pods_and_a_new_range_replaces_no_node() {
    let sim = Sim::new();
    sim.annotate(Kind::EC2NodeClass, "default", "joiner/volume-size", Some("20Gi-300Gi"));
    let sizes = || Vec::from_iter(sim.launched().iter().filter(|it| it.is_running()).map(|it| it.volume_gib));
    start(&sim, consolidating(), [deployment("web").cpu("100m")]);
    sim.apply(deployment("build").cpu("1900m").storage("100Gi"));
    sim.come_to_rest();
    assert_eq!(sizes(), [20, 130]);
    sim.annotate(Kind::EC2NodeClass, "default", "joiner/volume-size", Some("40Gi-600Gi"));
    sim.apply(deployment("huge").cpu("1900m").storage("400Gi"));
    sim.come_to_rest();
    assert_eq!((sizes(), sim.launched().len()), (vec![20, 130, 460], 3));
}

#[test]
fn a_minimum_rises_and_falls_by_its_schedule() {
    let sim = Sim::new();
    // Kathmandu's clocks show a quarter past when UTC's show half past.
    let window = r#"[{"schedule": "15 * * * *", "duration": "20m", "nodes": 3}]"#;
    let pool = consolidating().annotation("joiner/min-nodes", "1").annotation("joiner/schedule", window);
    sim.apply(pool.annotation("joiner/time-zone", "Asia/Kathmandu"));
    let counts = [28, 5, 16, 6].map(|length| {
        sim.run_for(minutes(length));
        sim.running().len()
    });
    assert_eq!((counts, sim.launched().len()), ([1, 3, 3, 1], 3));
}

fn with_minimum(nodes: &str) -> Pool {
    let pool = pool("default").types(&["c6a.large", "c6a.2xlarge"]).annotation("joiner/min-nodes", nodes);
    pool.consolidate_after("0s").budgets(&["100%"])
}

#[test]
fn the_nodes_that_a_minimum_keeps_after_a_peak_are_swapped_for_small_ones() {
    for small_pods in [0, 2] {
        let sim = Sim::new();
        start(&sim, with_minimum("0"), [deployment("batch").replicas(2).cpu("7")]);
        sim.apply(with_minimum("2"));
        sim.apply(deployment("web").replicas(small_pods).cpu("100m"));
        sim.run_for(minutes(2));
        sim.scale("batch", 0);
        sim.run_while("the minimum to hold", minutes(60), || sim.running().len() >= 2);
        assert_eq!((sim.running_types(), sim.launched().len()), (vec!["c6a.large".to_owned(); 2], 4));
    }
}

#[test]
fn a_minimums_drifted_nodes_stay_until_their_replacements_work() {
    let sim = Sim::new();
    start(&sim, with_minimum("2"), []);
    let first = sim.running();
    let are_running = || first.iter().filter(|id| sim.running().contains(*id)).count();
    nodes_never_register(&sim);
    sim.release_image();
    sim.run_while("the old nodes to stay", minutes(12), || are_running() == 2);
    nodes_work(&sim);
    sim.run_for(minutes(90));
    assert_eq!((are_running(), sim.running().len()), (0, 2));
}
