//! Where limits leave too little for all, the pods of higher priority get the new nodes.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::mem;

use itertools::Itertools;
use joiner_core::snapshot::{PodId, Snapshot};

use super::{Placer, with_placer};
use crate::cluster_state::ClusterState;
use crate::daemons::Daemon;
use crate::market::Market;
use crate::plan::Plan;
use crate::settings::Settings;
use crate::vcpu_quotas;

/// Each turn replays all placements, so neighbouring priorities share one where there are more.
const MAX_TURNS: usize = 16;

/// All pods are packed together, which is cheapest, unless that leaves one out for the sake of a less important one.
pub(crate) fn plan_waiting(
    snapshot: &Snapshot,
    market: &Market,
    settings: &Settings,
    cluster: &ClusterState,
    daemons: &[Daemon],
) -> Plan {
    vcpu_quotas::within(snapshot, cluster, settings, |settings| {
        by_priority(snapshot, market, settings, cluster, daemons)
    })
}

fn by_priority(
    snapshot: &Snapshot,
    market: &Market,
    settings: &Settings,
    cluster: &ClusterState,
    daemons: &[Daemon],
) -> Plan {
    let (has_quotas, together) =
        with_placer(snapshot, market, settings, cluster, daemons, |it| (!it.quotas.left.is_empty(), it.run(None)));
    let priority = |pod: &PodId| snapshot.pod(*pod).priority;
    let left_out = |plan: &Plan| {
        let pods = plan.unschedulable.iter().flat_map(|group| &group.pods);
        pods.map(priority).sorted_unstable_by_key(|it| Reverse(*it)).collect_vec()
    };
    let lowest_served = || together.nodes.iter().flat_map(|node| &node.pods).map(priority).min();
    if !has_quotas || left_out(&together).first().is_none_or(|it| lowest_served().is_none_or(|low| low >= *it)) {
        return together;
    }
    let in_turns = with_placer(snapshot, market, settings, cluster, daemons, |it| it.run_by_priority());
    if left_out(&in_turns) < left_out(&together) { in_turns } else { together }
}

impl Placer<'_> {
    fn run_by_priority(mut self) -> Plan {
        self.assign_recorded();
        let (snapshot, order) = (self.context.snapshot, self.order());
        let priority = |pod: &PodId| snapshot.pod(*pod).priority;
        let mut later = mem::replace(&mut self.waiting, vec![Vec::new(); self.context.shapes.len()]);
        let priorities = Vec::from_iter(BTreeSet::from_iter(later.iter().flatten().map(priority)));
        for turn in priorities.rchunks(priorities.len().div_ceil(MAX_TURNS).max(1)) {
            for (waiting, later) in self.waiting.iter_mut().zip(&mut later) {
                waiting.splice(..0, later.extract_if(.., |pod| priority(pod) >= turn[0]));
            }
            self.place_waiting(&order);
        }
        self.finish(None)
    }
}
