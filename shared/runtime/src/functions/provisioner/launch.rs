//! Launches an instance for each claim that has none. It needs no lease: the record on each claim keeps any number
//! of copies of this function to one instance between them.

mod attempt;
mod claim;
mod supply;
mod turns;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use joiner_cloud::Cloud;
use joiner_cluster::Cluster;
use joiner_controllers::provisioner::{Line, Turns};
use joiner_core::api::{EC2NodeClass, NodeClaim};
use joiner_core::catalog::{Diagnosis, Shortages};
use joiner_core::config::Config;
use joiner_core::launch::{ClusterDetails, RETRY_DELAY};
use joiner_core::overlay::Overlays;
use tokio::time::{Instant, timeout_at};
use tracing::Instrument;

use self::supply::Supply;
use self::turns::Turnstile;
use crate::Types;

/// EC2 sustains five launches a second. Each takes about two, and as long again in writes when the cluster is busy.
const CLAIMS_AT_ONCE: usize = 20;
/// No attempt starts with less time than this left.
const TIME_FOR_AN_ATTEMPT: Duration = Duration::from_secs(8);
/// Attempts and re-reads for one claim in one invocation.
const MAX_STEPS: usize = 20;

pub(crate) struct Inputs<'a> {
    pub details: &'a ClusterDetails,
    pub classes: &'a [EC2NodeClass],
    pub types: &'a Types,
    pub config: &'a Config,
    pub overlays: Overlays,
    pub shortages: Shortages,
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    pub launched: Vec<Launched>,
    /// These claims are deleted, so their pods need a new plan.
    pub given_up: Vec<GivenUp>,
    /// Some claim is worth another try after this long.
    pub retry_after: Option<Duration>,
    pub shortages: u32,
    /// The pool of each attempt that failed.
    pub failures: Vec<Option<String>>,
    /// By claim, why EC2 gave it no instance.
    pub diagnoses: BTreeMap<String, Diagnosis>,
    /// A pool's launches have begun or ceased to fail.
    pub has_news_for_pools: bool,
}

#[derive(Debug)]
pub(crate) struct Launched {
    pub node_pool: String,
}

#[derive(Debug)]
pub(crate) struct GivenUp {
    pub node_pool: String,
}

pub(crate) async fn launch_claims(
    cluster: &Cluster,
    cloud: &dyn Cloud,
    inputs: Inputs<'_>,
    line: Line,
    deadline: Instant,
) -> Report {
    let launcher = Launcher {
        cluster,
        cloud,
        supply: Supply::new(cluster, cloud, inputs),
        replacements: line.replacements.iter().map(|claim| claim.name().to_owned()).collect(),
        for_replacements: Turnstile::new(Turns::for_replacements()),
        for_others: Turnstile::new(Turns::for_others()),
        throttled_since: Mutex::default(),
        report: Mutex::default(),
    };
    let claims = [line.replacements, line.others, line.backlog].into_iter().flatten().filter(awaits_launch);
    let all = stream::iter(claims).for_each_concurrent(CLAIMS_AT_ONCE, |claim| {
        let span = tracing::info_span!("launch", claim = claim.name());
        launcher.launch(claim, deadline).instrument(span)
    });
    if timeout_at(deadline, all).await.is_err() {
        launcher.retry_after(Duration::ZERO);
    }
    std::mem::take(&mut *launcher.report())
}

fn awaits_launch(claim: &NodeClaim) -> bool {
    claim.is_managed() && claim.provider_id().is_none() && !claim.is_deleting()
}

struct Launcher<'a> {
    cluster: &'a Cluster,
    cloud: &'a dyn Cloud,
    supply: Supply<'a>,
    replacements: BTreeSet<String>,
    for_replacements: Turnstile,
    for_others: Turnstile,
    /// By claim, when an answer first held a throttle.
    throttled_since: Mutex<BTreeMap<String, Instant>>,
    report: Mutex<Report>,
}

/// What is left to do for a claim in this invocation.
enum Next {
    Nothing,
    Launched {
        subnet: String,
    },
    /// Another step, from the claim as now stored.
    Step(Box<NodeClaim>),
}

impl Launcher<'_> {
    async fn launch(&self, mut claim: NodeClaim, deadline: Instant) {
        for _ in 0..MAX_STEPS {
            if Instant::now() + TIME_FOR_AN_ATTEMPT > deadline {
                break;
            }
            let next = match self.step(&claim).await {
                Err(error) if error.is_conflict() || error.is_not_found() => {
                    self.reread(&claim).await.map(|claim| claim.map_or(Next::Nothing, |it| Next::Step(it.into())))
                }
                next => next,
            };
            match next {
                Ok(Next::Step(next)) if awaits_launch(&next) => claim = *next,
                Ok(_) => return,
                Err(error) => {
                    tracing::warn!(error = format!("{:#}", anyhow::Error::new(error)), "launch interrupted");
                    self.report().failures.push(claim.pool_name().map(Into::into));
                    return self.retry_after(RETRY_DELAY.unsigned_abs());
                }
            }
        }
        self.retry_after(Duration::ZERO);
    }

    fn turnstile(&self, claim: &NodeClaim) -> &Turnstile {
        if self.replacements.contains(claim.name()) { &self.for_replacements } else { &self.for_others }
    }

    fn retry_after(&self, delay: Duration) {
        let soonest = &mut self.report().retry_after;
        *soonest = Some(soonest.map_or(delay, |soonest| soonest.min(delay)));
    }

    fn report(&self) -> MutexGuard<'_, Report> {
        locked(&self.report)
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
