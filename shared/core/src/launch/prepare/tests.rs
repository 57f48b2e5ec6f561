use std::sync::Arc;

use serde_json::json;

use super::*;
use crate::catalog::{ReservationKind, Shortage};
use crate::keys;
use crate::launch::fixtures::*;
use crate::launch::{FleetInstance, Launched, Pool, check_class};
use crate::quantity::Quantity;
use crate::requirements::Requirement;
use crate::resources::EFA;

fn plain() -> Scene {
    Scene::new([kind("A", [on_demand(1.0), in_zone("b", on_demand(1.0))])])
}

fn free(a1: u32, a2: u32) -> FreeAddresses {
    FreeAddresses::new([("subnet-a1".into(), a1), ("subnet-a2".into(), a2)].into())
}

#[test]
fn reserved_comes_before_spot_and_spot_before_on_demand() {
    let mut scene = Scene::new([kind("A", [reserved(ReservationKind::Default, 1e-7, 3), spot(1.0), on_demand(2.0)])]);
    for (index, expected) in ["reserved", "spot", "on-demand"].into_iter().enumerate() {
        assert_eq!(scene.asked(), [format!("{expected} A subnet-a1")]);
        scene.types[0].offerings[index].available = false;
    }
    assert!(matches!(scene.attempt().0, Err(Refusal::NoCapacity(cause)) if cause.contains("compatible-available")));
}

#[test]
fn overpriced_spot_falls_back_to_on_demand_with_every_type() {
    let scene = Scene::new([kind("A", [on_demand(5.0), spot(6.0)]), kind("B", [on_demand(7.0)])]);
    assert_eq!(scene.asked(), ["on-demand A subnet-a1", "on-demand B subnet-a1"]);
}

#[test]
fn no_spot_zone_dearer_than_a_rejected_types_on_demand_price_is_offered() {
    let dear_in_b = kind("B", [on_demand(10.0), spot(4.0), in_zone("b", spot(8.0))]);
    let scene = Scene::new([kind("A", [on_demand(5.0), spot(6.0)]), dear_in_b]);
    assert_eq!(scene.asked(), ["spot B subnet-a1"]);
    assert_eq!(scene.attempt().1, [Rejection { filter: "spot-instance-filter", instance_types: vec!["A".into()] }]);
}

#[test]
fn a_type_without_an_image_cannot_decide_the_capacity_type() {
    let scene = Scene::new([kind("A", [on_demand(5.0)]), with_label(kind("G", [spot(1.0)]), labels::ARCH, "arm64")]);
    assert_eq!(scene.asked(), ["on-demand A subnet-a1"]);
}

#[test]
fn the_sixty_cheapest_types_are_offered_with_ties_by_name() {
    let types = (0..70).rev().map(|n| kind(&format!("t{n:02}"), [on_demand(if n == 69 { 1.0 } else { 2.0 })]));
    let asked = Scene::new(types.collect::<Vec<_>>()).asked();
    assert_eq!((asked.len(), &*asked[0], &*asked[59]), (60, "on-demand t69 subnet-a1", "on-demand t58 subnet-a1"));
}

fn planned_as(mut scene: Scene, offering: &str) -> Scene {
    scene.claim.annotate(keys::PLANNED_OFFERING, offering);
    scene
}

fn is_prioritized(scene: &Scene) -> bool {
    scene.attempt().0.unwrap().order.request.prioritized
}

#[test]
fn on_demand_asks_for_the_planned_offering_first_and_then_by_the_whole_price() {
    let both = |name, price| kind(name, [on_demand(price), in_zone("b", on_demand(price))]);
    let mut burstable = both("T", 0.5);
    burstable.extras.credits = Some(crate::catalog::Credits { baseline_cpus: 0.0, price: 2.0 });
    let mut scene = planned_as(Scene::new([both("A", 1.0), both("B", 1.01), burstable]), "B,b,on-demand");
    scene.claim.spec.resources.requests.set("cpu", Quantity::from_units(1));
    let order = ["B subnet-b", "A subnet-b", "A subnet-a1", "B subnet-a1", "T subnet-b", "T subnet-a1"];
    assert_eq!(scene.asked(), order.map(|it| format!("on-demand {it}")));
    assert!(is_prioritized(&scene) && !is_prioritized(&planned_as(scene, "unreadable")));
}

