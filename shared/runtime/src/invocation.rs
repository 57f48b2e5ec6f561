pub(crate) mod news;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use joiner_cloud::Cloud;
use joiner_cluster::{Cluster, HeldLease};
use joiner_controllers::wake::Chain;
use joiner_core::function::Function;
use joiner_core::launch::ClusterDetails;
use joiner_core::metrics::{self, Metric};
use tokio::time::Instant;

use crate::cache::Cache;
use crate::metrics::Tally;
use crate::{Message, Mode, Settings};

/// A later look is left to a sweep, which will then be near enough to ask for it.
const LONGEST_DELAY: Duration = Duration::from_secs(60);
const WAIT_FOR_LEASE: Duration = Duration::from_secs(2);
const LEASE_POLL: Duration = Duration::from_millis(100);

/// One look at the cluster, with connections made for it alone.
pub struct Invocation {
    pub cluster: Cluster,
    pub cloud: Rc<dyn Cloud>,
    pub details: ClusterDetails,
    pub settings: Settings,
    /// When to stop working. A few seconds are left after it, enough to send a wake-up.
    pub deadline: Instant,
    /// Lambda's request ID.
    pub id: String,
    /// The interruption queue's batch. Wake-ups say nothing, so the other functions get none.
    pub messages: Vec<Message>,
    pub(crate) function: Function,
    pub(crate) is_sweep: bool,
    pub(crate) chain: Chain,
    pub(crate) metrics: Tally,
    pub(crate) cache: Rc<Cache>,
}

impl Invocation {
    /// Whether the schedule, and not a wake-up, began this look.
    pub fn is_sweep(&self) -> bool {
        self.is_sweep
    }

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

    /// Whether Joiner may write more than its own ConfigMaps and lease.
    pub async fn may_act(&self) -> Result<bool> {
        if self.settings.mode == Mode::Observe {
            return Ok(false);
        }
        let lease = &self.settings.config.leader_election_name;
        let is_leading = self.cluster.is_karpenter_leading(lease).await.context("checking for Karpenter")?;
        if is_leading && self.is_news("standing back") {
            tracing::warn!("standing back while Karpenter holds its lease");
        }
        if is_leading && self.is_sweep {
            self.measure(metrics::STANDING_BACK, None, 1.0);
        }
        Ok(!is_leading)
    }

    /// The planner's lease. A plan takes moments, so waiting for it is quicker than another wake-up.
    pub async fn take_lease(&self) -> Result<Option<HeldLease>> {
        let start = Instant::now();
        loop {
            let lease = self.cluster.try_lease(&self.id).await.context("taking the lease")?;
            if lease.is_some() {
                return Ok(lease);
            }
            if start.elapsed() >= WAIT_FOR_LEASE {
                tracing::info!("another planner holds the lease");
                return Ok(None);
            }
            tokio::time::sleep(LEASE_POLL).await;
        }
    }

    pub async fn wake(&self, function: Function) -> Result<()> {
        self.wake_after(function, Duration::ZERO).await
    }

    /// Asks for a look after `delay`. Nothing is sent where a sweep will do as well, or must end a long chain.
    pub async fn wake_after(&self, function: Function, delay: Duration) -> Result<()> {
        self.wake_in_chain(self.chain, function, delay).await
    }

    /// Wakes this function however long the chain has grown. The caller must bound its own looks.
    pub async fn requeue_after(&self, delay: Duration) -> Result<()> {
        self.wake_in_chain(Chain::default(), self.function, delay).await
    }

    async fn wake_in_chain(&self, chain: Chain, function: Function, delay: Duration) -> Result<()> {
        if delay > LONGEST_DELAY {
            return Ok(());
        }
        let Some(chain) = chain.next() else {
            tracing::warn!(function = function.name(), "leaving a long chain of wake-ups to the next sweep");
            return Ok(());
        };
        if function != self.function {
            return self.send(function, chain, delay).await;
        }
        // Otherwise every wake-up in a burst would start a polling chain of its own.
        let now = self.now().as_millisecond();
        let due = now + delay.as_millis() as i64;
        if !(now + 1..=due).contains(&self.cache.next_wake_up.get()) {
            self.send(function, chain, delay).await?;
            self.cache.next_wake_up.set(due);
        }
        Ok(())
    }

    /// Adds to a count. Call it only after a write that one invocation alone can win.
    pub fn count(&self, metric: Metric, dimension: Option<&str>, amount: usize) {
        self.metrics.values().count(metric, dimension, amount);
    }

    /// Records one sample of a level or a duration.
    pub fn measure(&self, metric: Metric, dimension: Option<&str>, value: f64) {
        self.metrics.values().measure(metric, dimension, value);
    }

    /// Logs and counts an error that the function carries on from.
    pub fn report(&self, error: &anyhow::Error) {
        self.metrics.report(self.function, error);
    }

    /// Whether another try was asked for.
    pub(crate) async fn retry_soon(&self) -> bool {
        let Some((chain, delay)) = self.chain.retry() else { return false };
        self.send(self.function, chain, delay).await.is_ok()
    }

    async fn send(&self, function: Function, chain: Chain, delay: Duration) -> Result<()> {
        let name = function.name();
        let queue = self.settings.queue_url(function).with_context(|| format!("the {name} has no queue"))?;
        self.cloud.wake(queue, &chain.to_message(), delay).await.with_context(|| format!("waking {name}"))?;
        tracing::debug!(function = name, delay_seconds = delay.as_secs_f64(), "sent a wake-up");
        Ok(())
    }
}
