//! A node that is there or on its way, as the planner sees it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use joiner_core::api::{NodeClaim, condition, taints};
use joiner_core::catalog::{InstanceType, Offering};
use joiner_core::records::planned_shapes::Counts;
use joiner_core::requirements::Requirements;
use joiner_core::resources::Resources;
use joiner_core::snapshot::{Labels, NodeRecord, NodeRules, PodRecord, Snapshot};
use joiner_core::{keys, labels, node};
use k8s_openapi::api::core::v1::Taint;

use super::daemons::Daemon;
use super::dimensions::{Dimensions, Vector};
use super::observed::Observed;
use super::{Market, record};

/// Stands for the name of a node that has none yet. No selector can spell it.
pub(super) const UNNAMED: &str = "<new node>";
/// A label on which all nodes agree, for a rule that spans the cluster. No selector can spell it either.
pub(super) const ANYWHERE: &str = "<anywhere>";

#[derive(Default)]
pub(super) struct Host<'a> {
    pub node: Option<&'a NodeRecord>,
    pub claim: Option<&'a NodeClaim>,
    pub taints: Vec<Taint>,
    /// What it counts for against its pool's limits.
    pub capacity: Cow<'a, Resources>,
    /// Bound to it, or about to be after a preemption.
    pub pods: Vec<&'a PodRecord>,
    /// Those that a move takes off it. They go one by one, so a successor may find the others still here.
    pub evicted: Vec<&'a PodRecord>,
    /// The pods that were planned for it and have yet to land.
    pub expects: Counts,
    pub is_leaving: bool,
    /// It counts against limits and in pods' rules, but takes no more pods.
    pub is_closed: bool,
    labels: Cow<'a, Labels>,
    allocatable: Cow<'a, Resources>,
    /// Known while the node is still starting, and so has yet to report its volume slots.
    starting_as: Option<&'a InstanceType>,
    is_unlaunched: bool,
    /// It is starting, or has only just started.
    is_new: bool,
    /// Kept from one plan to the next, since a search for moves makes many.
    daemons: OnceCell<FixedBitSet>,
    free: OnceCell<Resources>,
}

fn labels_of(claim: &NodeClaim) -> Labels {
    let mut labels = claim.metadata.labels.clone().unwrap_or_default();
    labels.extend([labels::REGISTERED, labels::INITIALIZED].map(|key| (key.into(), "true".into())));
    labels
}

impl<'a> Host<'a> {
    pub fn settled(node: &'a NodeRecord, claim: Option<&'a NodeClaim>, is_leaving: bool, now: Timestamp) -> Self {
        let mut taints = node.taints.clone();
        // The taint comes and goes a moment after the cordon, and not at all in a hand-written manifest.
        taints.retain(|taint| taint.key != taints::CORDONED && taint.key != keys::KEPT_FREE_TAINT);
        taints.retain(|taint| taint.key != keys::HELD_TAINT || !node.will_open(now));
        if node.is_cordoned && !node.will_open(now) {
            taints.push(Taint { key: taints::CORDONED.into(), effect: taints::NO_SCHEDULE.into(), ..Taint::default() });
        }
        Self {
            node: Some(node),
            claim,
            taints,
            capacity: Cow::Borrowed(&node.capacity),
            is_leaving,
            is_new: claim.is_some_and(|claim| claim.is_true(condition::INITIALIZED) && !record::has_lapsed(claim, now)),
            labels: Cow::Borrowed(&node.labels),
            allocatable: node::with_dra_resources(&node.allocatable, claim),
            ..Self::default()
        }
    }

