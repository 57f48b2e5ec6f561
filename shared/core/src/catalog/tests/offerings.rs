use super::*;
use crate::labels;
use crate::records::placement_group::PlacementGroup;

fn in_two_zones(reservations: Value) -> Case {
    let subnet = |id, zone, zone_id| json!({"id": id, "zone": zone, "zoneID": zone_id});
    let subnets =
        [subnet("a1", "us-east-1a", "az1"), subnet("a2", "us-east-1a", "az1"), subnet("b", "us-east-1b", "az2")];
    Case::of("m5.large").status(json!({"subnets": subnets, "capacityReservations": reservations}))
}

fn reserved(kind: &str, ends_at_minute: i64) -> Case {
    let mut case = in_two_zones(json!([{
        "id": "cr-1", "availabilityZone": "us-east-1a", "instanceType": "m5.large", "reservationType": kind,
        "endTime": at(ends_at_minute),
    }]));
    case.catalog.set_reservation_counts([("cr-1".into(), 2)].into());
    case
}

fn has_reserved(case: &Case) -> bool {
    case.available().contains(&"reserved:a".into())
}

#[test]
fn a_zone_needs_a_subnet_and_must_offer_the_type() {
    let mut case = in_two_zones(json!([]));
    assert_eq!(case.available(), ["on-demand:a", "spot:a", "on-demand:b", "spot:b"]);
    case.catalog.offered.get_mut("m5.large").unwrap().remove("us-east-1a");
    assert_eq!(case.available(), ["on-demand:b", "spot:b"]);
    assert_eq!(case.resolve().requirements.single_value(labels::ZONE_ID), Some("az2"));
}

#[test]
fn a_class_from_a_file_reaches_every_zone_but_one_that_found_no_subnet_reaches_none() {
    assert_eq!(Case::of("m5.large").available().len(), 6);
    let found_none = json!({"conditions": [{"type": "SubnetsReady", "status": "False"}]});
    assert!(Case::of("m5.large").status(found_none).available().is_empty());
}

#[test]
fn a_sold_out_offering_is_back_three_minutes_after_its_last_mark() {
    let mut case = in_two_zones(json!([]));
    let pool = Shortage::Offering {
        capacity_type: CapacityType::Spot,
        instance_type: "m5.large".into(),
        zone: "us-east-1a".into(),
    };
    let mut earlier = Shortages::default();
    earlier.mark(pool.clone(), at(0));
    case.shortages.mark(pool, at(2));
    case.shortages.merge(&earlier);
    case.now = at(4);
    assert_eq!(case.available(), ["on-demand:a", "on-demand:b", "spot:b"]);
    case.now = at(5);
    assert_eq!(case.available().len(), 4);
    case.shortages.prune(at(5));
    assert!(case.shortages.is_empty());
}

#[test]
fn a_zone_is_lost_only_once_all_its_subnets_are_full() {
    let mut case = in_two_zones(json!([]));
    case.shortages.mark(Shortage::CapacityType(CapacityType::Spot), at(0));
    case.shortages.mark(Shortage::Subnet("a1".into()), at(0));
    assert_eq!(case.available(), ["on-demand:a", "on-demand:b"]);
    case.shortages.mark(Shortage::Subnet("a2".into()), at(0));
    assert_eq!(case.available(), ["on-demand:b"]);
}

#[test]
fn types_that_cannot_run_the_class_are_unavailable() {
    let nested = json!({"cpuOptions": {"nestedVirtualization": "enabled"}});
    let tracking = json!({"connectionTracking": {"udpTimeout": 30}});
    for (name, spec, suits) in [
        ("m8i.large", &nested, true),
        ("m5.large", &nested, false),
        ("m5.large", &tracking, true),
        ("m4.large", &tracking, false),
    ] {
        assert_eq!(!Case::of(name).spec(spec.clone()).available().is_empty(), suits, "{name} {spec}");
    }
}

#[test]
fn the_first_graviton_cannot_boot_al2023() {
    let mut case = Case::of("m6g.large");
    case.catalog.types[0].name = "a1.large".into();
    case.catalog.offered.insert("a1.large".into(), ["us-east-1a".into()].into());
    assert!(case.available().is_empty());
    assert!(!case.spec(json!({"amiFamily": "AL2"})).available().is_empty());
}

