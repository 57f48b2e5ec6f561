//! How each image family sizes a node.

pub(super) use crate::api::Family;

impl Family {
    /// The device for pods' ephemeral storage. Joiner cannot know a custom image's.
    pub(super) fn ephemeral_device(self) -> Option<&'static str> {
        self.default_disks().last().map(|(device, _)| *device)
    }

    pub(super) fn default_storage_gib(self) -> i64 {
        self.default_disks().last().map_or(20, |(_, size)| (*size).into())
    }

    /// Amazon Linux reserves memory for as many pods as the interfaces could carry, whatever the kubelet's limit.
    pub(super) fn reserves_by_pod_limit(self) -> bool {
        self == Self::Bottlerocket || self.is_windows()
    }
}
