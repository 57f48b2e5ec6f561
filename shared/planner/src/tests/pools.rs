//! Weights, limits, offerings, and the claims that result.

use joiner_core::api::{NodeClaim, annotations};
use joiner_core::catalog::{CapacityType, Offering, Reservation, ReservationKind};
use joiner_core::labels;

use crate::testing::World;

const TWO_CPUS: &str = "requests: {cpu: 1900m}";
const ANY_TYPE: &str = "{key: kubernetes.io/os, operator: Exists}";

fn values(claim: &NodeClaim, key: &str) -> Vec<String> {
    claim.spec.requirements.iter().find(|each| each.key == key).unwrap().values.clone()
}

fn limited(limits: &str) -> World {
    World::without_pools().pool("general", "", &format!("spec: {{limits: {{{limits}}}}}"))
}

fn with_spot(mut world: World, share: f64) -> World {
    for each in &mut world.types {
        let spot = |offering: &Offering| Offering {
            capacity_type: CapacityType::Spot,
            price: offering.price * share,
            ..offering.clone()
        };
        each.offerings.extend(each.offerings.iter().map(spot).collect::<Vec<_>>());
    }
    world
}

fn with_reservation(mut world: World, instance_type: &str, remaining: u32) -> World {
    let offerings = &mut world.types.iter_mut().find(|each| &*each.name == instance_type).unwrap().offerings;
    let reservation = Some(Reservation { id: "cr-1".into(), kind: ReservationKind::Default, remaining });
    offerings.push(Offering {
        capacity_type: CapacityType::Reserved,
        reservation,
        price: 1e-8,
        ..offerings[1].clone()
    });
    world
}

#[test]
fn the_pool_of_higher_weight_wins_whatever_the_price_unless_the_pod_selects_another() {
    let world = || World::without_pools().pool("cheap", ANY_TYPE, "").pool("heavy", "", "spec: {weight: 10}");
    assert_eq!(world().pods("web", 1, "").plan().nodes[0].pool, "heavy");
    assert_eq!(world().pods("web", 1, "nodeSelector: {karpenter.sh/nodepool: cheap}").plan().nodes[0].pool, "cheap");
}

#[test]
fn pools_of_one_weight_compete_on_price_with_their_overhead() {
    let world = |overhead| {
        let annotated = format!("metadata: {{annotations: {{joiner/node-overhead-price: '{overhead}'}}}}");
        World::new().pool("arm", ANY_TYPE, &annotated).pods("web", 1, "")
    };
    assert_eq!(world("0.001").plan().nodes[0].pool, "arm");
    assert_eq!(world("0.01").plan().nodes[0].pool, "general");
    assert!(world("cheap").plan().skipped_pools[0].reason.contains("joiner/node-overhead-price"));
}

#[test]
fn an_exhausted_pool_yields_to_the_next() {
    let world = World::new().pool("first", "", "spec: {weight: 10, limits: {cpu: 4}}").pods("web", 3, TWO_CPUS);
    let plan = world.plan();
    let pods_in = |pool| plan.nodes.iter().filter(|node| node.pool == pool).map(|node| node.pods.len()).sum::<usize>();
    assert_eq!([pods_in("first"), pods_in("general")], [2, 1]);
}

