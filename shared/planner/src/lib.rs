//! Finds a node for each pod that waits for one: an existing node where the pod fits, or else the cheapest new nodes.
//!
//! [`plan()`] serves provisioning, and [`Simulation`] serves disruption. Both are pure functions of a snapshot of the
//! cluster, a [`Market`] of instance types and prices, and the time. Both run this pipeline:
//!
//! 1. `cluster_state` reads the waiting pods and the *hosts*: the nodes that exist or are in flight (`hosts`).
//! 2. `shapes` groups pods that no scheduling rule can tell apart into *shapes*, and `dimensions` turns their
//!    requests into vectors.
//! 3. `supply` expands each NodePool into *launch targets*: a choice of labels, a zone and a capacity type. An
//!    instance type at a launch target is a *node type*. `quotas` tracks the limits and the reservations, and
//!    `discounts` the unused commitments and the warm instances.
//! 4. `constraints` compiles each shape's selectors, tolerations, affinities and spreads into node filters
//!    (`node_types`) and rules on other pods (`topology`).
//! 5. `placement` chooses each pod's topology domains, such as its zone, by kube-scheduler's rules.
//! 6. `pack` solves what is left, a bin packing problem in plain numbers, over the node types from `selection`.
//! 7. `placement` gives each new node its zone and spot pool.
//! 8. `alternatives` adds fallback instance types and zones to each new node, and `reasons` says why any remaining
//!    pods fit nowhere.
//!
//! The result is a [`Plan`], from which `claim` builds NodeClaims.

mod alternatives;
mod batch;
mod claim;
mod cluster_state;
mod commitments;
mod constraints;
mod context;
mod daemons;
mod dimensions;
mod discounts;
mod exposure;
mod hosts;
mod launch_target;
mod market;
mod min_values;
mod node_pool;
mod node_types;
mod observed;
mod pack;
mod paused;
mod placement;
mod plan;
mod planned_pods;
mod pod_keys;
mod pod_sets;
mod pool_labels;
mod quotas;
mod reasons;
mod selection;
mod settings;
mod shapes;
mod shared_volumes;
mod simulation;
mod supply;
mod topology;
mod usage;
mod vcpu_quotas;

use jiff::Timestamp;
use joiner_core::snapshot::{NodeRecord, PodId, Snapshot};

pub use crate::claim::claim_from_template;
use crate::cluster_state::{ClusterState, Purpose};
pub use crate::exposure::{Exposure, Loss};
pub use crate::market::Market;
pub use crate::node_pool::{ReplicaSpread, overhead_price, parse_share};
use crate::placement::{plan_waiting, with_placer};
pub use crate::plan::{Assignment, Explanation, Offer, Plan, PlannedNode, SkippedPool, Unschedulable};
pub use crate::planned_pods::count_by_shape;
pub use crate::settings::Settings;
pub use crate::simulation::{HostId, Scenario, Simulation};
pub use crate::usage::Usage;

/// Plans for the snapshot's waiting pods. The same input always gives the same plan.
pub fn plan(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp) -> Plan {
    let cluster = ClusterState::new(snapshot, market, settings, now);
    if cluster.waiting.is_empty() {
        return Plan::default();
    }
    plan_waiting(snapshot, market, settings, &cluster, &daemons::of(snapshot))
}

/// Plans for the virtual pods of CapacityBuffers. They get the room that is left after `first`, the real pods' plan.
pub fn plan_buffers(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp, first: &Plan) -> Plan {
    if snapshot.buffers.resolved.is_empty() {
        return Plan::default();
    }
    let mut simulation = Simulation::new(snapshot, market, settings, now, |_| 0);
    simulation.adopt(&[], first);
    simulation.plan_buffers()
}

/// What each NodePool could do for one pod, if no other pod were waiting.
pub fn explain(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp, pod: PodId) -> Explanation {
    let cluster = ClusterState { waiting: vec![pod], ..ClusterState::new(snapshot, market, settings, now) };
    let settings = &Settings { keeps_to_vcpu_quotas: true, ..settings.clone() };
    with_placer(snapshot, market, settings, &cluster, &daemons::of(snapshot), |mut placer| placer.explain(0))
}

/// Assigns waiting pods to the nodes whose claims were planned for them, and plans no new nodes.
pub fn recorded_assignments(snapshot: &Snapshot, now: Timestamp) -> Vec<Assignment> {
    let (market, settings) = (Market::default(), Settings::default());
    let mut cluster =
        ClusterState { purpose: Purpose::Steering, ..ClusterState::new(snapshot, &market, &settings, now) };
    // A reserved node has had its pods, and those that are bound are not in the snapshot.
    cluster.hosts.iter_mut().for_each(|host| host.is_closed |= host.node.is_some_and(NodeRecord::is_reserved));
    with_placer(snapshot, &market, &settings, &cluster, &daemons::of(snapshot), |mut placer| {
        placer.assign_recorded();
        placer.report_assignments()
    })
}

#[cfg(any(test, feature = "testing"))]
pub mod testing;

#[cfg(test)]
mod tests;
