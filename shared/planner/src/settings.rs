//! The settings that change a plan.

use joiner_core::config::Config;
use joiner_core::timeouts::Timeouts;

use crate::batch::BatchLimit;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub timeouts: Timeouts,
    /// Karpenter's `PREFERENCE_POLICY=Ignore`.
    pub ignore_preferences: bool,
    /// Karpenter's `MIN_VALUES_POLICY=BestEffort`.
    pub relax_min_values: bool,
    /// With `None`, all the waiting pods are planned at once.
    pub(crate) batch_limit: Option<BatchLimit>,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        let Config { timeouts, ignore_preferences, relax_min_values, .. } = *config;
        Self { timeouts, ignore_preferences, relax_min_values, batch_limit: None }
    }

    /// Limits each plan to a batch of pods that a Lambda function can plan in time.
    pub fn in_batches(self) -> Self {
        Self { batch_limit: Some(BatchLimit::FOR_LAMBDA), ..self }
    }
}
