//! Karpenter's gauges of pools, nodes and pods. Only Prometheus gets them, since there are so many.

use std::collections::{BTreeMap, HashMap};

use joiner_core::api::ClassKind;
use joiner_core::labels;
use joiner_core::metrics::Series;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{NodeRecord, PodRecord};

use super::Facts;

/// Where another autoscaler publishes these names too, Joiner keeps to its own nodes and their pods.
pub(super) fn is_published(node: &NodeRecord) -> bool {
    !ClassKind::served().shares_the_cluster() || node.labels.contains_key(ClassKind::served().key)
}

pub fn gauges(facts: Facts) -> Vec<Series> {
    let (snapshot, is_alone) = (facts.snapshot, !ClassKind::served().shares_the_cluster());
    let own = snapshot.nodes.iter().filter(|node| is_published(node));
    let nodes: BTreeMap<_, _> = own.map(|node| (node.name.as_str(), node)).collect();
    let mut requests = HashMap::<&str, [Resources; 2]>::new();
    for (node, pod) in snapshot.pods.iter().filter_map(|pod| Some((pod.node.as_deref()?, pod))) {
        let [all, daemons] = requests.entry(node).or_default();
        *all += pod.requests();
        if pod.is_daemon {
            *daemons += pod.requests();
        }
    }
    let mut all = of_cluster(facts, nodes.len());
    all.extend(nodes.iter().flat_map(|(name, node)| of_node(node, requests.remove(name).unwrap_or_default())));
    all.extend(snapshot.pods.iter().filter_map(|pod| {
        let node = pod.node.as_deref().and_then(|name| nodes.get(name).copied());
        (is_alone || node.is_some()).then(|| of_pod(pod, node))
    }));
    all
}

fn of_cluster(facts: Facts, nodes: usize) -> Vec<Series> {
    // Gauges are made only from a complete read, so the state is in sync whenever there are any.
    let mut all = vec![
        Series::new("karpenter_cluster_state_synced", [], 1.0),
        Series::new("karpenter_cluster_state_unsynced_time_seconds", [], 0.0),
        Series::new("karpenter_cluster_state_node_count", [], nodes as f64),
        Series::new("karpenter_build_info", [("version", concat!("joiner-", env!("CARGO_PKG_VERSION")))], 1.0),
    ];
    for pool in facts.snapshot.pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2()) {
        let own = [("nodepool", pool.name())];
        all.extend(by_resource("karpenter_nodepools_usage", &own, &pool.status.resources));
        all.extend(by_resource("karpenter_nodepools_limit", &own, &pool.spec.limits));
    }
    for (pool, reason, count) in &facts.overview.allowed_disruptions {
        let own = [("nodepool", pool.as_str()), ("reason", &reason.as_str().to_ascii_lowercase())];
        all.push(Series::new("karpenter_nodepools_allowed_disruptions", own, *count as f64));
    }
    for (reason, count) in &facts.overview.eligible_nodes {
        let own = [("reason", &*reason.as_str().to_ascii_lowercase())];
        all.push(Series::new("karpenter_voluntary_disruption_eligible_nodes", own, *count as f64));
    }
    all
}

fn of_node(node: &NodeRecord, [requests, daemon_requests]: [Resources; 2]) -> Vec<Series> {
    let well_known = node.labels.iter().filter(|(key, _)| labels::is_well_known(key));
    let well_known =
        Vec::from_iter(well_known.filter_map(|(key, value)| Some((snake_case(key.split_once('/')?.1), value))));
    let mut own =
        vec![("node_name", node.name.as_str()), ("managed", text(node.labels.contains_key(labels::NODE_POOL)))];
    own.extend(well_known.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    let gauges = [
        ("karpenter_nodes_allocatable", &node.allocatable),
        ("karpenter_nodes_total_pod_requests", &requests),
        ("karpenter_nodes_total_daemon_requests", &daemon_requests),
    ];
    gauges.into_iter().flat_map(|(name, amounts)| by_resource(name, &own, amounts)).collect()
}

fn of_pod(pod: &PodRecord, node: Option<&NodeRecord>) -> Series {
    let label = |key| node.and_then(|node| node.labels.get(key)).map_or("", String::as_str);
    let owner = pod.owner.as_ref().map(|owner| {
        let version = if owner.kind == "Job" { "batch/v1" } else { "apps/v1" };
        format!("/apis/{version}/namespaces/{}/{}s/{}", pod.namespace, owner.kind.to_ascii_lowercase(), owner.name)
    });
    let own = [
        ("name", &*pod.name),
        ("namespace", &pod.namespace),
        ("owner", owner.as_deref().unwrap_or_default()),
        ("node", pod.node.as_deref().unwrap_or_default()),
        ("scheduled", text(pod.node.is_some())),
        ("phase", if pod.node.is_none() || pod.is_pending { "Pending" } else { "Running" }),
        ("ready", text(pod.node.is_some() && !pod.is_unready)),
        ("nodepool", label(labels::NODE_POOL)),
        ("zone", label(labels::ZONE)),
        ("arch", label(labels::ARCH)),
        ("capacity_type", label(labels::CAPACITY_TYPE)),
        ("instance_type", label(labels::INSTANCE_TYPE)),
        ("managed", text(!label(labels::NODE_POOL).is_empty())),
    ];
    Series::new("karpenter_pods_state", own, 1.0)
}

fn by_resource(name: &str, own: &[(&str, &str)], amounts: &Resources) -> Vec<Series> {
    let one = |(resource, amount): (&str, joiner_core::quantity::Quantity)| {
        let resource = snake_case(resource);
        Series::new(name, own.iter().copied().chain([("resource_type", &*resource)]), amount.as_f64())
    };
    amounts.iter().map(one).collect()
}

fn snake_case(name: &str) -> String {
    name.to_ascii_lowercase().replace('-', "_")
}

fn text(is_so: bool) -> &'static str {
    if is_so { "true" } else { "false" }
}
