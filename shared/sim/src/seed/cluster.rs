//! The settings, pools and workloads that a seed chooses.

use serde_json::{Value, json};

use crate::manifests::*;
use crate::random::Random;
use crate::{Sim, ZONES};

pub(super) const ALL_TYPES: [&str; 9] = [
    "c6a.large",
    "c6a.xlarge",
    "c6a.2xlarge",
    "c6a.4xlarge",
    "m6a.large",
    "m6a.xlarge",
    "m6a.2xlarge",
    "r6a.large",
    "r6a.xlarge",
];

pub(super) fn set_up(sim: &Sim, max_workloads: u64, max_replicas: u64, random: &mut Random) {
    let switches = [
        ("WATCHER", 0.85),
        ("STEERING", 0.9),
        ("NODE_REPAIR", 0.5),
        ("SPOT_TO_SPOT_CONSOLIDATION", 0.5),
        ("STATIC_CAPACITY", 1.0),
        ("ENABLE_ZONAL_SHIFT", 1.0),
    ];
    for (variable, chance) in switches {
        sim.set(variable, if random.chance(chance) { "on" } else { "off" });
    }
    sim.apply(dynamic_pool("main", random));
    if random.chance(0.3) {
        sim.apply(dynamic_pool("other", random));
    }
    if random.chance(0.15) {
        sim.apply(pool("static").types(&["c6a.large"]).replicas(random.number(1..=3)).with(budgets(random)));
    }
    if random.chance(0.4) {
        sim.apply(daemon_set("logs"));
    }
    if random.chance(0.4) {
        sim.apply(daemon_set("network").with(json!({"spec": {"tolerations": [{"operator": "Exists"}]}})));
    }
    for number in 0..random.number(1..=max_workloads) {
        add_workload(sim, &format!("app{number}"), max_replicas, random);
    }
}

pub(super) fn dynamic_pool(name: &str, random: &mut Random) -> Pool {
    let capacity_types = random.one_of([&["on-demand"][..], &["spot"], &["spot", "on-demand"], &["spot", "on-demand"]]);
    let policy = random.one_of(["WhenEmpty", "WhenEmptyOrUnderutilized", "WhenEmptyOrUnderutilized"]);
    // Small types make many nodes of few pods.
    let types = random.one_of([&ALL_TYPES[..1], &ALL_TYPES[..2], &ALL_TYPES[..4], &ALL_TYPES]);
    let mut pool = (pool(name).types(types).capacity_types(capacity_types))
        .consolidate_after(random.one_of(["0s", "0s", "30s", "3m", "Never"]))
        .with(json!({"spec": {"disruption": {"consolidationPolicy": policy}}}))
        .with(budgets(random));
    if random.chance(0.25) {
        pool = pool.expire_after(random.one_of(["6m", "10m", "15m"]));
    }
    if random.chance(0.3) {
        pool = pool.termination_grace_period(random.one_of(["1m", "5m"]));
    }
    if random.chance(0.25) {
        pool = pool.cpu_limit(random.number(4..=24));
    }
    if random.chance(0.15) {
        pool = pool.annotation("joiner/surge-single-replicas", "true");
    }
    pool
}

/// A patch for a pool.
pub(super) fn budgets(random: &mut Random) -> Value {
    let mut budgets = vec![json!({"nodes": random.one_of(["0", "1", "1", "2", "10%", "30%", "100%"])})];
    if random.chance(0.25) {
        let reason = random.one_of(["Empty", "Underutilized", "Drifted"]);
        budgets.push(json!({"nodes": random.one_of(["0", "1"]), "reasons": [reason]}));
    }
    json!({"spec": {"disruption": {"budgets": budgets}}})
}

pub(super) fn add_workload(sim: &Sim, name: &str, max_replicas: u64, random: &mut Random) {
    let kind: fn(&str) -> Workload = if random.chance(0.2) { stateful_set } else { deployment };
    let mut workload = (kind(name).replicas(random.number(1..=max_replicas)))
        .cpu(random.one_of(["100m", "400m", "700m", "900m", "1500m"]))
        .memory(random.one_of(["128Mi", "512Mi", "2Gi"]))
        .grace_seconds(random.one_of([1, 30, 30, 90]));
    if random.chance(0.15) {
        workload = workload.one_per_node();
    }
    if random.chance(0.15) {
        workload = workload.node_selector(ZONE, random.one_of(ZONES));
    }
    if random.chance(0.1) {
        workload = workload.node_selector(CAPACITY_TYPE, random.one_of(["spot", "on-demand"]));
    }
    if random.chance(0.08) {
        workload = workload.do_not_disrupt();
    }
    sim.apply(workload);
    if random.chance(0.4) {
        let limits = [
            ("maxUnavailable", json!(1)),
            ("maxUnavailable", json!("50%")),
            ("minAvailable", json!(1)),
            ("maxUnavailable", json!(0)),
        ];
        let (field, amount) = random.one_of(limits);
        sim.apply(pod_budget(name, field, amount));
    }
}
