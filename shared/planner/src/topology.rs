//! Counts pods by topology domain, and judges a placement by those counts as kube-scheduler would.
//!
//! Rules that only cap the pods on one node need no domains: they become marks, which the packer honours.

use std::collections::HashMap;

use joiner_core::labels;

use super::hosts::Host;
use super::pod_sets::SetId;
use super::reach::{NodeFilter, Reach};
use super::supply::{Machine, Supply};

pub(super) type ViewId = usize;
pub(super) type CounterId = usize;
/// A value of a view's label. Where the label is the hostname, the node's own number.
pub(super) type Domain = usize;
/// A node's domain in each view that matters, or `None` where the view leaves the node out.
pub(super) type Location = Vec<(ViewId, Option<Domain>)>;

/// A way to divide nodes into domains: by a label, among the nodes that pass a filter.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct View<'a> {
    pub key: &'a str,
    pub filter: NodeFilter<'a>,
}

/// The pods that a counter counts.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Counted {
    MembersOf(SetId),
    /// Those whose required anti-affinity selects the set.
    Avoiding(SetId),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Rule {
    Spread { counter: CounterId, max_skew: u32, min_domains: u32, counts_itself: bool },
    Near { counters: Vec<CounterId>, counts_itself: bool },
    Apart { counter: CounterId },
}

#[derive(Default)]
pub(super) struct Topology<'a> {
    pub views: Vec<View<'a>>,
    pub counters: Vec<(Counted, ViewId)>,
    /// The counters that count each DaemonSet's pods.
    pub daemon_feeds: Vec<Vec<CounterId>>,
    /// For each counter, the domain of each of its pods that a move evicts.
    pub evicted: HashMap<CounterId, Vec<Domain>>,
    view_ids: HashMap<View<'a>, ViewId>,
    counter_ids: HashMap<(Counted, ViewId), CounterId>,
    domains: HashMap<String, Domain>,
}

impl<'a> Topology<'a> {
    pub fn counter(&mut self, counted: Counted, view: View<'a>) -> CounterId {
        let view = *self.view_ids.entry(view).or_insert_with_key(|view| {
            self.views.push(view.clone());
            self.views.len() - 1
        });
        *self.counter_ids.entry((counted, view)).or_insert_with(|| {
            self.counters.push((counted, view));
            self.counters.len() - 1
        })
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

    pub fn domain_of_machine(
        &mut self,
        view: ViewId,
        supply: &Supply,
        machine: Machine,
        number: usize,
    ) -> Option<Domain> {
        let (View { key, filter }, site) = (&self.views[view], &supply.sites[machine.site]);
        let of_type = || supply.instance_type(machine).requirements.single_value(key);
        let value = if site.leaves_to_type(key) { of_type() } else { site.label(key) };
        let value = value.filter(|_| filter.types_at(site).contains(machine.instance_type))?;
        Some(if self.is_per_node(view) { number } else { self.domain(value) })
    }

    /// Splits machines by their domain. In a per-node view they all get one, to be replaced by the node's number.
    pub fn split(&mut self, view: ViewId, supply: &Supply, reach: &Reach) -> Vec<(Option<Domain>, Reach)> {
        let View { key, filter } = self.views[view].clone();
        let mut parts: Vec<(Option<Domain>, Reach)> = Vec::new();
        for (at, types) in reach.sites() {
            let site = &supply.sites[at];
            let seen = types & &filter.types_at(site);
            let by_value: Vec<_> = match site.leaves_to_type(key) {
                true => site.pool.shelf.by_value(key).map(|(value, types)| (value, types & &seen)).collect(),
                false => site.label(key).map(|value| (value, seen)).into_iter().collect(),
            };
            let mut unseen = types.clone();
            by_value.iter().for_each(|(_, types)| unseen.difference_with(types));
            let found = by_value.into_iter().map(|(value, types)| (Some(self.domain(value)), types));
            for (domain, types) in found.chain([(None, unseen)]).filter(|(_, types)| !types.is_clear()) {
                match parts.iter_mut().find(|(known, _)| *known == domain) {
                    Some((_, part)) => part.insert(at, types),
                    None => parts.push((domain, Reach::from_iter([(at, types)]))),
                }
            }
        }
        parts
    }
}

/// How many pods each counter has in each domain.
#[derive(Clone, Default)]
pub(super) struct Ledger {
    counts: Vec<Vec<u32>>,
}

pub(super) fn domain_in(location: &Location, view: ViewId) -> Option<Domain> {
    location.iter().find(|(each, _)| *each == view)?.1
}

impl Ledger {
    pub fn new(topology: &Topology) -> Self {
        Self { counts: vec![Vec::new(); topology.counters.len()] }
    }

