use super::*;
use crate::launch::fixtures::*;
use crate::quantity::Quantity;
use crate::requirements::Requirement;
use crate::resources::{AMD_GPU, CPU, EFA, GAUDI, NEURON, NEURON_CORE, NVIDIA_GPU, POD_ENI};

fn default(price: f64) -> Offering {
    reserved(ReservationKind::Default, price, 1)
}

fn block(price: f64) -> Offering {
    reserved(ReservationKind::CapacityBlock, price, 1)
}

fn count(zone: &str, remaining: u32) -> Offering {
    in_zone(zone, reserved(ReservationKind::Default, 1.0, remaining))
}

fn any() -> Requirements {
    Requirements::new()
}

fn unreserved() -> Requirements {
    requiring(labels::CAPACITY_TYPE, &["spot", "on-demand"])
}

fn flexible() -> Requirements {
    Requirements::from_iter([(labels::INSTANCE_FAMILY, Requirement::exists().with_min_values(Some(2)))])
}

fn spot_under_its_ceiling(types: Vec<InstanceType>, requirements: &Requirements) -> Filtered {
    let ceiling = spot_ceiling(&types, requirements);
    spot_offering(types, ceiling)
}

type Filter<'a> = dyn Fn(Vec<InstanceType>) -> Filtered + 'a;

/// Checks that just `kept` is kept, offerings included, and that every other type is rejected.
#[track_caller]
fn check(filter: &Filter, types: &[InstanceType], kept: &[InstanceType]) {
    let filtered = filter(types.to_vec());
    assert_eq!(filtered.kept, kept);
    let others = types.iter().map(|it| &it.name).filter(|name| kept.iter().all(|it| it.name != **name));
    assert!(filtered.rejected.iter().map(|it| &it.name).eq(others));
}

#[track_caller]
fn keeps_first(count: usize, filter: &Filter, types: &[InstanceType]) {
    check(filter, types, &types[..count]);
}

#[test]
fn a_type_must_be_compatible_large_enough_and_available() {
    let requests = &Resources::from_iter([(CPU, Quantity::from_units(1))]);
    let mut requirements = requiring(labels::ZONE, &["a"]);
    requirements.add(labels::ARCH, Requirement::equal_to("amd64"));
    let types = [
        kind("exact", [on_demand(1.0), in_zone("b", on_demand(1.0))]),
        kind("elsewhere", [in_zone("b", on_demand(1.0))]),
        with_resource(kind("small", [on_demand(1.0)]), CPU, "500m"),
        kind("sold-out", [unavailable(on_demand(1.0)), in_zone("b", on_demand(1.0))]),
        with_label(kind("arm", [on_demand(1.0)]), labels::ARCH, "arm64"),
    ];
    keeps_first(1, &|types| compatible_available(types, &requirements, requests), &types);
}

#[test]
fn the_cheapest_kind_of_reservation_wins() {
    let filter = &|types| capacity_reservation_type(types, &any());
    keeps_first(2, filter, &[kind("A", [default(5.0)]), kind("B", [default(10.0)]), kind("C", [block(7.0)])]);
    keeps_first(1, filter, &[kind("A", [default(5.0)]), kind("B", [block(10.0), unavailable(block(1.0))])]);
}

#[test]
fn ties_go_to_default_then_block_then_interruptible() {
    let filter = &|types| capacity_reservation_type(types, &any());
    let interruptible = reserved(ReservationKind::Interruptible, 5.0, 1);
    for (a, b) in [(default(5.0), block(5.0)), (block(5.0), interruptible)] {
        let (a, b) = (kind("A", [a]), kind("B", [b]));
        keeps_first(1, filter, &[a.clone(), b.clone()]);
        check(filter, &[b, a.clone()], &[a]);
    }
}

#[test]
fn a_kept_type_loses_offerings_outside_the_winning_kind() {
    let types = [kind("A", [block(1.0)]), kind("B", [default(5.0), block(5.0), on_demand(9.0)])];
    let kept = [kind("A", [block(1.0)]), kind("B", [block(5.0)])];
    check(&|types| capacity_reservation_type(types, &any()), &types, &kept);
}

#[test]
fn reservation_filters_need_an_allowed_and_usable_reservation() {
    let not_allowed = [kind("A", [block(1.0), block(2.0), on_demand(3.0)]), kind("B", [on_demand(1.0)])];
    let not_usable = [kind("A", [unavailable(block(1.0)), on_demand(3.0)]), kind("B", [on_demand(1.0)])];
    for (requirements, types) in [(&unreserved(), &not_allowed), (&any(), &not_usable)] {
        keeps_first(2, &|types| capacity_reservation_type(types, requirements), types);
        keeps_first(2, &|types| capacity_block(types, requirements), types);
        keeps_first(2, &|types| reserved_offering(types, requirements), types);
    }
}

