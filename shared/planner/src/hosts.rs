//! A host is a node that exists or is in flight: a Node, a NodeClaim, or both. This module works out its labels, taints
//! and free room as they will be once it has started.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::BTreeSet;

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use joiner_core::api::{NodeClaim, condition, taints};
use joiner_core::catalog::{InstanceType, Offering};
use joiner_core::records::hold;
use joiner_core::records::planned_offering::PlannedOffering;
use joiner_core::records::planned_shapes::Counts;
use joiner_core::requirements::Requirements;
use joiner_core::resources::{CPU, Resources};
use joiner_core::snapshot::{Labels, NodeRecord, NodeRules, PodRecord, Snapshot};
use joiner_core::{devices, keys, labels, node};
use k8s_openapi::api::core::v1::Taint;

use crate::daemons::Daemon;
use crate::dimensions::{Dimensions, Vector};
use crate::market::Market;
use crate::observed::{Observed, RunningNode};
use crate::planned_pods;
use crate::pod_keys::PodKeys;

/// Stands for the name of a node that has none yet. It is not a valid label value, so no selector matches it.
pub(crate) const UNNAMED: &str = "<new node>";
/// A made-up label with one value on all nodes: the topology key of a rule that spans the whole cluster.
pub(crate) const ANYWHERE: &str = "<anywhere>";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";

#[derive(Default)]
pub(crate) struct Host<'a> {
    pub node: Option<&'a NodeRecord>,
    pub claim: Option<&'a NodeClaim>,
    pub taints: Vec<Taint>,
    /// What the host counts for against its pool's limits.
    pub capacity: Cow<'a, Resources>,
    /// The pods that are bound to the host, steered to it, or nominated for it after a preemption.
    pub pods: Vec<&'a PodRecord>,
    /// The pods that a simulated move evicts. They leave one by one, so a pod's successor may find the others still
    /// here.
    pub evicted: Vec<&'a PodRecord>,
    /// The pods that were planned for the host and are not bound to it yet.
    pub expected_pods: Counts,
    pub is_leaving: bool,
    /// The host counts against limits and in topology rules, but takes no more pods.
    pub is_closed: bool,
    labels: Cow<'a, Labels>,
    allocatable: Cow<'a, Resources>,
    /// The instance type of a node that is still starting, and so has not reported its volume attach limits.
    starting_as: Option<&'a InstanceType>,
    /// Set until the claim is launched: the price of its most expensive offering.
    price_ceiling: Option<f64>,
    /// The node is starting, or has only just started.
    is_new: bool,
    /// These are cached across plans, since consolidation makes many plans for the same hosts.
    daemons: OnceCell<FixedBitSet>,
    free: OnceCell<Resources>,
    pod_keys: OnceCell<Vec<PodKeys>>,
    zone: OnceCell<Option<String>>,
}

fn labels_of(claim: &NodeClaim) -> Labels {
    let mut labels = claim.metadata.labels.clone().unwrap_or_default();
    labels.extend([labels::REGISTERED, labels::INITIALIZED].map(|key| (key.into(), "true".into())));
    labels
}

impl<'a> Host<'a> {
    /// A node as it reports itself, without the taints that Joiner is about to remove.
    pub fn running(node: &'a NodeRecord, claim: Option<&'a NodeClaim>, is_leaving: bool, now: Timestamp) -> Self {
        let mut taints = node.taints.clone();
        // The cordon's taint lags behind the cordon, and a hand-written manifest lacks it, so the taint is derived from
        // `spec.unschedulable`.
        taints.retain(|taint| taint.key != taints::CORDONED && taint.key != keys::KEPT_FREE_TAINT);
        taints.retain(|taint| !hold::is_taint(taint) || !node.will_open(now));
        if node.is_cordoned && !node.will_open(now) {
            taints.push(Taint { key: taints::CORDONED.into(), effect: taints::NO_SCHEDULE.into(), ..Taint::default() });
        }
        Self {
            node: Some(node),
            claim,
            taints,
            capacity: Cow::Borrowed(&node.capacity),
            is_leaving,
            is_new: claim.is_some_and(|claim| {
                claim.is_true(condition::INITIALIZED) && !planned_pods::binding_time_is_over(claim, now)
            }),
            labels: Cow::Borrowed(&node.labels),
            allocatable: node::with_dra_resources(&node.allocatable, claim),
            ..Self::default()
        }
    }