#[test]
fn spot_leaves_out_the_pools_that_are_cheaper_than_the_planned_one_if_ten_remain() {
    let scene = |count: u32, planned| {
        let both = |n: u32| kind(&format!("t{n}"), [spot(1.0 + f64::from(n)), in_zone("b", spot(1.5 + f64::from(n)))]);
        planned_as(Scene::new(Vec::from_iter((0..count).map(both))), planned)
    };
    let summary = |scene: Scene| (scene.asked().len(), scene.asked()[0].clone(), is_prioritized(&scene));
    assert_eq!(summary(scene(6, "t0,a,spot")), (12, "spot t0 subnet-a1".into(), false));
    assert_eq!(summary(scene(6, "t1,a,spot")), (10, "spot t1 subnet-a1".into(), false));
    assert_eq!(summary(scene(5, "t1,a,spot")), (10, "spot t1 subnet-a1".into(), true));
    assert_eq!(summary(scene(6, "gone,a,spot")), (12, "spot t0 subnet-a1".into(), false));
}

#[test]
fn min_values_applies_unless_relaxed_or_reserved() {
    let mut scene = Scene::new([kind("A", [on_demand(1.0)]), kind("B", [on_demand(1.0)])]);
    scene.claim.spec.requirements = Requirement::exists().with_min_values(Some(2)).to_specs(labels::INSTANCE_TYPE);
    assert_eq!(scene.asked().len(), 2);

    scene.types[1].offerings = vec![reserved(ReservationKind::Default, 1e-7, 1)];
    assert_eq!(scene.asked(), ["reserved B subnet-a1"]);

    scene.types.pop();
    assert!(matches!(scene.attempt().0, Err(Refusal::NoCapacity(cause)) if cause.contains("minValues 2")));
    scene.claim.metadata.annotations = Some([(annotations::MIN_VALUES_RELAXED.into(), "true".into())].into());
    assert_eq!(scene.asked().len(), 1);
}

#[test]
fn the_settings_relax_min_values_and_leave_open_reservations_to_ec2() {
    let mut scene = plain();
    let strict = scene.prepared().templates.remove(0);
    scene.claim.spec.requirements = Requirement::exists().with_min_values(Some(2)).to_specs(labels::INSTANCE_TYPE);
    (scene.config.relax_min_values, scene.config.reserved_capacity) = (true, false);
    let relaxed = scene.prepared().templates.remove(0);
    assert!(relaxed.fills_open_reservations && !strict.fills_open_reservations);
    assert_ne!(relaxed.name(), strict.name());
}

#[test]
fn an_overlaid_price_has_ec2_go_by_whole_ranks() {
    let mut scene =
        Scene::new([kind("A", [on_demand(1.5), in_zone("b", on_demand(1.5))]), kind("B", [on_demand(2.5)])]);
    let priorities = |order: &Order| Vec::from_iter(order.request.overrides_by_priority().into_iter().map(|it| it.1));
    let plain = scene.prepared().order;
    assert_eq!((plain.request.prioritized, priorities(&plain)), (false, vec![1.5, 1.5, 2.5]));

    let spec = json!({"price": "0.5", "requirements": requiring(labels::INSTANCE_TYPE, &["B"]).to_specs()});
    let overlay = serde_json::from_value(json!({"metadata": {"name": "b"}, "spec": spec})).unwrap();
    let mut pool = crate::api::NodePool::new("general", Default::default());
    pool.spec.template.spec.node_class_ref = scene.claim.spec.node_class_ref.clone();
    scene.overlays = Overlays::judge(&[overlay], &[pool], |_| Some(&scene.types));
    scene.overlays.apply("general", &mut scene.types);
    let order = scene.prepared().order;
    assert_eq!((&*scene.asked()[0], priorities(&order)), ("on-demand B subnet-a1", vec![0.0, 1.0, 1.0]));
    assert_eq!(order.annotations[annotations::PRICE_OVERLAY_APPLIED], "true");
    assert!(!order.annotations.contains_key(annotations::CAPACITY_OVERLAY_APPLIED));
}

