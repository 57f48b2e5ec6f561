//! The image families.

use super::EC2NodeClassSpec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Al2,
    Al2023,
    Bottlerocket,
    Windows { year: u16, build: &'static str },
    Custom,
}

/// Each family by its name in `spec.amiFamily`.
pub(super) const FAMILIES: [(&str, Family); 7] = [
    ("AL2", Family::Al2),
    ("AL2023", Family::Al2023),
    ("Bottlerocket", Family::Bottlerocket),
    ("Windows2019", Family::Windows { year: 2019, build: "10.0.17763" }),
    ("Windows2022", Family::Windows { year: 2022, build: "10.0.20348" }),
    ("Windows2025", Family::Windows { year: 2025, build: "10.0.26100" }),
    ("Custom", Family::Custom),
];

/// Each alias in `amiSelectorTerms`, such as `al2023`, with the `amiFamily` that it implies.
pub(super) fn aliases() -> impl Iterator<Item = (String, &'static str)> {
    FAMILIES.into_iter().filter(|(_, it)| *it != Family::Custom).map(|(name, _)| (name.to_ascii_lowercase(), name))
}

impl Family {
    /// Never fails, since nodes are also sized for classes that have not been validated.
    pub fn of(spec: &EC2NodeClassSpec) -> Self {
        spec.resolved_ami_family().map_or(Self::Al2023, |name| Self::named(name).unwrap_or(Self::Custom))
    }

    pub fn named(name: &str) -> Option<Self> {
        FAMILIES.into_iter().find(|(known, _)| *known == name).map(|(_, family)| family)
    }

    pub(crate) fn aliased(alias: &str) -> Option<Self> {
        aliases().find(|(known, _)| known == alias).and_then(|(_, name)| Self::named(name))
    }

    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows { .. })
    }

    /// Each device with its size in GiB, for a class that lists none. Pods' ephemeral storage is on the last.
    pub fn default_disks(self) -> &'static [(&'static str, i32)] {
        match self {
            Self::Al2 | Self::Al2023 => &[("/dev/xvda", 20)],
            Self::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
            Self::Windows { .. } => &[("/dev/sda1", 50)],
            Self::Custom => &[],
        }
    }
}
