use joiner_core::catalog::{Catalog, InstanceType};
use joiner_core::labels;
use joiner_core::testing::NOW;
use serde_json::json;

use super::*;

/// From the rows of a price file.
pub(super) fn types(rows: impl IntoIterator<Item = String>) -> Vec<InstanceType> {
    let file = format!("instance_type,zone,capacity_type,usd_per_hour\n{}", Vec::from_iter(rows).join("\n"));
    let catalog = Catalog::built_in().with_price_file(&file).unwrap();
    let (class, shortages, observed, settings) = Default::default();
    catalog
        .resolve(&class, &shortages, &observed, &settings, NOW)
        .into_iter()
        .filter(|it| !it.offerings.is_empty())
        .collect()
}

/// A spot c6a.2xlarge with one small pod, and this many cheaper spot types.
fn spot_node(cheaper: usize) -> Scene {
    let families = "c5 c5a c5d c5n c6a c6i c6id c6in c7a c7i m5 m5a m5d m6a m6i m7a m7i r5 r6a r6i".split(' ');
    let rows =
        families.take(cheaper).zip(20..).map(|(family, price)| format!("{family}.large,us-east-1a,spot,0.0{price}"));
    let types = types(rows.chain(["c6a.2xlarge,us-east-1a,spot,0.1".into()]));
    Scene::selling(types, ANY_NUMBER).node("a", "c6a.2xlarge").pods(1, "a", "")
}

fn oversized(pool: &str) -> Scene {
    Scene::new(pool).node("a", "c6a.xlarge").pods(1, "a", "")
}

#[test]
fn consolidation_prices_old_and_new_nodes_by_the_overlays() {
    let priced = |instance_type: &str, adjustment: &str| {
        let mut scene = oversized("");
        let selects = json!([{"key": labels::INSTANCE_TYPE, "operator": "In", "values": [instance_type]}]);
        let spec = json!({"requirements": selects, "priceAdjustment": adjustment});
        let overlay = joiner_core::api::NodeOverlay::new("plan", serde_json::from_value(spec).unwrap());
        scene.market = std::mem::take(&mut scene.market).with_overlays(&[overlay], &scene.snapshot.pools);
        scene
    };
    assert_eq!(priced("c6a.xlarge", "-60%").cause("a"), Cause::NoSaving);
    for discount in ["-90%", "-100%"] {
        assert_eq!(priced("c6a.2xlarge", discount).settled().types(), ["c6a.2xlarge"]);
    }
}

#[test]
fn a_node_is_replaced_by_a_cheaper_one_and_then_nothing_moves() {
    let scene = oversized("").settled();
    assert_eq!((scene.types(), scene.totals.evictions), (vec!["c6a.large"], 1));
    assert_eq!(scene.cause(&scene.snapshot.nodes[0].name), Cause::NoSaving);
}

#[test]
fn one_large_node_is_split_into_cheaper_ones() {
    let scene = Scene::new("").node("a", "c6a.8xlarge").pods(6, "a", "requests: {cpu: 3}").settled();
    assert!(scene.types().len() > 1 && scene.price() < 0.92, "{:?}", scene.types());
}

#[test]
fn two_nodes_that_would_merge_into_their_own_type_lose_one_and_launch_none() {
    let scene = Scene::new(ANY_NUMBER).nodes(2, "c6a.large").pods(2, "n0", "").pods(1, "n1", "");
    assert_eq!(scene.without_spreading().begins(), ["Underutilized n1"]);
}

#[test]
fn one_reconcile_makes_as_many_moves_as_the_budget_allows() {
    let scene = Scene::new("spec: {disruption: {budgets: [{nodes: '4'}]}}").nodes(12, "c6a.large");
    let scene = (0..12).fold(scene, |scene, at| scene.pods(1, &format!("n{at}"), ""));
    assert_eq!(scene.reconciled().moving().len(), 4);
}