    /// The node as it will be once it is initialised.
    pub fn starting(node: Option<&'a NodeRecord>, claim: &'a NodeClaim, market: &'a Market, now: Timestamp) -> Self {
        let mut labels = node.map(|node| node.labels.clone()).unwrap_or_default();
        labels.extend(labels_of(claim));
        let mut allocatable = claim.status.allocatable.clone();
        let mut taints = claim.spec.taints.clone();
        // The node's real memory is on record only from then on. A plan made sooner would buy the same type again.
        if let Some(node) = node.filter(|_| claim.is_true(condition::REGISTERED)) {
            node.allocatable.without_zeros().iter().for_each(|(name, quantity)| allocatable.set(name, quantity));
            taints = Self::settled(node, None, false, now).taints;
        }
        let at_startup = |taint: &Taint| claim.spec.startup_taints.iter().any(|startup| taints::same(startup, taint));
        taints.retain(|taint| !at_startup(taint) && !node::is_temporary_taint(taint));
        Self {
            node,
            claim: Some(claim),
            taints,
            capacity: Cow::Borrowed(&claim.status.capacity),
            labels: Cow::Owned(labels),
            allocatable: Cow::Owned(allocatable),
            starting_as: market.instance_type(claim),
            is_new: true,
            ..Self::default()
        }
    }

    pub fn unlaunched(claim: &'a NodeClaim, market: &'a Market) -> Option<Self> {
        Some(Self { claim: Some(claim), ..Self::as_ordered(claim, market)? })
    }

    /// Taken to launch as its cheapest offering, and charged to its pool as its largest.
    pub fn as_ordered(claim: &NodeClaim, market: &'a Market) -> Option<Self> {
        let shelf = market.shelf_for(claim)?;
        let wanted = Requirements::from_specs(&claim.spec.requirements).ok()?;
        let mut types: Vec<_> = match wanted.get(labels::INSTANCE_TYPE).and_then(|names| names.finite_values()) {
            Some(names) => names.iter().filter_map(|name| shelf.find(name)).collect(),
            None => shelf.types.iter().collect(),
        };
        types.retain(|each| each.is_compatible(&wanted) && claim.spec.resources.requests.fits_in(&each.allocatable));
        // A launch may be under way, so a shortage since then does not make the claim void.
        let offerings = types.iter().flat_map(|each| each.offerings.iter().map(move |offering| (*each, offering)));
        let (cheapest, offering) = offerings
            .filter(|(_, offering)| offering.is_compatible(&wanted))
            .min_by(|(_, a), (_, b)| b.available.cmp(&a.available).then(a.price.total_cmp(&b.price)))?;
        let mut labels = cheapest.requirements.labels();
        labels.extend(wanted.labels());
        labels.extend(Offering::KEYS.iter().filter_map(|key| Some((key.to_string(), offering.label(key)?.into()))));
        labels.extend(labels_of(claim));
        let mut capacity = Resources::new();
        types.iter().for_each(|each| capacity.raise_to(&each.capacity));
        Some(Self {
            taints: claim.spec.taints.clone(),
            capacity: Cow::Owned(capacity),
            labels: Cow::Owned(labels),
            allocatable: Cow::Borrowed(&cheapest.allocatable),
            starting_as: Some(cheapest),
            is_unlaunched: true,
            is_new: true,
            ..Self::default()
        })
    }

    /// The host as kube-scheduler sees it during its drain: tainted, but with its labels and the pods that stay.
    pub fn tainted(&self, is_evicted: impl Fn(&PodRecord) -> bool) -> Self {
        let bound = self.pods.iter().filter(|pod| pod.node.is_some());
        let (evicted, pods) = bound.partition(|pod| is_evicted(pod));
        Self {
            node: self.node,
            claim: self.claim,
            taints: self.taints.iter().cloned().chain([taints::disrupted()]).collect(),
            labels: self.labels.clone(),
            pods,
            evicted,
            is_leaving: true,
            is_closed: true,
            ..Self::default()
        }
    }

    /// For one that has no node to speak for itself.
    pub fn correct_estimate(&mut self, observed: &Observed) {
        if let (None, Some(claim), Some(instance_type)) = (self.node, self.claim, self.starting_as) {
            observed.correct(&claim.spec.node_class_ref.name, instance_type, &mut self.allocatable);
        }
    }

    pub fn is_starting(&self) -> bool {
        self.is_new && (self.node.is_none() || self.claim.is_some_and(|claim| !claim.is_true(condition::INITIALIZED)))
    }

