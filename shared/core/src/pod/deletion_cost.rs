//! The annotation by which a ReplicaSet chooses the pods to delete when it scales down, lowest first.

use k8s_openapi::api::core::v1::Pod;
use kube_core::ResourceExt;

use crate::api::annotations::POD_DELETION_COST;
use crate::keys;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletionCost {
    Unset,
    Ours(i32),
    /// Set by somebody else, and so never changed.
    Theirs,
}

impl DeletionCost {
    pub(crate) fn of(pod: &Pod) -> Self {
        let [cost, ours] = [POD_DELETION_COST, keys::DELETION_COST].map(|key| pod.annotations().get(key));
        match cost {
            None => Self::Unset,
            Some(text) => text.parse().ok().filter(|_| cost == ours).map_or(Self::Theirs, Self::Ours),
        }
    }

    pub fn annotations(self) -> impl Iterator<Item = (String, String)> {
        let ours = if let Self::Ours(cost) = self { Some(cost) } else { None };
        ours.into_iter()
            .flat_map(|cost| [POD_DELETION_COST, keys::DELETION_COST].map(|key| (key.into(), cost.to_string())))
    }
}