#[test]
fn a_pod_that_can_never_run_stops_nothing_but_one_that_can_goes_first() {
    let pending = |cpu| oversized("").with(|world| world.pods("new", 1, &format!("requests: {{cpu: {cpu}}}")));
    assert_eq!(pending(999).begins(), ["Underutilized a > c6a.large"]);
    assert_eq!(pending(7).cause("a"), Cause::PendingPods);
}

#[test]
fn pods_may_go_to_an_unmanaged_node_but_not_to_one_that_is_starting() {
    let small = || Scene::new("").node("a", "c6a.large").pods(1, "a", "");
    assert_eq!(small().with(|world| world.node("own", 'a', "4", "")).begins(), ["Underutilized a"]);
    let mut scene = small();
    scene.order("b", "c6a.large");
    assert_eq!(scene.cause("a"), Cause::NoSaving);
}

#[test]
fn each_policy_keeps_what_it_should() {
    let scene = |rule: &str| {
        let pool = format!("spec: {{disruption: {{budgets: [{{nodes: '9'}}], {rule}}}}}");
        Scene::new(&pool).node("idle", "c6a.large").node("a", "c6a.xlarge").pods(1, "a", "")
    };
    assert_eq!(scene("consolidationPolicy: WhenEmpty").begins(), ["Empty idle"]);
    assert_eq!(scene("consolidationPolicy: WhenEmptyOrUnderutilized").begins().len(), 2);
    assert_eq!(["idle", "a"].map(|node| scene("consolidateAfter: Never").cause(node)), [Cause::Policy; 2]);
}

#[test]
fn balanced_asks_for_a_saving_in_step_with_the_pods_disturbed() {
    // Alone, the move saves half the pool's price for all of its disruption cost: a score of 0.5.
    let scene = Scene::new("spec: {disruption: {consolidationPolicy: Balanced}}").node("a", "c6a.2xlarge");
    let scene = scene.pods(3, "a", "");
    assert_eq!(scene.begins(), ["Underutilized a > c6a.large"]);
    let scene = scene.node("b", "c6a.8xlarge").pods(1, "b", "requests: {cpu: 31500m}");
    assert!(scene.assess().blocked["a"].message.contains("Balanced"), "{:?}", scene.assess().blocked);
}

#[test]
fn a_pool_sets_the_least_saving_that_is_worth_a_move() {
    let moves = |key: &str, value: &str| {
        !oversized(&format!("metadata: {{annotations: {{joiner/{key}: '{value}'}}}}")).begins().is_empty()
    };
    assert_eq!(["49%", "51 %", "0.07", "$0.08"].map(|value| moves("min-saving", value)), [true, false, true, false]);
    assert_eq!(["0.07", "0.08"].map(|value| moves("min-saving-per-pod", value)), [true, false]);
    let assessment = oversized("metadata: {annotations: {joiner/min-saving: lots}}").assess();
    assert_eq!((assessment.steps.len(), assessment.reminders[0].reason.as_str()), (1, "InvalidAnnotation"));
}

#[test]
fn consolidate_after_counts_from_the_last_pod_that_came_or_went() {
    let mut scene = oversized("spec: {disruption: {consolidateAfter: 10m}}").pods(1, "a", "").reconciled().after(500);
    scene.snapshot.pods.pop();
    let scene = scene.reconciled().after(595);
    assert_eq!(scene.cause("a"), Cause::ConsolidateAfter);
    assert_eq!(scene.after(5).begins().len(), 1);
}

#[test]
fn a_node_that_is_settling_takes_no_pods() {
    let scene = Scene::new("spec: {disruption: {consolidateAfter: 10m}}").node("a", "c6a.large").pods(1, "a", "");
    let scene = scene.without_spreading().reconciled().after(600).node("b", "c6a.large").pods(2, "b", "").reconciled();
    assert_eq!(scene.cause("a"), Cause::NoSaving);
    assert_eq!(scene.after(600).begins(), ["Underutilized a"]);
}