    /// Its claim's name, or else its node's.
    pub fn name(&self) -> Option<&'a str> {
        self.claim.map(NodeClaim::name).or(self.node.map(|node| node.name.as_str()))
    }

    pub fn take_in(&mut self, pods: impl Iterator<Item = &'a PodRecord>) {
        self.pods.extend(pods);
        self.free.take();
    }

    pub fn take_out(&mut self, pods: impl Iterator<Item = &'a PodRecord>) {
        pods.for_each(|pod| self.pods.retain(|each| !std::ptr::eq(*each, pod)));
        self.free.take();
    }

    pub fn expect(&mut self, pods: &Counts) {
        for (key, count) in pods {
            let total = self.expects.entry(key.clone()).or_default();
            *total = total.saturating_add(*count);
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let name = || self.node.map_or(UNNAMED, |node| &node.name);
        match self.labels.get(key) {
            Some(value) => Some(value),
            None if key == ANYWHERE || (key == NodeRules::NEW_NODE && self.is_new) => Some("true"),
            None => [labels::HOSTNAME, NodeRules::NODE_NAME].contains(&key).then(name),
        }
    }

    pub fn meets_any(&self, terms: &[Requirements]) -> bool {
        terms.iter().any(|term| term.iter().all(|(key, wanted)| wanted.matches(self.label(key))))
    }

    /// The reservation in which it has yet to take its slot.
    pub fn awaited_reservation(&self) -> Option<&str> {
        self.is_unlaunched.then(|| self.label(labels::CAPACITY_RESERVATION_ID)).flatten()
    }

    /// The DaemonSets that have a pod here, or will.
    pub fn daemons(&self, daemons: &[Daemon]) -> &FixedBitSet {
        let runs = |daemon: &Daemon| match daemon.is_inferred && !self.is_starting() {
            true => self.pods.iter().any(|pod| daemon.owns(pod)),
            false => daemon.tolerates(&self.taints) && self.meets_any(&daemon.needs.node.terms),
        };
        self.daemons.get_or_init(|| (0..daemons.len()).filter(|at| runs(&daemons[*at])).collect())
    }

    /// What is left once its DaemonSet pods have all come.
    pub fn free(&self, daemons: &[Daemon]) -> &Resources {
        self.free.get_or_init(|| {
            let mut free = self.allocatable.clone().into_owned();
            for pod in &self.pods {
                let runs_here = pod.node.as_deref() == self.node.map(|node| node.name.as_str());
                free -= if runs_here { pod.requests() } else { &pod.needs_elsewhere().requests };
            }
            let here: Vec<_> = self.pods.iter().filter(|pod| pod.is_daemon || !pod.is_reschedulable).collect();
            for daemon in self.daemons(daemons).ones().map(|at| &daemons[at]) {
                if !here.iter().any(|pod| daemon.owns(pod)) {
                    free -= &daemon.needs.requests;
                }
            }
            free
        })
    }

    /// `None` where it takes no pods or is already overfull.
    pub fn room(
        &self,
        snapshot: &'a Snapshot,
        dimensions: &Dimensions<'a>,
        daemons: &[Daemon],
        observed: &Observed,
    ) -> Option<Vector> {
        if self.is_leaving || self.is_closed || !Resources::new().fits_in(self.free(daemons)) {
            return None;
        }
        let mut room = dimensions.measure(self.free(daemons));
        if dimensions.counts_volumes() {
            let volumes = &snapshot.volumes;
            let attached: BTreeSet<_> = self.pods.iter().flat_map(|pod| volumes.attachments(pod)).collect();
            room.extend(dimensions.slots_left(&attached, |driver| {
                let reported = self.node.and_then(|node| volumes.attach_limit(&node.name, driver));
                reported.or_else(|| match self.starting_as {
                    Some(instance_type) => observed.attach_limit(driver, Some(instance_type)),
                    None => observed.attach_limit_of_running(driver, self.label(labels::INSTANCE_TYPE)),
                })
            }));
        }
        Some(room)
    }
}
