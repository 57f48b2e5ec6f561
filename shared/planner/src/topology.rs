//! Counts pods by topology domain, and checks topology spread and pod affinity against those counts as kube-scheduler
//! does.
//!
//! Rules that only cap the pods on one node need no domains. They become [`crate::pack::Caps`], which the packer
//! enforces.

use std::collections::HashMap;

use indexmap::IndexSet;
use joiner_core::labels;

use crate::hosts::Host;
use crate::node_types::{NodeFilter, NodeTypeSet};
use crate::pod_sets::SetId;
use crate::supply::{NodeType, Supply};

pub(crate) type ViewId = usize;
pub(crate) type CounterId = usize;
/// The number of one value of a view's label, such as one zone. For the hostname label, the node's index.
pub(crate) type Domain = usize;
/// A node's domain in each view that matters, or `None` where the view leaves the node out.
pub(crate) type Location = Vec<(ViewId, Option<Domain>)>;

/// A topology key, and the nodes that count for it. Two spreads over zones need different views when their pods select
/// different nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct View<'a> {
    pub key: &'a str,
    pub filter: NodeFilter<'a>,
}

impl<'a> View<'a> {
    pub fn of_all_nodes(key: &'a str) -> Self {
        Self { key, filter: NodeFilter::default() }
    }
}

/// The pods that a counter counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Counted {
    /// The pods that belong to the set.
    PodsIn(SetId),
    /// The pods whose required anti-affinity selects the set.
    AntiAffineTo(SetId),
}

/// A rule on other pods. `counts_itself` says that the pod matches the rule's own selector.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Rule {
    Spread { counter: CounterId, max_skew: u32, min_domains: u32, counts_itself: bool },
    Affinity { counters: Vec<CounterId>, counts_itself: bool },
    AntiAffinity { counter: CounterId },
}

/// The views and counters that the waiting pods' rules need. A counter counts some pods in each domain of one view.
#[derive(Default)]
pub(crate) struct Topology<'a> {
    pub views: IndexSet<View<'a>>,
    pub counters: IndexSet<(Counted, ViewId)>,
    /// The counters that count each DaemonSet's pods.
    pub daemon_counters: Vec<Vec<CounterId>>,
    /// For each counter, the domain of each of its pods that a move evicts.
    pub evicted: HashMap<CounterId, Vec<Domain>>,
    domains: HashMap<String, Domain>,
}

impl<'a> Topology<'a> {
    pub fn counter(&mut self, counted: Counted, view: View<'a>) -> CounterId {
        let (view, _) = self.views.insert_full(view);
        self.counters.insert_full((counted, view)).0
    }

    pub fn view_of(&self, counter: CounterId) -> ViewId {
        self.counters[counter].1
    }

    pub fn is_per_node(&self, view: ViewId) -> bool {
        self.views[view].key == labels::HOSTNAME
    }

    fn domain(&mut self, value: &str) -> Domain {
        let next = self.domains.len();
        self.domains.get(value).copied().unwrap_or_else(|| *self.domains.entry(value.into()).or_insert(next))
    }

    pub fn domain_of_host(&mut self, view: ViewId, host: &Host, number: usize) -> Option<Domain> {
        let View { key, filter } = &self.views[view];
        let value = host.label(key).filter(|_| filter.admits(host, &Default::default()))?;
        Some(if self.is_per_node(view) { number } else { self.domain(value) })
    }

    pub fn domain_of_node_type(
        &mut self,
        view: ViewId,
        supply: &Supply,
        node_type: NodeType,
        number: usize,
    ) -> Option<Domain> {
        let (View { key, filter }, target) = (&self.views[view], &supply.targets[node_type.target]);
        let of_type = || supply.instance_type(node_type).requirements.single_value(key);
        let value = if target.depends_on_type(key) { of_type() } else { target.label(key) };
        let value = value.filter(|_| filter.types_at(target).contains(node_type.instance_type))?;
        Some(if self.is_per_node(view) { number } else { self.domain(value) })
    }