#[test]
fn a_limit_applies_within_one_plan_and_counts_claims_that_have_not_launched() {
    let world = limited("cpu: 10").pods("web", 20, TWO_CPUS);
    assert_eq!(world.pending_after_plan(), 15);
    let again = world.claimed().plan();
    assert!(again.nodes.is_empty());
    assert!(again.unschedulable[0].reason.contains(r#"exceed limits for nodepool "general" (cpu: 10)"#));
}

#[test]
fn under_a_limit_pods_of_higher_priority_get_the_nodes_whatever_their_size_and_rules() {
    let spread = "topologySpreadConstraints: [{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, \
                  whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: top}}}]";
    for (cpu, rule) in itertools::iproduct!(["100m", "900m", "1900m"], ["", spread]) {
        let pods = |priority| format!("requests: {{cpu: {cpu}}}, priority: {priority}, {rule}");
        let world =
            limited("cpu: 12").pods("a-low", 20, TWO_CPUS).pods("huge", 1, "requests: {cpu: '99'}, priority: 9");
        let world = world.pods("middle", 2, &format!("{TWO_CPUS}, priority: 1")).pods("top", 3, &pods(5));
        let plan = world.plan();
        let placed =
            |app: &str| plan.binding_order.iter().filter(|id| world.snapshot.pod(**id).name.starts_with(app)).count();
        assert_eq!(["top", "middle"].map(placed), [3, 2], "{cpu} {rule}");
        assert!((1..5).contains(&placed("a-low")), "{cpu} {rule}");
    }
}

#[test]
fn no_alternative_would_take_a_pool_past_its_limit() {
    let alternatives = |limits: &str| {
        let world = World::without_pools().pool("general", ANY_TYPE, &format!("spec: {{limits: {{{limits}}}}}"));
        world.pods("web", 1, "").plan().nodes[0].alternatives.clone()
    };
    assert_eq!(alternatives("memory: 100Gi"), ["c6a.large", "m6a.large"]);
    assert_eq!(alternatives("memory: 4Gi"), ["c6a.large"]);
}

#[test]
fn a_limit_on_nodes_is_spent_on_nodes_that_fit_the_most() {
    assert_eq!(limited("nodes: 1").pods("web", 5, TWO_CPUS).buys(), ["c6a.4xlarge"]);
    let exclusive =
        limited("nodes: 2").pods("web", 3, "container: {ports: [{containerPort: 80, hostPort: 80}]}").plan();
    assert_eq!((exclusive.nodes.len(), exclusive.unschedulable[0].pods.len()), (2, 1));
    assert!(exclusive.unschedulable[0].reason.contains("node limits have been exhausted for nodepool"));
}

#[test]
fn a_broken_pool_is_named_and_the_others_go_on() {
    let world = World::new().pool("broken", "{key: size, operator: Gt, values: [big]}", "spec: {weight: 50}");
    let plan =
        world.pool("lost", "", "spec: {template: {spec: {nodeClassRef: {name: missing}}}}").pods("web", 1, "").plan();
    assert_eq!(plan.nodes[0].pool, "general");
    assert!(plan.skipped_pools[0].reason.contains("Gt"), "{:?}", plan.skipped_pools);
    assert_eq!(plan.skipped_pools[1].reason, r#"its EC2NodeClass "missing" is missing or not ready"#);
}

#[test]
fn spot_is_bought_where_it_is_cheaper_and_may_fall_back() {
    let capacity_types =
        |share, pod| values(&with_spot(World::new(), share).pods("web", 1, pod).only_claim(), labels::CAPACITY_TYPE);
    assert_eq!(capacity_types(0.4, ""), ["on-demand", "spot"]);
    assert_eq!(capacity_types(0.4, "nodeSelector: {karpenter.sh/capacity-type: spot}"), ["spot"]);
    assert_eq!(capacity_types(1.2, ""), ["on-demand"]);
}

#[test]
fn an_unavailable_offering_is_skipped() {
    let mut world = World::new().pods("web", 1, "");
    let sell_out = |world: &mut World, name: &str| {
        let matching = world.types.iter_mut().filter(|each| each.name.starts_with(name));
        matching.flat_map(|each| &mut each.offerings).for_each(|offering| offering.available = false);
    };
    sell_out(&mut world, "c6a.large");
    assert_eq!(world.buys(), ["c6a.xlarge"]);
    sell_out(&mut world, "c6a");
    world.assert_refused("sold out");
}

#[test]
fn a_reservation_is_filled_first_and_never_overbooked() {
    let world = with_reservation(World::new(), "c6a.xlarge", 2).pods("web", 5, TWO_CPUS);
    let plan = world.plan();
    let bought: Vec<_> = plan.nodes.iter().map(|node| (node.capacity_type, node.pods.len())).collect();
    assert_eq!(bought, [(CapacityType::Reserved, 2), (CapacityType::Reserved, 2), (CapacityType::OnDemand, 1)]);
    let claim = plan.nodes[0].to_claim(&world.snapshot);
    assert_eq!(values(&claim, labels::CAPACITY_RESERVATION_ID), ["cr-1"]);
    assert_eq!(values(&claim, labels::ZONE), ["us-east-1b"]);
    let later = world.claimed().pods("more", 1, TWO_CPUS).plan();
    assert_eq!(later.nodes[0].capacity_type, CapacityType::OnDemand);
}

#[test]
fn min_values_keeps_nodes_small_enough_for_that_many_types() {
    let world = |least| {
        World::without_pools().pool(
            "general",
            &format!(", {{key: node.kubernetes.io/instance-type, operator: Exists, minValues: {least}}}"),
            "",
        )
    };
    let plan = world(4).pods("web", 9, TWO_CPUS).plan();
    assert!(plan.unschedulable.is_empty());
    assert!(plan.nodes.iter().all(|node| node.alternatives.len() >= 3 && node.pods.len() <= 2), "{:?}", plan.nodes);

    let mut unreachable = world(6).pods("web", 1, "");
    unreachable.assert_refused("minValues requirement is not met for label(s) node.kubernetes.io/instance-type");
    unreachable.settings.relax_min_values = true;
    let claim = unreachable.only_claim();
    assert_eq!(claim.annotation(annotations::MIN_VALUES_RELAXED), Some("true"));
    assert_eq!(claim.spec.requirements.iter().find_map(|each| each.min_values), Some(5));
}

#[test]
fn a_claim_carries_its_pools_template_and_its_pods_requests() {
    let template = "spec: {template: {metadata: {labels: {team: a}, annotations: {note: b}}, spec: {expireAfter: 1h}}}";
    let claim =
        World::without_pools().pool("general", "", template).daemon_set("agent", "").pods("web", 2, "").only_claim();
    assert_eq!(claim.metadata.generate_name.as_deref(), Some("general-"));
    assert_eq!(
        ["team", labels::NODE_POOL, labels::NODE_CLASS].map(|key| claim.label(key)),
        ["a", "general", "default"].map(Some)
    );
    assert_eq!(claim.annotation("note"), Some("b"));
    assert_eq!(claim.spec.expire_after.as_deref(), Some("1h"));
    assert_eq!(claim.spec.resources.requests.to_string(), "cpu=1500m, memory=384Mi, pods=3");
    assert_eq!(claim.metadata.owner_references.as_ref().unwrap()[0].uid, "general");
    // Shape keys are stored on claims, so a change to the hash would orphan the records of nodes in flight.
    assert_eq!(claim.annotation("joiner/planned-shapes"), Some("ce9b04b55f=2"));
}

#[test]
fn one_pod_is_told_what_each_pool_could_do_for_it() {
    let world = World::new().pool("roomy", ANY_TYPE, "").pods("web", 1, "requests: {memory: 56.5Gi}");
    let pod = world.snapshot.pods().next().unwrap().0;
    let pools = crate::explain(&world.snapshot, &world.market(), &world.settings, joiner_core::testing::NOW, pod).pools;
    assert!(pools["general"].as_ref().unwrap_err().contains("needs 56.5 GiB of memory"));
    assert_eq!(pools["roomy"].as_ref().unwrap().instance_type, "r6a.2xlarge");
}

const THREE_TYPES: &str = ", {key: node.kubernetes.io/instance-type, operator: Exists, minValues: 3}";

#[track_caller]
fn assert_min_values_are_met(world: &World, nodes: usize) {
    let claims: Vec<_> = world.plan().nodes.iter().map(|node| node.to_claim(&world.snapshot)).collect();
    assert_eq!(claims.len(), nodes);
    for claim in claims {
        assert_eq!(claim.annotation(annotations::MIN_VALUES_RELAXED), Some("false"));
        assert!(values(&claim, labels::INSTANCE_TYPE).len() >= 3);
    }
}

#[test]
fn a_limit_is_charged_for_the_types_that_min_values_needs() {
    let world = World::without_pools().pool("general", THREE_TYPES, "spec: {limits: {cpu: '20'}}");
    let world = world.pods("web", 4, "container: {ports: [{containerPort: 80, hostPort: 80}]}");
    assert_min_values_are_met(&world, 2);
    assert_eq!(world.pending_after_plan(), 2);
}

#[test]
fn a_claim_gives_up_zones_before_min_values() {
    let large_in_c = "{key: karpenter.k8s.aws/instance-cpu, operator: Gt, values: ['2']}, \
        {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1c]}";
    let daemon = format!("requests: {{cpu: '31'}}, {}", crate::testing::node_affinity(&[large_in_c]));
    let world = World::without_pools().pool("general", THREE_TYPES, "").daemon_set("agent", &daemon);
    assert_min_values_are_met(&world.pods("web", 1, ""), 1);
}

#[test]
fn a_reserved_claim_is_exempt_from_min_values_and_not_relaxed() {
    let world = with_reservation(World::without_pools().pool("general", THREE_TYPES, ""), "c6a.xlarge", 1);
    let claim = world.pods("web", 1, "").only_claim();
    assert_eq!(claim.annotation(annotations::MIN_VALUES_RELAXED), Some("false"));
    assert_eq!(claim.spec.requirements.iter().find_map(|each| each.min_values), Some(1));
}

#[test]
fn a_reserved_burstable_node_is_filled() {
    let world = World::selling("on-demand", &[("t3.xlarge", 0.1664), ("c6a.large", 0.0765)]);
    let plan = with_reservation(world, "t3.xlarge", 5).pods("web", 190, "requests: {cpu: 100m}").plan();
    assert!(plan.nodes.iter().all(|node| node.capacity_type == CapacityType::Reserved));
}
