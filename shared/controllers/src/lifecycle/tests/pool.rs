use joiner_core::api::NodePool;
use joiner_core::api::condition::NODE_REGISTRATION_HEALTHY;
use joiner_core::machine::Machines;

use super::*;
use crate::lifecycle::pools::{pool_usage, record_outcome};

fn pool() -> NodePool {
    read(json!({"metadata": {"name": "general", "uid": "pool-1", "generation": 1}}))
}

/// Records an outcome and returns the pool's health.
fn record(pool: &mut NodePool, uid: &str, registered: bool) -> Option<bool> {
    let mut claim = World::launched().claim;
    claim.metadata.uid = Some(uid.into());
    let failed = Registration::Failed { reason: "RegistrationFailed".into(), message: "late".into() };
    record_outcome(pool, &claim, if registered { &Registration::Registered } else { &failed }, at(0));
    pool.condition(NODE_REGISTRATION_HEALTHY).map(|health| health.is_true())
}

#[test]
fn two_failures_among_the_last_four_are_unhealthy() {
    let mut pool = pool();
    let outcomes = [("a", true), ("b", false), ("c", false), ("d", true), ("e", true), ("f", true)];
    let health = outcomes.map(|(uid, registered)| record(&mut pool, uid, registered).unwrap());
    assert_eq!(health, [true, true, false, false, false, true]);
}

#[test]
fn a_repeated_outcome_counts_once() {
    let mut pool = pool();
    assert_eq!([record(&mut pool, "a", false), record(&mut pool, "a", false)], [None, None]);
}

#[test]
fn an_edit_of_the_pool_or_its_class_starts_the_count_afresh() {
    let mut pool = pool();
    record(&mut pool, "a", false);
    pool.metadata.generation = Some(2);
    assert_eq!(record(&mut pool, "b", false), None);
    pool.status.node_class_observed_generation = Some(2);
    assert_eq!(record(&mut pool, "c", false), None);
    assert_eq!(record(&mut pool, "d", false), Some(false));
}

#[test]
fn the_stored_window_still_opens_and_a_damaged_one_is_replaced() {
    let stored = r#"{"version":1,"poolGeneration":1,"outcomes":[{"uid":"a","registered":false}],"later":0}"#;
    for (text, health) in [(stored, Some(false)), ("{", None)] {
        let mut pool = pool();
        pool.annotations_mut().insert("joiner/registration-outcomes".into(), text.into());
        assert_eq!(record(&mut pool, "b", false), health);
    }
}

#[test]
fn a_claim_of_an_earlier_pool_does_not_count() {
    let mut pool = pool();
    pool.metadata.uid = Some("pool-2".into());
    assert_eq!(record(&mut pool, "a", true), None);
}

#[test]
fn an_empty_pool_reports_zeros() {
    let status = pool_usage(&pool(), &[World::unlaunched().claim], &Machines::pair(&[], &[]));
    let zeros = json!({"cpu": "0", "memory": "0", "pods": "0", "ephemeral-storage": "0", "nodes": "0"});
    assert_eq!(json!(status), json!({"resources": zeros, "nodes": 0}));
}

#[test]
fn usage_takes_what_nodes_report_and_estimates_the_rest() {
    let mut world = World::joined();
    world.claim.status.capacity = read(json!({"cpu": "4", "nvidia.com/gpu": "1"}));
    world.nodes[0].status.as_mut().unwrap().capacity = read(json!({"cpu": "3", "nvidia.com/gpu": "0"}));
    let mut booting = world.claim.clone();
    booting.status.provider_id = Some("aws:///us-east-1a/i-2".into());
    let (mut leaving, mut foreign) = (booting.clone(), booting.clone());
    leaving.metadata.deletion_timestamp = Some(Time(at(0)));
    foreign.labels_mut().clear();

    let claims = [world.claim, booting, leaving, foreign];
    let status = pool_usage(&pool(), &claims, &Machines::pair(&claims, &world.nodes));
    assert_eq!(["cpu", "nvidia.com/gpu", "nodes"].map(|name| status.resources.get(name).units()), [7, 2, 2]);
    assert_eq!(status.nodes, Some(2));
}
