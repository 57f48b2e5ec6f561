mod data_volumes;
mod expressions;
mod offerings;
mod price_file;
mod prices;
mod sizing;
mod type_labels;

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::api::EC2NodeClass;

static BUILT_IN: LazyLock<Catalog> = LazyLock::new(Catalog::built_in);

fn at(minutes: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000, 0) + SignedDuration::from_mins(minutes)
}

fn class(spec: Value, status: Value) -> EC2NodeClass {
    serde_json::from_value(json!({"metadata": {"name": "default"}, "spec": spec, "status": status})).unwrap()
}

/// One instance type and all that resolving it takes.
struct Case {
    catalog: Catalog,
    class: EC2NodeClass,
    shortages: Shortages,
    observed: ObservedMemory,
    settings: CatalogSettings,
    now: Timestamp,
}

impl Case {
    fn of(name: &str) -> Self {
        let mut catalog = BUILT_IN.clone();
        catalog.types.retain(|facts| facts.name == name);
        let (class, shortages, observed, settings) = Default::default();
        Self { catalog, class, shortages, observed, settings, now: at(0) }
    }

    fn spec(self, spec: Value) -> Self {
        Self { class: class(spec, json!({})), ..self }
    }

    fn status(self, status: Value) -> Self {
        Self { class: class(json!({}), status), ..self }
    }

    fn try_resolve(&self) -> Option<InstanceType> {
        self.catalog.resolve(&self.class, &self.shortages, &self.observed, &self.settings, self.now).pop()
    }

    fn resolve(&self) -> InstanceType {
        self.try_resolve().unwrap()
    }

    fn capacity(&self, resource: &str) -> String {
        self.resolve().capacity.get(resource).to_string()
    }

    fn allocatable(&self, resource: &str) -> String {
        self.resolve().allocatable.get(resource).to_string()
    }

    /// The available offerings, as `spot:a`.
    fn available(&self) -> Vec<String> {
        let offerings = self.resolve().offerings.into_iter().filter(|offering| offering.available);
        offerings.map(|it| format!("{}:{}", it.capacity_type, it.zone.trim_start_matches("us-east-1"))).collect()
    }

    fn price(&self, capacity_type: CapacityType, zone: &str) -> Option<f64> {
        let offerings = self.resolve().offerings;
        offerings.iter().find(|it| it.capacity_type == capacity_type && &*it.zone == zone).map(|it| it.price)
    }
}

#[test]
fn every_built_in_type_resolves_in_order_with_room_a_price_and_valid_labels() {
    let case = Case { catalog: BUILT_IN.clone(), ..Case::of("") };
    let types = case.catalog.resolve(&case.class, &case.shortages, &case.observed, &case.settings, case.now);
    assert!(types.len() > 1000);
    assert!(types.is_sorted_by_key(|instance_type| &instance_type.name));
    for InstanceType { name, allocatable, offerings, requirements, .. } in &types {
        assert!(allocatable.get("cpu").millis() > 0 && allocatable.get("pods").units() > 0, "{name}");
        assert!(!offerings.is_empty() && offerings.iter().all(|offering| offering.price > 0.0), "{name}");
        assert!(requirements.labels().values().all(|value| crate::api::syntax::is_label_value(value)), "{name}");
    }
}

#[test]
fn stored_values_read_back_equal() {
    fn round_trip<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T) -> T {
        serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
    }
    let mut case = Case::of("g6f.xlarge");
    case.catalog.refresh_on_demand([("g6f.xlarge".into(), 0.2375)].into(), at(0)).unwrap();
    case.shortages.mark(Shortage::Subnet("subnet-1".into()), at(0));
    case.observed.record("g6f.xlarge", "ami-1", "15000000Ki".parse().unwrap(), at(0));
    assert_eq!(round_trip(&case.catalog), case.catalog);
    assert_eq!(round_trip(&case.shortages), case.shortages);
    assert_eq!(round_trip(&case.observed), case.observed);
}

#[test]
fn the_first_stored_formats_open_even_with_fields_added() {
    let mut case = Case::of("").status(json!({"amis": [{"id": "ami-1", "requirements": []}]}));
    case.catalog = serde_json::from_value(json!({
        "version": 1, "region": "eu-west-1", "zones": [{"name": "z", "id": "euw1-az1"}], "later": true,
        "types": [{"name": "m5.large", "vcpus": 2, "memoryMib": 8192, "onDemand": true, "spot": true, "later": 1}],
        "offered": {"m5.large": ["z"]}, "onDemand": {"m5.large": 0.107}, "spot": {"m5.large": {"z": 0.04}},
    }))
    .unwrap();
    case.shortages = serde_json::from_value(json!({"until": {"spot:m5.large:z": at(1), "later": at(1)}})).unwrap();
    let seen = json!({"m5.large": {"ami-1": {"capacity": "7000Mi", "at": at(0), "later": 1}}});
    case.observed = serde_json::from_value(json!({"version": 1, "seen": seen})).unwrap();
    assert_eq!(case.available(), ["on-demand:z"]);
    assert_eq!(case.price(CapacityType::Spot, "z"), Some(0.04));
    assert_eq!(case.capacity("memory"), "7000Mi");
}
