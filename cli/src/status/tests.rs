use std::collections::BTreeMap;

use jiff::SignedDuration;
use joiner_cluster::Heartbeat;
use joiner_core::catalog::Catalog;
use joiner_core::snapshot::Snapshot;
use serde_json::{Value, from_value, json};

use super::*;

fn spec() -> Value {
    json!({"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"}, "requirements": []})
}

fn claim(name: &str) -> Value {
    let labels = json!({
        "karpenter.sh/nodepool": "general", "karpenter.sh/capacity-type": "on-demand",
        "node.kubernetes.io/instance-type": "m5.large", "topology.kubernetes.io/zone": "us-east-1a",
    });
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": name, "labels": labels}, "spec": spec(),
        "status": {"providerID": format!("aws:///us-east-1a/i-{name}"), "capacity": {"cpu": "2"}},
    })
}

#[test]
fn a_leaving_node_costs_money_but_not_limits_and_a_silent_function_is_late() {
    let now: Timestamp = "2026-01-01T12:00:00Z".parse().unwrap();
    let mut leaving = claim("b");
    leaving["metadata"]["deletionTimestamp"] = json!("2026-01-01T11:55:00Z");
    leaving["status"]["conditions"] = json!([
        {"type": "Drained", "status": "True", "reason": "Drained", "message": ""},
        {"type": "VolumesDetached", "status": "Unknown", "reason": "Awaiting", "message": "volume data to detach"},
    ]);
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"},
        "spec": {"template": {"spec": spec()}, "limits": {"cpu": "10"}},
        "status": {"conditions": [{"type": "LaunchesFailing", "status": "True", "reason": "Quota", "message": "full"}]},
    });
    let mut snapshot = Snapshot::default();
    snapshot.pools.push(from_value(pool).unwrap());
    snapshot.claims.extend([claim("a"), leaving].map(|claim| from_value(claim).unwrap()));
    let prices = "instance_type,zone,capacity_type,usd_per_hour\nm5.large,us-east-1a,on-demand,0.1\n";
    let catalog = Catalog::built_in().with_price_file(prices).unwrap();
    let old = Heartbeat::new(now - SignedDuration::from_mins(10), "active", "failed", Some("denied"));

    let report = Report::new(&snapshot, &catalog, &BTreeMap::from([("lifecycle".into(), old)]), Vec::new(), now);
    let mut printed = Vec::new();
    tables(&mut printed, &report, now).unwrap();
    let printed = String::from_utf8(printed).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    for part in [
        "general no 1 2/10 0.0Gi - 0.2000",
        "Launches of general fail with Quota: full",
        "2 node(s): $0.2000 an hour, $146.00 a month.",
        "b - 5m - volume data to detach",
        "lifecycle 10m ago (late) active failed: denied",
        "watcher none seen",
    ] {
        assert!(printed.contains(part), "{part:?} is not in {printed}");
    }
}

#[test]
fn a_deleted_pools_node_shows_what_blocks_it_and_not_as_a_drain() {
    let now: Timestamp = "2026-01-01T12:00:00Z".parse().unwrap();
    let mut deleted = claim("a");
    deleted["metadata"]["deletionTimestamp"] = json!("2026-01-01T11:00:00Z");
    deleted["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v", "kind": "NodePool", "name": "general", "uid": "u"}]);
    deleted["status"]["conditions"] = json!([
        {"type": "Registered", "status": "True"},
        {"type": "RemovalBlocked", "status": "True", "reason": "NoRoom", "message": "full", "lastTransitionTime": "2026-01-01T11:55:00Z"},
    ]);
    let node = json!({"metadata": {"name": "node-a"}, "spec": {"providerID": deleted["status"]["providerID"]}});
    let mut snapshot = Snapshot::default();
    snapshot.claims.push(from_value(deleted).unwrap());
    snapshot.add_node(&from_value(node).unwrap()).unwrap();
    snapshot.controls.is_paused = true;

    let report = Report::new(&snapshot, &Catalog::built_in(), &BTreeMap::new(), Vec::new(), now);
    let mut printed = Vec::new();
    tables(&mut printed, &report, now).unwrap();
    let printed = String::from_utf8(printed).unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(report.drains.is_empty() && printed.contains("node-a noRoom 5m full"), "{printed}");
    assert!(printed.contains("The cluster is paused"));
}
