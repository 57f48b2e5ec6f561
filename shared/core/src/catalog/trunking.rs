//! How many pods on a type can have a security group of their own (`vpc.amazonaws.com/pod-eni`).
//!
//! EC2's API does not say. The figures are AWS's, published in the limits table of
//! aws/amazon-vpc-resource-controller-k8s (Apache-2.0). They follow one rule: a type has a budget of interfaces that
//! grows with its vCPUs, and branch interfaces get what ordinary ones leave. Types with more than the rule gives are
//! left underrated, which costs a little room. Those with less are listed, since a node would launch in vain.

use super::TypeFacts;

const WITHOUT_TRUNKING: [&str; 2] = ["i4i.large", "hpc7g."];

const SMALLER_BUDGETS: [(&str, u32); 19] = [
    ("g5.xlarge", 8),
    ("g5.2xlarge", 21),
    ("g5.4xlarge", 42),
    ("i3en.large", 8),
    ("i3en.xlarge", 16),
    ("i3en.2xlarge", 32),
    ("i4i.xlarge", 10),
    ("i4i.2xlarge", 30),
    ("i4i.4xlarge", 60),
    ("i4i.24xlarge", 120),
    ("i7ie.2xlarge", 31),
    ("i7ie.3xlarge", 31),
    ("i8ge.2xlarge", 31),
    ("i8ge.3xlarge", 31),
    ("trn1.2xlarge", 21),
    ("u-3tb1.56xlarge", 14),
    ("u-6tb1.", 0),
    ("x2iedn.xlarge", 15),
    ("x2iedn.2xlarge", 31),
];

pub(super) fn branch_interfaces(facts: &TypeFacts) -> u32 {
    let is = |prefix: &str| facts.name.starts_with(prefix);
    if !facts.is_nitro() || facts.burstable || is_too_new(facts) || WITHOUT_TRUNKING.into_iter().any(is) {
        return 0;
    }
    let budget = SMALLER_BUDGETS.into_iter().find(|(name, _)| is(name)).map_or_else(|| usual_budget(facts), |(_, n)| n);
    budget.saturating_sub(facts.network.card_interfaces.iter().sum())
}

/// The controller gives no trunk to a type that its table lacks, and the table trails EC2.
fn is_too_new(facts: &TypeFacts) -> bool {
    match facts.category_and_generation().1.parse::<u8>() {
        Ok(8) => facts.bare_metal && facts.family().ends_with(['b', 'n']),
        Ok(generation) => generation > 8,
        Err(_) => true,
    }
}

fn usual_budget(facts: &TypeFacts) -> u32 {
    // A flex type has the budget of the size below it.
    let vcpus = if facts.family().ends_with("-flex") { facts.vcpus / 2 } else { facts.vcpus };
    match vcpus {
        0..=1 => 6,
        2..=3 => 12,
        4..=7 => 22,
        8..=15 => 42,
        16..=63 if !facts.bare_metal => 62,
        _ => 122,
    }
}