#[test]
fn spot_is_replaced_by_spot_only_with_ten_cheaper_pools_and_unless_that_is_turned_off() {
    assert_eq!(spot_node(9).cause("a"), Cause::NoSaving);
    assert_eq!(spot_node(10).begins().len(), 1);
    let mut scene = spot_node(20);
    assert_eq!(scene.assess().steps[0].replacements[0].alternatives.len(), 14);
    scene.settings.gates.spot_to_spot = false;
    assert_eq!(scene.cause("a"), Cause::Policy);
}

#[test]
fn a_spot_replacement_that_is_cheap_in_only_one_of_two_zones_is_not_bought() {
    let families = "c5 c5a c5d c5n c6a c6i c6id c6in c7a c7i m5 m5a".split(' ');
    let rows = families.map(|it| format!("{it}.large,us-east-1a,spot,0.03\n{it}.large,us-east-1b,spot,0.2"));
    let types = types(rows.chain(["c6a.2xlarge,us-east-1a,spot,0.1".into()]));
    assert_eq!(Scene::selling(types, "").node("a", "c6a.2xlarge").pods(1, "a", "").cause("a"), Cause::NoSaving);
}

#[test]
fn a_replacement_can_launch_as_nothing_dearer_than_the_node_that_it_replaces() {
    let rows = "c6a.xlarge,us-east-1a,on-demand,0.1 c6a.large,us-east-1a,spot,0.03 c6a.large,us-east-1b,spot,0.2 \
                c6a.large,us-east-1a,on-demand,0.15 m6a.large,us-east-1a,spot,0.04 m6a.large,us-east-1b,spot,0.3";
    let types = types(rows.split(' ').map(Into::into));
    let assessment = Scene::selling(types.clone(), "").node("a", "c6a.xlarge").pods(1, "a", "").assess();
    let Some(crate::effect::Write::CreateClaim(claim)) = assessment.steps[0].effects.last().map(|it| &it.write) else {
        panic!("{assessment:?}")
    };
    let allowed = joiner_core::requirements::Requirements::from_specs(&claim.spec.requirements).unwrap();
    let offerings = types.iter().filter(|it| it.is_compatible(&allowed)).flat_map(|it| it.usable_offerings(&allowed));
    assert!(offerings.map(|it| it.price).reduce(f64::max).unwrap() < 0.1);
    assert!(!allowed.allows(labels::CAPACITY_TYPE, "on-demand"));
}

#[test]
fn a_replacement_must_meet_min_values_among_the_cheaper_types() {
    let requirement =
        "{key: node.kubernetes.io/instance-type, operator: In, values: [c6a.large, c6a.xlarge], minValues: 2}";
    let scene = Scene::new(&format!("spec: {{template: {{spec: {{requirements: [{requirement}]}}}}}}"));
    assert_eq!(scene.node("a", "c6a.xlarge").pods(1, "a", "").cause("a"), Cause::NoSaving);
}

#[test]
fn pods_that_must_stay_apart_keep_their_nodes() {
    let apart = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
                 [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}";
    let scene = Scene::new(ANY_NUMBER).nodes(2, "c6a.large").pods(1, "n0", apart).pods(1, "n1", apart);
    assert_eq!(["n0", "n1"].map(|node| scene.cause(node)), [Cause::NoSaving; 2]);
}

#[test]
fn the_fresh_plan_ignores_what_blocks_moves() {
    let scene = Scene::new("spec: {disruption: {consolidateAfter: Never}}").nodes(2, "c6a.xlarge");
    let scene = scene.without_spreading().pods(1, "n0", PROTECTED).pods(1, "n1", "");
    let comparison = compare_with_fresh_plan(scene.facts(), &scene.settings, scene.now);
    assert_eq!((comparison.nodes, comparison.fresh_nodes), (2, 1));
    assert!((comparison.price - comparison.extras - 0.306).abs() < 1e-9);
    assert!((comparison.fresh_price - comparison.fresh_extras - 0.0765).abs() < 1e-9);
}

