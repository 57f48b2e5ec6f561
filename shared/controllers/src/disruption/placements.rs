//! The subnets, security groups and reservations of the claims' instances, which only EC2 knows.

use std::collections::BTreeMap;
use std::mem;

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::launch::{Instance, InstancePlacement};

const KEPT_FOR: SignedDuration = SignedDuration::from_mins(5);

/// A cache of instances' placements. After a failed read some entries are missing, but none is out of date.
#[derive(Default)]
pub struct Placements {
    pub by_instance: BTreeMap<String, InstancePlacement>,
    since: Timestamp,
}

impl Placements {
    /// Drops what may be out of date, and returns the provider IDs to ask EC2 for.
    pub fn expire<'a>(&mut self, claims: &'a [NodeClaim], now: Timestamp) -> Vec<&'a str> {
        let mut earlier = mem::take(&mut self.by_instance);
        if now.duration_since(self.since) >= KEPT_FOR {
            earlier.clear();
            self.since = now;
        }
        let mut missing = Vec::new();
        let launched = claims.iter().filter(|claim| !claim.is_deleting());
        for (id, provider_id) in launched.filter_map(|claim| claim.instance_id().zip(claim.provider_id())) {
            // When a reservation ends its instance keeps running, which is no reason to replace the instance.
            match earlier.remove_entry(id).filter(|(_, placement)| placement.reservation.is_none()) {
                Some((id, placement)) => _ = self.by_instance.insert(id, placement),
                None => missing.push(provider_id),
            }
        }
        missing
    }

    pub fn add(&mut self, instances: impl Iterator<Item = Instance>) {
        self.by_instance.extend(instances.map(|instance| (instance.id, instance.placement)));
    }
}
