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
    pub starts_warm_nodes: bool,
    /// See [`crate::vcpu_quotas::within`].
    pub(crate) keeps_to_vcpu_quotas: bool,
    /// Set only to plan a static pool's own nodes.
    pub(crate) includes_static_pools: bool,
    /// With `None`, all the waiting pods are planned at once.
    pub(crate) batch_limit: Option<BatchLimit>,
}

impl Settings {
    pub fn of(config: &Config) -> Self {
        let Config { timeouts, ignore_preferences, relax_min_values, warm_nodes: starts_warm_nodes, .. } = *config;
        Self { timeouts, ignore_preferences, relax_min_values, starts_warm_nodes, ..Self::default() }
    }

    /// Limits each plan to a batch of pods that a Lambda function can plan in time.
    pub fn in_batches(self) -> Self {
        Self { batch_limit: Some(BatchLimit::FOR_LAMBDA), ..self }
    }
}