    /// Splits node types by their domain. In a per-node view all get the same placeholder, which the caller replaces
    /// with the node's index.
    pub fn split(
        &mut self,
        view: ViewId,
        supply: &Supply,
        feasible: &NodeTypeSet,
    ) -> Vec<(Option<Domain>, NodeTypeSet)> {
        let View { key, filter } = self.views[view].clone();
        let mut parts: Vec<(Option<Domain>, NodeTypeSet)> = Vec::new();
        for (at, types) in feasible.targets() {
            let target = &supply.targets[at];
            let seen = types & &filter.types_at(target);
            let by_value: Vec<_> = match target.depends_on_type(key) {
                true => target.pool.catalog.by_value(key).map(|(value, types)| (value, types & &seen)).collect(),
                false => target.label(key).map(|value| (value, seen)).into_iter().collect(),
            };
            let mut unseen = types.clone();
            by_value.iter().for_each(|(_, types)| unseen.difference_with(types));
            let found = by_value.into_iter().map(|(value, types)| (Some(self.domain(value)), types));
            for (domain, types) in found.chain([(None, unseen)]).filter(|(_, types)| !types.is_clear()) {
                match parts.iter_mut().find(|(known, _)| *known == domain) {
                    Some((_, part)) => part.insert(at, types),
                    None => parts.push((domain, NodeTypeSet::from_iter([(at, types)]))),
                }
            }
        }
        parts
    }
}

/// How many pods each counter has in each domain.
#[derive(Clone, Default)]
pub(crate) struct DomainCounts {
    counts: Vec<Vec<u32>>,
}

pub(crate) fn domain_in(location: &Location, view: ViewId) -> Option<Domain> {
    location.iter().find(|(each, _)| *each == view)?.1
}

impl DomainCounts {
    pub fn new(topology: &Topology) -> Self {
        Self { counts: vec![Vec::new(); topology.counters.len()] }
    }

    fn count(&self, counter: CounterId, domain: Domain) -> u32 {
        self.counts[counter].get(domain).copied().unwrap_or_default()
    }

    pub fn add_pod(&mut self, topology: &Topology, counters: &[CounterId], domain: impl Fn(ViewId) -> Option<Domain>) {
        for counter in counters {
            if let Some(domain) = domain(topology.view_of(*counter)) {
                let counts = &mut self.counts[*counter];
                counts.resize(counts.len().max(domain + 1), 0);
                counts[domain] += 1;
            }
        }
    }

    /// Counts the pods of the given DaemonSets on a node.
    pub fn add_daemons(&mut self, topology: &Topology, daemons: impl Iterator<Item = usize>, at: &[Option<Domain>]) {
        daemons.for_each(|daemon| self.add_pod(topology, &topology.daemon_counters[daemon], |view| at[view]));
    }

    /// The first rule that forbids one more pod on a node. `domain` gives the node's domain in a view, and `domains`
    /// gives all of a view's domains.
    pub fn violated_rule<'r, 'd>(
        &self,
        topology: &Topology,
        rules: &'r [Rule],
        domain: impl Fn(ViewId) -> Option<Domain>,
        domains: impl Fn(ViewId) -> &'d [Domain],
    ) -> Option<&'r Rule> {
        let here = |counter: CounterId| domain(topology.view_of(counter)).map(|domain| self.count(counter, domain));
        let allows = |rule: &Rule| match rule {
            Rule::AntiAffinity { counter } => here(*counter).is_none_or(|count| count == 0),
            Rule::Affinity { counters, counts_itself } => {
                // The first pod of a group with affinity to itself has no other pod to join, and may go anywhere.
                let is_first = || counters.iter().all(|counter| self.counts[*counter].is_empty());
                // In a move the rest of the group is evicted later and is still running, so the first successor must
                // join it.
                let joins_the_rest = |counter: &CounterId| {
                    let evicted = topology.evicted.get(counter).filter(|domains| domains.len() > 1);
                    domain(topology.view_of(*counter)).is_some_and(|own| evicted.is_none_or(|all| all.contains(&own)))
                };
                counters.iter().all(|counter| here(*counter).is_some_and(|count| count > 0))
                    || (*counts_itself && is_first() && counters.iter().all(joins_the_rest))
            }
            Rule::Spread { counter, max_skew, min_domains, counts_itself } => here(*counter).is_some_and(|count| {
                if count + u32::from(*counts_itself) <= *max_skew {
                    return true;
                }
                let all = domains(topology.view_of(*counter));
                let min = all.iter().map(|domain| self.count(*counter, *domain)).min().unwrap_or_default();
                let min = if all.len() < *min_domains as usize { 0 } else { min };
                count + u32::from(*counts_itself) <= min.saturating_add(*max_skew)
            }),
        };
        rules.iter().find(|rule| !allows(rule))
    }
}

impl Rule {
    pub fn counters(&self) -> &[CounterId] {
        match self {
            Self::Spread { counter, .. } | Self::AntiAffinity { counter } => std::slice::from_ref(counter),
            Self::Affinity { counters, .. } => counters,
        }
    }
}