#[test]
fn pods_that_prefer_to_be_apart_keep_their_nodes() {
    let term = "topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}";
    let preferred =
        format!("preferredDuringSchedulingIgnoredDuringExecution: [{{weight: 1, podAffinityTerm: {{{term}}}}}]");
    let apart = format!("requests: {{cpu: 100m}}, affinity: {{podAntiAffinity: {{{preferred}}}}}");
    let mut scene =
        Scene::new(ANY_NUMBER).without_spreading().nodes(2, "c6a.large").pods(1, "n0", &apart).pods(1, "n1", &apart);
    assert_eq!(scene.cause("n0"), Cause::NoSaving);
    scene.settings.plan.ignore_preferences = true;
    assert_eq!(scene.begins().len(), 1);
}

#[test]
fn a_pod_that_never_gets_its_claim_does_not_go_first_for_ever() {
    let old = "requests: {cpu: 7}, metadata: {creationTimestamp: '2027-01-15T07:00:00Z'}";
    assert_eq!(oversized("").with(|world| world.pods("new", 1, old)).begins(), ["Underutilized a > c6a.large"]);
}

#[test]
fn a_pod_that_came_and_went_between_two_passes_counts() {
    let mut scene = oversized("spec: {disruption: {consolidateAfter: 10m}}").reconciled().after(590);
    let now = scene.now;
    scene.snapshot.history.note_pods_left(["a"].into_iter(), now);
    let scene = scene.reconciled().reconciled().after(595);
    assert_eq!((scene.cause("a"), scene.snapshot.history.pod_left.len()), (Cause::ConsolidateAfter, 0));
    assert_eq!(scene.after(5).begins().len(), 1);
}

#[test]
fn no_pod_is_evicted_on_prices_that_could_not_be_read() {
    let mut scene = oversized(ANY_NUMBER).node("idle", "c6a.large").patch_node("idle", "spec: {unschedulable: true}");
    scene.settings.lacks_prices = true;
    assert_eq!((scene.begins(), scene.cause("a")), (vec!["Empty idle".into()], Cause::NoPrices));
}

#[test]
fn a_node_that_came_back_stays_blocked_when_another_like_it_is_drained_later() {
    let on_large_node = |scene: Scene, name| scene.node(name, "c6a.2xlarge").pods(1, name, "");
    let scene = on_large_node(Scene::new(""), "a").settled();
    let consolidated = scene.snapshot.history.consolidated.clone();
    assert_eq!(consolidated.len(), 1);
    let blocked_after = |drains: &[i64]| {
        let mut scene = Scene::new("");
        let times = drains.iter().map(|seconds| scene.now + SignedDuration::from_secs(*seconds)).collect();
        scene.snapshot.history.consolidated = [(consolidated.keys().next().unwrap().clone(), times)].into();
        on_large_node(scene, "b").assess().blocked.get("b").map(|blocked| blocked.cause)
    };
    assert_eq!([&[-60][..], &[-60, 100]].map(blocked_after), [Some(Cause::Backoff); 2]);
    assert_eq!([&[-700][..], &[100]].map(blocked_after), [None; 2]);
}

#[test]
fn a_busy_node_is_not_split_into_burstable_ones_and_a_busy_burstable_one_is_replaced() {
    let rows = ["t3a.small,us-east-1a,on-demand,0.0188", "c6a.large,us-east-1a,on-demand,0.0765"];
    let on = |instance_type| {
        let scene = Scene::selling(types(rows.map(Into::into)), "").node("a", instance_type);
        scene.pods(1, "a", "requests: {cpu: 1900m}")
    };
    assert_eq!(on("c6a.large").cause("a"), Cause::NoSaving);
    assert_eq!(on("t3a.small").begins(), ["Underutilized a > c6a.large"]);
}
