//! How each image family sizes a node.

use crate::api::EC2NodeClassSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Al2,
    Al2023,
    Bottlerocket,
    Windows { build: &'static str },
    Custom,
}

impl Family {
    pub(super) fn of(spec: &EC2NodeClassSpec) -> Self {
        match spec.resolved_ami_family() {
            None | Some("AL2023") => Self::Al2023,
            Some("AL2") => Self::Al2,
            Some("Bottlerocket") => Self::Bottlerocket,
            Some("Windows2019") => Self::Windows { build: "10.0.17763" },
            Some("Windows2022") => Self::Windows { build: "10.0.20348" },
            Some("Windows2025") => Self::Windows { build: "10.0.26100" },
            Some(_) => Self::Custom,
        }
    }

    pub(super) fn is_windows(self) -> bool {
        matches!(self, Self::Windows { .. })
    }

    /// The device that holds pods' ephemeral storage. Joiner cannot know a custom image's.
    pub(super) fn ephemeral_device(self) -> Option<&'static str> {
        match self {
            Self::Al2 | Self::Al2023 => Some("/dev/xvda"),
            Self::Bottlerocket => Some("/dev/xvdb"),
            Self::Windows { .. } => Some("/dev/sda1"),
            Self::Custom => None,
        }
    }

    pub(super) fn default_storage_gib(self) -> i64 {
        if self.is_windows() { 50 } else { 20 }
    }

    /// Amazon Linux reserves memory for as many pods as the interfaces could carry, whatever the kubelet's limit.
    pub(super) fn reserves_by_pod_limit(self) -> bool {
        self == Self::Bottlerocket || self.is_windows()
    }
}
