use super::*;
use crate::keys;
use crate::launch::fixtures::*;

fn sent() -> (Scene, Order) {
    let mut scene = Scene::new([kind("A", [spot(0.0123456789), on_demand(2.0)])]);
    let order = scene.prepared().order;
    LaunchRecord::of(&scene.claim).unwrap().sending(&order, now()).write_to(&mut scene.claim);
    (scene, order)
}

fn annotated(text: &str) -> NodeClaim {
    let mut claim = sent().0.claim;
    claim.metadata.annotations = Some([(keys::LAUNCH.into(), text.into())].into());
    claim
}

#[test]
fn after_a_crash_the_same_order_goes_out_under_the_same_token_whatever_has_changed() {
    let (mut scene, order) = sent();
    scene.types[0].offerings[0].available = false;
    scene.class.spec.user_data = Some("#!/bin/sh".into());
    let record = LaunchRecord::of(&scene.claim).unwrap().sending(&scene.prepared().order, now());
    assert_eq!((record.order(), record.client_token()), (Some(&order), format!("{UID}-1")));
}

#[test]
fn a_definite_answer_ends_the_doubt_and_gives_a_new_token() {
    let mut claim = sent().0.claim;
    assert_eq!(in_doubt_until(&claim), Some(now() + SETTLING_TIME));
    LaunchRecord::of(&claim).unwrap().advanced(None).write_to(&mut claim);
    let record = LaunchRecord::of(&claim).unwrap();
    assert_eq!((record.order(), record.client_token(), record.rest(now())), (None, format!("{UID}-2"), None));
    assert_eq!(in_doubt_until(&claim), None);
}

#[test]
fn an_order_in_flight_and_a_failed_attempt_both_rest() {
    let in_flight = LaunchRecord::of(&sent().0.claim).unwrap();
    for record in [in_flight.advanced(Some(now())), in_flight] {
        assert_eq!((record.rest(now()), record.rest(now() + RETRY_DELAY)), (Some(RETRY_DELAY), None));
    }
}

#[test]
fn a_record_copied_from_another_claim_is_ignored() {
    let mut claim = sent().0.claim;
    claim.metadata.uid = Some("restored".into());
    assert_eq!(LaunchRecord::of(&claim).unwrap().order(), None);
}

#[test]
fn an_unreadable_record_never_allows_a_fresh_launch() {
    for text in ["{", &format!(r#"{{"version":2,"uid":"{UID}","attempt":1}}"#)] {
        assert_eq!(LaunchRecord::of(&annotated(text)).unwrap_err().reason, "LaunchRecordUnreadable");
    }
}

#[test]
fn the_first_stored_format_still_opens() {
    let claim = annotated(&format!(
        r#"{{"version":1,"uid":"{UID}","attempt":3,"at":"2026-03-04T10:00:00Z","later":true,"order":{{"request":{{
            "market":"spot","tags":{{}},"zones":[{{"name":"a","subnet":"s-a"}},{{"name":"b","id":"az2","subnet":"s-b"}}],
            "templates":[{{"name":"t","image":"ami-1","prices":{{"A":[null,0.5]}}}}]}}}}}}"#
    ));
    let record = LaunchRecord::of(&claim).unwrap();
    let overrides = record.order().unwrap().request.overrides();
    assert_eq!(
        overrides.iter().map(|it| (it.instance_type, it.subnet, it.price)).collect::<Vec<_>>(),
        [("A", "s-b", 0.5)]
    );
}

#[test]
fn the_widest_order_is_a_few_kilobytes() {
    let offerings = [spot(0.0123), in_zone("b", spot(0.0456))];
    let mut scene = Scene::new((0..60).map(|n| kind(&format!("c{n}a.2xlarge"), offerings.clone())).collect::<Vec<_>>());
    LaunchRecord::of(&scene.claim).unwrap().sending(&scene.prepared().order, now()).write_to(&mut scene.claim);
    assert!(scene.claim.annotation(keys::LAUNCH).unwrap().len() < 3000);
}

#[test]
fn young_claims_are_left_to_the_invocation_that_is_launching_them() {
    let now = Timestamp::UNIX_EPOCH + SignedDuration::from_hours(1);
    let left_to_us = |ages: &[i64]| {
        let aged = |age: &i64| {
            let made = now - SignedDuration::from_secs(*age);
            let metadata =
                serde_json::json!({"creationTimestamp": made, "labels": {crate::labels::NODE_POOL: "general"}});
            NodeClaim { metadata: serde_json::from_value(metadata).unwrap(), ..NodeClaim::default() }
        };
        let mut claims: Vec<_> = ages.iter().map(aged).collect();
        let requeue_at = leave_attended(&mut claims, now);
        (claims.len(), requeue_at.is_some())
    };
    assert_eq!(left_to_us(&[1, 30, 90]), (1, true));
    assert_eq!(left_to_us(&[5, 30, 90]), (3, false));
}

#[test]
fn each_lasting_refusal_lengthens_the_rest() {
    let first = LaunchRecord::of(&sent().0.claim).unwrap();
    let records = std::iter::successors(Some(first), |record| Some(record.refused(now()))).skip(1).take(4);
    assert_eq!(records.map(|record| record.rest(now()).unwrap().as_secs()).collect::<Vec<_>>(), [10, 20, 40, 40]);
}
