//! What the pod that replaces a running one will need. Its owner makes it from a template, which may ask for more than
//! the running pod does: after a resize in place, or in a StatefulSet that updates `OnDelete`.

use std::sync::Arc;

use super::Needs;
use crate::requirements::Requirements;
use crate::snapshot::PodRecord;

impl PodRecord {
    /// What it, or the pod that replaces it, needs on a node other than its own.
    pub fn needs_elsewhere(&self) -> &Arc<Needs> {
        self.needs.successor.as_ref().unwrap_or(&self.needs)
    }

    /// Whether it runs, and its owner's template is worth reading.
    pub fn may_differ_from_template(&self) -> bool {
        let has_revisions = self.owner.as_ref().is_some_and(|owner| owner.kind == "StatefulSet");
        let may_be_resized = self.needs.was_updated && !self.needs.is_sized_by_vpa;
        self.node.is_some() && self.is_reschedulable && (may_be_resized || has_revisions)
    }
}

impl Needs {
    /// These needs with their successor's, or `None` where the template asks for nothing more. What only the running
    /// pod asks for is kept, since admission may well add it again.
    pub(crate) fn succeeded_by(&self, template: &Self) -> Option<Self> {
        let own = Self { successor: None, ..self.clone() };
        let mut next = own.clone();
        if !own.is_sized_by_vpa {
            next.requests.raise_to(&template.requests);
        }
        if !own.node.terms.iter().all(|term| template.node.terms.iter().any(|wider| implies(term, wider))) {
            next.node.terms.clone_from(&template.node.terms);
            add_missing(&mut next.node.tolerations.0, &template.node.tolerations.0);
        }
        add_missing(&mut next.host_ports, &template.host_ports);
        add_missing(&mut next.spreads, &template.spreads);
        add_missing(&mut next.affinity, &template.affinity);
        add_missing(&mut next.anti_affinity, &template.anti_affinity);
        next.unsupported = next.unsupported.or_else(|| template.unsupported.clone());
        if template.claim_sources.iter().any(|source| !own.claim_sources.contains(source)) {
            next.unsupported.get_or_insert_with(|| "its successor will have other resource claims".into());
        }
        (next != own).then(|| Self { successor: Some(Arc::new(next)), ..own })
    }
}

fn implies(term: &Requirements, other: &Requirements) -> bool {
    let mut both = term.clone();
    both.add_all(other);
    both == *term
}

fn add_missing<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for each in more {
        if !list.contains(each) {
            list.push(each.clone());
        }
    }
}
