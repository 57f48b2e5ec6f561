use joiner_core::api::ConditionStatus::{False, True, Unknown};
use joiner_core::catalog::{CapacityType, InstanceType, Offering};
use joiner_core::labels::{ARCH, CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use joiner_core::requirements::{Requirement, Requirements};
use joiner_core::testing::{at, class, class_with, pool, pool_with};
use serde_json::{Value, json};

use super::*;

const REQUIREMENTS: &str = "spec.template.spec.requirements";

fn on(key: &str, operator: &str, values: &[&str]) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

fn class_that_is(status: ConditionStatus) -> EC2NodeClass {
    let mut class = class();
    class.set_condition(READY, status, "Any", "no subnet matches", at(0));
    class
}

/// Assesses the pool, stores the status and returns the events' messages.
fn assess(pool: &mut NodePool, class: Option<&EC2NodeClass>, instance_types: &[InstanceType]) -> Vec<String> {
    assess_pool(pool, class, instance_types, at(0)).into_iter().map(|event| event.message).collect()
}

fn sold_out(name: &str, arch: &str) -> InstanceType {
    let labels = [(INSTANCE_TYPE, Requirement::equal_to(name)), (ARCH, Requirement::equal_to(arch))];
    let offering = Offering {
        capacity_type: CapacityType::OnDemand,
        zone: "us-east-1a".into(),
        zone_id: None,
        reservation: None,
        price: 0.1,
        lost_share: 0.0,
        available: false,
    };
    InstanceType {
        volume_slots: 0,
        extras: Default::default(),
        kubelet: Default::default(),
        name: name.into(),
        requirements: Requirements::from_iter(labels).into(),
        capacity: Default::default(),
        allocatable: Default::default(),
        offerings: vec![offering],
    }
}

#[test]
fn a_pool_with_a_ready_class_is_ready_despite_an_unknown_value_and_stays_unchanged() {
    let mut pool = pool_with(REQUIREMENTS, json!([on(CAPACITY_TYPE, "In", &["on-demand", "later"])]));
    let (class, types) = (class_that_is(True), [sold_out("c6a.large", "amd64")]);
    let warnings = assess(&mut pool, Some(&class), &types);
    assert!(matches!(&warnings[..], [only] if only.contains("\"later\", which matches nothing")) && pool.is_ready());
    let before = pool.status.clone();
    assess_pool(&mut pool, Some(&class), &types, at(60));
    assert_eq!(pool.status, before);
}

#[test]
fn an_invalid_pool_gets_a_condition_and_an_event_with_the_cause() {
    let mut pool = pool_with("spec.weight", json!(101));
    assert_eq!(assess(&mut pool, Some(&class_that_is(True)), &[]), ["spec.weight: 101 is not between 1 and 100"]);
    assert!(pool.condition(VALIDATION_SUCCEEDED).unwrap().is_false());
    assert!(pool.condition(READY).unwrap().message.contains("spec.weight"));
}

#[test]
fn the_state_of_the_class_is_passed_on() {
    let mut edited = class_that_is(True);
    edited.metadata.generation = Some(2);
    for (class, status, events) in [
        (None, False, vec!["EC2NodeClass \"default\" does not exist"]),
        (Some(class_that_is(False)), False, vec!["EC2NodeClass \"default\" is not ready: no subnet matches"]),
        (
            Some(class_with("metadata.deletionTimestamp", json!(at(0)))),
            False,
            vec!["EC2NodeClass \"default\" is being deleted"],
        ),
        (Some(class()), Unknown, vec![]),
        (Some(edited), Unknown, vec![]),
    ] {
        let mut pool = pool();
        assert_eq!(assess(&mut pool, class.as_ref(), &[]), events);
        assert_eq!(pool.condition(READY).unwrap().status, status);
    }
}

#[test]
fn a_pool_that_no_instance_type_meets_names_the_requirement() {
    let types = [sold_out("c6a.large", "amd64"), sold_out("c6g.large", "arm64")];
    let arm = on(ARCH, "In", &["arm64"]);
    for (second, cause) in [
        (on(INSTANCE_TYPE, "In", &["c6a.lage"]), "meets node.kubernetes.io/instance-type"),
        (on(ZONE, "In", &["us-east-1z"]), "meets topology.kubernetes.io/zone"),
        (on(INSTANCE_TYPE, "In", &["c6a.large"]), "meets all of"),
    ] {
        let mut pool = pool_with(REQUIREMENTS, json!([arm, second]));
        assert!(assess(&mut pool, Some(&class_that_is(True)), &types)[0].contains(cause), "{cause}");
        assert!(!pool.is_ready());
        assess(&mut pool, Some(&class_that_is(True)), &[]);
        assert!(pool.is_ready(), "an unknown catalog is not held against a pool");
    }
}

#[test]
fn an_edit_of_the_pool_or_the_class_resets_registration_health() {
    for (pool_generation, class_generation, expected) in [(1, 1, False), (2, 1, Unknown), (1, 2, Unknown)] {
        let (mut pool, mut class) = (pool(), class_that_is(True));
        assess(&mut pool, Some(&class), &[]);
        pool.set_condition(NODE_REGISTRATION_HEALTHY, False, "RegistrationFailed", "", at(0));
        (pool.metadata.generation, class.metadata.generation) = (Some(pool_generation), Some(class_generation));
        assess(&mut pool, Some(&class), &[]);
        assert_eq!(pool.condition(NODE_REGISTRATION_HEALTHY).unwrap().status, expected);
    }
}

#[test]
fn another_providers_pool_is_left_alone() {
    let mut pool = pool_with("spec.template.spec.nodeClassRef.group", json!("eks.amazonaws.com"));
    assert!(assess(&mut pool, None, &[]).is_empty() && pool.status.conditions.is_empty());
}

#[test]
fn a_version_in_the_class_group_is_reported() {
    let mut pool = pool_with("spec.template.spec.nodeClassRef.group", json!("karpenter.k8s.aws/v1"));
    assert!(assess(&mut pool, Some(&class_that_is(True)), &[])[0].contains("not \"karpenter.k8s.aws/v1\""));
}
