//! Writes to many pods at once.

use std::future;
use std::time::Duration;

use futures::{StreamExt, stream};
use joiner_cluster::{Removed, Result};
use joiner_controllers::effect::{Effect, Level, PodSteer, Removal, Reports, WriteError};
use joiner_core::journal::{Entry, Kind};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout, timeout_at};

use super::Executor;

const REMOVALS_AT_ONCE: usize = 16;
const PATCHES_AT_ONCE: usize = 32;
/// Every node's next step waits for the slowest answer, and a pod near its deadline has ten seconds to be evicted in.
const TIME_FOR_A_POD: Duration = Duration::from_secs(2);
/// Wake-ups run beside a sweep, so a sweep can wait for a webhook that is slow but does answer.
const TIME_FOR_A_POD_IN_A_SWEEP: Duration = Duration::from_secs(7);
/// A patch that takes longer shows a webhook that hangs, for which no node should wait.
const TIME_FOR_A_PATCH: Duration = Duration::from_secs(5);
const TIME_FOR_ALL_PATCHES: Duration = Duration::from_secs(30);
/// Patches stop this long before the deadline, so that their nodes are still opened.
const TIME_TO_OPEN: Duration = Duration::from_secs(3);

impl Executor<'_> {
    pub(super) async fn remove_pods(
        &self,
        removals: &[Removal],
        entry: &Entry,
        effect: &Effect,
        subject: &Value,
    ) -> Result<()> {
        let evictor = self.evictor.get_or_try_init(async || self.invocation.cluster.evictor()).await?;
        let remove = async |removal: &Removal| match removal.grace_seconds {
            Some(seconds) => evictor.delete(&removal.pod, seconds, removal.permit).await,
            None => evictor.evict(&removal.pod, removal.permit).await,
        };
        let limit = if self.invocation.is_sweep { TIME_FOR_A_POD_IN_A_SWEEP } else { TIME_FOR_A_POD };
        let silence =
            |_| Ok(Removed::Refused("the API server gave no answer in time; a webhook may be hanging".into()));

        // Pods that are not tried in time wait for the next pass. Each pass starts at a different pod, so that hanging
        // evictions starve no others.
        let (began, first) = (Instant::now(), self.invocation.now().subsec_microsecond().unsigned_abs() as usize);
        let (later, sooner) = removals.split_at(first.checked_rem(removals.len()).unwrap_or(0));
        let mut answers = stream::iter(sooner.iter().chain(later))
            .take_while(|_| future::ready(began.elapsed() < TIME_FOR_A_POD))
            .map(async |removal| (removal, timeout(limit, remove(removal)).await.unwrap_or_else(silence)))
            .buffer_unordered(REMOVALS_AT_ONCE);

        let (mut refusals, time) = (Vec::new(), self.invocation.now());
        while let Some((removal, answer)) = answers.next().await {
            let [namespace, name] =
                [&removal.pod.namespace, &removal.pod.name].map(|it| it.as_deref().unwrap_or_default());
            let (pod, mut reports) = (format!("{namespace}/{name}"), Reports::default());
            match answer {
                Ok(Removed::Now) => {
                    reports.info("removed pod", json!({"pod": pod, "grace_seconds": removal.grace_seconds}));
                    reports.events.push(removal.event.clone());
                    // One for each pod, since a time limit may end this at any moment.
                    let (pods, grace_seconds) = (vec![removal.record.clone()], removal.grace_seconds);
                    reports.journal.push(Entry { time, pods, grace_seconds, ..entry.clone() });
                    reports.requeue(self.invocation.now());
                }
                Ok(Removed::Earlier) => reports.requeue(self.invocation.now()),
                Ok(Removed::Refused(cause)) => {
                    let blocked = |why| Entry::new(Kind::Blocked, entry.node.clone()).because(why);
                    let blocked = removal.if_refused.clone().map(blocked);
                    reports.journal.extend(blocked.map(|it| it.with_pods([removal.record.clone()])));
                    refusals.push((pod, cause));
                }
                Err(error) => {
                    refusals.push((pod.clone(), error.to_string()));
                    reports.log(Level::Error, format!("removing pod {pod}: {}", WriteError::from(error)), Value::Null);
                }
            }
            self.report_about(subject, &reports);
        }
        // One event stands for all the pods, or a blocked drain would cost two more calls for each pod in each pass.
        if let Some((pod, cause)) = refusals.into_iter().min() {
            self.warn(effect, &format!("pod {pod} stays: {cause}"));
        }
        Ok(())
    }

    pub(super) async fn steer(&self, pods: &[PodSteer]) {
        let end = (self.invocation.deadline - TIME_TO_OPEN).min(Instant::now() + TIME_FOR_ALL_PATCHES);
        let patch = |pod| timeout_at(end.min(Instant::now() + TIME_FOR_A_PATCH), self.invocation.cluster.steer(pod));
        let answers = stream::iter(pods).map(patch).buffer_unordered(PATCHES_AT_ONCE);
        let answers: Vec<_> = answers.take_while(|answer| future::ready(answer.is_ok())).collect().await;
        let unanswered = pods.len() - answers.len();
        if let errors @ [error, ..] = &*Vec::from_iter(answers.into_iter().flatten().filter_map(Result::err)) {
            tracing::warn!(pods = errors.len(), %error, "could not steer pod(s)");
        }
        if unanswered > 0 {
            tracing::warn!(pods = unanswered, "ran out of time to steer pod(s); a webhook may be slow");
        }
    }
}
