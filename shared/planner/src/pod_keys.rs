//! Cheap keys of a pod. The snapshot interns a pod's parts, so their addresses can be compared.

use std::sync::Arc;

use joiner_core::snapshot::PodRecord;

/// Equal only for pods with equal needs, labels and namespace.
pub(crate) fn identity_key(pod: &PodRecord) -> [usize; 3] {
    [Arc::as_ptr(&pod.needs).addr(), Arc::as_ptr(&pod.labels).addr(), Arc::as_ptr(&pod.namespace).addr()]
}

/// Equal only for pods with one owner.
pub(crate) fn owner_key(pod: &PodRecord) -> Option<[usize; 2]> {
    Some([Arc::as_ptr(&pod.namespace).addr(), Arc::as_ptr(pod.owner.as_ref()?).addr()])
}

/// Every trial plan passes over all bound pods, and reading each one's record would miss the CPU's cache.
pub(crate) struct PodKeys {
    pub identity: [usize; 3],
    pub owner: Option<[usize; 2]>,
    pub has_volumes: bool,
    pub is_terminating: bool,
}

impl PodKeys {
    pub fn of(pod: &PodRecord) -> Self {
        let (has_volumes, is_terminating) = (!pod.volume_claims.is_empty(), pod.is_terminating);
        Self { identity: identity_key(pod), owner: owner_key(pod), has_volumes, is_terminating }
    }
}
