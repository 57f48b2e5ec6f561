//! The only code that changes a cluster or an account. Observe mode, deadlines, retries and reports happen here, once.

mod aws;
mod lease;
mod log;
mod pods;
mod reports;
mod store;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use joiner_cluster::{Object, Versions, retry_on_conflict};
use joiner_controllers::effect::{
    Decision, Effect, ErrorKind, Job, Level, OnFailure, Outcome, Output, Reports, Write, WriteError,
};
use joiner_core::config::Mode;
use joiner_core::metrics;
use serde_json::{Value, json};
use tokio::sync::Mutex;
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

pub(crate) struct Executor<'a> {
    invocation: &'a Invocation,
    is_observing: Mutex<Option<bool>>,
    /// The events and wake-ups that have yet to be sent.
    pending: RefCell<Reports>,
    has_lost_a_wake_up: Cell<bool>,
    /// In a dry run, all that would have been done or said.
    dry_run: Option<&'a RefCell<Decision>>,
    aws: aws::Shared,
    pods: pods::Shared,
}

impl<'a> Executor<'a> {
    pub fn new(invocation: &'a Invocation) -> Self {
        Self {
            invocation,
            is_observing: Mutex::default(),
            pending: RefCell::default(),
            has_lost_a_wake_up: Cell::new(false),
            dry_run: None,
            aws: aws::Shared::default(),
            pods: pods::Shared::default(),
        }
    }

    /// One that carries out no effect and sends no report, but adds them to the decision.
    pub fn dry(invocation: &'a Invocation, decision: &'a RefCell<Decision>) -> Self {
        Self { dry_run: Some(decision), ..Self::new(invocation) }
    }

    /// Returns whether this is a dry run.
    fn only_notes(&self, note: impl FnOnce(&mut Decision)) -> bool {
        self.dry_run.map(|decision| note(&mut decision.borrow_mut())).is_some()
    }

    /// Whether Joiner may write only its own ConfigMaps and queues: by its settings, or since Karpenter is the leader.
    pub async fn is_observing(&self) -> Result<bool> {
        let (settings, mut known) = (&self.invocation.settings, self.is_observing.lock().await);
        if let Some(is_observing) = known.or((settings.mode == Mode::Observe).then_some(true)) {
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

    /// Hands back a last `Terminate` as a job of its own, so that the caller need not wait for EC2.
    pub async fn run_up_to_terminate(&self, mut job: Job, limits: Limits) -> Option<Job> {
        let is_acting = self.dry_run.is_none() && self.is_observing().await.is_ok_and(|is_observing| !is_observing);
        let terminate = job.effects.pop_if(|last| is_acting && matches!(last.write, Write::Terminate { .. }));
        self.run(&job, limits).await.ok()?;
        Some(Job::new(job.subject, [terminate?]))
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
        if self.only_notes(|decision| decision.jobs.push(job.clone())) {
            return Ok(());
        }
        for effect in &job.effects {
            self.call(effect).await.with_context(|| format!("cannot {}", effect.action))?;
        }
        self.report_about(&job.subject, &job.on_success);
        Ok(())
    }

    /// For a controller that answers every error itself.
    pub async fn call(&self, effect: &Effect) -> Outcome {
        if self.only_notes(|decision| decision.jobs.push(Job::new(Value::Null, [effect.clone()]))) {
            return Err(WriteError::new(ErrorKind::NotTried, "this is a dry run"));
        }
        if !effect.write.is_internal() && self.is_observing_or_error().await? {
            return Err(WriteError::new(ErrorKind::NotTried, "Joiner is observing"));
        }
        self.apply(effect, &Value::Null, &mut Versions::default()).await
    }

    async fn run_effects(&self, job: &Job, limits: Limits, lease: Option<&lease::Shared<'_>>) -> Outcome {
        if self.only_notes(|decision| decision.jobs.push(job.clone())) {
            return Err(WriteError::new(ErrorKind::NotTried, "this is a dry run"));
        }
        let is_internal = !job.effects.is_empty() && job.effects.iter().all(|effect| effect.write.is_internal());
        if !is_internal && !job.is_empty() {
            let is_observing = self.is_observing_or_error().await;
            if is_observing.inspect_err(|error| self.log(Level::Error, &error.message, &job.subject))? {
                self.log_what_would_happen(job);
                return Err(WriteError::new(ErrorKind::NotTried, "Joiner is observing"));
            }
        }
        let (mut versions, mut output) = (Versions::default(), Output::Done);
        let end = job.time_limit.map(|limit| Instant::now() + limit);
        for effect in &job.effects {
            let write = async { self.apply(&*lease::fenced(effect, lease).await?, &job.subject, &mut versions).await };
            let outcome = until(end, write).await;
            match outcome {
                Ok(last) => output = last,
                Err(error) if error.is_outdated() && effect.on_failure == OnFailure::Skip => self.requeue(limits),
                Err(error) if error.is_outdated() => return Err(error),
                Err(error) => {
                    self.log(Level::Error, &format!("cannot {}: {error}", effect.action), &job.subject);
                    self.pending
                        .borrow_mut()
                        .events
                        .extend(effect.warning.iter().flat_map(|it| it.events(&error.message)));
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
        let write = async {
            match &effect.write {
                Write::RemovePods(removals) => self.remove_pods(removals, effect.warning.as_ref(), subject).await,
                Write::Nominate(nominations) => self.nominate(nominations).await,
                Write::Store(store) => self.store(store).await.map_err(WriteError::from),
                write => match self.invocation.cluster.write(write, versions).await {
                    Ok(Some(output)) => Ok(output),
                    Ok(None) => self.call_aws(write).await,
                    Err(error) => Err(WriteError::from(error)),
                },
            }
        };
        let output = until(effect.time_limit.map(|limit| Instant::now() + limit), write).await?;
        tracing::debug!(fields = %json!({"subject": subject, "reason": effect.reason}), "did {}", effect.action);
        self.report_about(subject, &effect.on_success);
        Ok(output)
    }

    async fn is_observing_or_error(&self) -> Result<bool, WriteError> {
        self.is_observing().await.map_err(|error| WriteError::new(ErrorKind::NotTried, format!("{error:#}")))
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
            self.pending.borrow_mut().requeue(self.invocation.now() + wait);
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
