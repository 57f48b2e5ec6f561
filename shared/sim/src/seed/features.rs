//! Commitments, warm nodes, cluster limits, sized disks and schedules, for the seeds from [`FIRST_WITH_FEATURES`] on.

use serde_json::json;

use super::cluster::ALL_TYPES;
use crate::manifests::{commitments, deployment, limits};
use crate::random::Random;
use crate::{Kind, Sim, State, ZONES};

pub const FIRST_WITH_FEATURES: u64 = 1_000_000;

/// Each sets its feature up, or changes it.
type Change = fn(&Sim, &mut Random) -> Option<()>;
const FEATURES: [Change; 5] = [commit, keep_warm, limit, size_disks, schedule];

pub(super) struct Features {
    chosen: Vec<Change>,
    random: Random,
}

impl Features {
    /// Each seed has one feature in its turn, and may have the others.
    pub fn set_up(sim: &Sim, seed: u64) -> Self {
        let mut random = Random::new(seed, "features");
        let is_chosen = |at: &usize| seed >= FIRST_WITH_FEATURES && (seed % 5 == *at as u64 || random.chance(0.4));
        let chosen: Vec<_> = (0..FEATURES.len()).filter(is_chosen).map(|at| FEATURES[at]).collect();
        if !chosen.is_empty() {
            sim.set("WARM_NODES", "on");
        }
        chosen.iter().for_each(|change| _ = change(sim, &mut random));
        Self { chosen, random }
    }

    pub fn maybe_change(&mut self, sim: &Sim) {
        if let Some(change) = self.random.pick(self.chosen.iter()).filter(|_| self.random.chance(0.25)) {
            change(sim, &mut self.random);
        }
    }
}

fn dynamic_pool(sim: &Sim, random: &mut Random) -> Option<String> {
    Some(random.pick(sim.list(Kind::NodePool).into_iter().filter(|it| it["spec"]["replicas"].is_null()))?.name().into())
}

fn commit(sim: &Sim, random: &mut Random) -> Option<()> {
    let plans = json!([
        {"id": "any", "type": "Compute", "commitment": random.one_of([0.03, 0.12, 0.5]), "discount": "27%"},
        {"id": "family", "type": "EC2Instance", "family": random.one_of(["c6a", "m6a"]), "commitment": 0.1, "discount": "40%"},
    ]);
    let zone = Some(random.one_of(ZONES)).filter(|_| random.chance(0.5));
    let reserved =
        json!([{"id": "ri", "instanceType": random.one_of(ALL_TYPES), "count": random.number(0..=2), "zone": zone}]);
    let share = random.one_of(["0%", "50%", "100%", "100%", "mistyped"]);
    sim.apply(commitments(json!({"fromAccount": random.chance(0.3), "share": share, "savingsPlans": plans, "reservedInstances": reserved})));
    Some(())
}

fn keep_warm(sim: &Sim, random: &mut Random) -> Option<()> {
    let stopped = random.pick(sim.launched().into_iter().filter(|it| it.state == State::Stopped));
    if let Some(instance) = stopped.filter(|_| random.chance(0.2)) {
        sim.terminate(&instance.id);
    }
    let name = dynamic_pool(sim, random)?;
    let allows_on_demand =
        sim.get(Kind::NodePool, &name)?["spec"]["template"]["spec"]["requirements"].to_string().contains("on-demand");
    let annotations = json!({
        "joiner/warm-nodes": random.one_of(["1", "2", "2", "3"]),
        "joiner/warm-images": random.one_of([None, Some("pause"), Some("pause, web:2")]),
        "joiner/warm-premium": random.one_of([None, Some("400%"), Some("400%")]),
    });
    allows_on_demand.then(|| sim.patch(Kind::NodePool, &name, json!({"metadata": {"annotations": annotations}})))
}

fn limit(sim: &Sim, random: &mut Random) -> Option<()> {
    let (cpus, nodes) = (random.number(4..=24).to_string(), random.number(2..=8).to_string());
    sim.apply(limits(json!({"cpu": cpus, "nodes": nodes, "pricePerHour": random.one_of(["0.2", "0.4", "5"])})));
    sim.set_vcpu_quota(Some(random.number(4..=32) as u32).filter(|_| random.chance(0.5)));
    Some(())
}

fn size_disks(sim: &Sim, random: &mut Random) -> Option<()> {
    sim.annotate(
        Kind::EC2NodeClass,
        "default",
        "joiner/volume-size",
        Some(random.one_of(["20Gi-200Gi", "30Gi-500Gi"])),
    );
    let workload = deployment(random.one_of(["scratch", "cache"])).replicas(random.number(1..=3));
    sim.apply(workload.storage(random.one_of(["1Gi", "25Gi", "120Gi"])));
    Some(())
}

fn schedule(sim: &Sim, random: &mut Random) -> Option<()> {
    let window = json!([{"schedule": random.one_of(["*/10 * * * *", "*/7 * * * *"]), "duration": "4m", "nodes": random.number(0..=4)}]);
    let annotations = json!({
        "joiner/min-nodes": random.one_of([None, Some("1"), Some("2")]),
        "joiner/schedule": window.to_string(),
        "joiner/time-zone": random.one_of(["Asia/Kathmandu", "Europe/Berlin"]),
    });
    sim.patch(Kind::NodePool, &dynamic_pool(sim, random)?, json!({"metadata": {"annotations": annotations}}));
    Some(())
}

/// Takes away what would keep pods waiting, or the cluster from coming to rest.
pub(super) fn end_trouble(sim: &Sim) {
    if sim.get(Kind::ConfigMap, "joiner/joiner-limits").is_some() {
        sim.delete(Kind::ConfigMap, "joiner/joiner-limits");
        sim.set_vcpu_quota(None);
    }
    for pool in sim.list(Kind::NodePool) {
        let is_spot_only = !pool["spec"]["template"]["spec"]["requirements"].to_string().contains("on-demand");
        remove(
            sim,
            pool.name(),
            if is_spot_only { &["joiner/schedule", "joiner/warm-nodes"] } else { &["joiner/schedule"] },
        );
    }
}

pub(super) fn remove_all(sim: &Sim) {
    sim.list(Kind::NodePool)
        .iter()
        .for_each(|pool| remove(sim, pool.name(), &["joiner/min-nodes", "joiner/warm-nodes"]));
}

fn remove(sim: &Sim, pool: &str, annotations: &[&str]) {
    let is_set = |key: &&&str| sim.get(Kind::NodePool, pool).is_some_and(|it| it.annotation(key).is_some());
    annotations.iter().filter(is_set).for_each(|key| sim.annotate(Kind::NodePool, pool, key, None));
}
