use super::*;
use crate::api::ConditionStatus::{False, Unknown};

#[test]
fn the_transition_time_moves_only_with_the_status() {
    let mut claim = NodeClaim::default();
    assert!(claim.set_condition(LAUNCHED, Unknown, "Throttled", "", at(0)));
    assert!(!claim.set_condition(LAUNCHED, Unknown, "Throttled", "", at(1)));
    assert!(claim.set_condition(LAUNCHED, Unknown, "Unauthorized", "", at(2)));
    assert_eq!(claim.condition(LAUNCHED).unwrap().since(), Some(at(0)));
    assert!(claim.set_true(LAUNCHED, at(3)));
    assert_eq!(claim.condition(LAUNCHED).unwrap().since(), Some(at(3)));
}

#[test]
fn ready_follows_its_parts_and_no_other_condition() {
    let mut pool = pool();
    pool.set_true(VALIDATION_SUCCEEDED, at(0));
    assert_eq!(pool.condition(READY).unwrap().status, Unknown);
    pool.set_condition(NODE_CLASS_READY, False, "Missing", "no class", at(1));
    let ready = pool.condition(READY).unwrap();
    assert_eq!((ready.status, ready.message.as_str()), (False, "NodeClassReady=False (no class)"));
    pool.set_true(NODE_CLASS_READY, at(2));
    pool.set_condition(NODE_REGISTRATION_HEALTHY, False, "Late", "", at(3));
    assert!(pool.is_ready());
}

#[test]
fn after_an_edit_ready_is_stale_until_every_part_is_decided_again() {
    let mut pool = pool();
    pool.set_true(VALIDATION_SUCCEEDED, at(0));
    pool.set_true(NODE_CLASS_READY, at(0));
    pool.metadata.generation = Some(2);
    pool.set_true(VALIDATION_SUCCEEDED, at(1));
    assert!(!pool.is_ready());
    pool.set_true(NODE_CLASS_READY, at(1));
    assert!(pool.is_ready());
    assert_eq!(pool.condition(READY).unwrap().since(), Some(at(0)));
}

#[test]
fn text_is_cut_to_what_the_api_server_accepts() {
    let mut claim = NodeClaim::default();
    let long = "\u{20ac}".repeat(20_000);
    claim.set_condition(LAUNCHED, False, "InvalidSubnetID.NotFound", &long, at(0));
    assert_eq!(claim.condition(LAUNCHED).unwrap().reason, "InvalidSubnetIDNotFound");
    assert!(claim.status.conditions.iter().all(|condition| condition.message.len() <= 32_768));
    assert_eq!(Event::warning(&claim, "Failed", long).message.len(), 1023);
}

#[test]
fn a_claim_equals_itself_once_stored() {
    let mut claim = NodeClaim::default();
    claim.set_true(LAUNCHED, at(0) + SignedDuration::from_millis(500));
    assert_eq!(serde_json::from_value::<NodeClaim>(json!(claim)).unwrap(), claim);
}
