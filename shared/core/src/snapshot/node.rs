//! A node, cut down to what decides where pods can go.

mod hold;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, ObjectReference, Taint};

use super::{Labels, UnhealthyCondition};
use crate::keys;
use crate::node::{is_ready, provider_id};
use crate::resources::{ResourceError, Resources};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRecord {
    pub name: String,
    pub uid: String,
    pub provider_id: Option<String>,
    pub created: Option<Timestamp>,
    pub labels: Labels,
    /// Only Karpenter's and Joiner's.
    pub annotations: Labels,
    pub taints: Vec<Taint>,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub is_ready: bool,
    pub is_cordoned: bool,
    pub is_deleting: bool,
    /// The UIDs of the NodeClaims that own it.
    pub owners: Vec<String>,
    pub unhealthy_condition: Option<UnhealthyCondition>,
    pub boot_id: String,
}

impl NodeRecord {
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(self.name.clone()),
            uid: Some(self.uid.clone()).filter(|uid| !uid.is_empty()),
            ..ObjectReference::default()
        }
    }
}

impl TryFrom<&Node> for NodeRecord {
    type Error = ResourceError;

    fn try_from(node: &Node) -> Result<Self, ResourceError> {
        let (metadata, spec, status) = (&node.metadata, node.spec.as_ref(), node.status.as_ref());
        let mut annotations = metadata.annotations.clone().unwrap_or_default();
        annotations.retain(|key, _| key.starts_with("karpenter.") || key.starts_with(keys::PREFIX));
        Ok(Self {
            name: metadata.name.clone().unwrap_or_default(),
            uid: metadata.uid.clone().unwrap_or_default(),
            provider_id: provider_id(node).map(Into::into),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
            labels: metadata.labels.clone().unwrap_or_default(),
            annotations,
            taints: spec.and_then(|spec| spec.taints.clone()).unwrap_or_default(),
            capacity: Resources::from_api(status.and_then(|status| status.capacity.as_ref()))?,
            allocatable: Resources::from_api(status.and_then(|status| status.allocatable.as_ref()))?,
            is_ready: is_ready(node),
            is_cordoned: spec.and_then(|spec| spec.unschedulable) == Some(true),
            is_deleting: metadata.deletion_timestamp.is_some(),
            owners: crate::node::owning_claims(node).map(Into::into).collect(),
            unhealthy_condition: UnhealthyCondition::of(node),
            boot_id: status.and_then(|it| it.node_info.as_ref()).map(|it| it.boot_id.clone()).unwrap_or_default(),
        })
    }
}
