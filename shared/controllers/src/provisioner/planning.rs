//! Plans nodes for the waiting pods, and writes the plan down as NodeClaims.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::api::{Event, EventType, NodeClaim};
use joiner_core::catalog::{Diagnosis, PoolFailure};
use joiner_core::config::Config;
use joiner_core::function::Function;
use joiner_core::listed::Unreadable;
use joiner_core::metrics::{Metric, Sample};
use joiner_core::records::Record;
use joiner_core::records::replacements::Replacements;
use joiner_core::snapshot::{PodRecord, Snapshot};
use joiner_core::{keys, metrics};
use joiner_planner::{Plan, PlannedNode, Settings};
use k8s_openapi::api::core::v1::ObjectReference;
use kube_core::Resource;
use serde_json::{Value, json};

use super::demand::{Demand, is_unlaunched};
use super::queue::LaunchQueue;
use super::{buffers, entries, growth};
use crate::adoption::awaits_adoption;
use crate::backoff::{self, FallbackPlan};
use crate::drain;
use crate::effect::{Decision, Effect, Job, Outcome, Reports, Write};
use crate::supply::Supply;

/// Events go out a hundred at a time, so any beyond this limit would come too late to be of use.
const MAX_EVENTS: usize = 2000;
const MAX_LOGGED_REASONS: usize = 20;

/// A plan whose claims have yet to be created.
pub struct Draft {
    pub snapshot: Snapshot,
    unreadable: Vec<Unreadable>,
    /// Taken before the read, so that nothing seems overdue only because the read was slow.
    now: Timestamp,
    plan: Plan,
    /// For the virtual pods of CapacityBuffers.
    buffers: Plan,
    /// What the plan has kept clear of.
    failures: Vec<PoolFailure>,
    is_partial: bool,
    is_scale_up: bool,
    /// Set if the plan has room for growth.
    growing_until: Option<Timestamp>,
}

/// What a round of planning leaves to launch and to report.
#[derive(Default)]
pub struct Planned {
    created: Vec<NodeClaim>,
    /// Earlier claims that still lack an instance.
    unlaunched: Vec<NodeClaim>,
    /// The records to write on leaving claims.
    replacements: Vec<(NodeClaim, Replacements)>,
    /// The pods that the plan puts on each claim that has no node yet.
    pods: BTreeMap<String, Vec<ObjectReference>>,
    /// Some pods are left to the next plan.
    pub is_partial: bool,
    /// The writes to the CapacityBuffers' status.
    pub buffers: Decision,
    /// Claims were created for them, which the next plan shows in their status.
    pub has_filled_buffers: bool,
    pub reports: Reports,
}

impl Draft {
    pub fn new(snapshot: Snapshot, unreadable: Vec<Unreadable>, now: Timestamp) -> Self {
        Self {
            snapshot,
            unreadable,
            now,
            plan: Plan::default(),
            buffers: Plan::default(),
            failures: Vec::new(),
            is_partial: false,
            is_scale_up: false,
            growing_until: None,
        }
    }

    pub fn plan(&mut self, supply: &Supply, config: &Config) {
        let (snapshot, now, failures) = (&mut self.snapshot, self.now, &supply.shortages().failures);
        let (market, settings) = (supply.market(&snapshot.devices, now), Settings::of(config).in_batches());
        let planner = |snapshot: &Snapshot| joiner_planner::plan(snapshot, &market, &settings, now);
        let FallbackPlan { mut plan, is_partial } = backoff::plan_with_fallback(snapshot, failures, now, planner);
        plan.forget_unplaced_placeholders(snapshot);
        backoff::explain_failures(&mut plan, failures, now);
        // Replacements first: their pods may have only a spot warning's time left.
        plan.nodes.sort_by_cached_key(|node| node.pods.iter().all(|id| snapshot.pod(*id).node.is_none()));
        (self.plan, self.is_partial, self.failures) = (plan, is_partial, failures.all(now).cloned().collect());
    }

    /// Makes the plan's nodes larger, if their pool is growing. This comes last, since it adds placeholders.
    pub fn size_for_growth(&mut self, supply: &Supply, config: &Config) {
        self.is_scale_up = growth::is_scale_up(&self.plan, &self.snapshot);
        if !self.is_scale_up || self.is_partial || self.plan.deferred > 0 {
            return;
        }
        let (now, failures) = (self.now, &supply.shortages().failures);
        let (market, settings) = (supply.market(&self.snapshot.devices, now), Settings::of(config).in_batches());
        let planner = |snapshot: &mut Snapshot| {
            let planner = |snapshot: &Snapshot| joiner_planner::plan(snapshot, &market, &settings, now);
            Some(backoff::plan_with_fallback(snapshot, failures, now, planner))
                .filter(|it| !it.is_partial)
                .map(|it| it.plan)
        };
        if let Some(growth::Sized { plan, until }) =
            growth::size_for_growth(&mut self.snapshot, &self.plan, now, planner)
        {
            self.plan = Plan { unschedulable: std::mem::take(&mut self.plan.unschedulable), ..plan };
            self.growing_until = Some(until);
        }
    }

