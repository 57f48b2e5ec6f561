//! What lifecycle reads. The costly parts are read only for the claims that need them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::INITIALIZED;
use joiner_core::catalog::ObservedMemory;
use joiner_core::launch::Instance;
use joiner_core::listed::Unreadable;
use joiner_core::machine::Machines;
use joiner_core::records::hold;
use joiner_core::records::moves::is_moving;
use joiner_core::snapshot::Volumes;
use joiner_core::timeouts::Timeouts;
use joiner_core::{labels, pod, resources};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::resource::v1::{DeviceClass, ResourceSlice};
use k8s_openapi::api::storage::v1::CSINode;
use kube_core::ResourceExt;

use super::devices::Published;
use super::pass::Progress;
use super::{Facts, daemons, reason};
use crate::drain;
use crate::effect::{Job, Store};

#[derive(Default)]
pub struct View {
    /// Taken before the reads.
    pub now: Timestamp,
    pub cluster_name: String,
    pub steers: bool,
    pub timeouts: Timeouts,
    /// Whether to return to the nodes that were initialised without some DaemonSet.
    pub reviews_daemon_sets: bool,
    pub claims: Vec<NodeClaim>,
    pub nodes: Vec<Node>,
    pub unreadable: Vec<Unreadable>,
    /// By claim. A claim is missing if EC2 was not asked, or did not answer.
    pub instances: BTreeMap<String, Vec<Instance>>,
    pub daemon_sets: Vec<DaemonSet>,
    pub pending_daemon_pods: Vec<Pod>,
    pub device_classes: Vec<DeviceClass>,
    pub slices: Vec<ResourceSlice>,
    /// By node. A node is missing if its pods were not needed, or not read in time.
    pub node_pods: BTreeMap<String, NodePods>,
}

pub struct NodePods {
    pub pods: Vec<Pod>,
    pub lacks_volume_limit: bool,
}

impl View {
    pub fn machines(&self) -> Machines<'_, Node> {
        Machines::pair(&self.claims, &self.nodes).with_unreadable(&self.unreadable)
    }

    /// The claims that have one node, and are starting or due for a review of their DaemonSets.
    pub(super) fn unsettled(&self) -> Vec<(&NodeClaim, &Node)> {
        let is_unsettled = |claim: &&NodeClaim| {
            let is_incomplete = self.reviews_daemon_sets && daemons::missing_daemon_sets(claim).next().is_some();
            claim.is_managed() && !claim.is_deleting() && (is_incomplete || !claim.is_true(INITIALIZED))
        };
        let machines = self.machines();
        let node = |claim| machines.of_claim(claim).filter(|it| !it.is_in_doubt)?.node();
        self.claims.iter().filter(is_unsettled).filter_map(|claim| Some((claim, node(claim)?))).collect()
    }

    pub fn needs_daemon_sets(&self) -> bool {
        !self.unsettled().is_empty()
    }

    pub fn needs_pending_daemon_pods(&self) -> bool {
        self.unsettled().iter().any(|(claim, _)| claim.is_true(INITIALIZED))
    }

    pub fn needs_devices(&self) -> bool {
        let mut starting = self.unsettled().into_iter().filter(|(claim, _)| !claim.is_true(INITIALIZED));
        starting.any(|(claim, node)| Published::default().lacking(claim, node).is_some())
    }

    /// The nodes whose pods must be read. A trial decision without the DaemonSets shows which those are.
    pub fn nodes_needing_pods(&self) -> Vec<String> {
        let is_needed = |(claim, node): &(&NodeClaim, &Node)| {
            let devices = Published::on(node, &self.device_classes, &self.slices);
            let trial =
                self.decide(claim, &[node], Some(&NodeFacts { devices, ..NodeFacts::default() }), &self.timeouts);
            claim.is_true(INITIALIZED) || needs_pods(&trial, node, &self.daemon_sets)
        };
        let mut needed = Vec::from_iter(self.unsettled().into_iter().filter(is_needed));
        // There may be no time to read them all, and a node that is starting has pods waiting for it.
        needed.sort_by_key(|(claim, _)| claim.is_true(INITIALIZED));
        needed.into_iter().map(|(_, node)| node.name_any()).collect()
    }

    /// Steering waits for a volume limit on behalf of pending pods, but cannot see those that are yet to be evicted.
    pub fn needs_volume_limits(&self) -> bool {
        self.claims.iter().any(|claim| drain::needs_room(claim) || is_moving(claim))
    }

    /// Whether the pools must be written first, since deleting such a claim has its pods planned for again.
    pub fn has_failed_claims(&self) -> bool {
        self.claims.iter().any(|claim| self.timeouts.failure_to_join(claim, self.now).is_some())
    }

    /// Stores the memory that new nodes really have. Run this before their registration, which happens only once.
    pub fn observed_memory_job(&self) -> Job {
        let mut seen = ObservedMemory::default();
        let memory = |node: &Node| node.status.as_ref()?.capacity.as_ref()?.get(resources::MEMORY)?.try_into().ok();
        for (claim, node) in self.unsettled().into_iter().filter(|(claim, _)| !claim.is_true(INITIALIZED)) {
            let kind = claim.label(labels::INSTANCE_TYPE).zip(claim.status.image_id.as_deref());
            if let Some(((instance_type, image), memory)) = kind.zip(memory(node)) {
                seen.record(instance_type, image, memory, self.now);
            }
        }
        let is_new = seen != ObservedMemory::default();
        Job::store("store the observed memory", is_new.then_some(Store::ObservedMemory(seen)))
    }

    /// By claim.
    pub(super) fn node_facts(&self) -> BTreeMap<&str, NodeFacts<'_>> {
        let failing = daemons::failing_daemon_sets(&self.claims, self.now);
        let urgent = daemons::urgent_claims(&self.claims, self.now);
        let facts = |claim: &NodeClaim, node: &Node| {
            let read = self.node_pods.get(&node.name_any());
            NodeFacts {
                pods: read.map(|it| it.pods.clone()),
                lacks_volume_limit: read.is_some_and(|it| it.lacks_volume_limit),
                daemon_sets: &self.daemon_sets,
                failing_daemon_sets: failing.clone(),
                pending_daemon_pods: &self.pending_daemon_pods,
                is_urgent: urgent.contains(claim.name()),
                devices: Published::on(node, &self.device_classes, &self.slices),
            }
        };
        self.unsettled().into_iter().map(|(claim, node)| (claim.name(), facts(claim, node))).collect()
    }

    pub(super) fn decide(
        &self,
        claim: &NodeClaim,
        nodes: &[&Node],
        node_facts: Option<&NodeFacts>,
        timeouts: &Timeouts,
    ) -> Progress {
        let instances = self.instances.get(claim.name()).map(Vec::as_slice);
        let facts = Facts { nodes, instances, cluster_name: &self.cluster_name, steers: self.steers };
        super::decide(claim, &facts, node_facts, timeouts, self.now)
    }
}

