//! Telling the user whether an overlay is applied.

use std::sync::Arc;

use jiff::Timestamp;

use super::Overlays;
use crate::api::condition::VALIDATION_SUCCEEDED;
use crate::api::{ConditionStatus, Event, NodeOverlay};

/// Why no part of an overlay is applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("{0}")]
    Invalid(String),
    #[error("NodeOverlay {with} has the same weight, and sets the same price or resource on {instance_type}")]
    Conflict { with: String, instance_type: Arc<str> },
}

impl Overlays {
    /// By the overlay's name.
    pub fn rejections(&self) -> impl Iterator<Item = (&str, &Rejection)> {
        self.rejected.iter().map(|(name, rejection)| (name.as_str(), rejection))
    }

    /// The overlay with the status to store, and a warning if it is rejected.
    pub fn assess(&self, overlay: &NodeOverlay, now: Timestamp) -> (NodeOverlay, Option<Event>) {
        let mut assessed = overlay.clone();
        let Some(rejection) = self.rejected.get(overlay.name()) else {
            assessed.set_true(VALIDATION_SUCCEEDED, now);
            return (assessed, None);
        };
        let reason = match rejection {
            Rejection::Invalid(_) => "RuntimeValidation",
            Rejection::Conflict { .. } => "Conflict",
        };
        let message = rejection.to_string();
        assessed.set_condition(VALIDATION_SUCCEEDED, ConditionStatus::False, reason, &message, now);
        (assessed, Some(Event::warning(overlay, reason, message)))
    }
}
