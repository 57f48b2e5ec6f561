//! The values of a requirement that no instance type has, which are most often typos.

use std::collections::{BTreeMap, BTreeSet};

use super::InstanceType;
use crate::api::NodePool;
use crate::labels;
use crate::requirements::Operator;
use crate::text::nearest;

/// The labels whose values are names. A number that no type has is no sign of a typo.
const KEYS: [&str; 8] = [
    labels::INSTANCE_TYPE,
    labels::INSTANCE_FAMILY,
    labels::INSTANCE_CATEGORY,
    labels::INSTANCE_SIZE,
    labels::INSTANCE_CPU_MANUFACTURER,
    labels::INSTANCE_HYPERVISOR,
    labels::INSTANCE_GPU_NAME,
    labels::INSTANCE_GPU_MANUFACTURER,
];
/// These are valid whatever is on offer.
const FIXED: [(&str, &[&str]); 3] = [
    (labels::CAPACITY_TYPE, &["on-demand", "spot", "reserved"]),
    (labels::ARCH, &["amd64", "arm64"]),
    (labels::OS, &["linux", "windows"]),
];

/// The values that some well-known labels can have.
pub struct KnownValues<'a>(BTreeMap<&'static str, BTreeSet<&'a str>>);

impl<'a> KnownValues<'a> {
    pub fn among(types: impl IntoIterator<Item = &'a InstanceType>) -> Self {
        let mut known: BTreeMap<_, BTreeSet<_>> =
            FIXED.map(|(key, values)| (key, values.iter().copied().collect())).into();
        for each in types {
            known.entry(labels::ZONE).or_default().extend(each.offerings.iter().map(|offering| &*offering.zone));
            for key in KEYS {
                let values = each.requirements.get(key).and_then(|own| own.finite_values());
                known.entry(key).or_default().extend(values.into_iter().flatten().map(String::as_str));
            }
        }
        Self(known)
    }

    /// Names the value and the nearest valid one, if it matches nothing.
    pub fn check(&self, key: &str, value: &str) -> Option<String> {
        let known = self.0.get(labels::canonical(key)).filter(|known| !known.contains(value))?;
        Some(format!(
            "{key} has the value {value:?}, which matches nothing; the nearest is {:?}",
            nearest(value, known.iter().copied())?
        ))
    }

    pub fn check_pool(&self, pool: &NodePool) -> Vec<String> {
        let listing = pool
            .spec
            .template
            .spec
            .requirements
            .iter()
            .filter(|it| matches!(it.operator, Operator::In | Operator::NotIn));
        listing.flat_map(|it| it.values.iter().filter_map(|value| self.check(&it.key, value))).collect()
    }
}
