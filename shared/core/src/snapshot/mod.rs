//! The cluster as the planner reads it: compact records in place of whole objects.

mod budgets;
mod buffers;
mod controls;
mod default_spreads;
mod device_claims;
mod history;
mod needs;
mod node;
mod pod;
mod pod_source;
mod selector;
mod sharing;
mod unhealthy_condition;
mod unreadable;
mod volumes;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, Pod};

use crate::account::Account;
use crate::api::{ClassKind, EC2NodeClass, NodeClaim, NodePool};
use crate::commitments::{self, Commitments, CommitmentsFile};
use crate::config::Config;
use crate::devices::Devices;
use crate::limits::{self, ClusterLimits};
use crate::resources::ResourceError;

pub use budgets::Budgets;
pub use buffers::{Buffer, BufferPods, Buffers};
pub use controls::Controls;
pub use default_spreads::PodSelectors;
pub use history::Evicted;
pub use history::{History, Load};
pub use needs::{HostPort, Needs, NodeRules, PodTerm, Spread};
pub use node::NodeRecord;
pub use pod::{Owner, PodReader, PodRecord, WorkloadId};
pub use pod_source::{PodSource, SourceId};
pub use selector::Selector;
pub use unhealthy_condition::UnhealthyCondition;
pub use unreadable::allow_for_unreadable;
pub use volumes::Volumes;
pub use volumes::{Attachment, VolumeNeeds};

/// The ConfigMaps in Joiner's namespace that users write.
pub const USERS_CONFIG_MAPS: [&str; 2] = [limits::CONFIG_MAP, commitments::CONFIG_MAP];

pub type Labels = BTreeMap<String, String>;

/// A pod's place in [`Snapshot::pods`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodId(pub u32);

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub pools: Vec<NodePool>,
    pub classes: Vec<EC2NodeClass>,
    pub claims: Vec<NodeClaim>,
    pub nodes: Vec<NodeRecord>,
    /// Each pod once, bound or not.
    pub pods: Vec<PodRecord>,
    pub daemon_sets: Vec<DaemonSet>,
    pub volumes: Volumes,
    /// They matter only to a node that is leaving, or might.
    pub budgets: Budgets,
    pub doubts: Doubts,
    /// These three are read only to choose nodes for removal.
    pub controls: Controls,
    pub history: History,
    /// How many pods each Deployment and StatefulSet wants, by [`WorkloadId`].
    pub replicas: BTreeMap<String, usize>,
    /// These three are read only under the settings that need them, and count once [`Self::prepare`] has run.
    pub buffers: Buffers,
    pub selectors: PodSelectors,
    pub devices: Devices,
    pub limits: ClusterLimits,
    pub account: Account,
    pub commitments_file: CommitmentsFile,
    /// From the last two, once [`Self::prepare`] has run.
    pub commitments: Commitments,
    namespaces: BTreeMap<String, Labels>,
    reader: PodReader,
}

/// Where objects could not be read. No node there is removed by choice.
#[derive(Clone, Debug, Default)]
pub struct Doubts {
    /// The nodes that are unreadable, or have an unreadable pod.
    pub nodes: BTreeSet<String>,
    /// The unreadable pods, each as its node's name and its own `namespace/name`.
    pub pods: Vec<(String, String)>,
    /// The pools with an unreadable node or claim.
    pub pools: BTreeSet<String>,
    /// The namespaces with an unreadable PodDisruptionBudget.
    pub namespaces: BTreeSet<String>,
}

impl Snapshot {
    /// Adds what the settings call for. It runs once, after the last pod has been read.
    pub fn prepare(&mut self, config: &Config, now: Timestamp) {
        self.resolve_account(config, now);
        if config.capacity_buffer {
            self.add_virtual_pods(now);
        }
        if !config.scheduler.default_spreads().is_empty() {
            self.add_default_spreads(config.scheduler.default_spreads());
        }
        if !config.ignore_dra_requests {
            self.resolve_device_claims();
        }
        if config.capacity_buffer {
            self.drop_virtual_preferences();
        }
        if ClassKind::served().shares_the_cluster() {
            self.leave_pods_to_others();
        }
    }

    /// The part of [`Self::prepare`] that leaves the pods alone.
    pub fn resolve_account(&mut self, config: &Config, now: Timestamp) {
        self.commitments = self.commitments_file.resolve(self.account.commitments.as_ref(), now);
        if !config.service_quotas {
            self.account.quotas.clear();
        }
    }

    /// Takes the limits or the commitments, whichever its name says. Returns why it cannot be read.
    pub fn add_config_map(&mut self, config_map: &ConfigMap) -> Option<&str> {
        let data = config_map.data.clone().unwrap_or_default();
        match config_map.metadata.name.as_deref()? {
            limits::CONFIG_MAP => {
                self.limits = ClusterLimits::parse(&data);
                self.limits.fault.as_deref()
            }
            commitments::CONFIG_MAP => {
                self.commitments_file = CommitmentsFile::in_config_map(&data);
                self.commitments_file.fault.as_deref()
            }
            _ => None,
        }
    }

    pub fn add_pod(&mut self, pod: &Pod) -> Result<(), ResourceError> {
        let record = self.reader.read(pod)?;
        self.pods.push(record);
        Ok(())
    }

    /// Takes records that were made elsewhere, with their reader, so that pods added later share their parts.
    pub fn set_pods(&mut self, pods: Vec<PodRecord>, reader: PodReader) {
        (self.pods, self.reader) = (pods, reader);
    }

    pub(crate) fn read_new_pod(&mut self, pod: &Pod) -> Result<PodRecord, ResourceError> {
        self.reader.read_new(pod)
    }

    /// Takes a record of another reader's.
    pub(crate) fn adopt_pod(&mut self, pod: PodRecord) {
        let pod = self.reader.adopt(pod);
        self.pods.push(pod);
    }

    pub fn add_node(&mut self, node: &Node) -> Result<(), ResourceError> {
        self.nodes.push(node.try_into()?);
        Ok(())
    }

    pub fn add_daemon_set(&mut self, mut daemon_set: DaemonSet) {
        daemon_set.metadata.managed_fields = None;
        self.daemon_sets.push(daemon_set);
    }

    /// Namespaces matter for their labels, which pod affinity terms can select.
    pub fn add_namespace(&mut self, namespace: &Namespace) {
        let metadata = &namespace.metadata;
        self.namespaces.insert(metadata.name.clone().unwrap_or_default(), metadata.labels.clone().unwrap_or_default());
    }

    pub fn pod(&self, id: PodId) -> &PodRecord {
        &self.pods[id.0 as usize]
    }

    /// Whether only its node's deadline will remove the pod.
    pub fn is_pinned(&self, pod: &PodRecord, now: Timestamp) -> bool {
        pod.is_protected(now) || self.budgets.never_allow_evicting(pod)
    }

    pub fn pods(&self) -> impl Iterator<Item = (PodId, &PodRecord)> {
        (0..).map(PodId).zip(&self.pods)
    }

    pub fn namespace_matches(&self, name: &str, selector: &Selector) -> bool {
        selector.matches_with(|key| match key {
            "kubernetes.io/metadata.name" => Some(name),
            _ => self.namespaces.get(name)?.get(key).map(String::as_str),
        })
    }
}
