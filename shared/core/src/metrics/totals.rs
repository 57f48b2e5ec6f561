//! Prometheus wants counters that only grow, and no process of Joiner's lives long. So each invocation adds to these
//! totals, which a ConfigMap keeps.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Sample, Series, Type};
use crate::function::Function;

/// As in Karpenter, whose summaries cover ten minutes.
const QUANTILES: [f64; 5] = [0.0, 0.5, 0.9, 0.99, 1.0];
const SUMMARY_WINDOW: SignedDuration = SignedDuration::from_mins(10);
const MAX_SUMMARY_SAMPLES: usize = 1000;
/// A gauge outlives two lost sweeps of its function.
const GAUGE_LIFE: SignedDuration = SignedDuration::from_secs(200);
/// Ends the series of pools that are long gone.
const COUNTER_LIFE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    /// By name and labels.
    series: BTreeMap<String, Total>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Total {
    name: String,
    labels: BTreeMap<String, String>,
    updated: Timestamp,
    /// A counter's or a gauge's value, or the sum of the samples.
    sum: f64,
    count: u64,
    /// For a gauge, the function whose next sweep replaces it.
    set_by: Option<String>,
    /// For a histogram, each upper bound and the samples that were no larger.
    buckets: Option<Vec<(f64, u64)>>,
    /// For a summary, in seconds since 1970.
    recent: Option<Vec<(i64, f64)>>,
}

impl Totals {
    /// A sweep states all of its function's gauges, so one that it leaves out has ended.
    pub fn add(&mut self, function: Function, is_sweep: bool, samples: &[Sample], now: Timestamp) {
        self.series.retain(|_, total| match &total.set_by {
            Some(name) => !(is_sweep && name == function.name()),
            None => now.duration_since(total.updated) < COUNTER_LIFE,
        });
        for sample in samples.iter().filter(|sample| sample.value.is_finite()) {
            let (name, labels, value) = (sample.metric.name, sample.prometheus_labels(), sample.value.max(0.0));
            let new = || Total { name: name.into(), labels: labels.clone(), ..Total::default() };
            let total = self.series.entry(format!("{name}{labels:?}")).or_insert_with(new);
            match sample.metric.type_ {
                Type::Counter => {}
                Type::Gauge => {
                    total.set_by = Some(function.name().into());
                    // Some gauges are counted up, one pool at a time.
                    total.sum = if sample.is_count && total.updated == now { total.sum } else { 0.0 };
                }
                Type::Histogram(bounds) => {
                    let buckets = total.buckets.get_or_insert_with(|| bounds.iter().map(|it| (*it, 0)).collect());
                    buckets.iter_mut().filter(|(bound, _)| value <= *bound).for_each(|(_, count)| *count += 1);
                }
                Type::Summary => total.recent.get_or_insert_default().push((now.as_second(), value)),
            }
            (total.sum, total.count, total.updated) = (total.sum + value, total.count + 1, now);
        }
        for recent in self.series.values_mut().filter_map(|total| total.recent.as_mut()) {
            recent.retain(|(time, _)| is_recent(*time, now));
            recent.drain(..recent.len().saturating_sub(MAX_SUMMARY_SAMPLES));
        }
    }

    pub fn series(&self, now: Timestamp) -> Vec<Series> {
        let is_live = |it: &&Total| it.set_by.is_none() || now.duration_since(it.updated) < GAUGE_LIFE;
        self.series.values().filter(is_live).flat_map(|total| total.series(now)).collect()
    }
}

fn is_recent(second: i64, now: Timestamp) -> bool {
    now.as_second() - second < SUMMARY_WINDOW.as_secs()
}

