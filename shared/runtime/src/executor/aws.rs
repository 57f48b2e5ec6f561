//! Calls that change something in AWS, within EC2's rate limits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use joiner_cloud::{CloudError, Doubt, Found};
use joiner_controllers::effect::{Output, WriteError};
use joiner_controllers::gate::Permit;
use joiner_controllers::provisioner::{CallPacer, MAX_THROTTLED};
use joiner_core::launch::{Failure, FleetAnswer, FleetRequest, Template, Verdict};
use tokio::sync::{Mutex, OnceCell};
use tokio::time::{Instant, sleep};

use super::Executor;

/// What the jobs of one invocation share.
pub(super) struct Shared {
    /// By name, the launch templates that are known to exist.
    templates: RefCell<BTreeMap<String, Rc<OnceCell<()>>>>,
    urgent_launches: RateLimiter,
    other_launches: RateLimiter,
    /// The instances that wait for the call under way to end.
    to_terminate: RefCell<BTreeMap<String, Permit>>,
    terminated: Mutex<BTreeMap<String, Result<Found, CloudError>>>,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            templates: RefCell::default(),
            urgent_launches: RateLimiter::new(CallPacer::for_replacements()),
            other_launches: RateLimiter::new(CallPacer::for_others()),
            to_terminate: RefCell::default(),
            terminated: Mutex::default(),
        }
    }
}

impl Executor<'_> {
    pub(super) async fn create_fleet(&self, request: &FleetRequest, token: &str, is_urgent: bool) -> Output {
        let limiter = if is_urgent { &self.aws.urgent_launches } else { &self.aws.other_launches };
        let (doubt, start) = (Doubt::default(), Instant::now());
        let answer = loop {
            limiter.wait().await;
            let answer = self.invocation.cloud.create_fleet(request, token, &doubt).await;
            if !answer.as_ref().is_err_and(|error| error.is(Failure::THROTTLED)) {
                break answer;
            }
            limiter.pacer.borrow_mut().throttled(limiter.start.elapsed());
            if start.elapsed() > MAX_THROTTLED.unsigned_abs() {
                break answer;
            }
        };
        let refusal =
            answer.as_ref().err().and_then(|error| FleetAnswer::refusal(error.code.as_ref()?, &error.message));
        if answer.iter().chain(&refusal).any(|answer| matches!(answer.verdict(request), Verdict::Throttled(_))) {
            limiter.pacer.borrow_mut().out_of_instances(limiter.start.elapsed());
        }
        Output::Fleet {
            answer: answer.map_err(|error| WriteError::from(error).into()),
            may_hide_instance: doubt.is_raised(),
        }
    }

    pub(super) async fn ensure_template(&self, template: &Template, was_deleted: bool) -> Result<(), CloudError> {
        if was_deleted {
            self.aws.templates.borrow_mut().remove(&template.name());
        }
        let ensured = self.aws.templates.borrow_mut().entry(template.name()).or_default().clone();
        ensured.get_or_try_init(|| self.invocation.cloud.ensure_template(template)).await.copied()
    }

    /// `TerminateInstances` refills at five calls a second, so the instances that come due during a call share the next.
    pub(super) async fn terminate(&self, id: &str, permit: Permit) -> Result<Found, CloudError> {
        self.aws.to_terminate.borrow_mut().insert(id.into(), permit);
        let mut results = self.aws.terminated.lock().await;
        if !results.contains_key(id) {
            let mut batch = self.aws.to_terminate.take();
            batch.insert(id.into(), permit);
            results.extend(self.invocation.cloud.terminate(&Vec::from_iter(batch)).await);
        }
        self.aws.to_terminate.borrow_mut().remove(id);
        results.remove(id).unwrap_or_else(|| Err(CloudError::new("TerminateInstances", "no answer")))
    }
}

struct RateLimiter {
    start: Instant,
    pacer: RefCell<CallPacer>,
    /// Tokio's lock is fair, so callers keep their order.
    queue: Mutex<()>,
}

impl RateLimiter {
    fn new(pacer: CallPacer) -> Self {
        Self { start: Instant::now(), pacer: pacer.into(), queue: Mutex::default() }
    }

    async fn wait(&self) {
        let _first = self.queue.lock().await;
        let take = || self.pacer.borrow_mut().take(self.start.elapsed());
        while let Err(wait) = take() {
            sleep(wait).await;
        }
    }
}