    /// The node as it will be once it is initialised, or has rebooted.
    pub fn starting(node: Option<&'a NodeRecord>, claim: &'a NodeClaim, market: &'a Market, now: Timestamp) -> Self {
        let mut labels = node.map(|node| node.labels.clone()).unwrap_or_default();
        labels.extend(labels_of(claim));
        let mut allocatable = claim.status.allocatable.clone();
        let expected = market.instance_type(claim).into_iter().flat_map(|it| it.allocatable.iter());
        expected.filter(|(name, _)| devices::is_made_up(name)).for_each(|(name, amount)| allocatable.set(name, amount));
        let mut taints = claim.spec.taints.clone();
        // Use the node's own allocatable only once the claim is Registered. Only then is the type's real memory
        // recorded, and a plan made sooner would buy the same type again.
        if let Some(node) = node.filter(|_| claim.is_true(condition::REGISTERED)) {
            node.allocatable.without_zeros().iter().for_each(|(name, quantity)| allocatable.set(name, quantity));
            taints = Self::running(node, None, false, now).taints;
        }
        let at_startup = |taint: &Taint| claim.spec.startup_taints.iter().any(|startup| taints::same(startup, taint));
        taints.retain(|taint| !at_startup(taint) && !node::is_temporary_taint(taint));
        taints.retain(|taint| !claim.is_rebooting() || ![taints::REBOOTING, UNREACHABLE].contains(&&*taint.key));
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
        Some(Self { claim: Some(claim), ..Self::from_requirements(claim, market)? })
    }

    /// A claim without an instance is assumed to launch as its planned offering or else its cheapest, and counts against its pool's limits
    /// as its largest.
    pub fn from_requirements(claim: &NodeClaim, market: &'a Market) -> Option<Self> {
        let catalog = market.catalog_for(claim)?;
        let wanted = Requirements::from_specs(&claim.spec.requirements).ok()?;
        let mut types: Vec<_> = match wanted.get(labels::INSTANCE_TYPE).and_then(|names| names.finite_values()) {
            Some(names) => names.iter().filter_map(|name| catalog.find(name)).collect(),
            None => catalog.types.iter().collect(),
        };
        types.retain(|each| each.is_compatible(&wanted) && claim.spec.resources.requests.fits_in(&each.allocatable));
        // Unavailable offerings count too, because the launch may have begun before the shortage.
        let offerings = types.iter().flat_map(|each| each.offerings.iter().map(move |offering| (*each, offering)));
        let planned = PlannedOffering::of(claim);
        let rank = |(each, offering): &(&InstanceType, &Offering)| {
            (!offering.available, !planned.as_ref().is_some_and(|planned| planned.is(each, offering)))
        };
        let offerings = offerings.filter(|(_, offering)| offering.is_compatible(&wanted));
        let price_ceiling = offerings.clone().map(|(_, offering)| offering.price).reduce(f64::max);
        let (cheapest, offering) =
            offerings.min_by(|a, b| rank(a).cmp(&rank(b)).then(a.1.price.total_cmp(&b.1.price)))?;
        let mut labels = cheapest.requirements.labels();
        labels.extend(wanted.labels());
        labels.extend(offering.labels());
        labels.extend(labels_of(claim));
        let mut capacity = Resources::new();
        types.iter().for_each(|each| capacity.raise_to(&each.capacity));
        let mut allocatable = Cow::Borrowed(&*cheapest.allocatable);
        if let Some((volume, gib)) = cheapest.extras.volume.zip(cheapest.volume_gib_for(&claim.spec.resources.requests))
        {
            volume.set_allocatable(gib, allocatable.to_mut());
        }
        Some(Self {
            taints: claim.spec.taints.clone(),
            capacity: Cow::Owned(capacity),
            labels: Cow::Owned(labels),
            allocatable,
            starting_as: Some(cheapest),
            price_ceiling,
            is_new: true,
            ..Self::default()
        })
    }

    /// The host as kube-scheduler sees it during a drain: tainted, but with its labels and the pods that are not
    /// evicted.
    pub fn tainted(&self, is_evicted: impl Fn(&PodRecord) -> bool) -> Self {
        let bound = self.pods.iter().filter(|pod| pod.node.is_some());
        let (evicted, pods) = bound.partition(|pod| is_evicted(pod));
        Self {
            node: self.node,
            claim: self.claim,
            taints: self.taints.iter().cloned().chain([taints::disrupted()]).collect(),
            labels: self.labels.clone(),
            capacity: self.capacity.clone(),
            pods,
            evicted,
            is_leaving: true,
            is_closed: true,
            ..Self::default()
        }
    }

    /// `None` if the host has no node yet, or its instance type is unknown.
    pub fn running_node(&self) -> Option<RunningNode<'_, 'a>> {
        Some(RunningNode {
            node: self.node?,
            claim: self.claim,
            instance_type: self.label(labels::INSTANCE_TYPE)?,
            pool: self.label(labels::NODE_POOL),
        })
    }

