//! How long a node's pods can be expected to stay, and so how long a move has to repay what it costs.
//!
//! A pod is expected to stay as long again as it has run. Its owner's kind sets the least that is assumed.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::snapshot::{PodRecord, Snapshot, WorkloadId};

use super::fleet::Candidate;
use super::{Blocked, Cause};

/// Load follows the day, so no layout is good for longer.
const LONGEST_STAY: SignedDuration = SignedDuration::from_hours(24);
/// A replacement is paid for while it boots and the old node drains.
pub(super) const OVERLAP: SignedDuration = SignedDuration::from_mins(2);
/// A Job's pod that is younger than this is expected to end soon.
const SHORT_JOB: SignedDuration = SignedDuration::from_mins(10);
/// Short Jobs that follow each other could keep an idle node for ever, so they keep one only up to this age.
const JOBS_KEEP_AN_IDLE_NODE: SignedDuration = SignedDuration::from_hours(1);
const IDLE_BELOW: f64 = 0.5;
/// Kubernetes' default `progressDeadlineSeconds`. A rollout that has made no pod for so long is stuck or paused.
const ROLLOUT_PROGRESS: SignedDuration = SignedDuration::from_mins(10);

/// What it costs to move some nodes' pods, and how soon those pods will be others.
#[derive(Clone, Copy, Default)]
pub(super) struct Payback {
    /// Dollars.
    evictions: f64,
    /// The nodes' price, and that times the share of their pods which is expected to go in an hour.
    price: f64,
    turnover: f64,
}

fn hours(time: SignedDuration) -> f64 {
    time.as_secs_f64() / 3600.0
}

fn age(pod: &PodRecord, now: Timestamp) -> SignedDuration {
    pod.created.map_or(LONGEST_STAY, |at| now.duration_since(at).clamp(SignedDuration::ZERO, LONGEST_STAY))
}

fn expected_stay(pod: &PodRecord, now: Timestamp) -> SignedDuration {
    age(pod, now).max(match pod.owner.as_ref().map(|owner| owner.kind.as_str()) {
        _ if pod.is_job() => SHORT_JOB,
        Some("StatefulSet") => SignedDuration::from_hours(4),
        _ => SignedDuration::from_hours(1),
    })
}

/// The mean of the pod's shares of the node's CPU and memory, or its share of the accelerators if that is more.
fn share(pod: &PodRecord, candidate: &Candidate) -> f64 {
    let [cpu, memory, accelerators] = candidate.shares(pod.requests());
    ((cpu + memory) / 2.0).max(accelerators)
}

impl Payback {
    pub fn of(candidate: &Candidate, now: Timestamp) -> Self {
        let price = candidate.price.unwrap_or_default();
        let Some(restart) = candidate.pool.map(|pool| pool.eviction_cost).filter(|time| time.is_positive()) else {
            return Self::default();
        };
        let (mut lost, mut used, mut turnover) = (0.0, 0.0, 0.0);
        for (_, pod) in candidate.reschedulable().filter(|(_, pod)| pod.disruption_cost > 0.0) {
            // A Job starts over.
            let redone = if pod.is_job() { age(pod, now) } else { SignedDuration::ZERO };
            let share = share(pod, candidate);
            lost += share * (f64::from(pod.disruption_cost) * hours(restart) + hours(redone));
            used += share;
            turnover += share / hours(expected_stay(pod, now));
        }
        let turnover = if used > 0.0 { turnover / used } else { 0.0 };
        Self { evictions: price * lost, price, turnover: price * turnover }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            evictions: self.evictions + other.evictions,
            price: self.price + other.price,
            turnover: self.turnover + other.turnover,
        }
    }

    /// Dollars an hour. The replacements cost the old price less the saving.
    pub fn least_saving(self) -> f64 {
        if self.turnover > 0.0 {
            (self.evictions + hours(OVERLAP) * self.price) / (self.price / self.turnover + hours(OVERLAP))
        } else {
            0.0
        }
    }
}

/// The Deployments that have pods of several revisions, and have made one lately.
pub(super) fn rolling_out(snapshot: &Snapshot, now: Timestamp) -> HashSet<WorkloadId<'_>> {
    let live = || snapshot.pods.iter().filter(|pod| pod.is_reschedulable && !pod.is_terminating);
    let young = live().filter(|pod| age(pod, now) < ROLLOUT_PROGRESS);
    let revisions: HashMap<_, _> = young.filter_map(|pod| Some((pod.workload()?, &pod.owner))).collect();
    if revisions.is_empty() {
        return HashSet::new();
    }
    live().filter_map(|pod| pod.workload().filter(|id| revisions.get(id).is_some_and(|it| **it != pod.owner))).collect()
}

/// Why the node's pods are about to change, if they are. A move would then soon be in vain.
pub(super) fn obstacle(candidate: &Candidate, rolling_out: &HashSet<WorkloadId>, now: Timestamp) -> Option<Blocked> {
    candidate.pool.filter(|pool| pool.eviction_cost.is_positive())?;
    let pods = || candidate.reschedulable().map(|(_, pod)| pod).filter(|pod| pod.disruption_cost > 0.0);
    let mut workloads = pods().filter(|_| !rolling_out.is_empty()).filter_map(PodRecord::workload);
    if let Some(workload) = workloads.find(|id| rolling_out.contains(id)) {
        return Some(Cause::Rollout.because(format!("{workload} is rolling out")));
    }
    let job = pods().find(|pod| pod.is_job() && age(pod, now) < SHORT_JOB)?;
    let is_old = candidate.claim.created().is_some_and(|at| now.duration_since(at) > JOBS_KEEP_AN_IDLE_NODE);
    let is_idle = pods().map(|pod| share(pod, candidate)).sum::<f64>() < IDLE_BELOW;
    (!is_old || !is_idle).then(|| Cause::ShortJob.because(format!("The Job's pod {} may soon end", job.full_name())))
}
