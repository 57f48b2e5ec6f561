use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::*;
use crate::api::{EC2NodeClass, NodeClassRef, condition};
use crate::catalog::{CapacityType, Catalog};
use crate::labels::{CAPACITY_TYPE, INSTANCE_FAMILY, NODE_POOL, ZONE};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

/// Each costs 1 on demand and 0.5 on spot.
static TYPES: LazyLock<Vec<InstanceType>> = LazyLock::new(|| {
    let (shortages, observed, settings) = Default::default();
    let mut types = Catalog::built_in().resolve(&EC2NodeClass::default(), &shortages, &observed, &settings, NOW);
    types.retain(|it| ["c5.large", "m5.large"].contains(&&*it.name));
    for offering in types.iter_mut().flat_map(|it| &mut it.offerings) {
        offering.price = if offering.capacity_type == CapacityType::Spot { 0.5 } else { 1.0 };
    }
    types
});

fn overlay(name: &str, selects: &[(&str, &str)], mut spec: Value) -> NodeOverlay {
    let rules = selects.iter().map(|(key, value)| json!({"key": key, "operator": "In", "values": [value]}));
    spec["requirements"] = rules.collect();
    NodeOverlay::new(name, serde_json::from_value(spec).unwrap())
}

fn judge(overlays: &[NodeOverlay]) -> Overlays {
    let pool = |name, labels| {
        let template = json!({"metadata": {"labels": labels}, "spec": {"nodeClassRef": NodeClassRef::ec2("default")}});
        NodePool::new(name, serde_json::from_value(json!({"template": template})).unwrap())
    };
    Overlays::judge(overlays, &[pool("general", json!({})), pool("ml", json!({"team": "ml"}))], |_| Some(&*TYPES))
}

fn types(overlays: &Overlays, pool: &str) -> Vec<InstanceType> {
    let mut types = TYPES.clone();
    overlays.apply(pool, &mut types);
    types
}

/// On demand and on spot in the first zone, for c5.large and then m5.large.
fn prices(overlays: &Overlays, pool: &str) -> Vec<f64> {
    types(overlays, pool).iter().flat_map(|it| &it.offerings[..2]).map(|it| it.price).collect()
}

fn rejected(overlays: &Overlays) -> Vec<&str> {
    overlays.rejections().map(|(name, _)| name).collect()
}

#[test]
fn a_price_is_replaced_or_adjusted_and_never_falls_to_nothing() {
    for (spec, expected) in [
        (json!({"price": "0.25"}), 0.25),
        (json!({"priceAdjustment": "+.5"}), 1.5),
        (json!({"priceAdjustment": "-0.25"}), 0.75),
        (json!({"priceAdjustment": "+10%"}), 1.1),
        (json!({"priceAdjustment": "-28%"}), 0.72),
        (json!({"priceAdjustment": "-100%"}), 1e-6),
        (json!({"priceAdjustment": "-7"}), 1e-6),
        (json!({"price": "0"}), 1e-6),
    ] {
        let overlays = judge(&[overlay("a", &[(INSTANCE_FAMILY, "m5"), (CAPACITY_TYPE, "on-demand")], spec)]);
        assert_eq!(prices(&overlays, "general"), [1.0, 0.5, expected, 0.5]);
        assert_eq!(overlays.changes_to("general", &TYPES), OverlayChanges { price: true, capacity: false });
        assert_eq!(overlays.changes_to("general", &TYPES[..1]), OverlayChanges::default());
    }
}

#[test]
fn a_pool_is_selected_by_its_name_or_its_labels() {
    for selects in [(NODE_POOL, "ml"), ("team", "ml")] {
        let overlays = judge(&[overlay("a", &[selects], json!({"price": "2"}))]);
        assert_eq!(prices(&overlays, "ml"), [2.0; 4]);
        assert_eq!(types(&overlays, "general"), *TYPES);
    }
}