#[test]
fn tenancy_is_dedicated_only_when_default_is_ruled_out() {
    for (allowed, expected) in [(&["dedicated"][..], "dedicated"), (&["dedicated", "default"], "default")] {
        let mut scene = Scene::new([with_label(kind("A", [on_demand(1.0)]), labels::INSTANCE_TENANCY, "dedicated")]);
        scene.claim.spec.requirements = requiring(labels::INSTANCE_TENANCY, allowed).to_specs();
        assert_eq!(scene.prepared().templates[0].placement.tenancy, expected);
    }
}

#[test]
fn a_full_subnet_gives_way_to_another_in_its_zone_and_then_to_other_zones() {
    let mut scene = plain();
    scene.free_addresses = free(250, 251);
    assert_eq!(scene.asked(), ["on-demand A subnet-a2", "on-demand A subnet-b"]);
    scene.shortages.mark(Shortage::Subnet("subnet-a2".into()), now());
    assert_eq!(scene.asked(), ["on-demand A subnet-a1", "on-demand A subnet-b"]);
    scene.shortages.mark(Shortage::Subnet("subnet-a1".into()), now());
    assert_eq!(scene.asked(), ["on-demand A subnet-b"]);
}

#[test]
fn launches_in_flight_spread_over_a_zones_subnets() {
    let mut scene = plain();
    scene.free_addresses = free(250, 240);
    let first = scene.prepared();
    scene.free_addresses.reserve(&first);
    assert_eq!(scene.asked()[0], "on-demand A subnet-a2");
    scene.free_addresses.release(&first, Some("subnet-b"));
    assert_eq!(scene.asked()[0], "on-demand A subnet-a1");
}

#[test]
fn the_classs_state_decides_between_deleting_and_retrying() {
    let refusal = |change: fn(&mut EC2NodeClass)| {
        let mut scene = plain();
        change(&mut scene.class);
        scene.attempt().0.unwrap_err()
    };
    assert!(matches!(refusal(|it| it.metadata.deletion_timestamp = Some(now().into())), Refusal::NoCapacity(_)));
    assert!(matches!(refusal(|it| it.metadata.generation = Some(2)), Refusal::ClassNotReady(_)));
    assert!(matches!(
        refusal(|it| it.spec.tags = [(tags::NODE_POOL.into(), "x".into())].into()),
        Refusal::ClassNotReady(_)
    ));
    assert!(matches!(
        refusal(|it| it.status.conditions[0].status = from_json(json!("False"))),
        Refusal::ClassNotReady(_)
    ));
    assert!(
        matches!(refusal(|it| it.status.conditions.clear()), Refusal::Retry(it) if it.reason == "NodeClassReadinessUnknown")
    );
    assert!(
        matches!(refusal(|it| it.status.subnets.clear()), Refusal::Retry(it) if it.reason == "SubnetResolutionFailed")
    );
}

