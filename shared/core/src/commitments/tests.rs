use super::*;
use crate::testing::NOW;

fn commitments(file: &str) -> Commitments {
    CommitmentsFile::parse(file).unwrap().resolve(None, NOW)
}

/// What is left of each, and the on-demand price that is covered. Instances are a type, a zone's letter and a price.
fn applied(file: &str, instances: &[(&str, &str, f64)]) -> (Vec<f64>, f64) {
    let usage = instances.iter().map(|(instance_type, zone, price)| Usage {
        instance_type,
        zone,
        price: *price,
        stated_price: *price,
    });
    let (Coverage { left, covered }, rounded) = (commitments(file).apply(usage), |it: f64| (it * 1e6).round() / 1e6);
    (left.into_iter().map(rounded).collect(), rounded(covered))
}

#[test]
fn zonal_then_regional_then_family_plans_come_before_a_compute_plan() {
    let file = "savingsPlans:
- {id: a, type: Compute, commitment: 1, discount: 20%}
- {id: b, type: EC2Instance, family: m5, commitment: 0.05, discount: 50%}
reservedInstances:
- {id: c, instanceType: m5.large, count: 1}
- {id: d, instanceType: m5.large, count: 2, zone: a}";
    assert_eq!(Vec::from_iter(commitments(file).all.iter().map(|it| it.id.clone())), ["d", "c", "b", "a"]);
    let instances = [("m5.large", "a", 0.1), ("m5.large", "b", 0.1), ("m5.xlarge", "b", 0.2), ("c5.large", "a", 0.08)];
    assert_eq!(applied(file, &instances), (vec![1.0, 0.0, 0.0, 1.0 - 0.8 * 0.18], 0.48));
}

#[test]
fn a_plan_goes_to_the_highest_discount_first() {
    let file = "savingsPlans: [{id: a, type: Compute, commitment: 0.05, rates: {m5.large: 0.08, r5.large: 0.05}}]";
    let instances = [("m5.large", "a", 0.1), ("r5.large", "a", 0.125), ("c5.large", "a", 0.08)];
    assert_eq!(applied(file, &instances), (vec![0.0], 0.125));
}

#[test]
fn only_regional_reservations_of_flexible_families_cover_other_sizes() {
    let reserved = |fields: &str| format!("reservedInstances: [{{id: a, count: 2, {fields}}}]");
    let cases = [
        ("instanceType: m5.xlarge", "m5.large", 1.5, 1.0),
        ("instanceType: M5.XLarge", "m5.4xlarge", 0.0, 0.5),
        ("instanceType: m7i.12xlarge", "m7i.metal-24xl", 0.0, 1.0),
        ("instanceType: m5.xlarge", "m5a.xlarge", 2.0, 0.0),
        ("instanceType: m5.xlarge, zone: a", "m5.large", 2.0, 0.0),
        ("instanceType: g5.2xlarge", "g5.xlarge", 2.0, 0.0),
        ("instanceType: g5.xlarge", "g5.xlarge", 1.0, 1.0),
    ];
    for (fields, running, left, covered) in cases {
        assert_eq!(applied(&reserved(fields), &[(running, "a", 1.0)]), (vec![left], covered), "{fields} {running}");
    }
}

#[test]
fn the_cluster_gets_its_share_of_what_has_not_ended() {
    let file = "\u{feff}fromAccount: true\r\nshare: 50%\r\nshares: {b: 10%, c: 0%}\r\n\
                reservedInstances: [{id: d, instanceType: m5.large, count: 8, end: 2020-01-31}]\r\n";
    let reserved = |id: &str| ReservedInstances {
        id: id.into(),
        instance_type: "m5.large".into(),
        count: 10,
        zone: None,
        end: Some(NOW + jiff::SignedDuration::from_hours(1)),
    };
    let account = Inventory { reserved_instances: ["a", "b", "c", "d"].map(reserved).into(), ..Inventory::default() };
    let stored = serde_json::from_value(serde_json::json!(account)).unwrap();
    let file = CommitmentsFile::parse(file).unwrap();
    let amounts = file.resolve(Some(&stored), NOW).all.into_iter().map(|it| (it.id, it.amount));
    assert_eq!(Vec::from_iter(amounts), [("a".into(), 5.0), ("b".into(), 1.0)]);
    assert!(file.resolve(None, NOW).doubt.is_some());
}

#[test]
fn a_mistake_in_the_file_is_named() {
    let plan = |fields: &str| format!("savingsPlans: [{{id: a, commitment: 1, {fields}}}]");
    let cases = [
        ("fromAccount: true".into(), "needs a share"),
        ("share: 0.5".into(), "not a percentage"),
        ("share: 150%".into(), "not a percentage"),
        ("shares: {a: 5%}".into(), "not listed"),
        ("savingPlans: []".into(), "unknown field"),
        (plan("type: Compute"), "a: it needs rates, or a discount"),
        (plan("type: EC2Instance, discount: 30%"), "needs a family"),
        (plan("type: Compute, rates: {m5.large: -1}"), "above zero"),
        (plan("type: Compute, discount: 30%, end: 01/02/2028"), "not a date"),
    ];
    for (text, expected) in cases {
        let fault = CommitmentsFile::parse(&text).unwrap_err();
        assert!(fault.contains(expected), "{text}: {fault}");
    }
}
