//! Splits a very large backlog of pods into batches, so that one plan ends within a Lambda function's timeout and
//! lease.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::snapshot::{PodId, Snapshot};

#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimit {
    pub pods: usize,
    /// Distinct sets of pod needs. Each costs a search of the market, even if no node can be launched for it.
    pub kinds: usize,
}

impl BatchLimit {
    /// As many pods as Kubernetes supports in one cluster.
    pub const FOR_LAMBDA: Self = Self { pods: 150_000, kinds: 5000 };

    /// The waiting pods of this minute's batch. Batches rotate, so unschedulable pods cannot starve the others. Pods on
    /// leaving nodes are in every batch, since their drains wait for the plan.
    pub fn select(self, snapshot: &Snapshot, waiting: Vec<PodId>, now: Timestamp) -> Vec<PodId> {
        if waiting.len() <= self.kinds.min(self.pods) {
            return waiting;
        }
        let (mut chosen, mut pending): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|id| snapshot.pod(*id).node.is_some());
        pending.sort_by_key(|id| (Reverse(snapshot.pod(*id).priority), snapshot.pod(*id).created));
        let (mut batches, mut kinds, mut start) = (Vec::new(), HashSet::new(), 0);
        for (at, kind) in pending.iter().map(|id| Arc::as_ptr(&snapshot.pod(*id).needs)).enumerate() {
            if at - start == self.pods || (kinds.len() == self.kinds && !kinds.contains(&kind)) {
                batches.push(start..at);
                start = at;
                kinds.clear();
            }
            kinds.insert(kind);
        }
        batches.push(start..pending.len());
        let minute = now.as_second().unsigned_abs() as usize / 60;
        chosen.extend(&pending[batches.swap_remove(minute % batches.len())]);
        chosen.sort_unstable();
        chosen
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::testing::World;
    use joiner_core::testing::NOW;

    fn planned_by_minute(mut world: World, limit: BatchLimit) -> Vec<(usize, usize)> {
        world.settings.batch_limit = Some(limit);
        let plans = (0..3).map(|minute| world.plan_at(NOW + SignedDuration::from_mins(minute)));
        let mut batches: Vec<_> = plans.map(|plan| (plan.binding_order.len(), plan.deferred)).collect();
        batches.sort_unstable();
        batches
    }

    #[test]
    fn unschedulable_pods_do_not_starve_later_batches() {
        let world = World::new().pods("huge", 4, "requests: {cpu: '999'}, priority: 9").pods("web", 6, "");
        assert_eq!(planned_by_minute(world, BatchLimit { pods: 4, kinds: 9 }), [(0, 6), (2, 8), (4, 6)]);
    }

    #[test]
    fn a_batch_has_few_kinds_of_pods_but_all_that_a_drain_waits_for() {
        let leaving = World::new().node("old", 'a', "8", "metadata: {deletionTimestamp: '2027-01-15T08:00:00Z'}");
        let world = (1..=3).fold(leaving.bound("db", 1, "old", ""), |world, size| {
            world.pods(&format!("web{size}"), size, &format!("requests: {{cpu: '{size}'}}"))
        });
        assert_eq!(planned_by_minute(world, BatchLimit { pods: 9, kinds: 1 }), [(2, 5), (3, 4), (4, 3)]);
    }
}
