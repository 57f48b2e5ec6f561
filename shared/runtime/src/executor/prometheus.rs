//! Every function adds its samples to the totals in the cluster, and each sweep of disruption sends those on.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use joiner_core::metrics::{self, Sample, Series, Totals};
use tokio::time::{Instant, timeout_at};

use super::Executor;

const TIME_TO_SAVE: Duration = Duration::from_secs(2);
const TIME_TO_SEND: Duration = Duration::from_secs(30);
/// Far below the 1 MB that Amazon's managed service takes in a request.
const SERIES_PER_REQUEST: usize = 1000;
const REQUESTS_AT_ONCE: usize = 8;
const MAX_UNSAVED: usize = 100_000;

impl Executor<'_> {
    /// A wake-up that has counted nothing but itself leaves that to the next write.
    pub(super) async fn save_totals(&self, has_failed: bool, end: Instant) {
        let (invocation, kept) = (self.invocation, &self.invocation.cache.unsaved_samples);
        let (mut samples, name) = (invocation.metrics.samples.take(), Some(invocation.function.name()));
        if !invocation.settings.keeps_totals {
            return;
        }
        // CloudWatch gets the error that ends an invocation only after this.
        samples.extend(has_failed.then(|| Sample::count(metrics::ERRORS, name, 1)));
        let is_due = invocation.is_sweep || samples.iter().any(|it| it.is_count && it.value > 0.0);
        samples.extend([
            Sample::count(metrics::RECONCILES, name, 1)
                .with_label("result", Some(if has_failed { "error" } else { "success" })),
            Sample::count(metrics::RECONCILE_ERRORS, name, has_failed.into()),
            Sample::measure(metrics::RECONCILE_DURATION, name, self.began.elapsed().as_secs_f64()),
        ]);
        let mut samples = [kept.take(), samples].concat();
        samples.drain(..samples.len().saturating_sub(MAX_UNSAVED));
        if is_due {
            let add =
                |totals: &mut Totals| totals.add(invocation.function, invocation.is_sweep, &samples, invocation.now());
            match timeout_at(end.min(Instant::now() + TIME_TO_SAVE), invocation.cluster.amend(add)).await {
                Ok(Ok(_)) => return,
                Ok(Err(error)) if error.is_rejection() => tracing::warn!(%error, "cannot store the metrics' totals"),
                // The write may have happened, and nothing is to be counted twice.
                _ => return tracing::warn!("got no clear answer on storing the metrics' totals"),
            }
        }
        samples.retain(|sample| !sample.metric.is_gauge());
        kept.replace(samples);
    }

    /// While Joiner observes, Karpenter publishes its own names, and a dashboard would add the two up.
    pub async fn send_to_prometheus(&self, gauges: Vec<Series>, is_observing: bool) -> Result<()> {
        let (invocation, sent) = (self.invocation, &self.invocation.cache.sent_series);
        let Some(to) = &invocation.settings.prometheus else { return Ok(()) };
        let totals = invocation.cluster.load::<Totals>().await.context("reading the metrics' totals")?;
        let now = invocation.now();
        // The alerts' series go first, in case time runs out.
        let mut series = totals.unwrap_or_default().series(now);
        series.extend(gauges);
        series.retain(|it| !is_observing || it.name().starts_with("joiner_"));

        let present: HashSet<_> = series.iter().map(|it| it.id.clone()).collect();
        let earlier = sent.replace(present);
        series.extend(earlier.into_iter().filter(|id| !sent.borrow().contains(id)).map(Series::ended));

        let requests =
            stream::iter(series.chunks(SERIES_PER_REQUEST)).map(|part| invocation.cloud.remote_write(to, part, now));
        // One that is refused does not stop the rest.
        let all = requests.buffer_unordered(REQUESTS_AT_ONCE).fold(Ok(()), async |first, next| first.and(next));
        let end = invocation.deadline.min(Instant::now() + TIME_TO_SEND);
        Ok(timeout_at(end, all).await.context("Prometheus did not answer in time")??)
    }
}
