//! The memory that nodes really had, which corrects the estimate for their type and image.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::stored::FormatVersion;
use crate::quantity::Quantity;

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(60 * 24);
/// Seeing the same figure again renews it, but not so often that every node costs a write.
const RENEWED_AFTER: SignedDuration = SignedDuration::from_hours(24);

/// The lowest memory capacity seen for each instance type and image.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObservedMemory {
    version: FormatVersion,
    /// By instance type, then image ID.
    seen: BTreeMap<String, BTreeMap<String, Observation>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Observation {
    capacity: Quantity,
    at: Timestamp,
}

impl Observation {
    fn is_expired(&self, now: Timestamp) -> bool {
        now.duration_since(self.at) >= KEPT_FOR
    }

    fn replaces(&self, known: &Self) -> bool {
        self.capacity < known.capacity
            || known.is_expired(self.at)
            || (self.capacity == known.capacity && self.at.duration_since(known.at) >= RENEWED_AFTER)
    }
}

impl ObservedMemory {
    /// Records a node's memory capacity, and returns whether that changed anything.
    pub fn record(&mut self, instance_type: &str, image_id: &str, capacity: Quantity, now: Timestamp) -> bool {
        // A node that has not reported yet must not rule its type out for two months.
        if capacity <= Quantity::ZERO {
            return false;
        }
        let observation = Observation { capacity, at: now };
        let images = self.seen.entry(instance_type.into()).or_default();
        let is_new = images.get(image_id).is_none_or(|known| observation.replaces(known));
        if is_new {
            images.insert(image_id.into(), observation);
        }
        is_new
    }

    pub fn merge(&mut self, other: &Self) {
        for (instance_type, images) in &other.seen {
            for (image_id, observation) in images {
                self.record(instance_type, image_id, observation.capacity, observation.at);
            }
        }
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.seen.values_mut().for_each(|images| images.retain(|_, observation| !observation.is_expired(now)));
        self.seen.retain(|_, images| !images.is_empty());
    }

    pub(super) fn capacity(&self, instance_type: &str, image_id: &str, now: Timestamp) -> Option<Quantity> {
        let observation = self.seen.get(instance_type)?.get(image_id)?;
        (!observation.is_expired(now)).then_some(observation.capacity)
    }
}
