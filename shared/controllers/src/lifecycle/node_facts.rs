//! What is read about one node, in the few passes where its claim's decision depends on it.

use std::collections::BTreeSet;

use joiner_core::pod;
use joiner_core::records::hold;
use joiner_core::snapshot::Volumes;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::api::storage::v1::CSINode;

use super::pass::Progress;
use super::{daemons, reason};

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
    /// The extended resources that a DRA driver has published for it.
    pub dra_resources: BTreeSet<String>,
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