    fn count(&self, counter: CounterId, domain: Domain) -> u32 {
        self.counts[counter].get(domain).copied().unwrap_or_default()
    }

    pub fn enter(&mut self, topology: &Topology, counters: &[CounterId], domain: impl Fn(ViewId) -> Option<Domain>) {
        for counter in counters {
            if let Some(domain) = domain(topology.view_of(*counter)) {
                let counts = &mut self.counts[*counter];
                counts.resize(counts.len().max(domain + 1), 0);
                counts[domain] += 1;
            }
        }
    }

    /// Counts the pods of the given DaemonSets on a node.
    pub fn enter_daemons(&mut self, topology: &Topology, daemons: impl Iterator<Item = usize>, at: &[Option<Domain>]) {
        daemons.for_each(|daemon| self.enter(topology, &topology.daemon_feeds[daemon], |view| at[view]));
    }

    /// The first rule that forbids one more pod on a node. `domains` gives all the domains that a view has.
    pub fn objection<'r, 'd>(
        &self,
        topology: &Topology,
        rules: &'r [Rule],
        domain: impl Fn(ViewId) -> Option<Domain>,
        domains: impl Fn(ViewId) -> &'d [Domain],
    ) -> Option<&'r Rule> {
        let here = |counter: CounterId| domain(topology.view_of(counter)).map(|domain| self.count(counter, domain));
        let allows = |rule: &Rule| match rule {
            Rule::Apart { counter } => here(*counter).is_none_or(|count| count == 0),
            Rule::Near { counters, counts_itself } => {
                // The first of a group that keeps together has nobody to be near.
                let is_first = || counters.iter().all(|counter| self.counts[*counter].is_empty());
                // But in a move it must be near the others of its group, which are evicted after it.
                let is_near_the_rest = |counter: &CounterId| {
                    let evicted = topology.evicted.get(counter).filter(|domains| domains.len() > 1);
                    domain(topology.view_of(*counter)).is_some_and(|own| evicted.is_none_or(|all| all.contains(&own)))
                };
                counters.iter().all(|counter| here(*counter).is_some_and(|count| count > 0))
                    || (*counts_itself && is_first() && counters.iter().all(is_near_the_rest))
            }
            Rule::Spread { counter, max_skew, min_domains, counts_itself } => here(*counter).is_some_and(|count| {
                if count + u32::from(*counts_itself) <= *max_skew {
                    return true;
                }
                let all = domains(topology.view_of(*counter));
                let least = all.iter().map(|domain| self.count(*counter, *domain)).min().unwrap_or_default();
                let least = if all.len() < *min_domains as usize { 0 } else { least };
                count + u32::from(*counts_itself) <= least.saturating_add(*max_skew)
            }),
        };
        rules.iter().find(|rule| !allows(rule))
    }
}

impl Rule {
    pub fn counters(&self) -> &[CounterId] {
        match self {
            Self::Spread { counter, .. } | Self::Apart { counter } => std::slice::from_ref(counter),
            Self::Near { counters, .. } => counters,
        }
    }
}
