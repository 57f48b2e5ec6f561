//! The connections, settings and deadline of one invocation.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_cloud::Cloud;
use joiner_cluster::Cluster;
use joiner_controllers::wake::Chain;
use joiner_core::function::Function;
use joiner_core::launch::ClusterDetails;
use joiner_core::metrics::{Metric, Sample};
use tokio::time::{Instant, timeout};

use crate::cache::Cache;
use crate::metrics::Tally;
use crate::settings::Settings;
use crate::trigger::Message;

/// One run of a function, with connections made for it alone.
pub(crate) struct Invocation {
    pub cluster: Cluster,
    pub cloud: Rc<dyn Cloud>,
    pub details: ClusterDetails,
    pub settings: Settings,
    /// When to stop working. A few seconds are left after it, enough to send a wake-up.
    pub deadline: Instant,
    /// Lambda's request ID.
    pub id: String,
    /// The interruption queue's batch. Wake-ups say nothing, so the other functions get none.
    pub messages: Rc<[Message]>,
    pub function: Function,
    /// Whether the schedule began the invocation, and not a message.
    pub is_sweep: bool,
    pub chain: Chain,
    pub metrics: Rc<Tally>,
    pub cache: Rc<Cache>,
}

impl Invocation {
    pub fn now(&self) -> Timestamp {
        self.cluster.now()
    }

    /// Zero for a time that has passed.
    pub fn time_until(&self, time: Timestamp) -> Duration {
        time.duration_since(self.now()).try_into().unwrap_or_default()
    }

    pub fn has_time_for(&self, work: Duration) -> bool {
        self.deadline.saturating_duration_since(Instant::now()) >= work
    }

    pub fn count(&self, metric: Metric, dimension: Option<&str>, amount: usize) {
        self.metrics.add(Sample::count(metric, dimension, amount));
    }

    pub fn measure(&self, metric: Metric, dimension: Option<&str>, value: f64) {
        self.metrics.add(Sample::measure(metric, dimension, value));
    }

    /// Logs and counts an error that the function carries on from.
    pub fn report(&self, error: &anyhow::Error) {
        self.metrics.report(self.function, error);
    }

    /// For a read that a decision can do without.
    pub fn optional<T>(&self, read: Result<T>) -> Option<T> {
        read.inspect_err(|error| self.report(error)).ok()
    }

    /// Whether another try was asked for.
    pub async fn retry_soon(&self) -> bool {
        let Some((chain, delay)) = self.chain.retry() else { return false };
        self.send(self.function, chain, delay).await.is_ok()
    }

    pub async fn send(&self, function: Function, chain: Chain, delay: Duration) -> Result<()> {
        let name = function.name();
        let queue = self.settings.queues.get(name).with_context(|| format!("the {name} has no queue"))?;
        self.cloud.wake(queue, &chain.to_message(), delay).await.with_context(|| format!("waking {name}"))?;
        tracing::debug!(function = name, delay_seconds = delay.as_secs_f64(), "sent a wake-up");
        Ok(())
    }
}

/// For a call to EC2 that other work waits for.
pub(crate) async fn within<T>(limit: Duration, call: impl Future<Output = joiner_cloud::Result<T>>) -> Result<T> {
    Ok(timeout(limit, call).await.context("AWS did not answer in time")??)
}