    /// Corrects the estimated allocatable of a claim that has no node yet.
    pub fn correct_estimate(&mut self, observed: &Observed) {
        if let (None, Some(claim), Some(instance_type)) = (self.node, self.claim, self.starting_as) {
            observed.correct(&claim.spec.node_class_ref.name, instance_type, &mut self.allocatable);
        }
    }

    /// A claim without an instance has those of the type that it is expected to launch as.
    pub fn cpus(&self) -> i64 {
        self.starting_as.map_or(&*self.capacity, |instance_type| &instance_type.capacity).get(CPU).units()
    }

    pub fn is_starting(&self) -> bool {
        self.is_new && (self.node.is_none() || self.claim.is_some_and(|claim| !claim.is_true(condition::INITIALIZED)))
    }

    /// The claim's name, or else the node's.
    pub fn name(&self) -> Option<&'a str> {
        self.claim.map(NodeClaim::name).or(self.node.map(|node| node.name.as_str()))
    }

    pub fn add_pods(&mut self, pods: impl Iterator<Item = &'a PodRecord>) {
        self.pods.extend(pods);
        self.free.take();
        self.pod_keys.take();
    }

    pub fn remove_pods(&mut self, pods: impl Iterator<Item = &'a PodRecord>) {
        pods.for_each(|pod| self.pods.retain(|each| !std::ptr::eq(*each, pod)));
        self.free.take();
        self.pod_keys.take();
    }

    /// Those that are not terminating.
    pub fn live_pods(&self) -> impl Iterator<Item = (&'a PodRecord, &PodKeys)> {
        let keys = self.pod_keys.get_or_init(|| self.pods.iter().map(|pod| PodKeys::of(pod)).collect());
        self.pods.iter().copied().zip(keys).filter(|(_, keys)| !keys.is_terminating)
    }

    pub fn expect_pods(&mut self, pods: &Counts) {
        planned_pods::add(&mut self.expected_pods, pods);
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        if key == labels::ZONE {
            return self.zone.get_or_init(|| self.labels.get(key).cloned()).as_deref();
        }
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

    /// The capacity reservation in which the claim will take a slot when it launches.
    pub fn awaited_reservation(&self) -> Option<&str> {
        self.price_ceiling.and(self.label(labels::CAPACITY_RESERVATION_ID))
    }

    /// Takes an unlaunched claim for its planned offering alone.
    pub fn as_planned(&self) -> Self {
        let capacity = self.starting_as.map_or(self.capacity.clone(), |it| Cow::Borrowed(&it.capacity));
        Self { capacity, labels: self.labels.clone(), ..Self::default() }
    }

    /// A Node that no claim has registered is a warm instance that is about to stop, or is counted through its claim.
    pub fn counts_against_limits(&self) -> bool {
        let is_stray = self.claim.is_none() && self.node.is_some_and(|node| node.has_taint(taints::UNREGISTERED));
        !is_stray && self.label(labels::NODE_POOL).is_some()
    }

    /// Dollars an hour for its instance, or for the most expensive that it may launch as.
    pub fn highest_price(&self, market: &Market) -> f64 {
        let by_labels = || {
            let capacity_type = self.label(labels::CAPACITY_TYPE)?.parse().ok()?;
            market.price(self.label(labels::INSTANCE_TYPE)?, self.label(labels::ZONE)?, capacity_type)
        };
        self.price_ceiling.or_else(|| market.price_of(self.claim?)).or_else(by_labels).unwrap_or_default()
    }

    /// The DaemonSets that have a pod here, or will.
    pub fn daemons(&self, daemons: &[Daemon]) -> &FixedBitSet {
        let runs = |daemon: &Daemon| match daemon.is_inferred && !self.is_starting() {
            true => self.pods.iter().any(|pod| daemon.owns(pod)),
            false => daemon.tolerates(&self.taints) && self.meets_any(&daemon.needs.node.terms),
        };
        self.daemons.get_or_init(|| (0..daemons.len()).filter(|at| runs(&daemons[*at])).collect())
    }

    /// The resources that are left once all the host's DaemonSet pods have arrived.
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

    /// The price of the CPU credits that more pods, with so many CPUs, would add.
    pub fn credits_for(&self, cpus: f64, market: &Market, daemons: &[Daemon]) -> f64 {
        let Some(InstanceType { extras, .. }) = self.claim.and_then(|claim| market.instance_type(claim)) else {
            return 0.0;
        };
        let used = (self.allocatable.get(CPU) - self.free(daemons).get(CPU)).as_f64();
        extras.credits_for(used + cpus) - extras.credits_for(used)
    }

    /// The free room as a vector. `None` if the host takes no pods or is already overcommitted.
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