#[test]
fn a_reservation_is_nearly_free_while_it_has_room() {
    let mut case = reserved("default", 600);
    case.catalog.refresh_on_demand([("m5.large".into(), 0.096)].into(), at(0)).unwrap();
    assert_eq!(case.price(CapacityType::Reserved, "us-east-1a"), Some(0.096 / 1e7));
    let reservation = case.resolve().offerings.into_iter().find_map(|offering| offering.reservation);
    assert_eq!(reservation, Some(Reservation { id: "cr-1".into(), kind: ReservationKind::Default, remaining: 2 }));

    case.shortages.mark(Shortage::CapacityType(CapacityType::OnDemand), at(0));
    assert!(has_reserved(&case));
    case.shortages.mark(Shortage::Reservation("cr-1".into()), at(0));
    assert!(!has_reserved(&case));
    case.now = at(1);
    assert!(has_reserved(&case));
    case.catalog.set_reservation_counts([].into());
    assert!(!has_reserved(&case));
}

#[test]
fn a_capacity_block_closes_forty_minutes_early_and_a_reservation_at_its_end() {
    for (kind, minutes_left, is_open) in
        [("capacity-block", 41, true), ("capacity-block", 40, false), ("default", 1, true), ("default", 0, false)]
    {
        assert_eq!(has_reserved(&reserved(kind, minutes_left)), is_open, "{kind} {minutes_left}");
    }
}

#[test]
fn a_reservation_does_not_label_the_types_other_nodes() {
    let labels = reserved("default", 600).resolve().requirements.labels();
    assert!(!labels.contains_key(labels::CAPACITY_RESERVATION_ID));
}

#[test]
fn a_shifted_zone_sells_nothing_until_its_shift_ends() {
    let mut case = Case::of("m5.large");
    case.catalog.zones.iter_mut().for_each(|zone| zone.id = zone.name.replace("us-east-1", "az-"));
    let shift = |zone: &str, until| crate::catalog::ZonalShift { zone_id: zone.into(), until };
    let shifts = [shift("az-a", Some(at(30))), shift("az-b", None)];
    assert!(case.catalog.refresh_shifts(Some(&shifts), at(0)));
    assert_eq!(case.available(), ["on-demand:c", "spot:c"]);
    assert!(case.price(CapacityType::Spot, "us-east-1a").is_some());
    assert!(!case.catalog.refresh_shifts(Some(&shifts), at(0) + jiff::SignedDuration::from_secs(1)));

    // ARC does not answer.
    assert!(!case.catalog.refresh_shifts(None, at(29)));
    assert!(case.catalog.refresh_shifts(None, at(30)));
    assert_eq!(Vec::from_iter(case.catalog.shifted_zones()), ["us-east-1b"]);
    assert!(case.catalog.refresh_shifts(Some(&[]), at(31)));
    assert_eq!(case.available().len(), 6);
}

#[test]
fn no_reservation_is_on_offer_with_its_gate_off() {
    let mut case = reserved("default", 600);
    let mut config = crate::config::Config::default();
    config.narrow(&mut case.class);
    assert!(has_reserved(&case));
    config.reserved_capacity = false;
    config.narrow(&mut case.class);
    assert!(!has_reserved(&case));
}

#[test]
fn restocking_gives_what_resolving_again_would() {
    let (catalog, class, now) = (Catalog::built_in(), EC2NodeClass::default(), jiff::Timestamp::UNIX_EPOCH);
    let resolve =
        |shortages: &Shortages| catalog.resolve(&class, shortages, &Default::default(), &Default::default(), now);
    let (none, mut no_spot) = (Shortages::default(), Shortages::default());
    no_spot.mark(Shortage::CapacityType(CapacityType::Spot), now);
    let (full, short) = (resolve(&none), resolve(&no_spot));
    assert!(full != short);
    assert!(catalog.restock(&full, &class, &no_spot, now) == short);
    assert!(catalog.restock(&short, &class, &none, now) == full);
}

fn in_group(name: &str, strategy: &str, partitions: u8) -> Case {
    let mut case = Case::of(name).spec(json!({"placementGroupSelector": {"name": "tight"}}));
    let group = PlacementGroup { id: "pg-1".into(), name: "tight".into(), strategy: strategy.into(), partitions };
    PlacementGroup::record(Some(&group), &mut case.class);
    case
}

