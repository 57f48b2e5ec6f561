//! The subnets, security groups and reservations of the claims' instances, which only EC2 knows.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::launch::InstancePlacement;
use joiner_runtime::Invocation;
use tokio::time::timeout;

const KEPT_FOR: SignedDuration = SignedDuration::from_mins(5);
const TIME_FOR_EC2: Duration = Duration::from_secs(20);

#[derive(Default)]
pub(crate) struct Placements {
    known: BTreeMap<String, InstancePlacement>,
    since: Timestamp,
}

impl Placements {
    pub(crate) fn by_instance(&self) -> &BTreeMap<String, InstancePlacement> {
        &self.known
    }

    /// After a failure some are missing, and none is out of date.
    pub(crate) async fn update(&mut self, invocation: &Invocation, claims: &[NodeClaim]) -> Result<()> {
        let (now, mut earlier) = (Timestamp::now(), mem::take(&mut self.known));
        if now.duration_since(self.since) >= KEPT_FOR {
            earlier.clear();
            self.since = now;
        }
        let mut missing = Vec::new();
        for id in claims.iter().filter(|claim| !claim.is_deleting()).filter_map(NodeClaim::instance_id) {
            // A reservation that has ended leaves its instance running, and is no reason to replace that.
            match earlier.remove_entry(id).filter(|(_, placement)| placement.reservation.is_none()) {
                Some((id, placement)) => _ = self.known.insert(id, placement),
                None => missing.push(id.to_owned()),
            }
        }
        let listed = timeout(TIME_FOR_EC2, invocation.cloud.instances(&missing)).await;
        let listed = listed.context("EC2 did not answer in time")?.context("checking instances for drift")?;
        self.known.extend(listed.into_iter().map(|(id, instance)| (id, instance.placement)));
        Ok(())
    }
}
