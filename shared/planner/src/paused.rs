//! Which pods a pause holds up. It is kept to those that were waiting when their nodes failed, or one workload could
//! stop a pool that serves all the others well.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use joiner_core::api::NodePool;
use joiner_core::api::condition::INITIALIZED;
use joiner_core::records::pool_backoff::Trouble;
use joiner_core::records::pool_backoff::{PoolBackoff, pause};
use joiner_core::snapshot::{PodRecord, Snapshot};

#[derive(Default)]
pub struct PausedPools<'a> {
    /// Pools with no working node to show that any launch of theirs could succeed, each with its reason.
    wholly: BTreeMap<&'a str, String>,
    /// By shape key.
    partly: HashMap<String, Vec<Pause<'a>>>,
}

struct Pause<'a> {
    pool: &'a str,
    noted: Timestamp,
    why: String,
}

impl<'a> PausedPools<'a> {
    pub fn in_cluster(snapshot: &'a Snapshot, now: Timestamp) -> Self {
        let mut paused_pools = Self::default();
        let has_a_node = |pool: &NodePool| {
            snapshot.claims.iter().any(|claim| claim.pool_name() == Some(pool.name()) && claim.is_true(INITIALIZED))
        };
        for pool in &snapshot.pools {
            paused_pools.wholly.extend(pause(pool, now).filter(|_| !has_a_node(pool)).map(|why| (pool.name(), why)));
            for trouble in Trouble::ALL {
                for (key, streak) in
                    PoolBackoff::of(pool, trouble).streaks.into_iter().filter(|it| it.1.is_pausing(now))
                {
                    let pause = Pause { pool: pool.name(), noted: streak.noted, why: trouble.refusal(&streak) };
                    paused_pools.partly.entry(key).or_default().push(pause);
                }
            }
        }
        paused_pools
    }

    /// Each pool that buys no node for the pod just now, and why.
    pub fn pools_of(&self, pod: &PodRecord) -> BTreeMap<&'a str, String> {
        let own = self.pauses_of(pod).map(|pause| (pause.pool, pause.why.clone()));
        self.wholly.clone().into_iter().chain(own).collect()
    }

    pub fn are_alike(&self, one: &PodRecord, other: &PodRecord) -> bool {
        let pools = |pod| self.pauses_of(pod).map(|pause| pause.pool);
        self.partly.is_empty() || pools(one).eq(pools(other))
    }

    /// A pod on a leaving node has run before, and a newer pod may have been mended.
    fn pauses_of(&self, pod: &PodRecord) -> impl Iterator<Item = &Pause<'a>> {
        let found = (pod.node.is_none() && !self.partly.is_empty()).then(|| self.partly.get(&pod.shape_key()));
        found.flatten().into_iter().flatten().filter(|pause| pod.created <= Some(pause.noted))
    }
}