impl Total {
    fn series(&self, now: Timestamp) -> Vec<Series> {
        let one = |ending: &str, label: Option<(&str, String)>, value: f64| {
            let own = self.labels.iter().map(|(key, value)| (key.as_str(), value.as_str()));
            let labels = own.chain(label.iter().map(|(key, value)| (*key, value.as_str())));
            Series::new(&format!("{}{ending}", self.name), labels, value)
        };
        let mut all = vec![one("_sum", None, self.sum), one("_count", None, self.count as f64)];
        match (&self.buckets, &self.recent) {
            (Some(buckets), _) => {
                let bounded = buckets.iter().map(|(bound, count)| (bound.to_string(), *count));
                let buckets = bounded.chain([("+Inf".to_owned(), self.count)]);
                all.extend(buckets.map(|(bound, count)| one("_bucket", Some(("le", bound)), count as f64)));
            }
            (_, Some(recent)) => {
                let mut values = Vec::from_iter(recent.iter().filter(|it| is_recent(it.0, now)).map(|it| it.1));
                values.sort_by(f64::total_cmp);
                let at = |share| super::quantile(&values, share).unwrap_or(f64::NAN);
                all.extend(QUANTILES.map(|share| one("", Some(("quantile", share.to_string())), at(share))));
            }
            _ => return vec![one("", None, self.sum)],
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::*;
    use crate::testing::NOW;

    fn value(totals: &Totals, seconds: i64, name: &str, label: &str) -> Option<f64> {
        let mut all = totals.series(NOW + SignedDuration::from_secs(seconds)).into_iter();
        let has_label = |it: &Series| label.is_empty() || it.labels().any(|(k, v)| format!("{k}={v}") == label);
        all.find(|it| it.name() == name && has_label(it)).map(|it| it.value)
    }

    #[test]
    fn counters_and_histograms_add_up_across_invocations_and_through_storage() {
        let mut totals = Totals::default();
        for seconds in [0.3, 7.0] {
            let created = Sample::count(NODES_CREATED, Some("a"), 2).with_label("zone", Some("z"));
            totals.add(Function::Lifecycle, true, &[created, Sample::measure(PLANNING_DURATION, None, seconds)], NOW);
            totals = serde_json::from_str(&serde_json::to_string(&totals).unwrap()).unwrap();
        }
        assert_eq!(value(&totals, 9999, "karpenter_nodes_created_total", "zone=z"), Some(4.0));
        let bucket = |bound| value(&totals, 0, "karpenter_scheduler_scheduling_duration_seconds_bucket", bound);
        assert_eq!(["le=0.25", "le=0.3", "le=7", "le=+Inf"].map(bucket), [0.0, 1.0, 2.0, 2.0].map(Some));
    }

    #[test]
    fn a_gauge_ends_with_the_next_sweep_of_its_own_function_or_when_that_falls_silent() {
        let (mut totals, name) = (Totals::default(), "joiner_nodepools_launches_failing");
        let failing = Sample::count(POOLS_FAILING, Some("QuotaExceeded"), 1);
        totals.add(Function::Housekeeping, true, &[failing.clone(), failing], NOW);
        totals.add(Function::Provisioner, true, &[], NOW);
        assert_eq!([60, 300].map(|seconds| value(&totals, seconds, name, "")), [Some(2.0), None]);
        totals.add(Function::Housekeeping, true, &[], NOW);
        assert_eq!(value(&totals, 0, name, ""), None);
    }

    #[test]
    fn a_summary_has_the_quantiles_of_ten_minutes_and_the_count_of_all_time() {
        let (mut totals, name) = (Totals::default(), "karpenter_pods_startup_duration_seconds");
        let samples = Vec::from_iter((1..=10).map(|it| Sample::measure(POD_STARTUP_DURATION, None, it.into())));
        totals.add(Function::Disruption, true, &samples, NOW);
        let quantiles = ["0", "0.5", "0.9", "1"].map(|it| value(&totals, 599, name, &format!("quantile={it}")));
        assert_eq!(quantiles, [1.0, 5.0, 9.0, 10.0].map(Some));
        assert!(value(&totals, 600, name, "quantile=0.5").unwrap().is_nan());
        assert_eq!(value(&totals, 600, &format!("{name}_count"), ""), Some(10.0));
    }
}
