//! The leases that let one invocation plan and one launch a backlog.

mod karpenter;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;

use crate::client::Cluster;
use crate::error::Result;

const PLANNER_LEASE: &str = "joiner-planner";
const BACKLOG_LEASE: &str = "joiner-backlog";
/// How long planning stalls when a holder dies. It outlasts any one call made under the lease.
const DURATION_SECONDS: i32 = 30;

/// The right to plan or to launch a backlog, until it is released or expires.
pub struct HeldLease {
    cluster: Cluster,
    stored: Lease,
}

impl Cluster {
    /// Takes the planner's lease, unless someone holds it.
    pub async fn try_lease(&self, holder: &str) -> Result<Option<HeldLease>> {
        self.try_named_lease(PLANNER_LEASE, holder).await
    }

    /// Takes the right to launch a backlog of claims, unless someone has it.
    pub async fn try_backlog_lease(&self, holder: &str) -> Result<Option<HeldLease>> {
        self.try_named_lease(BACKLOG_LEASE, holder).await
    }

    async fn try_named_lease(&self, name: &str, holder: &str) -> Result<Option<HeldLease>> {
        let existing = self.get_in::<Lease>(Some(&self.namespace), name).await?;
        let now = self.now();
        let spec = Some(LeaseSpec {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(DURATION_SECONDS),
            acquire_time: Some(MicroTime(now)),
            renew_time: Some(MicroTime(now)),
            ..Default::default()
        });
        let written = match existing {
            Some(lease) if is_held(&lease, now) => return Ok(None),
            Some(lease) => self.update(&lease, &Lease { spec, ..lease.clone() }).await,
            None => {
                let name = Some(name.to_owned());
                let metadata = ObjectMeta { name, namespace: Some(self.namespace.clone()), ..Default::default() };
                self.create(&Lease { metadata, spec }).await
            }
        };
        match written {
            Err(error) if error.is_conflict() => Ok(None),
            written => Ok(Some(HeldLease { cluster: self.clone(), stored: written? })),
        }
    }
}

impl HeldLease {
    /// When others may take it, unless it is renewed.
    pub fn end(&self) -> Timestamp {
        let renewed = self.stored.spec.as_ref().and_then(|spec| spec.renew_time.as_ref());
        renewed.map(|time| time.0 + SignedDuration::from_secs(DURATION_SECONDS.into())).unwrap_or_default()
    }

    /// Extends the lease. False means that someone else has had it since, so what was read under it is stale.
    pub async fn renew(&mut self) -> Result<bool> {
        match self.extend().await {
            Err(error) if error.is_outdated() => Ok(false),
            extended => extended.map(|()| true),
        }
    }

    /// Renews it unless it has that long left, and returns its end. A lease that was lost is a conflict.
    pub async fn last_for(&mut self, time: SignedDuration) -> Result<Timestamp> {
        if self.end().duration_since(self.cluster.now()) < time {
            self.extend().await?;
        }
        Ok(self.end())
    }

    async fn extend(&mut self) -> Result<()> {
        let mut renewed = self.stored.clone();
        renewed.spec.get_or_insert_default().renew_time = Some(MicroTime(self.cluster.now()));
        self.stored = self.cluster.update(&self.stored, &renewed).await?;
        Ok(())
    }

    /// Frees the lease. If that fails, it expires by itself.
    pub async fn release(self) {
        let mut freed = self.stored.clone();
        freed.spec.get_or_insert_default().holder_identity = None;
        if let Err(error) = self.cluster.update(&self.stored, &freed).await {
            tracing::warn!(%error, "cannot release a lease");
        }
    }
}

fn is_held(lease: &Lease, now: Timestamp) -> bool {
    let Some(spec) = &lease.spec else { return false };
    let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(DURATION_SECONDS).into());
    spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
        && renewed_at(lease).is_none_or(|since| now.duration_since(since) < duration)
}

fn renewed_at(lease: &Lease) -> Option<Timestamp> {
    let renewed = lease.spec.as_ref().and_then(|spec| spec.renew_time.as_ref().or(spec.acquire_time.as_ref()));
    renewed.map(|time| time.0).or(lease.metadata.creation_timestamp.as_ref().map(|time| time.0))
}

#[cfg(test)]
mod tests;
