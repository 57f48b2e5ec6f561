//! The size flexibility of regional Reserved Instances.

use super::family_of;

/// AWS applies their Reserved Instances to one size alone.
const INFLEXIBLE_FAMILIES: [&str; 14] =
    ["g4ad", "g4dn", "g5", "g5g", "g6", "g6e", "g6f", "gr6", "gr6f", "hpc7a", "p5", "inf1", "inf2", "u7i"];

/// How many regional Reserved Instances of one type an instance of another takes.
pub(super) fn instances_taken(reserved: &str, running: &str) -> Option<f64> {
    if reserved == running {
        return Some(1.0);
    }
    let applies = family_of(reserved) == family_of(running) && is_flexible(reserved);
    applies.then(|| Some(normalization_factor(running)? / normalization_factor(reserved)?))?
}

pub(super) fn is_flexible(instance_type: &str) -> bool {
    !INFLEXIBLE_FAMILIES.contains(&family_of(instance_type)) && normalization_factor(instance_type).is_some()
}

/// `None` for the size `metal`, whose factor differs from family to family.
pub(super) fn normalization_factor(instance_type: &str) -> Option<f64> {
    let size = instance_type.split_once('.')?.1;
    let times_xlarge =
        || size.strip_suffix("xlarge").or(size.strip_prefix("metal-").and_then(|it| it.strip_suffix("xl")));
    Some(match size {
        "nano" => 0.25,
        "micro" => 0.5,
        "small" => 1.0,
        "medium" => 2.0,
        "large" => 4.0,
        "xlarge" => 8.0,
        _ => 8.0 * f64::from(times_xlarge()?.parse::<u16>().ok().filter(|it| *it > 0)?),
    })
}
