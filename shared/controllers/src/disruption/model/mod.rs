//! A coarse model of a cluster on a virtual clock, for disruption's unit tests and benchmark. The simulator in
//! `shared/sim` is a separate, much finer one.
//!
//! Disruption and the planner are the real ones. The model adds a cloud that sells at list price, a scheduler that
//! follows the plan, and drains that no PodDisruptionBudget slows.

mod actions;
mod machines;
mod workloads;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use joiner_core::catalog::InstanceType;
use joiner_core::launch::InstancePlacement;
use joiner_core::snapshot::Snapshot;
use joiner_planner::Market;
use k8s_openapi::api::core::v1::Node;

use crate::disruption::{self, Assessment, Facts, Settings, Stage};

pub use self::workloads::Successors;

const TICK: SignedDuration = SignedDuration::from_secs(5);
const SWEEP: SignedDuration = SignedDuration::from_mins(1);
/// Sweeps differ in which nodes they try, so it takes a few to be sure that nothing is left to do.
const SWEEPS_TO_REST: usize = 3;

pub struct Model {
    pub snapshot: Snapshot,
    pub settings: Settings,
    pub now: Timestamp,
    pub totals: Totals,
    pub placements: BTreeMap<String, InstancePlacement>,
    /// While this is set, instances launch but their nodes never join.
    pub is_image_broken: bool,
    pub successors: Successors,
    pub market: Market,
    /// The whole objects behind the snapshot's records.
    nodes: BTreeMap<String, Node>,
    /// One pod of each workload, from which the others are made.
    models: BTreeMap<String, joiner_core::snapshot::PodRecord>,
    next_reconcile: Timestamp,
    next_sweep: Timestamp,
    idle_sweeps: usize,
    random: fastrand::Rng,
    serial: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Totals {
    pub dollars: f64,
    pub evictions: usize,
    pub moves: usize,
    pub rollbacks: usize,
    /// The nodes that were bought for pending pods, and not as replacements.
    pub provisioned: usize,
}

impl Model {
    /// `types` are by node class. The snapshot must have no nodes.
    pub fn new(snapshot: Snapshot, types: BTreeMap<String, Vec<InstanceType>>, now: Timestamp, seed: u64) -> Self {
        Self {
            models: workloads::models(&snapshot),
            snapshot,
            settings: Settings::default(),
            now,
            totals: Totals::default(),
            placements: BTreeMap::new(),
            is_image_broken: false,
            successors: Successors::Ready,
            market: Market::new(types),
            nodes: BTreeMap::new(),
            next_reconcile: now,
            next_sweep: now,
            idle_sweeps: 0,
            random: fastrand::Rng::with_seed(seed),
            serial: 0,
        }
    }

    pub fn facts(&self) -> Facts<'_> {
        Facts { snapshot: &self.snapshot, market: &self.market, placements: &self.placements }
    }

    pub fn assess(&self) -> Assessment {
        disruption::assess(self.facts(), &self.settings, self.now)
    }

    /// Dollars an hour for every instance that has not ended.
    pub fn price(&self) -> f64 {
        self.snapshot.claims.iter().filter_map(|claim| self.market.offering(claim)).map(|it| it.price).sum()
    }

    /// Advances everything except disruption by one tick.
    pub fn tick_without_disruption(&mut self) {
        self.totals.dollars += self.price() * TICK.as_secs_f64() / 3600.0;
        self.now += TICK;
        self.drain();
        self.boot();
        self.provision();
    }

    /// Returns disruption's assessment, if it ran in this tick.
    pub fn tick(&mut self) -> Option<Assessment> {
        self.tick_without_disruption();
        let is_sweep = self.now >= self.next_sweep;
        if !is_sweep && self.now < self.next_reconcile {
            return None;
        }
        let assessment = self.reconcile();
        let is_busy =
            self.snapshot.claims.iter().any(|claim| self.snapshot.is_leaving(Some(claim), None) || !claim.is_ready())
                || assessment.requeue_at.is_some_and(|time| time < self.now + SWEEP);
        self.idle_sweeps =
            if is_busy || !assessment.steps.is_empty() { 0 } else { self.idle_sweeps + usize::from(is_sweep) };
        if is_sweep {
            self.next_sweep = self.now + SWEEP;
        }
        Some(assessment)
    }

    /// Runs one pass of disruption and applies its effects.
    pub fn reconcile(&mut self) -> Assessment {
        let assessment = self.assess();
        self.carry_out(&assessment);
        let count = |stage| assessment.steps.iter().filter(|step| step.stage == stage).count();
        self.totals.moves += count(Stage::Commit);
        self.totals.rollbacks += count(Stage::RollBack);
        self.next_reconcile = assessment.requeue_at.unwrap_or(Timestamp::MAX);
        assessment
    }

    /// Runs until the cluster is at rest, and tells whether it came to rest in time.
    pub fn settle(&mut self, within: SignedDuration) -> bool {
        let end = self.now + within;
        self.idle_sweeps = 0;
        while !self.is_at_rest() && self.now < end {
            self.tick();
        }
        self.is_at_rest()
    }

    pub fn is_at_rest(&self) -> bool {
        self.idle_sweeps >= SWEEPS_TO_REST
    }

    /// Once the cluster is at rest, the remaining time passes without running disruption.
    pub fn run_for(&mut self, time: SignedDuration) {
        let end = self.now + time;
        self.settle(time);
        while self.now < end {
            self.tick_without_disruption();
        }
    }

    /// Buys nodes for the pending pods and starts those pods, without running disruption.
    pub fn scale_up(&mut self) {
        self.provision();
        while self.snapshot.claims.iter().any(|claim| !claim.is_ready()) {
            self.tick_without_disruption();
        }
    }

    /// Plays the provisioner and the scheduler.
    fn provision(&mut self) {
        let is_draining =
            self.snapshot.claims.iter().any(|claim| claim.draining_since().is_some() && !claim.is_deleting());
        if !is_draining && self.snapshot.pods.iter().all(|pod| pod.node.is_some()) {
            return;
        }
        let plan = joiner_planner::plan(&self.snapshot, &self.market, &self.settings.plan, self.now);
        for assignment in &plan.assignments {
            if let Some(node) = assignment.node.as_deref() {
                assignment.pods.iter().for_each(|pod| self.bind(*pod, node));
            }
        }
        let claims: Vec<_> = plan.nodes.iter().map(|node| node.to_claim(&self.snapshot)).collect();
        self.totals.provisioned += claims.len();
        claims.into_iter().for_each(|claim| self.launch(claim));
    }

    fn unique(&mut self, prefix: &str) -> String {
        self.serial += 1;
        format!("{prefix}{}", self.serial)
    }
}
