//! A cheap look at whether there is anything to do.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_cluster::{Cluster, ListParams, UNBOUND_PODS};
use joiner_controllers::drain::{self, Replacements};
use joiner_controllers::wake::{Arrivals, KnownClaims, StandIns};
use joiner_core::api::NodeClaim;
use joiner_core::metrics;
use joiner_core::snapshot::Snapshot;
use k8s_openapi::api::core::v1::Pod;
use tokio::time::{Instant, sleep};

use crate::{Function, Invocation};

/// A longer wait is a delayed wake-up.
const LONGEST_SLEEP: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
/// Pauses are this many times as long as a look, so that a large burst is not read over and over.
const PAUSE_PER_LOOK: u32 = 10;

pub(crate) struct Demand {
    arrivals: Arrivals,
    read_at: Timestamp,
    /// Since when the oldest pending pod has waited.
    waiting_since: Option<Timestamp>,
    /// Pods on a node that is being removed need room elsewhere, and an unreadable pod may be pending.
    has_other_pods: bool,
    /// A drain waits for the plan, so the plan waits for nothing.
    is_urgent: bool,
    /// More pods are coming, and a later look plans them all.
    is_deferred: bool,
    /// The claims that the pods of leaving nodes wait for.
    pub(crate) replacements: BTreeSet<String>,
    pub(crate) unlaunched: Vec<NodeClaim>,
}

impl Demand {
    pub(crate) async fn read(invocation: &Invocation) -> Result<Self> {
        let (cluster, window, read_at) = (&invocation.cluster, invocation.settings.config.batch, invocation.now());
        let (mut arrivals, mut unlaunched, mut is_removing) = (Arrivals::new(window), Vec::new(), false);
        let (mut is_urgent, mut replacements) = (false, BTreeSet::new());
        let (mut launched, mut known_claims) = (BTreeSet::new(), KnownClaims::default());
        let mut waiting_since = None;
        let pods = cluster.visit(ListParams::default().fields(UNBOUND_PODS), |pod: Pod| {
            waiting_since = waiting_since.into_iter().chain(metrics::waiting_since(&pod)).min();
            arrivals.add_pod(&pod);
        });
        let claims = cluster.visit(ListParams::default(), |claim: NodeClaim| {
            known_claims.add(&claim);
            if drain::needs_room(&claim) {
                let record = Replacements::read(&claim);
                (is_removing, is_urgent) = (true, is_urgent || record.is_none());
                replacements.extend(record.iter().flat_map(Replacements::claim_names).map(str::to_owned));
            }
            if is_unlaunched(&claim) {
                unlaunched.push(claim);
            } else if !claim.is_deleting() {
                launched.insert(claim.name().to_owned());
            }
        });
        let (unreadable_pods, _) = tokio::try_join!(pods, claims).context("looking for pending pods")?;
        arrivals.claims = known_claims;
        is_urgent |= !replacements.is_subset(&launched);
        let has_other_pods = is_removing || !unreadable_pods.is_empty();
        Ok(Self {
            arrivals,
            read_at,
            waiting_since,
            has_other_pods,
            is_urgent,
            is_deferred: false,
            replacements,
            unlaunched,
        })
    }

    /// The demand once its pods have all come, or with the plan left to a later look.
    pub(crate) async fn settled(mut self, invocation: &Invocation) -> Result<Self> {
        let start = Instant::now();
        let (mut look, mut pause) = (start, FIRST_PAUSE);
        while let Some(wait) = self.wait(&invocation.cluster).await {
            pause = pause.max(look.elapsed() * PAUSE_PER_LOOK);
            if start.elapsed() + pause.min(wait) > LONGEST_SLEEP {
                invocation.wake_after(Function::Provisioner, wait).await?;
                return Ok(Self { is_deferred: true, ..self });
            }
            sleep(pause.min(wait)).await;
            (look, pause) = (Instant::now(), pause * 2);
            self = Self::read(invocation).await?;
        }
        Ok(self)
    }

    async fn wait(&self, cluster: &Cluster) -> Option<Duration> {
        if self.is_urgent {
            return None;
        }
        // As of the pods' list, so that a slow read does not look like a pause in their coming.
        let owners = cluster.owners_and_neighbours(&self.arrivals.owners_to_read(self.read_at)).await;
        let end = self.arrivals.wait_until(&owners, self.read_at)?;
        Some(end.duration_since(cluster.now()).try_into().unwrap_or_default())
    }

    /// Whether another planner has made claims since the look. The pods that it left may be the first of many.
    pub(crate) fn is_overtaken_in(&self, snapshot: &Snapshot) -> bool {
        !self.is_urgent && self.arrivals.claims.lack_any_of(&snapshot.claims)
    }

    pub(crate) fn measure(&self, invocation: &Invocation) {
        invocation.measure(metrics::PENDING_PODS, None, self.pending_pods() as f64);
        if let Some(since) = self.waiting_since {
            invocation.measure(metrics::LONGEST_WAIT, None, self.read_at.duration_since(since).as_secs_f64());
        }
    }

    pub(crate) fn pending_pods(&self) -> usize {
        self.arrivals.pending_pods()
    }

    pub(crate) fn needs_plan(&self) -> bool {
        !self.is_deferred && (self.pending_pods() > 0 || self.has_other_pods)
    }

    pub(crate) fn is_idle(&self) -> bool {
        !self.needs_plan() && self.unlaunched.is_empty()
    }
}

/// Adds the pods that the pending ones' owners are about to make.
pub(crate) async fn add_stand_ins(cluster: &Cluster, snapshot: &mut Snapshot) {
    let stand_ins = StandIns::for_pods_of(snapshot, cluster.now());
    let owners = cluster.owners(&stand_ins.owners_to_read()).await;
    let pods = stand_ins.add_to(snapshot, &owners);
    if pods > 0 {
        tracing::info!(pods, "planning for pods that their owners are about to make");
    }
}

pub(crate) fn is_unlaunched(claim: &NodeClaim) -> bool {
    claim.is_managed() && !claim.is_deleting() && claim.provider_id().is_none()
}
