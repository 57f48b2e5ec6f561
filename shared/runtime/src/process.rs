//! What every invocation does first and last.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use aws_lambda_events::sqs::SqsBatchResponse;
use joiner_cloud::Cloud;
use joiner_cluster::{Clock, Cluster};
use joiner_controllers::effect::Decision;
use joiner_core::function::Function;
use joiner_core::launch::ClusterDetails;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use crate::cache::Cache;
use crate::executor::Executor;
use crate::invocation::Invocation;
use crate::metrics::Tally;
use crate::settings::Settings;
use crate::trigger::Trigger;
use crate::{functions, heartbeat};

/// Work should stop this long before Lambda's deadline, which leaves time to hand over the rest.
const STOP_MARGIN: Duration = Duration::from_secs(5);
/// Work that has not stopped is cut off here, so that the failure is logged and the process survives.
const CUT_OFF_MARGIN: Duration = Duration::from_secs(1);
/// The longest timeout that Lambda allows.
const TIME_FOR_A_DRY_RUN: Duration = Duration::from_mins(15);

/// One Lambda execution environment. It keeps no connection, because a freeze kills them silently.
pub struct Process {
    function: Function,
    settings: Settings,
    clock: Clock,
    cache: Rc<Cache>,
}

/// The servers that one invocation talks to.
pub struct Connection {
    pub cluster: Cluster,
    pub cloud: Rc<dyn Cloud>,
    pub details: ClusterDetails,
}

pub struct Response {
    /// For a batch of messages, those that must come again. Only a sweep fails as a whole.
    pub answer: Result<Option<SqsBatchResponse>>,
    /// CloudWatch EMF documents.
    pub metrics: Vec<String>,
    /// Also if the function carried on from it.
    pub had_error: bool,
}

pub struct DryRun {
    pub decision: Decision,
    /// The first few that the function met.
    pub errors: Vec<String>,
}

impl Process {
    pub fn new(function: Function, settings: Settings, clock: Clock) -> Self {
        settings.config.class_kind().serve();
        Self { function, settings, clock, cache: Rc::default() }
    }

    /// Serves one of Lambda's events: a batch from SQS, or anything else for a sweep.
    pub async fn invoke(
        &self,
        connect: impl Future<Output = Result<Connection>>,
        event: Value,
        request_id: &str,
        time_left: Duration,
    ) -> Response {
        let trigger = Trigger::decode(self.function, event);
        let before_end = |margin| Instant::now() + time_left.saturating_sub(margin);
        let (deadline, cut_off) = (before_end(STOP_MARGIN), before_end(CUT_OFF_MARGIN));
        let last_moment = before_end(CUT_OFF_MARGIN / 2);
        let (metrics, connected) = (Rc::<Tally>::default(), OnceCell::new());

        let work = async {
            let connection = connect.await?;
            connected.get_or_init(|| connection.cluster.clone());
            let invocation = self.begin(connection, &trigger, request_id, deadline, &metrics);
            let executor = Executor::new(&invocation, None);
            let outcome = functions::handle(&invocation, &executor).await;
            // Before the journal and the metrics, which no retry should wait for.
            let is_retried = outcome.is_err() && invocation.retry_soon().await;
            let (has_failed, finished) = (outcome.is_err(), executor.finish(outcome.is_err()).await);
            match outcome.and(finished) {
                // A failed message is invisible for minutes. A message that an earlier retry replaces counts as done.
                Err(error) if (is_retried || !has_failed && invocation.retry_soon().await) && !invocation.is_sweep => {
                    invocation.report(&error)
                }
                outcome => outcome?,
            }
            Ok(())
        };
        let outcome = timeout_at(cut_off, work).await.unwrap_or_else(|_| Err(anyhow!("ran out of time")));
        if let Err(error) = &outcome {
            metrics.report(self.function, error);
        }
        if let (Trigger::Sweep, Some(cluster)) = (&trigger, connected.get()) {
            let first_error = metrics.errors.borrow().first().cloned();
            let heartbeat = heartbeat::of(self.clock.now(), self.settings.mode, &outcome, first_error.as_deref());
            heartbeat::leave(cluster, self.function, &heartbeat, last_moment).await;
        }
        Response {
            answer: trigger.answer(outcome),
            metrics: metrics.lines(&self.settings.cluster_name, self.clock.now()),
            had_error: !metrics.errors.borrow().is_empty(),
        }
    }

    /// What a sweep would do first. It writes nothing but leases, so no job builds on another's result.
    pub async fn dry_run(&self, connection: Connection) -> DryRun {
        let (metrics, decision) = (Rc::<Tally>::default(), RefCell::default());
        let invocation =
            self.begin(connection, &Trigger::Sweep, "dry-run", Instant::now() + TIME_FOR_A_DRY_RUN, &metrics);
        invocation.optional(functions::handle(&invocation, &Executor::new(&invocation, Some(&decision))).await);
        DryRun { decision: decision.into_inner(), errors: metrics.errors.take() }
    }

    fn begin(
        &self,
        Connection { cluster, cloud, details }: Connection,
        trigger: &Trigger,
        id: &str,
        deadline: Instant,
        metrics: &Rc<Tally>,
    ) -> Invocation {
        Invocation {
            cluster,
            cloud,
            details: self.settings.for_nodes(details),
            settings: self.settings.clone(),
            deadline,
            id: id.to_owned(),
            function: self.function,
            is_sweep: matches!(trigger, Trigger::Sweep),
            messages: trigger.messages(),
            chain: trigger.chain(),
            metrics: metrics.clone(),
            cache: self.cache.clone(),
        }
    }
}
