//! What CloudWatch would make of the functions' logs.

use std::collections::BTreeMap;

use joiner_sim::manifests::*;
use joiner_sim::{Kind, Sim};
use serde_json::json;

use crate::support::*;

const LIFETIME: &str = "karpenter_nodes_lifetime_duration_seconds";
const C6A_LARGE_PRICE: f64 = 0.0765;

/// The samples of each metric, by its name and pool.
fn series(sim: &Sim) -> BTreeMap<(String, Option<String>), Vec<f64>> {
    let mut found = BTreeMap::<_, Vec<_>>::new();
    for document in sim.invocations().iter().flat_map(|invocation| &invocation.metrics) {
        let [directive] = &document["_aws"]["CloudWatchMetrics"].as_array().unwrap()[..] else { panic!("{document}") };
        assert_eq!([&directive["Namespace"], &document["cluster"]], ["Joiner", "sim"]);
        let [dimensions] = &directive["Dimensions"].as_array().unwrap()[..] else { panic!("{document}") };
        let is_by_pool = dimensions.as_array().unwrap().contains(&"nodepool".into());
        let pool = is_by_pool.then(|| document["nodepool"].as_str().unwrap().to_owned());
        for name in directive["Metrics"].as_array().unwrap().iter().map(|metric| metric["Name"].as_str().unwrap()) {
            let samples = document[name].as_array().cloned().unwrap_or_else(|| vec![document[name].clone()]);
            found.entry((name.into(), pool.clone())).or_default().extend(samples.iter().map(|it| it.as_f64().unwrap()));
        }
    }
    found
}

fn of_pool(sim: &Sim, metric: &str) -> Vec<f64> {
    series(sim).remove(&(metric.into(), Some("default".into()))).unwrap_or_default()
}

#[test]
fn a_nodes_life_is_counted_once_in_few_series() {
    let sim = Sim::recording();
    start(&sim, pool("default"), [deployment("web")]);
    assert_eq!(of_pool(&sim, "joiner_nodepools_nodes").last(), Some(&1.0));
    assert!((of_pool(&sim, "joiner_nodepools_price_per_hour").last().unwrap() - C6A_LARGE_PRICE).abs() < 1e-9);

    sim.delete(Kind::Deployment, "web");
    sim.run_until("the pod to go", || sim.pods("web").is_empty());
    sim.delete(Kind::NodeClaim, only(&sim, Kind::NodeClaim).name());
    sim.run_until("the claim to go", || {
        sim.sweep_at_once("termination", 2);
        sim.list(Kind::NodeClaim).is_empty()
    });
    sim.come_to_rest();

    assert_eq!(of_pool(&sim, "karpenter_nodes_created_total"), [1.0]);
    assert_eq!(of_pool(&sim, "karpenter_nodes_drained_total"), [1.0]);
    let durations = [LIFETIME, "karpenter_nodes_termination_duration_seconds"].map(|metric| of_pool(&sim, metric));
    assert_eq!(durations.each_ref().map(Vec::len), [1, 1]);
    assert!(durations[0][0] >= durations[1][0] && durations[1][0] > 0.0);
    assert_eq!(of_pool(&sim, "joiner_nodepools_nodes").last(), Some(&0.0));
    assert!(series(&sim).len() <= 19, "{:?}", series(&sim).keys());
    let [document] = &sim.metric_documents("termination", LIFETIME)[..] else { panic!("the lifetime is sent once") };
    assert_eq!(["le_900", "le_inf"].map(|bucket| document[bucket].as_f64()), [Some(1.0); 2]);
}

#[test]
fn a_deployments_pods_are_planned_together_and_counted() {
    let sim = Sim::recording();
    ready_pool(&sim, pool("default"));
    sim.apply(deployment("web").replicas(40).cpu("100m"));
    sim.come_to_rest();
    assert_eq!(sim.serving(), 40);
    assert_eq!(sim.logged("provisioner", "computed new nodeclaim(s) to fit pod(s)")[0]["pods"], 40);

    for (function, metric) in [
        ("provisioner", "karpenter_nodeclaims_created_total"),
        ("provisioner", "joiner_instances_launched_total"),
        ("lifecycle", "karpenter_nodes_created_total"),
    ] {
        assert_eq!(sim.metric(function, metric).iter().sum::<f64>(), sim.launched().len() as f64, "{metric}");
        let directives = &sim.metric_documents(function, metric)[0]["_aws"]["CloudWatchMetrics"];
        assert_eq!(directives.as_array().map(Vec::len), Some(1));
        assert_eq!(directives[0]["Dimensions"], json!([["cluster", "nodepool"]]));
    }
    assert!(!events(&sim, "Nominated").is_empty());
}
