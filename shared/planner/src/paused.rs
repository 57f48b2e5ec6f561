//! Works out which pools are paused for which pods. A pool backs off when its nodes fail, but only for the pods that
//! were waiting at the time. Otherwise one bad workload could stop a pool that serves all the others well.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use joiner_core::api::NodePool;
use joiner_core::api::condition::INITIALIZED;
use joiner_core::records::pool_backoff::{PoolBackoff, Trouble, pause};
use joiner_core::snapshot::{PodRecord, Snapshot};

#[derive(Default)]
pub(crate) struct PausedPools<'a> {
    /// The pools that are paused for all pods, because no working node shows that a launch could succeed. Each has its
    /// reason.
    for_all_pods: BTreeMap<&'a str, String>,
    /// The pauses that apply to some pods only, by shape key.
    by_shape_key: HashMap<String, Vec<Pause<'a>>>,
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
            paused_pools
                .for_all_pods
                .extend(pause(pool, now).filter(|_| !has_a_node(pool)).map(|why| (pool.name(), why)));
            for trouble in Trouble::ALL {
                for (key, streak) in
                    PoolBackoff::of(pool, trouble).streaks.into_iter().filter(|it| it.1.is_pausing(now))
                {
                    let pause = Pause { pool: pool.name(), noted: streak.noted, why: trouble.refusal(&streak) };
                    paused_pools.by_shape_key.entry(key).or_default().push(pause);
                }
            }
        }
        paused_pools
    }

    /// Each pool that buys no node for the pod just now, and why.
    pub fn pools_of(&self, pod: &PodRecord) -> BTreeMap<&'a str, String> {
        let own = self.pauses_of(pod).map(|pause| (pause.pool, pause.why.clone()));
        self.for_all_pods.clone().into_iter().chain(own).collect()
    }

    pub fn are_alike(&self, one: &PodRecord, other: &PodRecord) -> bool {
        let pools = |pod| self.pauses_of(pod).map(|pause| pause.pool);
        self.by_shape_key.is_empty() || pools(one).eq(pools(other))
    }

    /// A pause spares a pod on a leaving node, which has run before, and a pod created since, whose spec may have been
    /// fixed.
    fn pauses_of(&self, pod: &PodRecord) -> impl Iterator<Item = &Pause<'a>> {
        let found =
            (pod.node.is_none() && !self.by_shape_key.is_empty()).then(|| self.by_shape_key.get(&pod.shape_key()));
        found.flatten().into_iter().flatten().filter(|pause| pod.created <= Some(pause.noted))
    }
}
