//! Translates one shape's affinities, spreads, host ports and volumes into its rule sets.

use std::rc::Rc;
use std::slice;

use joiner_core::api::taints;
use joiner_core::labels;
use joiner_core::snapshot::{PodTerm, Spread};

use super::{Compiler, RuleSet};
use crate::context::Context;
use crate::hosts::ANYWHERE;
use crate::node_types::NodeFilter;
use crate::pack::Cap;
use crate::pod_sets::{PodSet, SetId};
use crate::shapes::Shape;
use crate::topology::{Counted, Rule, View};

/// A preferred rule, which is dropped when the pod cannot be placed with it.
#[derive(Clone, Copy)]
enum Preference<'a> {
    Affinity(&'a PodTerm),
    AntiAffinity(&'a PodTerm),
    Node,
    Spread(&'a Spread),
}

impl<'a> Compiler<'a> {
    /// The rule sets to try for a shape, strictest first.
    pub(super) fn relaxations(&mut self, shape: &'a Shape<'a>) -> Vec<RuleSet<'a>> {
        let needs = shape.needs;
        let mut preferences = Vec::new();
        if !self.context.settings.ignore_preferences {
            preferences.extend(needs.preferred_affinity.iter().map(Preference::Affinity));
            preferences.extend(needs.preferred_anti_affinity.iter().map(Preference::AntiAffinity));
            preferences.extend(needs.node.preferred.iter().map(|_| Preference::Node));
            preferences.extend(needs.spreads.iter().filter(|spread| !spread.required).map(Preference::Spread));
        }
        let required = self.required_rules(shape);
        let pool_taints = self.context.supply.pools.iter().flat_map(|pool| pool.taints());
        let mut taints = pool_taints.chain(self.context.cluster.hosts.iter().flat_map(|host| &host.taints));
        let has_soft_taints = taints.any(|taint| taint.effect == taints::PREFER_NO_SCHEDULE);

        let mut relaxations = Vec::new();
        for dropped in 0..=preferences.len() {
            let mut rule_set = required.clone();
            rule_set.on_hosts.respects_prefer_no_schedule = has_soft_taints;
            let kept = &preferences[dropped..];
            // Of the remaining node preferences, only the one with the highest weight applies.
            let node_preferences = kept.iter().filter(|each| matches!(each, Preference::Node)).count();
            let heaviest = needs.node.preferred.get(needs.node.preferred.len() - node_preferences);
            rule_set.on_hosts.terms.extend(heaviest.map(slice::from_ref));
            for preference in kept {
                match *preference {
                    Preference::Affinity(term) => self.add_affinity(&mut rule_set, shape, slice::from_ref(term)),
                    Preference::AntiAffinity(term) => self.add_anti_affinity(&mut rule_set, shape, term),
                    Preference::Spread(spread) => self.add_spread(&mut rule_set, shape, spread),
                    Preference::Node => {}
                }
            }
            relaxations.push(rule_set);
        }
        relaxations.extend(has_soft_taints.then(|| required.clone()));
        // A volume can tie a pod to a zone that its spread has filled. kube-scheduler still accepts the pod if the
        // emptier zones have no nodes.
        if !shape.volumes.is_empty() && required.rules.iter().any(|rule| matches!(rule, Rule::Spread { .. })) {
            relaxations.push(RuleSet { spread_over: required.on_hosts.clone(), is_last_resort: true, ..required });
        }
        let terms = &needs.node.terms;
        let by_term = |rule_set: RuleSet<'a>| {
            (0..terms.len().max(1)).map(move |term| {
                let mut on_new_nodes = rule_set.on_hosts.clone();
                on_new_nodes.terms[0] = terms.get(term..=term).unwrap_or_default();
                RuleSet { on_new_nodes, ..rule_set.clone() }
            })
        };
        relaxations.into_iter().flat_map(by_term).collect()
    }

    /// The rules that the exact and the required rule sets have in common.
    fn common_rules(&mut self, shape: &'a Shape<'a>) -> RuleSet<'a> {
        let needs = shape.needs;
        let mut rule_set = RuleSet::default();
        rule_set.on_hosts.terms.push(&needs.node.terms);
        rule_set.on_hosts.tolerations = Some(&needs.node);
        rule_set.on_hosts.without_pools.extend(shape.paused_pools.keys());
        for (at, daemon) in self.context.daemons.iter().enumerate() {
            let ports = &daemon.needs.host_ports;
            let repels = |term| {
                PodSet::of_term(term).contains(self.context.snapshot, &shape.sample.namespace, &shape.sample.labels)
            };
            if needs.host_ports.iter().any(|own| ports.iter().any(|port| port.conflicts_with(own)))
                || daemon.needs.anti_affinity.iter().any(repels)
            {
                rule_set.on_hosts.without_daemons.push(at);
            }
        }
        let on_one_node = shape.colocated.iter().map(|colocated| (colocated.set, labels::HOSTNAME));
        for (set, key) in on_one_node.chain(shape.same_zone_sets.iter().map(|set| (*set, labels::ZONE))) {
            let counters = vec![self.topology.counter(Counted::PodsIn(set), View::of_all_nodes(key))];
            rule_set.rules.push(Rule::Affinity { counters, counts_itself: true });
        }
        for set in &shape.exclusive_sets {
            let counter = self.topology.counter(Counted::PodsIn(*set), View::of_all_nodes(ANYWHERE));
            rule_set.rules.push(Rule::AntiAffinity { counter });
        }
        rule_set
    }

    pub(super) fn exact_rules(&mut self, shape: &'a Shape<'a>) -> RuleSet<'a> {
        let (needs, mut rule_set) = (shape.needs, self.common_rules(shape));
        for spread in needs.spreads.iter().filter(|spread| spread.required) {
            rule_set.on_hosts.keys.push(&spread.key);
            rule_set.rules.extend(self.spread_rule(shape, spread));
        }
        for term in &needs.anti_affinity {
            match term.key == labels::HOSTNAME {
                true => self.add_anti_affinity(&mut rule_set, shape, term),
                false => rule_set.rules.push(self.anti_affinity_rule(term)),
            }
        }
        if !needs.affinity.is_empty() {
            rule_set.rules.push(self.affinity_rule(shape, &needs.affinity));
        }
        rule_set.on_hosts.terms.extend(shape.volumes.iter().map(Vec::as_slice));
        rule_set
    }

    fn required_rules(&mut self, shape: &'a Shape<'a>) -> RuleSet<'a> {
        let (needs, mut rule_set) = (shape.needs, self.common_rules(shape));
        for spread in needs.spreads.iter().filter(|spread| spread.required) {
            self.add_spread(&mut rule_set, shape, spread);
        }
        needs.anti_affinity.iter().for_each(|term| self.add_anti_affinity(&mut rule_set, shape, term));
        self.add_affinity(&mut rule_set, shape, &needs.affinity);
        rule_set.spread_over = rule_set.on_hosts.clone();
        rule_set.on_hosts.terms.extend(shape.volumes.iter().map(Vec::as_slice));
        rule_set
    }

    fn daemons_in(&self, set: PodSet<'a>) -> impl Iterator<Item = usize> + use<'a> {
        let Context { daemons, snapshot, .. } = self.context;
        (0..daemons.len()).filter(move |at| set.contains(snapshot, daemons[*at].namespace, &daemons[*at].labels))
    }

    fn add_cap(&mut self, rule_set: &mut RuleSet, set: SetId, limit: u32) {
        self.capped.insert(set);
        Rc::make_mut(&mut rule_set.caps).insert(Cap { key: set, count: 0, limit });
    }

    fn add_spread(&mut self, rule_set: &mut RuleSet<'a>, shape: &'a Shape<'a>, spread: &'a Spread) {
        rule_set.on_hosts.keys.push(&spread.key);
        if spread.key != labels::HOSTNAME {
            rule_set.rules.extend(self.spread_rule(shape, spread));
        } else if !spread.selector.is_empty() {
            // A new node with none of these pods can join at any time, so the minimum is taken as zero and `maxSkew`
            // becomes a cap.
            let set = self.context.sets.id(&PodSet::of_spread(spread, &shape.sample.namespace));
            self.add_cap(rule_set, set, spread.max_skew);
        }
    }

    fn spread_rule(&mut self, shape: &'a Shape<'a>, spread: &'a Spread) -> Option<Rule> {
        if spread.selector.is_empty() {
            return None; // kube-scheduler counts no pods for an empty selector.
        }
        let set = self.context.sets.id(&PodSet::of_spread(spread, &shape.sample.namespace));
        let needs = shape.needs;
        let is_selective = spread.honours_node_affinity && !needs.node.terms.iter().any(|term| term.is_empty());
        let other_spreads =
            needs.spreads.iter().filter(|each| each.required == spread.required && each.key != spread.key);
        let filter = NodeFilter {
            terms: is_selective.then_some(&*needs.node.terms).into_iter().collect(),
            keys: other_spreads.map(|each| each.key.as_str()).filter(|key| *key != labels::HOSTNAME).collect(),
            tolerations: spread.honours_taints.then_some(&needs.node),
            ..NodeFilter::default()
        };
        Some(Rule::Spread {
            counter: self.topology.counter(Counted::PodsIn(set), View { key: &spread.key, filter }),
            max_skew: spread.max_skew,
            min_domains: spread.min_domains,
            counts_itself: shape.sets.contains(&set),
        })
    }

    fn add_anti_affinity(&mut self, rule_set: &mut RuleSet<'a>, shape: &Shape, term: &'a PodTerm) {
        let set = self.context.sets.id(&PodSet::of_term(term));
        rule_set.on_hosts.without_daemons.extend(self.daemons_in(PodSet::of_term(term)));
        if term.key == labels::HOSTNAME {
            self.add_cap(rule_set, set, shape.sets.contains(&set).into());
        } else {
            rule_set.rules.push(self.anti_affinity_rule(term));
        }
    }

    fn anti_affinity_rule(&mut self, term: &'a PodTerm) -> Rule {
        let set = self.context.sets.id(&PodSet::of_term(term));
        Rule::AntiAffinity { counter: self.topology.counter(Counted::PodsIn(set), View::of_all_nodes(&term.key)) }
    }

    fn add_affinity(&mut self, rule_set: &mut RuleSet<'a>, shape: &Shape, terms: &'a [PodTerm]) {
        if terms.is_empty() {
            return;
        }
        rule_set.on_hosts.keys.extend(terms.iter().map(|term| term.key.as_str()));
        if let Some(daemon) = self.daemons_in(PodSet::of_terms(terms)).next() {
            return rule_set.on_hosts.with_daemons.push(daemon);
        }
        rule_set.rules.push(self.affinity_rule(shape, terms));
    }

    fn affinity_rule(&mut self, shape: &Shape, terms: &'a [PodTerm]) -> Rule {
        let set = self.context.sets.id(&PodSet::of_terms(terms));
        let counters =
            terms.iter().map(|term| self.topology.counter(Counted::PodsIn(set), View::of_all_nodes(&term.key)));
        Rule::Affinity { counters: counters.collect(), counts_itself: shape.sets.contains(&set) }
    }
}
