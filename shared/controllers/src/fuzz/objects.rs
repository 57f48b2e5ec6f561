//! Every function's decisions, on a cluster in which a few values are extreme or missing.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use joiner_core::api::{self, NodeOverlay};
use joiner_core::catalog::{Catalog, InstanceType};
use joiner_core::config::Config;
use joiner_core::launch::{self, ClusterDetails, Surroundings};
use joiner_core::snapshot::Snapshot;
use joiner_core::testing::{NOW, fuzzing};
use joiner_core::timeouts::Timeouts;
use joiner_core::{metrics, nodeclass};
use joiner_planner::{Market, Plan};
use k8s_openapi::api::core::v1::{Node, Pod};
use serde::de::DeserializeOwned;

use super::*;
use crate::drain::{self, InstanceLookup, Starting};
use crate::provisioner::{self, LaunchQueue};
use crate::wake::{Arrivals, Interest, Placeholders};
use crate::{backoff, disruption, garbage, interruption, lifecycle, release, steering};

static CLUSTER: LazyLock<Value> = LazyLock::new(|| serde_saphyr::from_str(include_str!("cluster.yaml")).unwrap());
static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let mut catalog = serde_json::json!(Catalog::built_in());
    catalog["types"].as_array_mut().unwrap().retain(|it| it["name"].as_str().unwrap().starts_with("c6a."));
    serde_json::from_value(catalog).unwrap()
});

/// As a function lists them: one that cannot be read is left out.
fn list<T: DeserializeOwned>(cluster: &Value, kind: &str) -> Vec<T> {
    cluster[kind].as_array().into_iter().flatten().filter_map(|item| T::deserialize(item).ok()).collect()
}

fn decide_everything(cluster: &Value) -> (Snapshot, Plan) {
    let (nodes, pods): (Vec<Node>, Vec<Pod>) = (list(cluster, "nodes"), list(cluster, "pods"));
    let mut snapshot = Snapshot::default();
    (snapshot.pools, snapshot.classes, snapshot.claims) =
        (list(cluster, "pools"), list(cluster, "classes"), list(cluster, "claims"));
    nodes.iter().for_each(|node| _ = snapshot.add_node(node));
    pods.iter().for_each(|pod| _ = snapshot.add_pod(pod));
    list(cluster, "daemonSets").into_iter().for_each(|set| snapshot.add_daemon_set(set));
    list(cluster, "budgets").into_iter().for_each(|budget| snapshot.budgets.add(budget));

    let (shortages, observed, settings) = Default::default();
    let resolve = |class: &api::EC2NodeClass| {
        (class.name().into(), CATALOG.resolve(class, &shortages, &observed, &settings, NOW))
    };
    let types: BTreeMap<String, _> = snapshot.classes.iter().map(resolve).collect();
    let overlays: Vec<NodeOverlay> = list(cluster, "overlays");
    let market = Market::new(types.clone()).with_overlays(&overlays, &snapshot.pools);

    watch(&snapshot, &nodes, &pods);
    launch_all(&snapshot, types.values().next().map_or(&[], Vec::as_slice));
    follow_nodes(&snapshot, &nodes, pods);
    let mut settings = disruption::Settings::default();
    (settings.gates.node_repair, settings.gates.static_capacity) = (true, true);
    disruption::assess(
        disruption::Facts { snapshot: &snapshot, market: &market, placements: &[].into() },
        &settings,
        NOW,
    );
    steering::decide(&snapshot, NOW);
    release::leftovers(&snapshot, false);
    let plan = joiner_planner::plan(&snapshot, &market, &Default::default(), NOW);
    plan.nodes.iter().for_each(|node| _ = node.to_claim(&snapshot));
    backoff::review_landing(&snapshot, &plan, &Default::default(), NOW);
    (snapshot, plan)
}