#[test]
fn a_placement_group_gives_its_labels_and_keeps_to_what_can_join_it() {
    let values = |case: Case, key| {
        Vec::from_iter(case.resolve().requirements.get(key).unwrap().finite_values().unwrap().clone())
    };
    assert_eq!(values(in_group("m5.large", "cluster", 0), labels::PLACEMENT_GROUP_ID), ["pg-1"]);
    assert_eq!(values(in_group("m5.large", "partition", 3), labels::PLACEMENT_GROUP_PARTITION), ["1", "2", "3"]);
    assert_eq!(values(in_group("m5.large", "spread", 0), labels::INSTANCE_TENANCY), ["default"]);
    assert!(in_group("t3.large", "cluster", 0).available().is_empty());
    assert!(!in_group("t3.large", "spread", 0).available().is_empty());
}

#[test]
fn a_shortage_in_a_placement_group_stays_in_it() {
    let (mut inside, mut outside) = (in_group("m5.large", "spread", 0), Case::of("m5.large"));
    let mut expected = outside.available();
    inside.shortages.mark(Shortage::GroupZone { group: "pg-1".into(), zone: "us-east-1a".into() }, at(0));
    let (group, instance_type, zone) = ("pg-1".into(), "m5.large".into(), "us-east-1b".into());
    inside
        .shortages
        .mark(Shortage::GroupOffering { group, capacity_type: CapacityType::Spot, instance_type, zone }, at(0));
    outside.shortages = inside.shortages.clone();
    assert_eq!(outside.available(), expected);
    expected.retain(|offering| !offering.ends_with(":a") && offering != "spot:b");
    assert_eq!(inside.available(), expected);
}

#[test]
fn prefixes_need_nitro_and_a_public_address_allows_one_efa() {
    assert!(Case::of("m4.large").spec(json!({"ipPrefixCount": 1})).available().is_empty());
    assert!(!Case::of("m4.large").spec(json!({"ipPrefixCount": 0})).available().is_empty());
    let efa = |public| {
        Case::of("p4d.24xlarge").spec(json!({"associatePublicIPAddress": public})).capacity(crate::resources::EFA)
    };
    assert_eq!([efa(true), efa(false)], ["1", "4"]);
}

#[test]
fn an_exceeded_quota_rules_out_its_families_from_that_size_up() {
    let is_on_sale = |name: &str, capacity_type: &str| {
        let mut case = Case::of(name);
        case.catalog.types.extend(Case::of("c6a.2xlarge").catalog.types);
        case.catalog.types.reverse();
        let quota = Shortage::Quota { capacity_type: CapacityType::OnDemand, instance_type: "c6a.2xlarge".into() };
        case.shortages.mark(quota, at(0));
        case.available().contains(&format!("{capacity_type}:a"))
    };
    assert!(["m5.2xlarge", "r6g.4xlarge", "im4gn.2xlarge"].iter().all(|name| !is_on_sale(name, "on-demand")));
    assert!(["m5.xlarge", "g5.2xlarge", "inf2.8xlarge"].iter().all(|name| is_on_sale(name, "on-demand")));
    assert!(is_on_sale("m5.2xlarge", "spot"));
}

#[test]
fn a_quota_is_left_alone_for_longer_the_longer_it_has_been_exceeded() {
    let capacity_type = CapacityType::OnDemand;
    let diagnosis = Diagnosis { kind: FailureKind::QuotaExceeded, capacity_type, message: String::new() };
    let quota = Shortage::Quota { capacity_type, instance_type: "m5.large".into() };
    let mut shortages = Shortages::default();
    let tries = (0..20).filter(|minute| {
        let is_due = !shortages.contains(&quota, at(*minute));
        if is_due {
            shortages.note_failure(&Default::default(), Some(&diagnosis), vec![quota.clone()], at(*minute));
        }
        assert_eq!(shortages.failures.all(at(*minute)).count(), 1);
        is_due
    });
    assert_eq!(tries.collect::<Vec<_>>(), [0, 1, 2, 4, 8, 13, 18]);
}

#[test]
fn a_zone_that_one_class_cannot_use_stays_open_to_others() {
    let mut case = in_two_zones(json!([]));
    case.shortages.mark(Shortage::ClassZone { class: "other".into(), zone: "us-east-1b".into() }, at(0));
    case.shortages.mark(Shortage::ClassZone { class: "default".into(), zone: "us-east-1a".into() }, at(0));
    assert_eq!(case.available(), ["on-demand:b", "spot:b"]);
}
