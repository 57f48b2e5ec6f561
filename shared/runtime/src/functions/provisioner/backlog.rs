//! The lease that leaves a backlog of launches to one invocation. It only saves work: launches are safe without it.

use std::pin::pin;
use std::time::Duration;

use joiner_cluster::HeldLease;
use joiner_controllers::provisioner::Line;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::Invocation;

const RENEW_AFTER: Duration = Duration::from_secs(10);

/// Drops the line's backlog if another invocation works on it. That one sends a wake-up when it stops.
pub(crate) async fn take_or_leave(invocation: &Invocation, line: &mut Line) -> Option<HeldLease> {
    if line.backlog.is_empty() {
        return None;
    }
    match invocation.cluster.try_backlog_lease(&invocation.id).await {
        Ok(Some(lease)) => return Some(lease),
        Ok(None) => line.backlog.clear(),
        Err(error) => invocation.report(&anyhow::Error::new(error).context("taking the backlog's lease")),
    }
    None
}

/// Keeps the lease for as long as the work takes, and then frees it.
pub(crate) async fn holding<T>(lease: Option<HeldLease>, work: impl Future<Output = T>) -> T {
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
        while timeout(RENEW_AFTER, &mut done).await.is_err() {
            if let Err(error) = lease.renew().await {
                tracing::warn!(%error, "cannot renew the backlog's lease");
            }
        }
        lease.release().await;
    };
    tokio::join!(work, keep).0
}
