//! What is left of the commitments for new nodes. Accounts buy them in many small lots, and AWS lets all that apply to
//! an instance cover it together.

use std::collections::BTreeMap;

use super::{Commitment, Commitments, Coverage, Terms, Usage, family_of, reserved};

/// Commitments of one kind that apply to the same instances.
#[derive(Default)]
pub struct Unused<'a> {
    lots: Vec<(&'a Commitment, f64)>,
}

impl Unused<'_> {
    pub fn amount(&self) -> f64 {
        self.lots.iter().map(|(_, left)| left).sum()
    }

    /// How much of [`Self::amount`] the whole instance takes, if it draws on each lot in proportion.
    pub fn charge(&self, usage: Usage) -> Option<f64> {
        let instances: f64 = self.lots.iter().filter_map(|(it, left)| Some(left / it.charge(usage)?)).sum();
        (instances > 0.0).then(|| self.amount() / instances)
    }
}

impl Commitments {
    /// In the order in which AWS applies them.
    pub fn unused(&self, coverage: &Coverage) -> Vec<Unused<'_>> {
        let mut all = BTreeMap::<_, Unused>::new();
        for (commitment, left) in self.all.iter().zip(&coverage.left).filter(|(_, left)| **left > 0.0) {
            let scope = match &commitment.terms {
                Terms::Reserved { instance_type, zone: None } if reserved::is_flexible(instance_type) => {
                    (Some(family_of(instance_type)), None)
                }
                Terms::Reserved { instance_type, zone } => (Some(instance_type.as_str()), zone.as_deref()),
                Terms::Plan { family, .. } => (family.as_deref(), None),
            };
            all.entry((commitment.kind, scope)).or_default().lots.push((commitment, *left));
        }
        all.into_values().collect()
    }
}
