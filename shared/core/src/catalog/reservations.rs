//! When a capacity reservation stops taking instances.

use jiff::{SignedDuration, Timestamp};

use crate::api::CapacityReservation;

/// EC2 starts to end a capacity block's instances 30 minutes early, and draining them takes ten more.
const BLOCK_CLOSES_EARLY: SignedDuration = SignedDuration::from_mins(40);
const EXPIRING: &str = "expiring";

pub fn is_block(reservation: &CapacityReservation) -> bool {
    reservation.reservation_type.as_deref() == Some("capacity-block")
}

/// Goes by the clock as well as the status, which may be old.
pub fn is_closing(reservation: &CapacityReservation, now: Timestamp) -> bool {
    let margin = if is_block(reservation) { BLOCK_CLOSES_EARLY } else { SignedDuration::ZERO };
    reservation.state.as_deref() == Some(EXPIRING)
        || reservation.end_time.as_ref().is_some_and(|end| end.0.duration_since(now) <= margin)
}

pub(crate) fn with_state(mut reservation: CapacityReservation, now: Timestamp) -> CapacityReservation {
    reservation.state = Some(if is_closing(&reservation, now) { EXPIRING } else { "active" }.into());
    reservation
}
