//! Every metric that Joiner publishes. Dashboards and alarms depend on the names, units and dimensions.

mod levels;
mod tally;

pub use self::levels::{PoolTotals, is_late, pool_totals, silent_functions, waiting_since};
pub use self::tally::{EmfError, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metric {
    name: &'static str,
    unit: Unit,
    /// The one dimension that it has besides the cluster.
    dimension: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
enum Unit {
    Seconds,
    Count,
    None,
}

const POOL: Option<&str> = Some("nodepool");

macro_rules! metrics {
    ($($constant:ident = $name:literal, $unit:ident, $dimension:expr;)+) => {
        $(pub const $constant: Metric = Metric { name: $name, unit: Unit::$unit, dimension: $dimension };)+
        #[cfg(test)]
        const ALL: &[Metric] = &[$($constant),+];
    };
}

metrics! {
    PENDING_PODS = "joiner_pods_pending", Count, None;
    LONGEST_WAIT = "joiner_pods_longest_wait_seconds", Seconds, None;
    SILENT_FUNCTIONS = "joiner_functions_silent", Count, None;
    STANDING_BACK = "joiner_standing_back", Count, None;
    BLOCKED_NODES = "joiner_nodes_blocked", Count, None;
    NODES_BLOCKED_TOO_LONG = "joiner_nodes_blocked_too_long", Count, None;
    POOL_NODES = "joiner_nodepools_nodes", Count, POOL;
    POOL_PRICE = "joiner_nodepools_price_per_hour", None, POOL;
    POOLS_BACKING_OFF = "joiner_nodepools_backing_off", Count, Some("reason");
    POOLS_FAILING = "joiner_nodepools_launches_failing", Count, Some("reason");
    UNRESOLVED_CLASSES = "joiner_nodeclasses_unresolved", Count, None;
    LEAKED_INSTANCES = "joiner_instances_leaked", Count, None;
    COLLECTION_HALTED = "joiner_garbage_collection_halted", Count, None;

    PLANNING_DURATION = "karpenter_scheduler_scheduling_duration_seconds", Seconds, None;
    UNSCHEDULABLE_PODS = "karpenter_scheduler_unschedulable_pods_count", Count, None;
    NODECLAIMS_CREATED = "karpenter_nodeclaims_created_total", Count, POOL;
    INSTANCES_LAUNCHED = "joiner_instances_launched_total", Count, POOL;
    NODES_CREATED = "karpenter_nodes_created_total", Count, POOL;
    NODE_STARTUP_DURATION = "joiner_nodes_startup_duration_seconds", Seconds, POOL;
    NODES_DRAINED = "karpenter_nodes_drained_total", Count, POOL;
    NODE_TERMINATION_DURATION = "karpenter_nodes_termination_duration_seconds", Seconds, POOL;
    NODE_LIFETIME = "karpenter_nodes_lifetime_duration_seconds", Seconds, POOL;

    INTERRUPTIONS = "karpenter_interruption_received_messages_total", Count, Some("message_type");
    INTERRUPTION_QUEUE_DURATION = "karpenter_interruption_message_queue_duration_seconds", Seconds, None;
    NODECLAIMS_DISRUPTED = "karpenter_nodeclaims_disrupted_total", Count, POOL;
    MOVES_MADE = "karpenter_voluntary_disruption_decisions_total", Count, Some("reason");
    MOVES_ROLLED_BACK = "joiner_moves_rolled_back_total", Count, Some("reason");
    MOVE_SAVING = "joiner_moves_saving_per_hour", None, None;
    SEARCH_DURATION = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds", Seconds, None;
    LAUNCH_FAILURES = "joiner_launch_failures_total", Count, POOL;
    CAPACITY_SHORTAGES = "joiner_capacity_shortages_total", Count, None;
    ERRORS = "joiner_errors_total", Count, Some("function");
}

#[cfg(test)]
mod tests;
