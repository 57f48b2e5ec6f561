//! The nodes that are there or on their way, and the pods that wait for one.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};

use fixedbitset::FixedBitSet;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Taint;

use super::daemons::Daemon;
use super::dimensions::{Dimensions, Vector};
use super::{Market, Settings};
use crate::api::{NodeClaim, condition, taints};
use crate::catalog::{InstanceType, Offering};
use crate::requirements::Requirements;
use crate::resources::Resources;
use crate::snapshot::{Labels, NodeRecord, NodeRules, PodId, PodRecord, Snapshot, Volumes};
use crate::steering::hold;
use crate::{drain, labels, lifecycle};

/// Stands for the name of a node that has none yet. No selector can spell it.
pub(super) const UNNAMED: &str = "<new node>";
/// A label on which all nodes agree, for a rule that spans the cluster. No selector can spell it either.
pub(super) const ANYWHERE: &str = "<anywhere>";

pub(super) struct Census<'a> {
    /// A leaving node is among them only while it has pods that nothing will evict, since rules still count those.
    pub hosts: Vec<Host<'a>>,
    pub waiting: Vec<PodId>,
    pub now: Timestamp,
}

pub(super) struct Host<'a> {
    pub node: Option<&'a NodeRecord>,
    pub claim: Option<&'a NodeClaim>,
    pub taints: Vec<Taint>,
    /// What it counts for against its pool's limits.
    pub capacity: Cow<'a, Resources>,
    /// Bound to it, or about to be after a preemption.
    pub pods: Vec<&'a PodRecord>,
    pub is_leaving: bool,
    labels: Cow<'a, Labels>,
    allocatable: Cow<'a, Resources>,
    /// Known while the node is still starting, and so has yet to report its volume slots.
    starting_as: Option<&'a InstanceType>,
}

impl<'a> Census<'a> {
    pub fn take(snapshot: &'a Snapshot, market: &'a Market, settings: &Settings, now: Timestamp) -> Self {
        let mut unpaired: HashMap<&str, &NodeClaim> =
            snapshot.claims.iter().filter_map(|claim| Some((claim.provider_id()?, claim))).collect();
        let awaited = settings.timeouts.awaited(&snapshot.claims, now);
        let mut hosts = Vec::new();
        let mut places: HashMap<&str, usize> = HashMap::new();
        let (mut with_deadline, mut held) = (HashSet::new(), HashSet::new());
        for node in &snapshot.nodes {
            let claim = node.provider_id.as_deref().and_then(|id| unpaired.remove(id));
            let is_leaving = node.is_deleting || claim.is_some_and(NodeClaim::is_deleting);
            places.insert(&node.name, hosts.len());
            if is_leaving && claim.map_or_else(|| drain::written_deadline(&node.annotations), drain::deadline).is_some()
            {
                with_deadline.insert(node.name.as_str());
            }
            // Nodes that lost their claims may never be drained, and replacing them all would double the fleet.
            let is_closed = || node.taints.iter().any(|taint| taint.key == taints::DISRUPTED);
            if is_leaving && claim.is_none() && node.labels.contains_key(labels::NODE_CLASS) && !is_closed() {
                held.insert(node.name.as_str());
            }
            hosts.push(match claim.filter(|claim| !is_leaving && awaited.contains(claim.name())) {
                Some(claim) => Host::starting(Some(node), claim, market, now),
                None => Host { is_leaving, ..Host::settled(node, claim, now) },
            });
        }
        for claim in snapshot.claims.iter().filter(|claim| !claim.is_deleting()) {
            match claim.provider_id() {
                None => hosts.extend(Host::unlaunched(claim, market)),
                Some(id) if unpaired.contains_key(id) => {
                    let mut host = Host::starting(None, claim, market, now);
                    // A node that registered and vanished still counts against limits until its claim goes.
                    if claim.is_true(condition::REGISTERED) {
                        host.allocatable = Cow::default();
                    }
                    hosts.push(host);
                }
                Some(_) => {}
            }
        }
        // Room for a pod that nothing will evict would stand empty.
        let will_move = |pod: &PodRecord| {
            let is_pinned =
                || pod.protected_until.is_some_and(|end| now < end) || snapshot.budgets.never_allow_evicting(pod);
            let leaves = |node| !held.contains(node) && (with_deadline.contains(node) || !is_pinned());
            pod.is_terminating || pod.node.as_deref().is_none_or(leaves)
        };
        let mut waiting = Vec::new();
        for (id, pod) in snapshot.pods().filter(|(_, pod)| !pod.is_terminal) {
            match pod.node.as_deref().or(pod.nominated_node.as_deref()).map(|name| places.get(name)) {
                Some(Some(host)) if !hosts[*host].is_leaving => hosts[*host].pods.push(pod),
                Some(Some(_)) if pod.is_reschedulable && will_move(pod) => waiting.push(id),
                Some(Some(host)) if pod.is_reschedulable => hosts[*host].pods.push(pod),
                None if pod.is_provisionable && !pod.is_terminating => waiting.push(id),
                _ => {}
            }
        }
        hosts.retain(|host| !host.is_leaving || !host.pods.is_empty());
        Self { hosts, waiting, now }
    }
}

fn labels_of(claim: &NodeClaim) -> Labels {
    let mut labels = claim.metadata.labels.clone().unwrap_or_default();
    labels.extend([labels::REGISTERED, labels::INITIALIZED].map(|key| (key.into(), "true".into())));
    labels
}

