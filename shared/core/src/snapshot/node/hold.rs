//! How far a new node has come in [steering](crate::records::hold).

use jiff::Timestamp;

use super::NodeRecord;
use crate::keys;
use crate::records::hold::{self, OVERDUE};

impl NodeRecord {
    /// Whether it is new, and not yet open to all pods.
    pub fn is_held(&self) -> bool {
        self.held_until().is_some()
    }

    /// Whether it is held, but open to its planned pods.
    pub fn is_reserved(&self) -> bool {
        self.is_held() && self.has_taint(keys::RESERVED_TAINT)
    }

    /// Not once somebody has opened the node, or cordoned it on top of the taint.
    pub fn is_hold_in_force(&self) -> bool {
        self.taints.iter().any(hold::is_taint) != self.is_cordoned
    }

    /// A time that cannot be read has passed.
    pub fn held_until(&self) -> Option<Timestamp> {
        self.annotations.get(keys::HELD_UNTIL).map(|text| text.parse().unwrap_or_default())
    }

    /// Whether it is held, and lifting the hold will open it.
    pub fn will_open(&self, now: Timestamp) -> bool {
        self.held_until().is_some()
            && !self.is_hold_overdue(now)
            && !(self.is_cordoned && self.taints.iter().any(hold::is_taint))
    }

    /// Whether it is so long past its time that something must be keeping it from opening.
    pub fn is_hold_overdue(&self, now: Timestamp) -> bool {
        self.held_until().is_some_and(|end| now.duration_since(end) >= OVERDUE)
    }

    pub fn opened_at(&self) -> Option<Timestamp> {
        self.annotations.get(keys::OPENED_AT)?.parse().ok()
    }
}
