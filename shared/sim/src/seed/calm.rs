//! The two endings of a seed. Each takes away whatever may rightly keep Joiner from finishing.

use serde_json::json;

use super::cluster::ALL_TYPES;
use super::features;
use crate::manifests::{DO_NOT_DISRUPT, pod_budget, pool};
use crate::{Behaviour, Kind, Sim};

pub(super) fn end_trouble(sim: &Sim) {
    sim.restock();
    sim.set_behaviour(Behaviour::default());
    sim.refuse_new_pods(false);
    sim.set_paused(false);
    sim.shift_away_from(None);
    sim.list(Kind::Pod).iter().filter(|pod| pod.is_unreadable()).for_each(|pod| sim.set_unreadable(pod.name(), false));
    for instance in sim.launched().iter().filter(|it| it.is_running()) {
        if instance.is_hung {
            sim.set_hung(&instance.id, false);
        }
    }
    // Several would be a mass failure, which stops every move.
    for instance in sim.launched().iter().filter(|it| it.is_running() && it.check_failed_since.is_some()).skip(1) {
        sim.terminate(&instance.id);
    }
    open_pools(sim);
    features::end_trouble(sim);
    end_protection(sim);
}

fn open_pools(sim: &Sim) {
    for pool in sim.list(Kind::NodePool) {
        let mut patch = json!({
            "metadata": {"annotations": {"joiner/paused": null}},
            "spec": {"limits": null, "disruption": {"budgets": [{"nodes": "50%"}]}},
        });
        if pool["spec"]["template"]["spec"]["expireAfter"] != "720h" {
            patch["spec"]["template"] = json!({"spec": {"expireAfter": "Never"}});
        }
        sim.patch(Kind::NodePool, pool.name(), patch);
    }
    // One that can take any pod.
    sim.apply(
        pool("fallback")
            .types(&ALL_TYPES)
            .capacity_types(&["spot", "on-demand"])
            .consolidate_after("0s")
            .budgets(&["50%"]),
    );
}

fn end_protection(sim: &Sim) {
    for budget in sim.list(Kind::PodDisruptionBudget) {
        sim.apply(pod_budget(budget.name(), "maxUnavailable", 1));
    }
    for workload in [Kind::Deployment, Kind::StatefulSet].into_iter().flat_map(|kind| sim.list(kind)) {
        if !workload["spec"]["template"]["metadata"]["annotations"].is_null() {
            sim.delete(workload.kind(), workload.name());
        }
    }
    for pod in sim.list(Kind::Pod) {
        if pod.owners().is_empty() {
            sim.delete(Kind::Pod, pod.name());
        } else if pod.annotation(DO_NOT_DISRUPT).is_some() {
            sim.annotate(Kind::Pod, pod.name(), DO_NOT_DISRUPT, None);
        }
    }
    let claims = sim.list(Kind::NodeClaim);
    for node in sim.list(Kind::Node) {
        if node.annotation(DO_NOT_DISRUPT).is_some() {
            sim.annotate(Kind::Node, node.name(), DO_NOT_DISRUPT, None);
        }
        if node["metadata"]["managedFields"][0]["manager"] == "kubectl" {
            sim.patch(Kind::Node, node.name(), json!({"spec": {"unschedulable": false}}));
        }
        // Releases it from the breaker.
        if !claims.iter().any(|claim| claim.instance_id() == node.instance_id()) {
            sim.annotate(Kind::Node, node.name(), "joiner/collect", Some("true"));
        }
    }
}

pub(super) fn remove_workloads(sim: &Sim) {
    features::remove_all(sim);
    for workload in [Kind::Deployment, Kind::StatefulSet].into_iter().flat_map(|kind| sim.list(kind)) {
        sim.delete(workload.kind(), workload.name());
    }
    for pool in sim.list(Kind::NodePool) {
        let is_static = !pool["spec"]["replicas"].is_null();
        let spec = if is_static { json!({"replicas": 0}) } else { json!({"disruption": {"consolidateAfter": "0s"}}) };
        sim.patch(Kind::NodePool, pool.name(), json!({"spec": spec}));
    }
}
