//! Bounds one pass of a function, which has a lease and a deadline to keep.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use joiner_core::snapshot::{PodId, Snapshot};

#[derive(Clone, Copy, Debug)]
pub struct Turn {
    pub pods: usize,
    /// Of needs. Each costs a search of the market, even if no node can be had.
    pub kinds: usize,
}

impl Turn {
    /// As many pods as Kubernetes supports in one cluster.
    pub const OF_A_FUNCTION: Self = Self { pods: 150_000, kinds: 5000 };

    /// The waiting pods of this minute's turn. Turns go round, so pods that fit nowhere hold up no others for good.
    /// Those on leaving nodes are in every turn, since their drains wait for the plan.
    pub(super) fn of(self, snapshot: &Snapshot, waiting: Vec<PodId>, now: Timestamp) -> Vec<PodId> {
        if waiting.len() <= self.kinds.min(self.pods) {
            return waiting;
        }
        let (mut chosen, mut pending): (Vec<_>, Vec<_>) =
            waiting.into_iter().partition(|id| snapshot.pod(*id).node.is_some());
        pending.sort_by_key(|id| (Reverse(snapshot.pod(*id).priority), snapshot.pod(*id).created));
        let (mut turns, mut kinds, mut start) = (Vec::new(), HashSet::new(), 0);
        for (at, kind) in pending.iter().map(|id| Arc::as_ptr(&snapshot.pod(*id).needs)).enumerate() {
            if at - start == self.pods || (kinds.len() == self.kinds && !kinds.contains(&kind)) {
                turns.push(start..at);
                start = at;
                kinds.clear();
            }
            kinds.insert(kind);
        }
        turns.push(start..pending.len());
        let minute = now.as_second().unsigned_abs() as usize / 60;
        chosen.extend(&pending[turns.swap_remove(minute % turns.len())]);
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

    fn planned_by_minute(mut world: World, turn: Turn) -> Vec<(usize, usize)> {
        world.settings.turn = Some(turn);
        let plans = (0..3).map(|minute| world.plan_at(NOW + SignedDuration::from_mins(minute)));
        let mut turns: Vec<_> = plans.map(|plan| (plan.binding_order.len(), plan.deferred)).collect();
        turns.sort_unstable();
        turns
    }

    #[test]
    fn every_pod_has_its_turn_behind_pods_that_fit_nowhere() {
        let world = World::new().pods("huge", 4, "requests: {cpu: '999'}, priority: 9").pods("web", 6, "");
        assert_eq!(planned_by_minute(world, Turn { pods: 4, kinds: 9 }), [(0, 6), (2, 8), (4, 6)]);
    }

    #[test]
    fn a_turn_has_few_kinds_of_pods_but_all_that_a_drain_waits_for() {
        let leaving = World::new().node("old", 'a', "8", "metadata: {deletionTimestamp: '2027-01-15T08:00:00Z'}");
        let world = (1..=3).fold(leaving.bound("db", 1, "old", ""), |world, size| {
            world.pods(&format!("web{size}"), size, &format!("requests: {{cpu: '{size}'}}"))
        });
        assert_eq!(planned_by_minute(world, Turn { pods: 9, kinds: 1 }), [(2, 5), (3, 4), (4, 3)]);
    }
}
