//! The only code that changes a cluster or an account. Observe mode, deadlines, retries and reports happen here, once.

mod aws;
mod journal;
mod lease;
mod log;
mod pods;
mod prometheus;
mod reports;
mod write;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use joiner_cluster::{Evictor, Object, Versions, retry_on_conflict};
use joiner_controllers::effect::{
    Decision, Effect, ErrorKind, Job, Level, OnFailure, Outcome, Output, Reports, WriteError,
};
use joiner_core::catalog::Shortages;
use joiner_core::{config, metrics};
use serde_json::{Value, json};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, timeout_at};

use crate::invocation::Invocation;

pub(crate) use self::lease::renewing;

/// How a function's jobs share its time.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub jobs_at_once: usize,
    /// No job starts with less time than this left.
    pub time_for_a_job: Duration,
    /// When to reconcile again after a conflict, or with jobs left over. `None` leaves that to the next sweep.
    pub retry_after: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self { jobs_at_once: 16, time_for_a_job: Duration::ZERO, retry_after: None }
    }
}

/// What becomes of a job.
#[derive(Clone, Copy)]
pub(crate) enum Mode<'a> {
    Act,
    /// It is only logged.
    Observe,
    /// It is added to this decision, and so are all reports.
    DryRun(&'a RefCell<Decision>),
}

pub(crate) struct Executor<'a> {
    invocation: &'a Invocation,
    began: Instant,
    is_observing: Mutex<Option<bool>>,
    /// The events and wake-ups that have yet to be sent.
    pending: RefCell<Reports>,
    has_lost_a_wake_up: Cell<bool>,
    /// Set in a dry run, to gather all that would have been done or said.
    dry_run: Option<&'a RefCell<Decision>>,
    aws: aws::Shared,
    evictor: OnceCell<Evictor>,
    /// The shortages that this invocation has found, and the lock for storing them.
    shortages: (RefCell<Shortages>, Mutex<()>),
}

impl<'a> Executor<'a> {
    pub fn new(invocation: &'a Invocation, dry_run: Option<&'a RefCell<Decision>>) -> Self {
        let (is_observing, pending, has_lost_a_wake_up, aws, evictor, shortages) = Default::default();
        Self {
            invocation,
            began: Instant::now(),
            is_observing,
            pending,
            has_lost_a_wake_up,
            dry_run,
            aws,
            evictor,
            shortages,
        }
    }

