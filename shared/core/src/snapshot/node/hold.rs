//! How far a new node has come in [steering](crate::records::hold).

use jiff::Timestamp;

use super::NodeRecord;
use crate::keys;
use crate::records::hold::{OVERDUE, SETTLING};

impl NodeRecord {
    /// Whether its cordon is Joiner's, and will be lifted once its pods are nominated to it.
    pub fn is_held(&self) -> bool {
        self.held_until().is_some()
    }

    /// Not once somebody has opened the node, or cordoned it on top of the taint.
    pub fn is_hold_in_force(&self) -> bool {
        self.has_taint(keys::HELD_TAINT) != self.is_cordoned
    }

    /// A time that cannot be read has passed.
    pub fn held_until(&self) -> Option<Timestamp> {
        self.annotations.get(keys::HELD_UNTIL).map(|text| text.parse().unwrap_or_default())
    }

    /// Whether it is held, and lifting the hold will open it.
    pub fn will_open(&self, now: Timestamp) -> bool {
        self.held_until().is_some()
            && !self.is_hold_overdue(now)
            && !(self.is_cordoned && self.has_taint(keys::HELD_TAINT))
    }

    /// Whether it is so long past its time that something must be keeping it from opening.
    pub fn is_hold_overdue(&self, now: Timestamp) -> bool {
        self.held_until().is_some_and(|end| now.duration_since(end) >= OVERDUE)
    }

    /// Whether it opened so lately that the scheduler may still be filling it.
    pub fn is_settling(&self, now: Timestamp) -> bool {
        self.opened_at().is_some_and(|at| now.duration_since(at).abs() < SETTLING)
    }

    pub fn opened_at(&self) -> Option<Timestamp> {
        self.annotations.get(keys::OPENED_AT)?.parse().ok()
    }
}
