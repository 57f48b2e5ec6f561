//! The entry points that plan for a snapshot's waiting pods.

use jiff::Timestamp;
use joiner_core::snapshot::{PodId, Snapshot};

use crate::cluster_state::{ClusterState, Purpose};
use crate::daemons;
use crate::market::Market;
use crate::placement::with_placer;
use crate::plan::{Assignment, Explanation, Plan};
use crate::settings::Settings;

/// Plans for the snapshot's waiting pods. The same input always gives the same plan.
pub fn plan(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp) -> Plan {
    let cluster = ClusterState::new(snapshot, market, settings, now);
    if cluster.waiting.is_empty() {
        return Plan::default();
    }
    with_placer(snapshot, market, settings, &cluster, &daemons::of(snapshot), |placer| placer.run(None))
}

/// What each NodePool could do for one pod, if no other pod were waiting.
pub fn explain(snapshot: &Snapshot, market: &Market, settings: &Settings, now: Timestamp, pod: PodId) -> Explanation {
    let cluster = ClusterState { waiting: vec![pod], ..ClusterState::new(snapshot, market, settings, now) };
    with_placer(snapshot, market, settings, &cluster, &daemons::of(snapshot), |mut placer| placer.explain(0))
}

/// Assigns waiting pods to the nodes whose claims were planned for them, and plans no new nodes.
pub fn recorded_assignments(snapshot: &Snapshot, now: Timestamp) -> Vec<Assignment> {
    let (market, settings) = (Market::default(), Settings::default());
    let cluster = ClusterState { purpose: Purpose::Steering, ..ClusterState::new(snapshot, &market, &settings, now) };
    with_placer(snapshot, &market, &settings, &cluster, &daemons::of(snapshot), |mut placer| {
        placer.assign_recorded();
        placer.report_assignments()
    })
}