    pub async fn mode(&self) -> Result<Mode<'a>> {
        Ok(match self.dry_run {
            Some(decision) => Mode::DryRun(decision),
            None if self.is_observing().await? => Mode::Observe,
            None => Mode::Act,
        })
    }

    /// Every job passes here before its first write. An observer still writes Joiner's own ConfigMaps and queues.
    async fn admit(&self, job: &Job) -> Result<(), WriteError> {
        let is_internal = !job.effects.is_empty() && job.effects.iter().all(|effect| effect.write.is_internal());
        if self.dry_run.is_none() && (is_internal || job.is_empty()) {
            return Ok(());
        }
        let cause = match self.mode().await {
            Ok(Mode::Act) => return Ok(()),
            Ok(Mode::Observe) => {
                self.log_what_would_happen(job);
                self.record_what_would_happen(job);
                "Joiner is observing".into()
            }
            Ok(Mode::DryRun(decision)) => {
                decision.borrow_mut().jobs.push(job.clone());
                "this is a dry run".into()
            }
            Err(error) => {
                self.log(Level::Error, &format!("{error:#}"), &job.subject);
                format!("{error:#}")
            }
        };
        Err(WriteError::new(ErrorKind::NotTried, cause))
    }

    /// Whether Joiner may write only its own ConfigMaps and queues: by its settings, or since Karpenter is the leader.
    pub async fn is_observing(&self) -> Result<bool> {
        let (settings, mut known) = (&self.invocation.settings, self.is_observing.lock().await);
        if let Some(is_observing) = known.or((settings.mode == config::Mode::Observe).then_some(true)) {
            return Ok(is_observing);
        }
        let is_leading = self.invocation.cluster.is_karpenter_leading(&settings.config.leader_election_name);
        let is_leading = is_leading.await.context("checking for Karpenter")?;
        if is_leading {
            self.log_hourly(Level::Warn, "standing back while Karpenter holds its lease", &Value::Null);
            if self.invocation.is_sweep {
                self.invocation.measure(metrics::STANDING_BACK, None, 1.0);
            }
        }
        Ok(*known.insert(is_leading))
    }

    /// For an invocation that starts over from fresh reads.
    pub async fn check_for_karpenter_again(&self) -> Result<bool> {
        self.is_observing.lock().await.take();
        self.is_observing().await
    }

    /// Returns an outcome for each job, in their order.
    pub async fn execute(&self, decision: &Decision, limits: Limits) -> Result<Vec<Outcome>> {
        self.report_if_active(&decision.reports).await?;
        // Unordered, so that a slow job does not keep later jobs from starting.
        let jobs = stream::iter(decision.jobs.iter().enumerate());
        let jobs = jobs.map(async |(at, job)| (at, self.run(job, limits).await)).buffer_unordered(limits.jobs_at_once);
        let mut outcomes: Vec<_> = jobs.collect().await;
        outcomes.sort_by_key(|(at, _)| *at);
        Ok(outcomes.into_iter().map(|(_, outcome)| outcome).collect())
    }

    /// Errors are reported here. The outcome is for a controller that has a next step.
    pub async fn run(&self, job: &Job, limits: Limits) -> Outcome {
        if !self.invocation.has_time_for(limits.time_for_a_job) {
            return self.leave(limits, "there is no time left");
        }
        let outcome = self.run_effects(job, limits, None).await;
        self.requeue_if_outdated(&outcome, limits);
        outcome
    }

    /// Decides afresh, from the object as it is stored then, whenever somebody else has written first.
    pub async fn run_until_current<K: Object>(
        &self,
        object: &K,
        decide: impl AsyncFn(&K) -> Result<Job, WriteError>,
    ) -> Outcome {
        let attempt = async |is_repeat: bool| {
            let name = object.meta().name.as_deref().unwrap_or_default();
            let stored =
                if is_repeat { self.invocation.cluster.get::<K>(name).await } else { Ok(Some(object.clone())) };
            let job = match stored.map_err(WriteError::from) {
                Ok(Some(stored)) if stored.meta().uid == object.meta().uid => decide(&stored).await,
                Ok(_) => return Ok(Output::Done),
                Err(error) => Err(error),
            };
            let job = job.inspect_err(|error| self.log(Level::Error, &format!("{name}: {error}"), &Value::Null))?;
            self.run_effects(&job, Limits::default(), None).await
        };
        let outcome = retry_on_conflict(WriteError::is_outdated, attempt).await;
        if let Some(error) = outcome.as_ref().err().filter(|error| error.is_outdated()) {
            self.log(Level::Error, &format!("gave up after repeated conflicts: {error}"), &Value::Null);
        }
        outcome
    }

    /// For writes to Joiner's own ConfigMaps that the invocation cannot go on without.
    pub async fn require(&self, job: &Job) -> Result<()> {
        match self.admit(job).await {
            Err(_) if self.dry_run.is_some() => return Ok(()),
            admitted => admitted?,
        }
        for effect in &job.effects {
            let outcome = self.apply(effect, &Value::Null, &mut Versions::default()).await;
            outcome.with_context(|| format!("cannot {}", effect.action))?;
        }
        self.report_about(&job.subject, &job.on_success);
        Ok(())
    }

    /// For a controller that answers every error itself.
    pub async fn call(&self, effect: Effect) -> Outcome {
        let job = Job::new(Value::Null, [effect]);
        self.admit(&job).await?;
        self.apply(&job.effects[0], &job.subject, &mut Versions::default()).await
    }

    async fn run_effects(&self, job: &Job, limits: Limits, lease: Option<&lease::Shared<'_>>) -> Outcome {
        self.admit(job).await?;
        let (mut versions, mut output) = (Versions::default(), Output::Done);
        let end = job.time_limit.map(|limit| Instant::now() + limit);
        for effect in &job.effects {
            let write = async { self.apply(&*lease::fenced(effect, lease).await?, &job.subject, &mut versions).await };
            match until(end, write).await {
                Ok(last) => output = last,
                Err(error) if error.is_outdated() && effect.on_failure == OnFailure::Skip => self.requeue(limits),
                Err(error) if error.is_outdated() => return Err(error),
                Err(error) => {
                    self.log(Level::Error, &format!("cannot {}: {error}", effect.action), &job.subject);
                    self.warn(effect, &error.message);
                    if effect.on_failure == OnFailure::Stop || end.is_some_and(|end| end <= Instant::now()) {
                        self.report_about(&job.subject, &job.on_error);
                        return Err(error);
                    }
                }
            }
        }
        if let Some(summary) = job.summary.as_ref().filter(|_| !job.is_routine) {
            self.log(Level::Info, summary, &job.subject);
        }
        self.report_about(&job.subject, &job.on_success);
        Ok(output)
    }

    async fn apply(&self, effect: &Effect, subject: &Value, versions: &mut Versions) -> Outcome {
        let write = self.write(effect, subject, versions);
        let output = until(effect.time_limit.map(|limit| Instant::now() + limit), write).await?;
        tracing::debug!(fields = %json!({"subject": subject, "reason": effect.reason}), "did {}", effect.action);
        self.report_written(subject, &effect.on_success, &output);
        Ok(output)
    }

    fn leave(&self, limits: Limits, cause: &str) -> Outcome {
        self.requeue(limits);
        Err(WriteError::new(ErrorKind::NotTried, cause))
    }

    fn requeue_if_outdated(&self, outcome: &Outcome, limits: Limits) {
        if outcome.as_ref().is_err_and(WriteError::is_outdated) {
            self.requeue(limits);
        }
    }

    fn requeue(&self, limits: Limits) {
        if let Some(wait) = limits.retry_after {
            self.report(&Reports { requeue_at: Some(self.invocation.now() + wait), ..Reports::default() });
        }
    }
}

async fn until(end: Option<Instant>, write: impl Future<Output = Outcome>) -> Outcome {
    let silence = |_| Err(WriteError::new(ErrorKind::Unanswered, "the API server gave no answer in time"));
    match end {
        Some(end) => timeout_at(end, write).await.unwrap_or_else(silence),
        None => write.await,
    }
}
