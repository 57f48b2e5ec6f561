//! Whether there is anything to plan or launch, from the unbound pods and the claims alone.

use std::collections::BTreeSet;

use jiff::Timestamp;
use joiner_core::api::NodeClaim;
use joiner_core::config::BatchWindow;
use joiner_core::function::Function;
use joiner_core::metrics;
use joiner_core::metrics::Sample;
use joiner_core::records::Record;
use joiner_core::records::replacements::Replacements;
use joiner_core::snapshot::Snapshot;
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;

use crate::adoption::awaits_adoption;
use crate::drain;
use crate::effect::{Level, Reports};
use crate::wake::{Arrivals, OwnerId, Owners};

#[derive(Default)]
pub struct Demand {
    arrivals: Arrivals,
    read_at: Timestamp,
    /// Since when the oldest pending pod has waited.
    waiting_since: Option<Timestamp>,
    /// An unreadable pod may be pending.
    pub has_unreadable_pods: bool,
    /// Only a plan shows whether they have their room.
    pub has_buffers: bool,
    /// Pods on a node that is being removed need room elsewhere.
    has_drain: bool,
    has_unplanned_drain: bool,
    /// More pods are coming, and a later invocation plans them all.
    pub is_deferred: bool,
    launched: BTreeSet<String>,
    /// The claims that the pods of leaving nodes wait for.
    pub(super) replacements: BTreeSet<String>,
    pub unlaunched: Vec<NodeClaim>,
}

pub(super) fn is_unlaunched(claim: &NodeClaim) -> bool {
    claim.is_managed() && !claim.is_deleting() && claim.provider_id().is_none()
}

impl Demand {
    pub fn new(window: BatchWindow, read_at: Timestamp) -> Self {
        Self { arrivals: Arrivals::new(window), read_at, ..Self::default() }
    }

    pub fn add_unbound_pod(&mut self, pod: &Pod) {
        self.waiting_since = self.waiting_since.into_iter().chain(metrics::waiting_since(pod)).min();
        self.arrivals.add_pod(pod);
    }

    pub fn add_claim(&mut self, claim: &NodeClaim) {
        self.arrivals.add_claim(claim);
        if drain::needs_room(claim) {
            let record = Replacements::read(claim);
            self.has_drain = true;
            self.has_unplanned_drain |= record.is_none();
            self.replacements.extend(record.iter().flat_map(Replacements::claim_names).map(str::to_owned));
        }
        if is_unlaunched(claim) {
            self.unlaunched.push(claim.clone());
        } else if !claim.is_deleting() {
            self.launched.insert(claim.name().to_owned());
        }
    }

    /// A drain is waiting for the plan, so the plan does not wait for more pods.
    pub fn is_urgent(&self) -> bool {
        self.has_unplanned_drain || !self.replacements.is_subset(&self.launched)
    }

    pub fn owners_to_read(&self) -> Vec<OwnerId> {
        self.arrivals.owners_to_read(self.read_at)
    }

    /// When to plan at the latest. It counts from when the pods were listed, so that a slow read is not taken for a
    /// pause in their arrival.
    pub fn wait_until(&self, owners: &Owners) -> Option<Timestamp> {
        self.arrivals.wait_until(owners, self.read_at)
    }

    /// Whether another planner has made claims since the read. The pods that it left may be the start of a new burst.
    pub fn is_overtaken_in(&self, snapshot: &Snapshot) -> bool {
        !self.is_urgent() && self.arrivals.lacks_any_of(&snapshot.claims)
    }

    pub fn needs_plan(&self) -> bool {
        !self.is_deferred
            && (self.arrivals.pending_pods() > 0 || self.has_drain || self.has_unreadable_pods || self.has_buffers)
    }

    pub fn is_idle(&self) -> bool {
        !self.needs_plan() && self.unlaunched.is_empty()
    }

    /// The gauges that the alarms watch. Reported once a sweep.
    pub fn levels(&self) -> Reports {
        let mut reports = Reports::default();
        reports.measure(metrics::PENDING_PODS, None, self.arrivals.pending_pods() as f64);
        // Zero until a plan says otherwise. As a count, it makes no series in CloudWatch.
        let none = Sample::count(metrics::UNSCHEDULABLE_PODS, None, 0);
        reports.metrics.push(none.with_label("controller", Some(Function::Provisioner.name())));
        if let Some(since) = self.waiting_since {
            reports.measure(metrics::LONGEST_WAIT, None, self.read_at.duration_since(since).as_secs_f64());
        }
        reports
    }

    /// What observe mode logs about the claims without instances.
    pub fn preview(&self) -> Reports {
        let mut reports = Reports::default();
        for claim in &self.unlaunched {
            let message = if awaits_adoption(claim) { "would adopt nodeclaim" } else { "would launch nodeclaim" };
            reports.log(Level::Info, message, json!({"nodeclaim": claim.name()}));
        }
        reports
    }
}
