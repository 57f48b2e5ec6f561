//! Every metric that Joiner publishes. Dashboards and alarms depend on the names, units and dimensions.

mod counts;
mod levels;
mod sample;
mod series;
mod tally;
mod totals;

pub use self::counts::{claim_created, claim_disrupted, claim_terminated, node};
pub use self::levels::{PoolTotals, is_late, pool_totals, silent_functions, waiting_since};
pub use self::sample::{Sample, quantile};
pub use self::series::Series;
pub use self::tally::{EmfError, Tally};
pub use self::totals::Totals;

use self::Type::{Counter, Gauge, Histogram, Summary};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Metric {
    name: &'static str,
    /// `None` for one that only Prometheus gets.
    unit: Option<Unit>,
    type_: Type,
    /// The one dimension that it has besides the cluster.
    dimension: Option<&'static str>,
}

impl Metric {
    pub fn is_gauge(self) -> bool {
        self.type_ == Gauge
    }
}

/// In CloudWatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
enum Unit {
    Seconds,
    Count,
    None,
}

/// In Prometheus.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Counter,
    Gauge,
    Histogram(&'static [f64]),
    Summary,
}

const POOL: Option<&str> = Some("nodepool");
const CONTROLLER: Option<&str> = Some("controller");

/// The upper bounds of Karpenter's histograms, in seconds.
const DURATIONS: Type = Histogram(&[
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5,
    1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0, 25.0, 30.0, 40.0, 50.0, 60.0, 120.0,
    150.0, 300.0, 450.0, 600.0,
]);
const LIFETIME_BUCKETS: [f64; 21] = [
    900.0,
    1800.0,
    2700.0,
    3600.0,
    7200.0,
    14_400.0,
    21_600.0,
    28_800.0,
    36_000.0,
    43_200.0,
    57_600.0,
    72_000.0,
    86_400.0,
    172_800.0,
    259_200.0,
    432_000.0,
    864_000.0,
    1_296_000.0,
    1_728_000.0,
    2_160_000.0,
    2_592_000.0,
];

macro_rules! metrics {
    (
        $($constant:ident = $name:literal, $unit:ident, $type_:expr, $dimension:expr;)+
        @prometheus_only $($other:ident = $other_name:literal, $other_type:expr, $label:expr;)+
    ) => {
        $(pub const $constant: Metric =
            Metric { name: $name, unit: Some(Unit::$unit), type_: $type_, dimension: $dimension };)+
        $(pub const $other: Metric = Metric { name: $other_name, unit: None, type_: $other_type, dimension: $label };)+
        #[cfg(test)]
        const ALL: &[Metric] = &[$($constant),+];
    };
}

metrics! {
    PENDING_PODS = "joiner_pods_pending", Count, Gauge, None;
    LONGEST_WAIT = "joiner_pods_longest_wait_seconds", Seconds, Gauge, None;
    SILENT_FUNCTIONS = "joiner_functions_silent", Count, Gauge, None;
    STANDING_BACK = "joiner_standing_back", Count, Gauge, None;
    BLOCKED_NODES = "joiner_nodes_blocked", Count, Gauge, None;
    NODES_BLOCKED_TOO_LONG = "joiner_nodes_blocked_too_long", Count, Gauge, None;
    POOL_NODES = "joiner_nodepools_nodes", Count, Gauge, POOL;
    POOL_PRICE = "joiner_nodepools_price_per_hour", None, Gauge, POOL;
    POOLS_BACKING_OFF = "joiner_nodepools_backing_off", Count, Gauge, Some("reason");
    POOLS_FAILING = "joiner_nodepools_launches_failing", Count, Gauge, Some("reason");
    QUOTAS_NEARLY_REACHED = "joiner_vcpu_quotas_nearly_reached", Count, Gauge, None;
    UNRESOLVED_CLASSES = "joiner_nodeclasses_unresolved", Count, Gauge, None;
    LEAKED_INSTANCES = "joiner_instances_leaked", Count, Gauge, None;
    COLLECTION_HALTED = "joiner_garbage_collection_halted", Count, Gauge, None;

    PLANNING_DURATION = "karpenter_scheduler_scheduling_duration_seconds", Seconds, DURATIONS, None;
    UNSCHEDULABLE_PODS = "karpenter_scheduler_unschedulable_pods_count", Count, Gauge, None;
    NODECLAIMS_CREATED = "karpenter_nodeclaims_created_total", Count, Counter, POOL;
    INSTANCES_LAUNCHED = "joiner_instances_launched_total", Count, Counter, POOL;
    NODES_CREATED = "karpenter_nodes_created_total", Count, Counter, POOL;
    NODE_STARTUP_DURATION = "joiner_nodes_startup_duration_seconds", Seconds, DURATIONS, POOL;
    NODES_DRAINED = "karpenter_nodes_drained_total", Count, Counter, POOL;
    NODE_TERMINATION_DURATION = "karpenter_nodes_termination_duration_seconds", Seconds, Summary, POOL;
    NODE_LIFETIME = "karpenter_nodes_lifetime_duration_seconds", Seconds, Histogram(&LIFETIME_BUCKETS), POOL;

    INTERRUPTIONS = "karpenter_interruption_received_messages_total", Count, Counter, Some("message_type");
    INTERRUPTION_QUEUE_DURATION = "karpenter_interruption_message_queue_duration_seconds", Seconds, DURATIONS, None;
    NODECLAIMS_DISRUPTED = "karpenter_nodeclaims_disrupted_total", Count, Counter, POOL;
    MOVES_MADE = "karpenter_voluntary_disruption_decisions_total", Count, Counter, Some("reason");
    MOVES_ROLLED_BACK = "joiner_moves_rolled_back_total", Count, Counter, Some("reason");
    MOVE_SAVING = "joiner_moves_saving_per_hour", None, Summary, None;
    SEARCH_DURATION = "karpenter_voluntary_disruption_decision_evaluation_duration_seconds", Seconds, DURATIONS, None;
    LAUNCH_FAILURES = "joiner_launch_failures_total", Count, Counter, POOL;
    CAPACITY_SHORTAGES = "joiner_capacity_shortages_total", Count, Counter, None;
    ERRORS = "joiner_errors_total", Count, Counter, Some("function");

    @prometheus_only
    NODECLAIMS_TERMINATED = "karpenter_nodeclaims_terminated_total", Counter, POOL;
    NODES_TERMINATED = "karpenter_nodes_terminated_total", Counter, POOL;
    POD_STARTUP_DURATION = "karpenter_pods_startup_duration_seconds", Summary, None;
    INTERRUPTIONS_DELETED = "karpenter_interruption_deleted_messages_total", Counter, None;
    FAILED_STATUS_CHECKS = "karpenter_interruption_instance_status_unhealthy_total", Counter, Some("category");
    RECONCILES = "controller_runtime_reconcile_total", Counter, CONTROLLER;
    RECONCILE_ERRORS = "controller_runtime_reconcile_errors_total", Counter, CONTROLLER;
    RECONCILE_DURATION = "controller_runtime_reconcile_time_seconds", DURATIONS, CONTROLLER;
}

#[cfg(test)]
mod tests;