#[test]
fn only_the_cheapest_usable_block_is_kept() {
    let filter = &|types| capacity_block(types, &requiring(labels::ZONE, &["a"]));
    let types = [kind("A", [block(1.0), block(10.0)]), kind("B", [block(2.0), block(10.0)])];
    check(filter, &types, &[kind("A", [block(1.0)])]);
    for unusable in [unavailable(block(1.0)), in_zone("b", block(1.0))] {
        check(filter, &[kind("A", [unusable, block(1.5), block(2.0)])], &[kind("A", [block(1.5)])]);
    }
    keeps_first(1, filter, &[kind("A", [block(1.0)]), kind("B", [block(1.0)])]);
}

#[test]
fn the_block_filter_leaves_default_reservations_alone() {
    let types = [kind("A", [default(1.0), default(2.0)]), kind("B", [default(3.0)])];
    keeps_first(2, &|types| capacity_block(types, &any()), &types);
}

#[test]
fn each_type_and_zone_keeps_its_roomiest_usable_reservation() {
    let filter = &|types| reserved_offering(types, &any());
    let types = [kind("A", [count("a", 5), count("b", 6), count("b", 5), on_demand(1.0)]), kind("B", [on_demand(1.0)])];
    check(filter, &types, &[kind("A", [count("a", 5), count("b", 6)])]);
    check(filter, &[kind("A", [count("a", 1), unavailable(count("a", 2))])], &[kind("A", [count("a", 1)])]);
    keeps_first(2, filter, &[kind("A", [count("a", 1)]), kind("B", [count("a", 2)])]);
    check(filter, &[kind("A", [default(2.0), default(1.0)])], &[kind("A", [default(2.0)])]);
}

#[test]
fn exotic_types_are_a_last_resort() {
    let filter = &|types| exotic_instance(types, &any());
    let having = |resource| with_resource(kind(resource, []), resource, "1");
    let metal = with_label(kind("metal", []), labels::INSTANCE_SIZE, "metal-24xl");
    for accelerator in [NVIDIA_GPU, AMD_GPU, GAUDI, NEURON, NEURON_CORE] {
        keeps_first(1, filter, &[kind("ordinary", []), having(accelerator), metal.clone()]);
    }
    keeps_first(2, filter, &[having(NVIDIA_GPU), metal]);
    keeps_first(2, filter, &[having(EFA), having(POD_ENI), having(NVIDIA_GPU)]);
    keeps_first(2, &|types| exotic_instance(types, &flexible()), &[kind("A", []), having(NVIDIA_GPU)]);
}

#[test]
fn spot_dearer_than_the_cheapest_on_demand_is_filtered() {
    let requirements = &any();
    // The offerings; whether the instance filter keeps them; what the offering filter leaves.
    let cases = [
        (vec![on_demand(15.0)], true, vec![on_demand(15.0)]),
        (vec![spot(5.0)], true, vec![spot(5.0)]),
        (vec![spot(1.0), spot(10.0)], true, vec![spot(1.0)]),
        (vec![spot(10.0), spot(15.0)], false, vec![]),
        (vec![unavailable(spot(1.0)), spot(10.0)], false, vec![unavailable(spot(1.0))]),
        (vec![spot(10.0), default(0.1)], true, vec![default(0.1)]),
    ];
    for (offerings, kept_whole, left) in cases {
        let types = [kind("base", [on_demand(5.0), spot(2.0)]), kind("A", offerings)];
        keeps_first(1 + usize::from(kept_whole), &|types| spot_instance(types, requirements), &types);
        let kept = [types[0].clone(), kind("A", left.clone())];
        check(&|types| spot_under_its_ceiling(types, requirements), &types, &kept[..1 + usize::from(!left.is_empty())]);
    }
}

#[test]
fn a_sole_type_with_dear_spot_survives_only_the_offering_filter() {
    let (requirements, types) = (&any(), [kind("A", [on_demand(5.0), spot(6.0)])]);
    keeps_first(0, &|types| spot_instance(types, requirements), &types);
    check(&|types| spot_under_its_ceiling(types, requirements), &types, &[kind("A", [on_demand(5.0)])]);
}

#[test]
fn spot_filters_need_a_real_choice_and_no_min_values() {
    let both = [kind("A", [on_demand(5.0)]), kind("B", [spot(10.0)])];
    let no_on_demand = [kind("A", [unavailable(on_demand(5.0))]), kind("B", [spot(10.0)])];
    let only = |capacity_type| requiring(labels::CAPACITY_TYPE, &[capacity_type]);
    for (requirements, types) in
        [(&flexible(), &both), (&only("spot"), &both), (&only("on-demand"), &both), (&any(), &no_on_demand)]
    {
        keeps_first(2, &|types| spot_instance(types, requirements), types);
        keeps_first(2, &|types| spot_under_its_ceiling(types, requirements), types);
    }
}
