//! One event that bears on a whole pool of 30 nodes.

use std::collections::BTreeSet;

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Object, Shortage, Sim, ZONES, minutes};
use serde_json::{Value, json};

use crate::{replaces, start};

const NODES: usize = 30;
const PACE: usize = 6;

/// Nothing goes by choice, and what must go goes six at a time.
fn closed(name: &str) -> Pool {
    pool(name).types(&["c6a.large"]).budgets(&["0", "6"])
}

fn open() -> Pool {
    closed("default").budgets(&["6"])
}

/// A pod on each node, two to a workload, and a budget for every other workload.
fn start_thirty(sim: &Sim, pool: Pool) -> BTreeSet<String> {
    for number in 0..NODES / 2 {
        let app = format!("app-{number}");
        sim.apply(deployment(&app).replicas(2).cpu("1500m").node_selector(ZONE, ZONES[number % 3]));
        if number % 2 == 1 {
            sim.apply(pod_budget(&app, "minAvailable", 1));
        }
    }
    let instances = start(sim, pool, []);
    assert_eq!(instances.len(), NODES);
    instances
}

fn keeps_everything(sim: &Sim, instances: &BTreeSet<String>) {
    sim.run_for(minutes(20));
    assert_eq!((&sim.running(), sim.launched().len()), (instances, NODES));
    assert_eq!((sim.evicted().len(), sim.serving()), (0, NODES));
}

#[test]
fn failed_status_checks_in_a_whole_zone_stop_every_move() {
    let sim = Sim::new();
    let instances = start_thirty(&sim, open());
    sim.launched().iter().filter(|it| it.zone == ZONES[0]).for_each(|it| sim.fail_status_check(&it.id));
    keeps_everything(&sim, &instances);
    sim.apply(open().label("edition", "second"));
    keeps_everything(&sim, &instances);
}

#[test]
fn nodes_that_all_expire_wait_for_capacity_and_then_go_at_the_pools_pace() {
    let sim = Sim::new();
    let instances = start_thirty(&sim, closed("default").expire_after("15m"));
    sim.apply(closed("default"));
    sim.sell_out(Shortage::default());
    keeps_everything(&sim, &instances);
    assert!(sim.has_event("InsufficientCapacity"));

    sim.restock();
    replaces(&sim, &instances);
    assert_eq!(sim.evicted().len(), NODES);
    assert!((2..=PACE).contains(&sim.max_leaving()));
}

#[test]
fn deleting_the_crds_removes_no_node() {
    let sim = Sim::new();
    let instances = start_thirty(&sim, open());
    sim.list(Kind::CustomResourceDefinition)
        .iter()
        .for_each(|crd| sim.delete(Kind::CustomResourceDefinition, crd.name()));
    sim.run_until("the CRDs to go", || sim.list(Kind::CustomResourceDefinition).is_empty());
    keeps_everything(&sim, &instances);
    sim.install_crds();
    sim.apply(node_class());
    sim.apply(open());
    keeps_everything(&sim, &instances);
}

fn delete_pool(sim: &Sim) -> BTreeSet<String> {
    let instances = start_thirty(sim, closed("default"));
    sim.delete(Kind::NodePool, "default");
    keeps_everything(sim, &instances);
    assert!(sim.list(Kind::NodeClaim).iter().all(Object::is_deleting));
    instances
}

#[test]
fn a_deleted_pools_nodes_wait_for_another_pool_and_then_go_at_its_pace() {
    let sim = Sim::new();
    let instances = delete_pool(&sim);
    sim.apply(closed("renamed"));
    replaces(&sim, &instances);
    assert!(sim.get(Kind::NodePool, "default").is_none());
    assert_eq!(sim.evicted().len(), NODES);
    assert!((2..=PACE).contains(&sim.max_leaving()));
}

#[test]
fn a_deleted_pool_that_is_forced_goes_with_no_room_for_its_pods() {
    let sim = Sim::new();
    delete_pool(&sim);
    // They would keep the second pod of each workload for ever.
    sim.list(Kind::PodDisruptionBudget).iter().for_each(|budget| sim.delete(Kind::PodDisruptionBudget, budget.name()));
    for claim in sim.list(Kind::NodeClaim) {
        sim.annotate(Kind::NodeClaim, claim.name(), "joiner/force-delete", Some("true"));
    }
    sim.run_until("its instances to end", || sim.running().is_empty());
    assert_eq!((sim.evicted().len(), sim.launched().len()), (NODES, NODES));
}

#[test]
fn claims_from_a_backup_find_their_instances_again() {
    let pairs = |claims: &[Object]| {
        Vec::from_iter(
            claims.iter().map(|it| json!([it.name(), it.instance_id(), it["status"]["nodeName"], it.is_deleting()])),
        )
    };
    for with_status in [true, false] {
        let sim = Sim::new();
        let instances = start_thirty(&sim, open());
        let backup = sim.list(Kind::NodeClaim);
        backup.iter().for_each(|claim| sim.lose_claim(claim.name()));
        sim.run_for(minutes(2));
        for claim in &backup {
            let mut restored = Value::clone(claim);
            restored["metadata"]["resourceVersion"] = Value::Null;
            sim.apply(restored);
            if with_status {
                sim.patch(Kind::NodeClaim, claim.name(), json!({"status": claim["status"]}));
            }
        }
        keeps_everything(&sim, &instances);
        assert_eq!(pairs(&sim.list(Kind::NodeClaim)), pairs(&backup));
    }
}

#[test]
fn a_node_that_has_yet_to_open_goes_with_its_pool() {
    let sim = Sim::new();
    sim.apply(closed("default"));
    sim.apply(deployment("web"));
    sim.run_until("a held node", || sim.list(Kind::Node).iter().any(|node| node.has_taint("joiner/held")));
    sim.delete(Kind::NodePool, "default");
    sim.run_until("its instance to end", || sim.running().is_empty());
    assert!(sim.now() < minutes(5));
}
