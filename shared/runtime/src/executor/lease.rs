//! Jobs that spend room or budgets. Only the holder of the planner's lease may run them.

use std::borrow::Cow;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use jiff::SignedDuration;
use joiner_cluster::HeldLease;
use joiner_controllers::effect::{Effect, ErrorKind, Job, Outcome, Write, WriteError};
use joiner_controllers::provisioner::fence;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, sleep, timeout};

use super::{Executor, Limits};

const WAIT_FOR_LEASE: Duration = Duration::from_secs(2);
const LEASE_POLL: Duration = Duration::from_millis(100);
/// A long job renews the lease, or its last claims would be late.
const TIME_TO_CREATE: SignedDuration = SignedDuration::from_secs(20);
const RENEW_BACKLOG_AFTER: Duration = Duration::from_secs(10);

pub(super) type Shared<'a> = Mutex<&'a mut HeldLease>;

impl Executor<'_> {
    /// A plan takes moments, so waiting for the lease is quicker than another wake-up.
    pub async fn take_lease(&self) -> Result<Option<HeldLease>> {
        let start = Instant::now();
        loop {
            let lease = self.invocation.cluster.try_lease(&self.invocation.id).await.context("taking the lease")?;
            if lease.is_some() {
                return Ok(lease);
            }
            if start.elapsed() >= WAIT_FOR_LEASE {
                tracing::info!("another planner holds the lease");
                return Ok(None);
            }
            sleep(LEASE_POLL).await;
        }
    }

    /// Checks the lease before each group of jobs, and frees it afterwards. Returns an outcome for each job.
    pub async fn run_and_release(&self, mut lease: HeldLease, jobs: &[Job], limits: Limits) -> Vec<Outcome> {
        let (shared, mut outcomes) = (Mutex::new(&mut lease), Vec::new());
        for group in jobs.chunks(limits.jobs_at_once) {
            let renewed = shared.lock().await.renew().await.context("renewing the lease");
            let held = renewed.and_then(|is_held| is_held.then_some(()).context("another planner has taken the lease"));
            let is_held = self.invocation.optional(held).is_some();
            if !is_held || !self.invocation.has_time_for(limits.time_for_a_job) {
                break;
            }
            outcomes.extend(join_all(group.iter().map(|job| self.run_effects(job, limits, Some(&shared)))).await);
        }
        outcomes.iter().for_each(|outcome| self.requeue_if_outdated(outcome, limits));
        outcomes.resize_with(jobs.len(), || self.leave(limits, "the lease or the time ran out"));
        // A write that got no clear answer may yet land. The lease then runs out by itself, so nobody plans meanwhile.
        if !outcomes.iter().any(|outcome| outcome.as_ref().is_err_and(|error| error.kind == ErrorKind::Unanswered)) {
            lease.release().await;
        }
        outcomes
    }
}

/// Gives a new claim the time by which it must exist.
pub(super) async fn fenced<'e>(effect: &'e Effect, lease: Option<&Shared<'_>>) -> Result<Cow<'e, Effect>, WriteError> {
    let (Write::CreateClaim(claim), Some(lease)) = (&effect.write, lease) else { return Ok(Cow::Borrowed(effect)) };
    let mut claim = claim.clone();
    fence(&mut claim, lease.lock().await.last_for(TIME_TO_CREATE).await.map_err(WriteError::from)?);
    Ok(Cow::Owned(Effect { write: Write::CreateClaim(claim), ..effect.clone() }))
}

/// Keeps the lease on a backlog of launches for as long as the work takes, and then frees it.
pub(crate) async fn renewing<T>(lease: Option<HeldLease>, work: impl Future<Output = T>) -> T {
    let Some(mut lease) = lease else { return work.await };
    let done = Notify::new();
    let work = async {
        let outcome = work.await;
        done.notify_one();
        outcome
    };
    // A renewal is never cut short, or the release would find a version that it does not know.
    let keep = async {
        let mut done = pin!(done.notified());
        while timeout(RENEW_BACKLOG_AFTER, &mut done).await.is_err() {
            if let Err(error) = lease.renew().await {
                tracing::warn!(%error, "cannot renew the backlog's lease");
            }
        }
        lease.release().await;
    };
    tokio::join!(work, keep).0
}