    /// Plans for the CapacityBuffers, once the real pods' plan is final and has all of them.
    pub fn plan_buffers(&mut self, supply: &Supply, config: &Config) {
        if self.is_partial || self.plan.deferred > 0 || self.snapshot.buffers.resolved.is_empty() {
            return self.snapshot.buffers.resolved.clear();
        }
        let (now, failures) = (self.now, &supply.shortages().failures);
        let (market, settings) = (supply.market(&self.snapshot.devices, now), Settings::of(config));
        let planner = |snapshot: &Snapshot| joiner_planner::plan_buffers(snapshot, &market, &settings, now, &self.plan);
        self.buffers = backoff::plan_with_fallback(&mut self.snapshot, failures, now, planner).plan;
        backoff::explain_failures(&mut self.buffers, failures, now);
    }

    /// Those of the real pods come first.
    fn nodes(&self) -> impl Iterator<Item = &PlannedNode> {
        self.plan.nodes.iter().chain(&self.buffers.nodes)
    }

    /// Records on the pools which pods are being given nodes yet again. If this returns a job, plan again after it.
    pub fn back_off(&mut self, config: &Config) -> Decision {
        let mut decision = Decision::default();
        for changed in backoff::review_landing(&self.snapshot, &self.plan, &config.timeouts, self.now) {
            for pool in self.snapshot.pools.iter_mut().filter(|pool| pool.name() == changed.name()) {
                let write = Write::annotate(pool, &changed);
                let note = Effect::new("note the pool's unused nodes", "their pods did not land", write);
                decision.jobs.push(Job::new(json!({"nodepool": pool.name()}), [note]).routine());
                pool.clone_from(&changed);
            }
        }
        decision
    }

    /// One job for each planned node. `seconds` is how long the planner took.
    pub fn create_claims(&self, seconds: f64) -> Decision {
        let Self { snapshot, plan, .. } = self;
        let mut decision = Decision::of(self.nodes().map(|node| self.create(node)));
        let reports = &mut decision.reports;
        reports.metrics.push(of_provisioner(metrics::PLANNING_DURATION, seconds));
        let unschedulable: usize = plan.unschedulable.iter().map(|it| it.pods.len()).sum();
        reports.metrics.push(of_provisioner(metrics::UNSCHEDULABLE_PODS, unschedulable as f64));
        reports.journal.extend(entries::unschedulable(plan, snapshot));
        if !plan.nodes.is_empty() {
            let pods: usize = plan.nodes.iter().map(|node| node.pods.len()).sum();
            let fields = json!({"nodeclaims": plan.nodes.len(), "pods": pods, "price_per_hour": plan.price(), "seconds": seconds});
            reports.info("computed new nodeclaim(s) to fit pod(s)", fields);
        }
        if plan.deferred > 0 {
            reports.warn(
                "more pods wait than one pass takes, so they are planned in turns",
                json!({"pods": plan.deferred}),
            );
        }
        for group in plan.unschedulable.iter().take(MAX_LOGGED_REASONS) {
            let pod = group.pods.first().map(|id| snapshot.pod(*id).full_name());
            reports
                .warn("could not schedule pod", json!({"pod": pod, "pods": group.pods.len(), "reason": group.reason}));
        }
        decision
    }

    fn create(&self, node: &PlannedNode) -> Job {
        let pool = self.snapshot.pools.iter().find(|pool| pool.name() == node.pool).map(|pool| pool.object_ref(&()));
        let mut claim = node.to_claim(&self.snapshot);
        let is_buffer = claim.annotation(keys::BUFFERS).is_some();
        if self.is_scale_up && !is_buffer {
            claim.annotate(keys::SCALE_UP, "true");
        }
        if let Some(until) = self.growing_until.filter(|_| growth::has_expected_pods(node, &self.snapshot)) {
            claim.annotate(keys::GROWING_UNTIL, format!("{until:.0}"));
        }
        let mut entry = entries::planned(&claim, node, &self.snapshot, entries::why_needed(node, &self.snapshot));
        let avoided = self.failures.iter().filter(|it| it.pool == node.pool);
        entry
            .rejected
            .extend(avoided.map(|it| format!("Avoided what EC2 has just refused ({})", it.diagnosis.message)));
        let created = metrics::claim_created(&claim, "provisioned");
        let write = Write::CreateClaim(claim.into());
        let create = Effect::new(
            "create nodeclaim",
            if is_buffer { "a CapacityBuffer lacks room" } else { "pods wait for a node" },
            write,
        )
        .then(|reports| reports.metrics.push(created))
        .then(|reports| reports.journal.push(entry));
        Job::new(self.describe(node), [create.or_warn(pool, "NodeClaimNotCreated", "")])
    }

    fn describe(&self, node: &PlannedNode) -> Value {
        json!({
            "nodepool": node.pool,
            "instance_type": node.instance_type,
            "zone": node.zone,
            "capacity_type": node.capacity_type.as_str(),
            "price_per_hour": node.price,
            "pods": node.pods.len(),
            "first_pod": node.pods.iter().map(|id| self.snapshot.pod(*id)).find(|pod| !pod.is_placeholder()).map(PodRecord::full_name),
        })
    }