/// What is read about one node, in the few passes where its claim's decision depends on it.
#[derive(Clone, Debug, Default)]
pub struct NodeFacts<'a> {
    /// The pods bound to the node. `None` stands for a read that failed or was not made.
    pub pods: Option<Vec<Pod>>,
    pub daemon_sets: &'a [DaemonSet],
    /// From [`super::daemons::failing_daemon_sets`].
    pub failing_daemon_sets: BTreeSet<&'a str>,
    /// The cluster's unbound DaemonSet pods. Read only for an initialised node.
    pub pending_daemon_pods: &'a [Pod],
    /// Whether its claim is one of the [`super::daemons::urgent_claims`].
    pub is_urgent: bool,
    /// Whether the node may be sent pods that are not pending yet, while its volume limit is unknown.
    pub lacks_volume_limit: bool,
    pub devices: Published,
}

impl NodeFacts<'_> {
    pub(super) fn runs_workload(&self) -> bool {
        self.pods.iter().flatten().any(pod::is_reschedulable)
    }
}

/// Whether a starting node's pods could change the decision that was made without them.
pub fn needs_pods(progress: &Progress, node: &Node, daemon_sets: &[DaemonSet]) -> bool {
    progress.has_effect_for(&[reason::REGISTERED, reason::INITIALIZED])
        || hold::has_own_cordon(node)
        || daemons::needs_cordon(node, &[], daemon_sets)
}

/// The EBS driver's pod mounts a folder of the driver's name.
pub fn runs_ebs_driver(pods: &[Pod]) -> bool {
    let specs = pods.iter().filter(|pod| pod::is_owned_by_daemon_set(pod)).flat_map(|pod| &pod.spec);
    let mut folders = specs.flat_map(|spec| spec.volumes.iter().flatten()).flat_map(|volume| &volume.host_path);
    folders.any(|folder| folder.path.contains(Volumes::EBS_DRIVER))
}

pub fn has_ebs_limit(csi_node: &CSINode) -> bool {
    let mut drivers = csi_node.spec.drivers.iter().filter(|driver| driver.name == Volumes::EBS_DRIVER);
    drivers.any(|driver| driver.allocatable.as_ref().is_some_and(|limit| limit.count.is_some()))
}