fn watch(snapshot: &Snapshot, nodes: &[Node], pods: &[Pod]) {
    let (mut interest, mut arrivals) = (Interest::default(), Arrivals::new(Default::default()));
    nodes.iter().for_each(|node| _ = interest.stored(node));
    for pod in pods {
        interest.stored(pod);
        arrivals.add_pod(pod);
    }
    arrivals.wait_until(&Default::default(), NOW);
    Placeholders::for_pods_of(snapshot, NOW);
}

fn launch_all(snapshot: &Snapshot, instance_types: &[InstanceType]) {
    let class = snapshot.classes.first();
    class.map(nodeclass::validate);
    snapshot.pools.iter().for_each(|pool| {
        _ = crate::housekeeping::readiness::assess_pool(&mut pool.clone(), class, instance_types, NOW)
    });
    let around = Surroundings {
        cluster: &ClusterDetails::typical(),
        class,
        config: &Config::default(),
        overlays: &Default::default(),
        instance_types,
        shortages: &Default::default(),
        free_addresses: &Default::default(),
        now: NOW,
    };
    LaunchQueue::new(Vec::new(), snapshot.claims.clone(), &Default::default(), NOW);
    for claim in snapshot.claims.iter().filter(|claim| claim.provider_id().is_none() && !provisioner::is_late(claim)) {
        _ = launch::LaunchRecord::of(claim).map(|record| record.rest(NOW));
        _ = launch::prepare(claim, around, &mut Vec::new());
    }
}

fn follow_nodes(snapshot: &Snapshot, nodes: &[Node], pods: Vec<Pod>) {
    let (claims, timeouts) = (&snapshot.claims, Timeouts::default());
    let view = lifecycle::View {
        now: NOW,
        steers: true,
        reviews_daemon_sets: true,
        claims: claims.clone(),
        nodes: nodes.to_vec(),
        instances: claims.iter().map(|claim| (claim.name().into(), Vec::new())).collect(),
        daemon_sets: snapshot.daemon_sets.clone(),
        ..Default::default()
    };
    view.nodes_needing_pods();
    lifecycle::reconcile(&view);
    claims.iter().for_each(|claim| _ = interruption::assess(claim, &[], Some(&Default::default()), NOW));
    for pool in &snapshot.pools {
        lifecycle::pool_job(pool, &view, &view.machines(), &[], NOW);
        backoff::events(pool, NOW).count();
    }
    metrics::pool_totals(&snapshot.pools, claims, |_| None);
    let facts = drain::Facts {
        budgets: None,
        pods: Some(&drain::Pods { readable: pods, unreadable: 0 }),
        volumes: Some(&Default::default()),
        surges: None,
        instance: InstanceLookup::NoAnswer,
        starting: &Starting::among(claims),
        pools: &snapshot.pools,
        controls: Some(Default::default()),
        cluster_name: "c",
    };
    drain::departures(claims, nodes, &[], &snapshot.pools)
        .iter()
        .for_each(|departure| _ = drain::decide(departure, &facts, NOW));
    let facts = garbage::Facts {
        keeps_warm_nodes: true,
        cluster_name: "c",
        instances: &[],
        nodes,
        claims,
        looked_up: &[].into(),
    };
    garbage::decide(&facts, timeouts.launch, NOW);
}

#[test]
fn the_undamaged_cluster_is_read_whole_and_needs_a_node() {
    let (snapshot, plan) = decide_everything(&CLUSTER);
    let counts = [snapshot.pools.len(), snapshot.classes.len(), snapshot.claims.len(), snapshot.nodes.len()];
    assert_eq!((counts, snapshot.pods.len(), plan.nodes.len()), ([1, 1, 4, 3], 5, 1), "{plan:?}");
}

proptest! {
    #![proptest_config(fuzzing(400))]

    #[test]
    fn no_pod_is_planned_twice_whatever_the_objects_contain(swaps in swaps(12)) {
        let (_, plan) = decide_everything(&swapped(CLUSTER.clone(), &swaps));
        let mut placed = plan.binding_order.clone();
        placed.sort_unstable();
        placed.dedup();
        prop_assert_eq!(placed.len(), plan.binding_order.len());
    }
}