    /// `claim_names` is in the order of [`Plan::nodes`], with `None` where no claim was created.
    fn waiting_pods(&self, claim_names: &[Option<String>]) -> BTreeMap<String, Vec<ObjectReference>> {
        let new = self.plan.nodes.iter().zip(claim_names).map(|(node, name)| (name, &node.pods));
        let earlier = self.plan.assignments.iter().filter(|it| it.node.is_none()).map(|it| (&it.claim, &it.pods));
        let claims = new.chain(earlier).filter_map(|(name, pods)| Some((name.as_ref()?, pods)));
        let pods = claims.flat_map(|(name, pods)| pods.iter().map(move |id| (name, self.snapshot.pod(*id))));
        let mut by_claim = BTreeMap::<_, Vec<_>>::new();
        for (name, pod) in pods.filter(|(_, pod)| !pod.is_placeholder()).take(MAX_EVENTS) {
            by_claim.entry(name.clone()).or_default().push(pod.reference());
        }
        by_claim
    }

    /// Takes the outcomes of [`Self::create_claims`].
    pub fn conclude(self, outcomes: Vec<Outcome>) -> Planned {
        let Self { snapshot, plan, .. } = &self;
        let created: Vec<_> = outcomes.into_iter().map(|outcome| outcome.ok()?.into_claim()).collect();
        let names: Vec<_> = created.iter().map(|claim| claim.as_ref().map(|it| it.name().to_owned())).collect();
        let mut reports = Reports::default();
        for (node, name) in self.nodes().zip(&names).filter(|(_, name)| name.is_some()) {
            let mut fields = self.describe(node);
            fields["nodeclaim"] = json!(name);
            reports.info("created nodeclaim", fields);
        }
        reports.events.extend(
            self.unreadable.iter().map(Unreadable::event).chain(plan.events(snapshot, &names).take(MAX_EVENTS)),
        );
        let replacements = drain::changed_replacements(plan, snapshot, &names, self.now);
        Planned {
            buffers: buffers::update_statuses(snapshot, &self.buffers, self.now),
            has_filled_buffers: names.iter().skip(plan.nodes.len()).any(Option::is_some),
            created: created.into_iter().flatten().collect(),
            unlaunched: snapshot.claims.iter().filter(|claim| is_unlaunched(claim)).cloned().collect(),
            replacements: replacements.into_iter().map(|(claim, record)| (claim.clone(), record)).collect(),
            pods: self.waiting_pods(&names),
            is_partial: self.is_partial,
            reports,
        }
    }
}

fn of_provisioner(metric: Metric, value: f64) -> Sample {
    Sample::measure(metric, None, value).with_label("controller", Some(Function::Provisioner.name()))
}

impl Planned {
    /// The result when no plan was made. Launching goes ahead even without the lease or a successful plan.
    pub fn nothing_for(demand: &Demand) -> Self {
        Self { unlaunched: demand.unlaunched.clone(), ..Self::default() }
    }

    /// The claims to launch, in order.
    pub fn take_queue(&mut self, demand: &Demand, supply: &Supply, now: Timestamp) -> LaunchQueue {
        let mut awaited = demand.replacements.clone();
        awaited.extend(self.replacements.iter().flat_map(|(_, record)| record.claim_names()).map(str::to_owned));
        let mut unlaunched = std::mem::take(&mut self.unlaunched);
        // A launch would take an unreadable class for a deleted one, and give up the claim.
        unlaunched.retain(|claim| !supply.is_in_doubt(&claim.spec.node_class_ref.name));
        // Karpenter may have launched it already.
        unlaunched.retain(|claim| !awaits_adoption(claim));
        LaunchQueue::new(std::mem::take(&mut self.created), unlaunched, &awaited, now)
    }

    /// Tells drains what their pods wait for. After a failure the next plan writes again.
    pub fn note_replacements(&self) -> Decision {
        // After a partial plan, a drain would assume that the pods left out have nothing to wait for.
        Decision::of(self.replacements.iter().filter(|_| !self.is_partial).map(|(claim, record)| {
            let mut noted = claim.clone();
            record.write_to(&mut noted);
            let note =
                Effect::new("note the claim's replacements", "its pods were planned", Write::annotate(claim, &noted));
            Job::new(json!({"nodeclaim": claim.name()}), [note]).then(|it| it.wake(Function::Termination))
        }))
    }

    /// Tells pods why EC2 gave their claims no instance.
    pub fn explain(&self, diagnoses: &BTreeMap<String, Diagnosis>) -> Reports {
        let mut reports = Reports::default();
        for (claim, Diagnosis { kind, message, .. }) in diagnoses {
            let message = format!("EC2 launched no node for the pod: {message}");
            let event =
                |pod: &ObjectReference| Event::new(pod.clone(), EventType::Warning, kind.as_str(), message.clone());
            reports.events.extend(self.pods.get(claim).into_iter().flatten().map(event));
        }
        reports
    }
}
