//! Numbers the sets of pods that spread and affinity rules select, and finds the sets that a pod belongs to.

use std::collections::HashMap;

use joiner_core::snapshot::{Labels, Needs, PodRecord, PodTerm, Selector, Snapshot, Spread};

pub(crate) type SetId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Namespaces<'a> {
    Own(&'a str),
    Named(&'a [String], Option<&'a Selector>),
}

/// A pod belongs to the set when it matches every pair of namespaces and selector.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PodSet<'a>(Vec<(Namespaces<'a>, &'a Selector)>);

impl<'a> PodSet<'a> {
    pub fn of_spread(spread: &'a Spread, namespace: &'a str) -> Self {
        Self(vec![(Namespaces::Own(namespace), &spread.selector)])
    }

    /// kube-scheduler counts a pod towards required affinity only if it matches all the terms.
    pub fn of_terms(terms: &'a [PodTerm]) -> Self {
        let part =
            |term: &'a PodTerm| (Namespaces::Named(&term.namespaces, term.namespace_selector.as_ref()), &term.selector);
        Self(terms.iter().map(part).collect())
    }

    pub fn of_term(term: &'a PodTerm) -> Self {
        Self::of_terms(std::slice::from_ref(term))
    }

    pub fn contains(&self, snapshot: &Snapshot, namespace: &str, labels: &Labels) -> bool {
        self.0.iter().all(|(namespaces, selector)| {
            selector.matches(labels)
                && match namespaces {
                    Namespaces::Own(own) => *own == namespace,
                    Namespaces::Named(names, selector) => {
                        names.iter().any(|name| name == namespace)
                            || selector.is_some_and(|selector| snapshot.namespace_matches(namespace, selector))
                    }
                }
        })
    }
}

#[derive(Default)]
pub(crate) struct PodSets<'a> {
    sets: Vec<PodSet<'a>>,
    ids: HashMap<PodSet<'a>, SetId>,
    /// Each set is indexed by one label that all its pods must have, so that a pod is tested against few sets.
    by_label: HashMap<(&'a str, &'a str), Vec<SetId>>,
    unindexed: Vec<SetId>,
    /// By the namespace and name of a volume claim, the set that its users belong to.
    by_claim: HashMap<(&'a str, &'a str), SetId>,
}

impl<'a> PodSets<'a> {
    pub fn add(&mut self, set: PodSet<'a>) {
        if set.0.is_empty() || self.ids.contains_key(&set) {
            return;
        }
        let id = self.sets.len();
        let labels = set.0.iter().flat_map(|(_, selector)| selector.fixed_labels());
        match labels.min_by_key(|label| self.by_label.get(label).map_or(0, Vec::len)) {
            Some(label) => self.by_label.entry(label).or_default().push(id),
            None => self.unindexed.push(id),
        }
        self.ids.insert(set.clone(), id);
        self.sets.push(set);
    }

    /// Adds a set that no selector describes. The caller keeps track of which pods belong to it.
    pub fn add_unnamed(&mut self) -> SetId {
        self.sets.push(PodSet(Vec::new()));
        self.sets.len() - 1
    }

    pub fn add_users_of(&mut self, claim: (&'a str, &'a str), set: SetId) {
        self.by_claim.insert(claim, set);
    }

    /// The sets that the pod belongs to by its volumes.
    pub fn by_volumes(&self, pod: &'a PodRecord) -> impl Iterator<Item = SetId> {
        pod.volume_claims.iter().filter_map(|name| self.by_claim.get(&(&*pod.namespace, name.as_str())).copied())
    }

    pub fn add_rules_of(&mut self, needs: &'a Needs, namespace: &'a str, with_preferences: bool) {
        let spreads = needs.spreads.iter().filter(|spread| spread.required || with_preferences);
        spreads.for_each(|spread| self.add(PodSet::of_spread(spread, namespace)));
        self.add(PodSet::of_terms(&needs.affinity));
        let preferred =
            needs.preferred_affinity.iter().chain(&needs.preferred_anti_affinity).filter(|_| with_preferences);
        needs.anti_affinity.iter().chain(preferred).for_each(|term| self.add(PodSet::of_term(term)));
    }

    pub fn len(&self) -> usize {
        self.sets.len()
    }

    pub fn id(&self, set: &PodSet<'a>) -> SetId {
        self.ids[set]
    }

    /// The sets that a pod with this namespace and these labels belongs to, in ascending order.
    pub fn containing(&self, snapshot: &Snapshot, namespace: &str, labels: &'a Labels) -> Vec<SetId> {
        let indexed = labels.iter().filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        let mut sets: Vec<_> = indexed.flatten().chain(&self.unindexed).copied().collect();
        sets.retain(|set| self.sets[*set].contains(snapshot, namespace, labels));
        sets.sort_unstable();
        sets
    }
}
