//! Finds room for the pods that wait for it: on the nodes there are, and on the cheapest new ones.
//!
//! Pods with equal needs form a shape (`shapes`), and pools turn into the machines on sale (`supply`). `placement`
//! settles each pod's zone and the like by kube-scheduler's rules (`topology`), which leaves a packing problem in
//! plain numbers (`pack`). `order` turns the packed nodes into requests that EC2 has several ways to meet.

mod allowance;
mod census;
mod claim;
mod daemons;
mod dimensions;
mod events;
mod explain;
mod hosts;
mod levels;
mod market;
mod observed;
mod order;
mod pack;
mod paused;
mod placement;
mod pod_sets;
mod purchase;
mod reach;
mod record;
mod shapes;
mod shared_volumes;
mod simulation;
mod supply;
mod templates;
mod topology;
mod turns;
mod variety;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::catalog::CapacityType;
use joiner_core::config::Config;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{PodId, Snapshot};
use joiner_core::timeouts::Timeouts;

use self::census::{Census, Purpose};
use self::placement::{Placer, Scene};

pub use claim::from_template;
pub use market::Market;
pub use record::count;
pub use simulation::{HostId, Question, Simulation};
pub use supply::overhead_price;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub timeouts: Timeouts,
    /// Karpenter's `PREFERENCE_POLICY=Ignore`.
    pub ignore_preferences: bool,
    /// Karpenter's `MIN_VALUES_POLICY=BestEffort`.
    pub relax_min_values: bool,
    /// Without one, all the waiting pods are planned at once.
    pub turn: Option<turns::Turn>,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        let Config { timeouts, ignore_preferences, relax_min_values, .. } = *config;
        Self { timeouts, ignore_preferences, relax_min_values, turn: None }
    }

    /// For a function: more pods than one pass can take are planned in turns.
    pub fn in_turns(self) -> Self {
        Self { turn: Some(turns::Turn::OF_A_FUNCTION), ..self }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub nodes: Vec<PlannedNode>,
    pub assignments: Vec<Assignment>,
    pub unschedulable: Vec<Unschedulable>,
    pub skipped_pools: Vec<SkippedPool>,
    /// The placed pods, in an order in which kube-scheduler accepts each on its node.
    pub binding_order: Vec<PodId>,
    /// How many pods are left to other turns.
    pub deferred: usize,
}

/// A node to launch.
#[derive(Clone, Debug)]
pub struct PlannedNode {
    pub pool: String,
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    /// Dollars an hour for the instance.
    pub price: f64,
    /// Other instance types that hold the same pods, cheapest first.
    pub alternatives: Vec<String>,
    pub pods: Vec<PodId>,
    pub allocatable: Arc<Resources>,
    /// What its DaemonSet pods request.
    pub overhead: Resources,
    terms: Arc<claim::Terms>,
}

/// Pods that fit on a node which is there or on its way.
#[derive(Clone, Debug)]
pub struct Assignment {
    pub node: Option<String>,
    pub claim: Option<String>,
    pub pods: Vec<PodId>,
}

/// Pods with equal needs that fit nowhere.
#[derive(Clone, Debug)]
pub struct Unschedulable {
    pub pods: Vec<PodId>,
    pub reason: String,
    /// Why each NodePool has no node for them. Empty where the fault is the pods' own.
    pub pools: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default)]
pub struct Explanation {
    /// Why no node at all would take the pod. The pools are then not asked.
    pub fault: Option<String>,
    /// By NodePool: its cheapest node for the pod, or why it has none.
    pub pools: BTreeMap<String, Result<Offer, String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    /// Dollars an hour for the instance.
    pub price: f64,
}

/// A NodePool that can launch nothing.
#[derive(Clone, Debug)]
pub struct SkippedPool {
    pub pool: String,
    pub reason: String,
}

impl Plan {
    /// A pod that does not exist is not reported as fitting nowhere.
    pub fn forget_unplaced_stand_ins(&mut self, snapshot: &Snapshot) {
        self.unschedulable.iter_mut().for_each(|group| group.pods.retain(|id| !snapshot.pod(*id).is_stand_in()));
        self.unschedulable.retain(|group| !group.pods.is_empty());
    }

    /// Dollars an hour for the new nodes.
    pub fn price(&self) -> f64 {
        self.nodes.iter().fold(0.0, |total, node| total + node.price)
    }
}

/// The same input always gives the same plan.
pub fn plan(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp) -> Plan {
    let census = Census::take(snapshot, market, settings, now);
    if census.waiting.is_empty() {
        return Plan::default();
    }
    with_placer(snapshot, market, settings, &census, &daemons::of(snapshot), |placer| placer.run(None))
}

/// What each NodePool could do for one pod, were it the only one waiting.
pub fn explain(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp, pod: PodId) -> Explanation {
    let census = Census { waiting: vec![pod], ..Census::take(snapshot, market, settings, now) };
    with_placer(snapshot, market, settings, &census, &daemons::of(snapshot), |mut placer| placer.explain(0))
}

/// The waiting pods that the claims' records put on the nodes which are not yet open.
pub fn recorded_assignments(snapshot: &Snapshot, now: Timestamp) -> Vec<Assignment> {
    let (market, settings) = (Market::default(), Settings::default());
    let census = Census { purpose: Purpose::Steering, ..Census::take(snapshot, &market, &settings, now) };
    with_placer(snapshot, &market, &settings, &census, &daemons::of(snapshot), |mut placer| {
        placer.assignment_by_record();
        placer.report_assignments()
    })
}

fn with_placer<T>(
    snapshot: &Snapshot,
    market: &Market,
    settings: &Settings,
    census: &Census,
    daemons: &[daemons::Daemon],
    work: impl FnOnce(Placer) -> T,
) -> T {
    let (shapes, dimensions, sets) = &shapes::of(snapshot, census, daemons, settings);
    let supply = &supply::Supply::new(snapshot, market, settings, shapes, daemons, dimensions, &census.observed);
    work(Placer::new(Scene { snapshot, settings, census, daemons, dimensions, shapes, sets, supply }))
}

#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
