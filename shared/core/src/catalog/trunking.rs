//! How many pods on a type can have a security group of their own (`vpc.amazonaws.com/pod-eni`).
//!
//! EC2's API does not say. The figures are AWS's, published in the limits table of
//! aws/amazon-vpc-resource-controller-k8s (Apache-2.0). Most follow one rule: a type has a budget of interfaces that
//! grows with its vCPUs, and branch interfaces get what ordinary ones leave. The others are listed.

use super::TypeFacts;

/// The starts of names that the table lacks, or lists without a trunk.
const WITHOUT_TRUNKING: &[&str] = &["g7.metal", "hpc", "i4i.large", "p7", "trn2", "trn3", "u-6tb1."];

const MAX_BRANCHES: u32 = 120;
/// Families in which every size has [`MAX_BRANCHES`].
const WITH_MAX_BRANCHES: &[&str] = &["g7e", "p5e", "p5en", "p6-b200", "p6-b300", "trn1n"];

/// Branch interfaces by family and size, where the rule does not give them.
const EXCEPTIONS: &[(&str, &[(&str, u32)])] = &[
    ("d3", &[("xlarge", 42), ("2xlarge", 92), ("4xlarge", 118), ("8xlarge", 119)]),
    (
        "d3en",
        &[("xlarge", 24), ("2xlarge", 58), ("4xlarge", 118), ("6xlarge", 118), ("8xlarge", 118), ("12xlarge", 119)],
    ),
    ("f2", &[("6xlarge", 84), ("12xlarge", 114)]),
    ("g4dn", &[("xlarge", 39)]),
    ("g5", &[("xlarge", 4), ("2xlarge", 17), ("4xlarge", 34), ("8xlarge", 84), ("12xlarge", 107)]),
    ("i3en", &[("large", 5), ("xlarge", 12), ("2xlarge", 28)]),
    (
        "i4i",
        &[
            ("xlarge", 6),
            ("2xlarge", 26),
            ("4xlarge", 52),
            ("8xlarge", 112),
            ("12xlarge", 112),
            ("16xlarge", 120),
            ("24xlarge", 105),
            ("32xlarge", 120),
            ("metal", 120),
        ],
    ),
    ("i7i", &[("12xlarge", 84)]),
    ("i7ie", &[("large", 19), ("xlarge", 27), ("2xlarge", 27), ("3xlarge", 27), ("12xlarge", 54)]),
    ("i8ge", &[("large", 19), ("xlarge", 27), ("2xlarge", 27), ("3xlarge", 25)]),
    ("inf1", &[("xlarge", 38)]),
    ("inf2", &[("8xlarge", 84)]),
    ("m5", &[("metal", 120)]),
    ("m5zn", &[("large", 13), ("xlarge", 29), ("2xlarge", 62), ("3xlarge", 92), ("6xlarge", 114), ("12xlarge", 107)]),
    ("p5", &[("48xlarge", 120)]),
    ("r5", &[("metal", 120)]),
    ("trn1", &[("2xlarge", 17)]),
    ("u-3tb1", &[("56xlarge", 6)]),
    ("x2gd", &[("medium", 10)]),
    ("x2iedn", &[("xlarge", 11), ("2xlarge", 27), ("8xlarge", 114)]),
    ("x2iezn", &[("2xlarge", 62), ("4xlarge", 114), ("6xlarge", 114), ("8xlarge", 114), ("12xlarge", 107)]),
    ("z1d", &[("large", 13), ("xlarge", 28), ("2xlarge", 58), ("3xlarge", 54), ("12xlarge", 107)]),
];

pub(super) fn branch_interfaces(facts: &TypeFacts) -> u32 {
    let Ok(generation) = facts.category_and_generation().1.parse() else { return 0 };
    let is_excluded = WITHOUT_TRUNKING.iter().any(|start| facts.name.starts_with(start));
    if !facts.is_nitro() || facts.burstable || is_excluded || is_too_new(facts, generation) {
        return 0;
    }
    if WITH_MAX_BRANCHES.contains(&facts.family()) {
        return MAX_BRANCHES;
    }
    let ordinary = facts.network.card_interfaces.iter().sum();
    exception(facts).unwrap_or_else(|| budget(facts, generation).saturating_sub(ordinary))
}

/// The controller gives no trunk to a type that its table lacks, and the table trails EC2.
fn is_too_new(facts: &TypeFacts, generation: u8) -> bool {
    match facts.family() {
        "c8in" | "m8azn" | "m9g" | "m9gd" => false,
        family if generation == 8 => facts.bare_metal && family.ends_with(['b', 'n']),
        _ => generation > 8,
    }
}

fn exception(facts: &TypeFacts) -> Option<u32> {
    let (_, sizes) = EXCEPTIONS.iter().find(|(family, _)| *family == facts.family())?;
    sizes.iter().find(|(size, _)| *size == facts.size()).map(|(_, branches)| *branches)
}

fn budget(facts: &TypeFacts, generation: u8) -> u32 {
    // Up to 8xlarge, a flex type has the budget of the size below it.
    let is_halved = facts.family().ends_with("-flex") && facts.vcpus <= 32;
    let is_recent_x86 = facts.architecture == "amd64" && generation >= 6;
    match if is_halved { facts.vcpus / 2 } else { facts.vcpus } {
        _ if facts.bare_metal => 122,
        0..=1 => 6,
        2..=3 => 12,
        4..=7 => 22,
        8..=15 => 42,
        16..=31 => 62,
        32..=63 if !is_recent_x86 => 62,
        32..=47 => 92,
        _ => 122,
    }
}
