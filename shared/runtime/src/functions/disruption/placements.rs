//! The subnets, security groups and reservations of the claims' instances, which only EC2 knows.

use std::collections::BTreeMap;
use std::mem;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::launch::InstancePlacement;

use crate::Invocation;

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
        let (now, mut earlier) = (invocation.now(), mem::take(&mut self.known));
        if now.duration_since(self.since) >= KEPT_FOR {
            earlier.clear();
            self.since = now;
        }
        let mut missing = Vec::new();
        let launched = claims.iter().filter(|claim| !claim.is_deleting());
        for (id, provider_id) in launched.filter_map(|claim| claim.instance_id().zip(claim.provider_id())) {
            // A reservation that has ended leaves its instance running, and is no reason to replace that.
            match earlier.remove_entry(id).filter(|(_, placement)| placement.reservation.is_none()) {
                Some((id, placement)) => _ = self.known.insert(id, placement),
                None => missing.push(provider_id),
            }
        }
        let lookup = invocation.cloud.look_up(&missing, TIME_FOR_EC2).await;
        self.known.extend(lookup.found.into_iter().map(|(id, instance)| (id, instance.placement)));
        lookup.error.map_or(Ok(()), Err).context("checking instances for drift")
    }
}