impl<'a> Host<'a> {
    fn settled(node: &'a NodeRecord, claim: Option<&'a NodeClaim>, now: Timestamp) -> Self {
        let mut taints = node.taints.clone();
        // The taint comes and goes a moment after the cordon, and not at all in a hand-written manifest.
        taints.retain(|taint| taint.key != taints::CORDONED);
        if node.is_cordoned && !hold::will_open(node, now) {
            taints.push(Taint { key: taints::CORDONED.into(), effect: taints::NO_SCHEDULE.into(), ..Taint::default() });
        }
        Self {
            node: Some(node),
            claim,
            taints,
            capacity: Cow::Borrowed(&node.capacity),
            pods: Vec::new(),
            is_leaving: false,
            labels: Cow::Borrowed(&node.labels),
            allocatable: Cow::Borrowed(&node.allocatable),
            starting_as: None,
        }
    }

    /// The node as it will be once it is initialised.
    fn starting(node: Option<&'a NodeRecord>, claim: &'a NodeClaim, market: &'a Market, now: Timestamp) -> Self {
        let mut labels = node.map(|node| node.labels.clone()).unwrap_or_default();
        labels.extend(labels_of(claim));
        let mut allocatable = claim.status.allocatable.clone();
        let mut taints = claim.spec.taints.clone();
        // The node's real memory is on record only from then on. A plan made sooner would buy the same type again.
        if let Some(node) = node.filter(|_| claim.is_true(condition::REGISTERED)) {
            node.allocatable.without_zeros().iter().for_each(|(name, quantity)| allocatable.set(name, quantity));
            taints = Self::settled(node, None, now).taints;
        }
        let at_startup = |taint: &Taint| claim.spec.startup_taints.iter().any(|startup| taints::same(startup, taint));
        taints.retain(|taint| !at_startup(taint) && !lifecycle::is_temporary_taint(taint));
        let shelf = market.shelf(&claim.spec.node_class_ref.name);
        Self {
            node,
            claim: Some(claim),
            taints,
            capacity: Cow::Borrowed(&claim.status.capacity),
            pods: Vec::new(),
            is_leaving: false,
            labels: Cow::Owned(labels),
            allocatable: Cow::Owned(allocatable),
            starting_as: shelf.zip(claim.label(labels::INSTANCE_TYPE)).and_then(|(shelf, name)| shelf.find(name)),
        }
    }

    /// Taken to launch as its cheapest offering, and charged to its pool as its largest.
    fn unlaunched(claim: &'a NodeClaim, market: &'a Market) -> Option<Self> {
        let shelf = market.shelf(&claim.spec.node_class_ref.name)?;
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
            node: None,
            claim: Some(claim),
            taints: claim.spec.taints.clone(),
            capacity: Cow::Owned(capacity),
            pods: Vec::new(),
            is_leaving: false,
            labels: Cow::Owned(labels),
            allocatable: Cow::Borrowed(&cheapest.allocatable),
            starting_as: Some(cheapest),
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        let name = || self.node.map_or(UNNAMED, |node| &node.name);
        match self.labels.get(key) {
            Some(value) => Some(value),
            None if key == ANYWHERE => Some("true"),
            None => [labels::HOSTNAME, NodeRules::NODE_NAME].contains(&key).then(name),
        }
    }

    pub fn meets_any(&self, terms: &[Requirements]) -> bool {
        terms.iter().any(|term| term.iter().all(|(key, wanted)| wanted.matches(self.label(key))))
    }

    /// The reservation in which it has yet to take its slot.
    pub fn awaited_reservation(&self) -> Option<&str> {
        self.claim.filter(|claim| claim.provider_id().is_none()).and(self.label(labels::CAPACITY_RESERVATION_ID))
    }

    /// The DaemonSets that have a pod here, or will.
    pub fn daemons(&self, daemons: &[Daemon]) -> FixedBitSet {
        let runs = |daemon: &Daemon| daemon.tolerates(&self.taints) && self.meets_any(&daemon.needs.node.terms);
        (0..daemons.len()).filter(|at| runs(&daemons[*at])).collect()
    }

    /// `None` where it is leaving or already overfull.
    pub fn room<'d>(
        &self,
        snapshot: &'a Snapshot,
        dimensions: &Dimensions<'a>,
        daemons: impl Iterator<Item = &'d Daemon<'d>>,
    ) -> Option<Vector> {
        let mut free = self.allocatable.clone().into_owned();
        self.pods.iter().for_each(|pod| free -= pod.requests());
        let here: Vec<_> = self.pods.iter().filter(|pod| pod.is_daemon).collect();
        for daemon in daemons {
            if !here.iter().any(|pod| daemon.owns(pod)) {
                free -= &daemon.needs.requests;
            }
        }
        if self.is_leaving || !Resources::new().fits_in(&free) {
            return None;
        }
        let mut room = dimensions.measure(&free);
        if dimensions.counts_volumes() {
            let volumes = &snapshot.volumes;
            let attached: BTreeSet<_> = self.pods.iter().flat_map(|pod| volumes.attachments(pod)).collect();
            room.extend(dimensions.slots_left(&attached, |driver| {
                let reported = self.node.and_then(|node| volumes.attach_limit(&node.name, driver));
                reported
                    .or(self.starting_as.filter(|_| driver == Volumes::EBS_DRIVER).map(|each| each.volume_slots.into()))
            }));
        }
        Some(room)
    }
}
