use CapacityType::{OnDemand, Spot};

use super::*;

const A: &str = "us-east-1a";

#[test]
fn each_partition_asks_its_own_pricing_api() {
    for (region, expected) in [
        ("sa-east-1", Some(("us-east-1", "USD"))),
        ("ap-southeast-2", Some(("ap-south-1", "USD"))),
        ("eu-west-1", Some(("eu-central-1", "USD"))),
        ("cn-north-1", Some(("cn-northwest-1", "CNY"))),
        ("eu-isoe-west-1", Some(("eu-isoe-west-1", "USD"))),
        ("us-iso-west-1", Some(("us-iso-east-1", "USD"))),
        ("eusc-de-east-1", Some(("eusc-de-east-1", "EUR"))),
        ("us-gov-east-1", None),
    ] {
        assert_eq!(crate::catalog::PriceList::of(region).map(|it| (it.served_from, it.currencies[0])), expected);
    }
}

#[test]
fn estimates_serve_only_until_a_real_price_is_known() {
    let mut case = Case::of("m5.large");
    assert!(case.catalog.prices_are_estimates());
    assert!(case.price(Spot, A).unwrap() < case.price(OnDemand, A).unwrap());
    case.catalog.refresh_on_demand([("c5.large".into(), 0.085)].into(), at(0)).unwrap();
    assert!(!case.catalog.prices_are_estimates());
    assert!(case.available().is_empty());
}

#[test]
fn estimates_rise_with_size_and_extras() {
    let prices = ["t3.large", "m6g.xlarge", "m6a.xlarge", "m6i.xlarge", "m6id.xlarge", "g6.xlarge", "p5.48xlarge"]
        .map(|name| Case::of(name).price(OnDemand, A).unwrap());
    assert!(prices.is_sorted_by(|a, b| a < b), "{prices:?}");
}

#[test]
fn spot_costs_the_on_demand_price_until_first_read_and_then_needs_its_own() {
    let mut case = Case::of("m5.large");
    case.catalog.refresh_on_demand([("m5.large".into(), 0.096)].into(), at(0)).unwrap();
    assert_eq!(case.price(Spot, A), Some(0.096));
    case.catalog.refresh_spot([("m5.large".into(), [(A.into(), 0.03)].into())].into(), at(0)).unwrap();
    assert_eq!([case.price(Spot, A), case.price(Spot, "us-east-1b")], [Some(0.03), None]);
}

#[test]
fn an_empty_or_partial_answer_keeps_what_was_known() {
    let mut case = Case::of("m5.large");
    case.catalog.refresh_on_demand([("m5.large".into(), 0.096)].into(), at(0)).unwrap();
    let before = case.catalog.clone();
    assert!(case.catalog.refresh_on_demand([("m5.large".into(), 0.0)].into(), at(1)).is_err());
    assert!(case.catalog.refresh_spot([("m5.large".into(), [(A.into(), f64::NAN)].into())].into(), at(1)).is_err());
    assert!(case.catalog.refresh_types(before.zones.clone(), Vec::new(), before.offered.clone(), at(1)).is_err());
    assert_eq!(case.catalog, before);
    case.catalog.refresh_on_demand([("c5.large".into(), 0.085)].into(), at(2)).unwrap();
    assert_eq!(case.price(OnDemand, A), Some(0.096));
}

#[test]
fn a_source_is_due_after_twelve_hours_or_ten_minutes_after_a_failure() {
    let mut catalog = Case::of("m5.large").catalog;
    catalog.refresh_on_demand([("m5.large".into(), 0.096)].into(), at(0)).unwrap();
    catalog.refresh_failed(Source::SpotPrices, at(0));
    assert_eq!([719, 720].map(|minute| catalog.is_due(Source::OnDemandPrices, at(minute))), [false, true]);
    assert_eq!([9, 10].map(|minute| catalog.is_due(Source::SpotPrices, at(minute))), [false, true]);

    let mut empty = Catalog::default();
    empty.refresh_failed(Source::InstanceTypes, at(0));
    assert!(empty.is_due(Source::InstanceTypes, at(0)));
}

#[test]
fn prices_are_unread_until_both_kinds_have_been_read() {
    let mut catalog = Case::of("m5.large").catalog;
    catalog.refresh_on_demand([("m5.large".into(), 0.1)].into(), at(0)).unwrap();
    assert!(catalog.has_unread_prices());
    catalog.refresh_spot([("m5.large".into(), [("us-east-1a".into(), 0.04)].into())].into(), at(0)).unwrap();
    assert!(!catalog.has_unread_prices());
}

#[test]
fn spot_prices_alone_are_due_within_the_hour() {
    let mut catalog = Case::of("m5.large").catalog;
    let Catalog { zones, types, offered, .. } = catalog.clone();
    catalog.refresh_types(zones, types, offered, at(0)).unwrap();
    catalog.refresh_on_demand([("m5.large".into(), 0.096)].into(), at(0)).unwrap();
    catalog.refresh_spot([("m5.large".into(), [(A.into(), 0.03)].into())].into(), at(0)).unwrap();
    let sources = [Source::InstanceTypes, Source::OnDemandPrices, Source::SpotPrices];
    let due = |minute| sources.map(|source| catalog.is_due(source, at(minute)));
    assert_eq!([due(54), due(55)], [[false; 3], [false, false, true]]);
}
