//! What must be true over any run of passes, while workloads scale and pools drift.

use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{INITIALIZED, INSTANCE_TERMINATING};
use joiner_core::records::moves::is_moving;
use joiner_core::testing::seeded;
use joiner_planner::testing::World;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

#[derive(Clone, Debug)]
enum Change {
    /// Percentages of each workload's first size.
    Scale(Vec<usize>),
    Drift,
    /// Drift to an image that never joins, which is mended after some ticks.
    BadImage(usize),
}

fn workload(at: usize, (millicores, mebibytes, rule): (u32, u32, usize)) -> String {
    let own = format!("labelSelector: {{matchLabels: {{app: app{at}}}}}");
    let rules = [
        format!(
            "topologySpreadConstraints: [{{topologyKey: topology.kubernetes.io/zone, maxSkew: 1, \
             whenUnsatisfiable: DoNotSchedule, {own}}}]"
        ),
        format!(
            "affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: \
             [{{topologyKey: kubernetes.io/hostname, {own}}}]}}}}"
        ),
        "nodeSelector: {topology.kubernetes.io/zone: us-east-1b}".into(),
        PROTECTED.into(),
    ];
    format!("requests: {{cpu: {millicores}m, memory: {mebibytes}Mi}}, {}", rules.get(rule).map_or("", String::as_str))
}

fn changes() -> impl Strategy<Value = Vec<Change>> {
    let scale = vec(0..=120usize, 5).prop_map(Change::Scale);
    vec(prop_oneof![4 => scale, 1 => Just(Change::Drift), 1 => (10..300usize).prop_map(Change::BadImage)], 1..4)
}

/// One tick, checked against the budget as Karpenter defines it.
fn tick(scene: &mut Scene, percent: usize) {
    let Some(assessment) = scene.tick() else { return };
    let counts = |claim: &&NodeClaim| claim.is_true(INITIALIZED) && !claim.is_true(INSTANCE_TERMINATING);
    let total: Vec<_> = scene.snapshot.claims.iter().filter(counts).collect();
    let disrupted = total.iter().filter(|claim| claim.leaving_since().is_some() || is_moving(claim)).count();
    assert!(
        begun(&assessment).is_empty() || disrupted <= (total.len() * percent).div_ceil(100),
        "a budget is exceeded"
    );
    let mut protected = scene.snapshot.pods.iter().filter(|pod| pod.is_protected(scene.now));
    assert!(protected.all(|pod| pod.node.as_deref().is_none_or(|node| !scene.leaving().contains(&node))));
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn no_run_of_reconciles_exceeds_a_budget_strands_a_pod_or_cycles(
        workloads in vec((1..12usize, (100..3500u32, 128..6000u32, 0..9usize)), 1..=5),
        percent in prop_oneof![Just(10usize), 1..=100usize],
        changes in changes(),
        seed in any::<u64>(),
    ) {
        let pool = format!("spec: {{disruption: {{budgets: [{{nodes: '{percent}%'}}]}}}}");
        let world = World::without_pools().pool("general", "{key: kubernetes.io/arch, operator: In, values: [amd64]}", &pool);
        let add = |world: World, (at, (count, kind)): (usize, &(usize, _))| world.pods(&format!("app{at}"), *count, &workload(at, *kind));
        let mut scene = Scene::of(workloads.iter().enumerate().fold(world, add), seed);
        let first = scene.replicas();
        scene.scale_up();
        for (at, change) in changes.into_iter().enumerate() {
            if let Change::Scale(shares) = &change {
                scene.scale(&first.iter().zip(shares).map(|((name, count), share)| (name.clone(), count * share / 100)).collect());
                scene.scale_up();
            } else {
                scene = scene.edit_pool(&format!("spec: {{template: {{metadata: {{labels: {{edition: e{at}}}}}}}}}"));
            }
            let (price, replicas, provisioned) = (scene.price(), scene.replicas(), scene.totals.provisioned);
            if let Change::BadImage(ticks) = change {
                scene.is_image_broken = true;
                (0..ticks).for_each(|_| tick(&mut scene, percent));
                scene.is_image_broken = false;
            }
            let end = scene.now + HOUR * 4;
            (0..24).for_each(|_| tick(&mut scene, percent));
            while !scene.is_at_rest() {
                prop_assert!(scene.now < end, "it never comes to rest");
                tick(&mut scene, percent);
            }
            prop_assert_eq!(scene.totals.provisioned, provisioned, "an evicted pod had no room");
            prop_assert_eq!(scene.replicas(), replicas);
            prop_assert!(scene.snapshot.pods.iter().all(|pod| pod.node.is_some()) && scene.tainted().is_empty());
            prop_assert!(at > 0 || !matches!(change, Change::Scale(_)) || scene.price() <= price + 1e-9);
        }
    }
}
