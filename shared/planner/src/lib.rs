//! Finds a node for each pod that waits for one: an existing node where the pod fits, or else the cheapest new nodes.
//!
//! [`plan()`] serves provisioning, and [`Simulation`] serves disruption. Both are pure functions of a snapshot of the
//! cluster, a [`Market`] of instance types and prices, and the time. Both run this pipeline:
//!
//! 1. `cluster_state` reads the waiting pods and the *hosts*: the nodes that exist or are in flight (`hosts`).
//! 2. `shapes` groups pods that no scheduling rule can tell apart into *shapes*, and `dimensions` turns their
//!    requests into vectors.
//! 3. `supply` expands each NodePool into *launch targets*: a choice of labels, a zone and a capacity type. An
//!    instance type at a launch target is a *node type*. `quotas` tracks the pools' limits and the reservations.
//! 4. `constraints` compiles each shape's selectors, tolerations, affinities and spreads into node filters
//!    (`node_types`) and rules on other pods (`topology`).
//! 5. `placement` chooses each pod's topology domains, such as its zone, by kube-scheduler's rules.
//! 6. `pack` solves what is left, a bin packing problem in plain numbers, over the node types from `selection`.
//! 7. `alternatives` adds fallback instance types and zones to each new node, and `reasons` says why any remaining
//!    pods fit nowhere.
//!
//! The result is a [`Plan`], from which `claim` builds NodeClaims and `events` builds Kubernetes events.

mod alternatives;
mod batch;
mod claim;
mod cluster_state;
mod constraints;
mod context;
mod daemons;
mod dimensions;
mod events;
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
mod planning;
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

pub use claim::claim_from_template;
pub use market::Market;
pub use node_pool::overhead_price;
pub use plan::{Assignment, Explanation, Offer, Plan, PlannedNode, SkippedPool, Unschedulable};
pub use planned_pods::count_by_shape;
pub use planning::{explain, plan, recorded_assignments};
pub use settings::Settings;
pub use simulation::{HostId, Scenario, Simulation};

#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