#[test]
fn types_share_a_template_when_their_pod_limits_agree() {
    let large = with_resource(kind("C", [on_demand(3.0)]), PODS, "58");
    let prepared = Scene::new([kind("A", [on_demand(1.0)]), kind("B", [on_demand(2.0)]), large]).prepared();
    let names: Vec<_> = prepared.templates.iter().map(Template::name).collect();
    let used: Vec<_> = prepared.order.request.overrides().iter().map(|it| it.template.to_owned()).collect();
    assert_eq!(used, [names[0].clone(), names[0].clone(), names[1].clone()]);
    assert!(prepared.templates[1].user_data.contains(r#""maxPods":58"#));
}

#[test]
fn a_templates_name_follows_its_content_but_not_list_order_or_the_claim() {
    let name = |scene: &Scene| scene.prepared().templates[0].name();
    let mut scene = plain();
    scene.claim.spec.taints =
        from_json(json!([{"key": "a", "effect": "NoSchedule"}, {"key": "b", "effect": "NoSchedule"}]));
    let first = name(&scene);
    scene.claim.spec.taints.reverse();
    scene.class.status.security_groups.reverse();
    scene.claim.metadata.name = Some("general-y".into());
    scene.claim.metadata.uid = Some("another".into());
    assert_eq!(name(&scene), first);
    scene.class.spec.detailed_monitoring = Some(true);
    assert_ne!(name(&scene), first);
}

#[test]
fn the_kubelet_gets_no_label_that_it_may_not_set() {
    let mut scene = plain();
    let labels = [("team", "a"), ("node-role.kubernetes.io/worker", ""), ("k8s.io/x", "y")];
    scene.claim.metadata.labels.get_or_insert_default().extend(labels.map(|(key, value)| (key.into(), value.into())));
    let flag = "\"--node-labels=karpenter.k8s.aws/ec2nodeclass=default,karpenter.sh/capacity-type=on-demand,\
        karpenter.sh/do-not-sync-taints=true,karpenter.sh/nodepool=general,team=a\"";
    let user_data = &scene.prepared().templates[0].user_data;
    assert!(user_data.contains(flag) && user_data.contains("karpenter.sh/unregistered"), "{user_data}");
}

#[test]
fn efa_interfaces_are_attached_only_on_request() {
    let mut scene = Scene::new([with_resource(kind("A", [on_demand(1.0)]), EFA, "2")]);
    let slots = |scene: &Scene| -> Vec<_> {
        scene.prepared().templates[0].interfaces.iter().map(|it| (it.card, it.device, it.kind.clone())).collect()
    };
    assert_eq!(slots(&scene), [(0, 0, None)]);
    scene.claim.spec.resources.requests.set(EFA, Quantity::from_units(1));
    assert_eq!(slots(&scene), [(0, 0, Some("efa".into())), (1, 1, Some("efa".into()))]);
}

#[test]
fn a_class_that_lists_no_disks_gets_its_familys() {
    for (family, disks) in [
        ("AL2", &[("/dev/xvda", 20)][..]),
        ("Bottlerocket", &[("/dev/xvda", 4), ("/dev/xvdb", 20)]),
        ("Windows2022", &[("/dev/sda1", 50)]),
        ("Custom", &[]),
    ] {
        let mut scene = plain();
        scene.class.spec.ami_family = Some(family.into());
        let volumes = scene.prepared().templates[0].volumes.clone();
        let sizes: Vec<_> = volumes.iter().map(|it| (it.device.as_deref().unwrap(), it.size_gib.unwrap())).collect();
        assert_eq!(sizes, disks);
        assert!(volumes.iter().all(|it| it.ebs.as_ref().unwrap().encrypted == Some(true)));
    }
}

#[test]
fn volume_sizes_round_up_to_gibibytes_and_bad_ones_fail_the_class() {
    let mut scene = plain();
    let mapping = |size| from_json(json!([{"deviceName": "/dev/xvda", "ebs": {"volumeSize": size}}]));
    scene.class.spec.block_device_mappings = mapping("100G");
    assert_eq!(scene.prepared().templates[0].volumes[0].size_gib, Some(94));
    assert_eq!(check_class(&scene.class, &cluster()), Ok(()));
    scene.class.spec.block_device_mappings = mapping("big");
    assert_eq!(check_class(&scene.class, &cluster()).unwrap_err().reason, "InvalidBlockDeviceMapping");
}

#[test]
fn a_launched_claim_describes_its_instance_as_ordered() {
    let block = in_zone("b", reserved(ReservationKind::CapacityBlock, 0.25, 7));
    let mut scene = Scene::new([with_resource(kind("A", [block, on_demand(2.0)]), EFA, "1")]);
    let (prepared, hash) = (scene.prepared(), scene.class.drift_hash());
    assert_eq!(prepared.order.request.market, Market::CapacityBlock);
    assert_eq!(prepared.order.request.tags[tags::NODE_CLAIM], "general-x");
    assert!(!prepared.templates[0].tags.contains_key(tags::NODE_CLAIM));

    let pool = Pool { instance_type: Some("A".into()), zone: Some("b".into()), subnet: None };
    let launched = Launched::new(&prepared.order, &FleetInstance { id: "i-1".into(), pool }, &scene.types).unwrap();
    launched.write_metadata(&mut scene.claim);
    launched.write_status(&mut scene.claim, now());

    let claim = &scene.claim;
    let labels = json!({
        labels::NODE_POOL: "general", labels::NODE_CLASS: "default", labels::ARCH: "amd64", labels::INSTANCE_TYPE: "A",
        labels::ZONE: "b", labels::ZONE_ID: "az2", labels::CAPACITY_TYPE: "reserved", labels::INSTANCE_TENANCY: "default",
        labels::CAPACITY_RESERVATION_ID: "cr-7", labels::CAPACITY_RESERVATION_TYPE: "capacity-block",
        labels::CAPACITY_RESERVATION_INTERRUPTIBLE: "false",
    });
    assert_eq!(json!(claim.metadata.labels), labels);
    assert_eq!(claim.annotation(keys::PRICE_PER_HOUR), Some("0.25"));
    assert_eq!(claim.annotation(annotations::NODE_CLASS_HASH), Some(hash.as_str()));
    assert_eq!((claim.provider_id(), claim.status.image_id.as_deref()), (Some("aws:///b/i-1"), Some("ami-x86")));
    assert_eq!(json!(claim.status.capacity), json!({"cpu": "1", "pods": "29"}));
    assert!(claim.is_true(condition::LAUNCHED));
}

#[test]
fn a_partition_is_named_only_where_the_claim_asks_and_a_group_only_once_it_is_found() {
    let mut scene = plain();
    Arc::make_mut(&mut scene.types[0].requirements)
        .set(labels::PLACEMENT_GROUP_PARTITION, Requirement::one_of(["1", "2", "3"]));
    scene.class.spec.placement_group_selector = from_json(json!({"name": "racks"}));
    assert!(matches!(scene.attempt().0, Err(Refusal::Retry(it)) if it.reason == "PlacementGroupResolutionFailed"));

    let group = PlacementGroup { id: "pg-1".into(), name: "racks".into(), strategy: "partition".into(), partitions: 3 };
    PlacementGroup::record(Some(&group), &mut scene.class);
    let placed = |scene: &Scene| {
        let Prepared { order, templates, .. } = scene.prepared();
        assert_eq!(templates[0].placement.group_id.as_ref(), Some(&order.labels[labels::PLACEMENT_GROUP_ID]));
        (templates[0].placement.partition, order.labels[labels::PLACEMENT_GROUP_PARTITION].clone())
    };
    assert_eq!(placed(&scene), (None, String::new()));
    scene.claim.spec.requirements = Requirement::none_of(["1"]).to_specs(labels::PLACEMENT_GROUP_PARTITION);
    let chosen = (0..20).map(|n| {
        scene.claim.metadata.uid = Some(n.to_string());
        placed(&scene)
    });
    assert_eq!(BTreeMap::from_iter(chosen), [(Some(2), "2".into()), (Some(3), "3".into())].into());
}

#[test]
fn address_settings_go_only_where_ec2_takes_them() {
    let mut scene = plain();
    scene.class.spec.associate_public_ip_address = Some(false);
    scene.class.spec.ip_prefix_count = Some(2);
    let settings = |scene: &Scene| -> Vec<_> {
        scene.prepared().templates[0].interfaces.iter().map(|it| (it.public_address, it.ipv4_prefixes)).collect()
    };
    assert_eq!(settings(&scene), [(Some(false), Some(2))]);
    scene.class.spec.network_interfaces = from_json(json!([
        {"networkCardIndex": 0, "deviceIndex": 1, "interfaceType": "efa-only"},
        {"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"},
    ]));
    assert_eq!(settings(&scene), [(None, Some(2)), (None, None)]);
}