#[test]
fn the_heaviest_overlay_sets_each_price_and_each_resource() {
    let light = json!({"priceAdjustment": "-50%", "capacity": {"a.example/x": 1, "a.example/y": 1}});
    let heavy = json!({"weight": 5, "priceAdjustment": "+1", "capacity": {"a.example/x": 2}});
    let overlays = judge(&[overlay("z", &[], light), overlay("a", &[(INSTANCE_FAMILY, "m5")], heavy)]);
    assert_eq!(prices(&overlays, "general"), [0.5, 0.25, 2.0, 1.5]);
    let amounts = |it: &InstanceType| ["a.example/x", "a.example/y"].map(|name| it.allocatable.get(name).units());
    assert_eq!(types(&overlays, "general").iter().map(amounts).collect::<Vec<_>>(), [[1, 1], [2, 1]]);
}

#[test]
fn huge_pages_come_out_of_memory() {
    for (amount, left) in
        [("1Gi", TYPES[0].allocatable.get(MEMORY) - Quantity::from_mebibytes(1024)), ("1Ti", Quantity::ZERO)]
    {
        let overlays = judge(&[overlay("a", &[], json!({"capacity": {"hugepages-2Mi": amount}}))]);
        assert_eq!(types(&overlays, "general")[0].allocatable.get(MEMORY), left);
    }
}

#[test]
fn the_earlier_name_loses_a_conflict_in_every_pool_and_then_defeats_no_other() {
    let overlays = judge(&[
        overlay("a", &[(INSTANCE_FAMILY, "c5")], json!({"price": "3"})),
        overlay("b", &[], json!({"price": "4", "capacity": {"a.example/x": 1}})),
        overlay("c", &[(INSTANCE_FAMILY, "m5"), ("team", "ml")], json!({"price": "5"})),
    ]);
    assert_eq!(rejected(&overlays), ["b"]);
    assert_eq!(prices(&overlays, "general"), [3.0, 3.0, 1.0, 0.5]);
    assert_eq!(prices(&overlays, "ml"), [3.0, 3.0, 5.0, 5.0]);
    assert!(!overlays.changes_to("ml", &TYPES).capacity);
}

#[test]
fn equal_weights_conflict_only_over_one_price_or_one_resource() {
    let in_zone = |name, zone, spec: &Value| overlay(name, &[(ZONE, zone)], spec.clone());
    let (price, capacity) = (json!({"price": "2"}), json!({"capacity": {"a.example/x": 1}}));
    let conflict = |a, zone, b| rejected(&judge(&[in_zone("a", "us-east-1a", a), in_zone("b", zone, b)])) == ["a"];
    assert!(conflict(&price, "us-east-1a", &price));
    assert!(!conflict(&price, "us-east-1b", &price));
    assert!(!conflict(&price, "us-east-1a", &capacity));
    // A resource belongs to the type, in every zone.
    assert!(conflict(&capacity, "us-east-1b", &capacity));
}

#[test]
fn an_invalid_overlay_is_told_why_and_stops_no_other() {
    let good = overlay("good", &[], json!({"price": "2"}));
    for (selects, spec, field) in [
        (None, json!({"price": "1", "priceAdjustment": "+1"}), "spec: "),
        (None, json!({"price": "-1"}), "spec.price"),
        (None, json!({"price": "NaN"}), "spec.price"),
        (None, json!({"price": "9".repeat(400)}), "spec.price"),
        (None, json!({"priceAdjustment": "10%"}), "spec.priceAdjustment"),
        (None, json!({"priceAdjustment": "-101%"}), "spec.priceAdjustment"),
        (None, json!({"weight": 10_001}), "spec.weight"),
        (None, json!({"capacity": {"cpu": 1}}), "spec.capacity"),
        (None, json!({"capacity": {"a.example/x": -1}}), "spec.capacity"),
        (Some(("kubernetes.io/hostname", "a")), json!({}), "spec.requirements[0]"),
        (Some((CAPACITY_TYPE, "ondemand")), json!({}), "spec.requirements[0]"),
    ] {
        let bad = overlay("worse", selects.as_slice(), spec);
        let overlays = judge(&[bad.clone(), good.clone()]);
        assert_eq!(prices(&overlays, "general"), [2.0; 4]);
        let (assessed, event) = overlays.assess(&bad, NOW);
        assert!(assessed.condition(condition::READY).unwrap().is_false());
        assert!(event.is_some_and(|it| it.reason == "RuntimeValidation" && it.message.starts_with(field)), "{field}");
        assert!(overlays.assess(&good, NOW).0.is_ready());
    }
}
