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

/// As `spec.amiFamily` spells them. An alias spells them in lower case.
const NAMES: [(&str, Family); 7] = [
    ("AL2", Family::Al2),
    ("AL2023", Family::Al2023),
    ("Bottlerocket", Family::Bottlerocket),
    ("Windows2019", Family::Windows { year: 2019, build: "10.0.17763" }),
    ("Windows2022", Family::Windows { year: 2022, build: "10.0.20348" }),
    ("Windows2025", Family::Windows { year: 2025, build: "10.0.26100" }),
    ("Custom", Family::Custom),
];

impl Family {
    /// For sizing, which also serves classes that validation has not seen.
    pub fn of(spec: &EC2NodeClassSpec) -> Self {
        spec.resolved_ami_family().map_or(Self::Al2023, |name| Self::named(name).unwrap_or(Self::Custom))
    }

    pub fn named(name: &str) -> Option<Self> {
        NAMES.into_iter().find(|(known, _)| *known == name).map(|(_, family)| family)
    }

    pub fn aliased(alias: &str) -> Option<Self> {
        let found = NAMES.into_iter().find(|(known, _)| known.to_ascii_lowercase() == alias);
        found.map(|(_, family)| family).filter(|family| *family != Self::Custom)
    }

    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows { .. })
    }

    /// Each device with its size in GiB, for a class that lists none. The last holds pods' ephemeral storage.
    pub fn default_disks(self) -> &'static [(&'static str, i32)] {
        match self {
            Self::Al2 | Self::Al2023 => &[("/dev/xvda", 20)],
            Self::Bottlerocket => &[("/dev/xvda", 4), ("/dev/xvdb", 20)],
            Self::Windows { .. } => &[("/dev/sda1", 50)],
            Self::Custom => &[],
        }
    }
}
