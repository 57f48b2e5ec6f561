//! Compiles each shape's rules into levels: all its preferences first, and then one fewer at a time.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;
use std::slice;

use joiner_core::api::taints;
use joiner_core::labels;
use joiner_core::snapshot::{HostPort, Needs, PodTerm, Spread};

use super::hosts::ANYWHERE;
use super::pack::{Mark, Tally};
use super::placement::Scene;
use super::pod_sets::{PodSet, SetId};
use super::reach::NodeFilter;
use super::shapes::Shape;
use super::topology::{Counted, CounterId, Rule, Topology, View, ViewId};

#[derive(Clone, Default)]
pub(super) struct Level<'a> {
    /// A node that is there may meet any of the pod's terms.
    pub on_hosts: NodeFilter<'a>,
    /// A new node meets the first term that can be met.
    pub on_machines: NodeFilter<'a>,
    /// The machines whose domains a spread is measured over, besides the nodes that are there.
    pub spread_over: NodeFilter<'a>,
    pub rules: Vec<Rule>,
    pub marks: Rc<Tally>,
    /// Tried only once no other pod can be placed.
    pub is_last_resort: bool,
}

pub(super) struct Profile<'a> {
    /// The last one has only what kube-scheduler insists on.
    pub levels: Vec<Level<'a>>,
    /// kube-scheduler's rules to the letter. They can judge only a node that is known, since they count DaemonSet
    /// pods and compare it with every other node.
    pub exact: Level<'a>,
    /// The counters that count the shape's pods.
    pub feeds: Vec<CounterId>,
    /// The views in which it matters where they go.
    pub views: Vec<ViewId>,
}

impl<'a> Profile<'a> {
    pub fn required(&self) -> &Level<'a> {
        &self.levels[self.levels.len() - 1]
    }
}

/// A pod rule that is given up when nothing else works.
#[derive(Clone, Copy)]
enum Preference<'a> {
    Near(&'a PodTerm),
    Apart(&'a PodTerm),
    Node,
    Spread(&'a Spread),
}

/// A mark's token is the id of a set, or beyond those the place of a port in `ports`.
pub(super) struct Compiler<'a> {
    scene: Scene<'a>,
    pub topology: Topology<'a>,
    ports: Vec<&'a HostPort>,
    /// The sets whose number on a node some pod caps.
    capped: HashSet<SetId>,
    counters: HashMap<Counted, Vec<CounterId>>,
    /// The counters from this one on serve exact levels alone, and so divide no machines into cells.
    first_exact: CounterId,
}

impl<'a> Compiler<'a> {
    pub fn compile(scene: Scene<'a>) -> (Self, Vec<Profile<'a>>) {
        let mut seen = HashSet::new();
        let ports = scene.shapes.iter().flat_map(|shape| &shape.needs.host_ports).filter(|port| seen.insert(*port));
        let mut compiler = Self {
            scene,
            topology: Topology::default(),
            ports: ports.collect(),
            capped: HashSet::new(),
            counters: HashMap::new(),
            first_exact: 0,
        };
        let levels: Vec<_> = scene.shapes.iter().map(|shape| compiler.levels(shape)).collect();
        let wanted: HashSet<_> = scene.shapes.iter().flat_map(|shape| &shape.sets).collect();
        let bound = scene.census.hosts.iter().flat_map(|host| &host.pods).map(|pod| &*pod.needs);
        for term in scene.shapes.iter().map(|shape| shape.needs).chain(bound).flat_map(|needs| &needs.anti_affinity) {
            let set = scene.sets.id(&PodSet::of_term(term));
            if wanted.contains(&set) && term.key == labels::HOSTNAME {
                compiler.capped.insert(set);
            } else if wanted.contains(&set) {
                compiler.topology.counter(Counted::Avoiding(set), plain_view(&term.key));
            }
        }
        compiler.first_exact = compiler.topology.counters.len();
        let exact: Vec<_> = scene.shapes.iter().map(|shape| compiler.exact_level(shape)).collect();
        for (counter, (counted, _)) in compiler.topology.counters.iter().enumerate() {
            compiler.counters.entry(*counted).or_default().push(counter);
        }
        let parts = scene.shapes.iter().zip(levels).zip(exact);
        let profiles = parts.map(|((shape, levels), exact)| compiler.profile(shape, levels, exact)).collect();
        (compiler, profiles)
    }

    /// The counters that count a pod.
    pub fn feeds(&self, needs: &'a Needs, sets: &[SetId]) -> Vec<CounterId> {
        let mut feeds: Vec<_> = sets.iter().flat_map(|set| self.counters_of(Counted::MembersOf(*set))).collect();
        for term in &needs.anti_affinity {
            let avoiding = self.counters_of(Counted::Avoiding(self.scene.sets.id(&PodSet::of_term(term))));
            feeds.extend(
                avoiding.filter(|counter| self.topology.views[self.topology.view_of(*counter)].key == term.key),
            );
        }
        feeds
    }

    /// The counters that count each DaemonSet's pods.
    pub fn feeds_of_daemons(&self) -> Vec<Vec<CounterId>> {
        let Scene { daemons, sets, snapshot, .. } = self.scene;
        let sets = daemons.iter().map(|daemon| sets.containing(snapshot, daemon.namespace, &daemon.labels));
        sets.map(|sets| sets.into_iter().flat_map(|set| self.counters_of(Counted::MembersOf(set))).collect()).collect()
    }

    /// What a pod that is already bound leaves on its node.
    pub fn marks_of_bound(&self, needs: &'a Needs, sets: &[SetId]) -> Tally {
        let mut marks = self.membership(sets);
        for term in needs.anti_affinity.iter().filter(|term| term.key == labels::HOSTNAME) {
            let set = self.scene.sets.id(&PodSet::of_term(term));
            marks.enter(Mark { token: set, count: 0, limit: sets.contains(&set).into() });
        }
        self.conflicting_ports(needs).for_each(|(token, _)| marks.enter(Mark { token, count: 0, limit: 0 }));
        marks
    }

    pub fn counters_of(&self, counted: Counted) -> impl Iterator<Item = CounterId> {
        self.counters.get(&counted).into_iter().flatten().copied()
    }

    fn membership(&self, sets: &[SetId]) -> Tally {
        let capped = sets.iter().filter(|set| self.capped.contains(set));
        capped.map(|set| Mark { token: *set, count: 1, limit: u32::MAX }).collect()
    }

    fn conflicting_ports(&self, needs: &Needs) -> impl Iterator<Item = (usize, &'a HostPort)> {
        let tokens = (self.scene.sets.len()..).zip(self.ports.iter().copied());
        tokens.filter(|(_, port)| needs.host_ports.iter().any(|own| own.conflicts_with(port)))
    }

    /// Adds what follows from other pods' rules, now that all are known.
    fn profile(&self, shape: &Shape<'a>, mut levels: Vec<Level<'a>>, mut exact: Level<'a>) -> Profile<'a> {
        let mut own = self.membership(&shape.sets);
        for (token, port) in self.conflicting_ports(shape.needs) {
            let count = shape.needs.host_ports.contains(port).into();
            own.enter(Mark { token, count, limit: count });
        }
        let avoided_by = shape.sets.iter().flat_map(|set| self.counters_of(Counted::Avoiding(*set)));
        let avoided_by: Vec<_> = avoided_by.map(|counter| Rule::Apart { counter }).collect();
        for level in levels.iter_mut().chain([&mut exact]) {
            level.rules.extend(avoided_by.iter().cloned());
            Rc::make_mut(&mut level.marks).add(&own, 1);
        }
        let feeds = self.feeds(shape.needs, &shape.sets);
        let consulted = levels.iter().flat_map(|level| &level.rules).flat_map(Rule::counters);
        let fed = feeds.iter().filter(|counter| **counter < self.first_exact);
        let views: BTreeSet<_> = consulted.chain(fed).map(|counter| self.topology.view_of(*counter)).collect();
        Profile { levels, exact, feeds, views: views.into_iter().collect() }
    }

    fn levels(&mut self, shape: &'a Shape<'a>) -> Vec<Level<'a>> {
        let needs = shape.needs;
        let mut preferences = Vec::new();
        if !self.scene.settings.ignore_preferences {
            preferences.extend(needs.preferred_affinity.iter().map(Preference::Near));
            preferences.extend(needs.preferred_anti_affinity.iter().map(Preference::Apart));
            preferences.extend(needs.node.preferred.iter().map(|_| Preference::Node));
            preferences.extend(needs.spreads.iter().filter(|spread| !spread.required).map(Preference::Spread));
        }
        let required = self.required_level(shape);
        let pool_taints = self.scene.supply.pools.iter().flat_map(|pool| pool.taints());
        let mut taints = pool_taints.chain(self.scene.census.hosts.iter().flat_map(|host| &host.taints));
        let has_soft_taints = taints.any(|taint| taint.effect == taints::PREFER_NO_SCHEDULE);

        let mut levels = Vec::new();
        for dropped in 0..=preferences.len() {
            let mut level = required.clone();
            level.on_hosts.minds_prefer_no_schedule = has_soft_taints;
            let kept = &preferences[dropped..];
            // Only the heaviest node preference that is left applies.
            let node_preferences = kept.iter().filter(|each| matches!(each, Preference::Node)).count();
            let heaviest = needs.node.preferred.get(needs.node.preferred.len() - node_preferences);
            level.on_hosts.terms.extend(heaviest.map(slice::from_ref));
            for preference in kept {
                match *preference {
                    Preference::Near(term) => self.keep_near(&mut level, shape, slice::from_ref(term)),
                    Preference::Apart(term) => self.keep_apart(&mut level, shape, term),
                    Preference::Spread(spread) => self.spread(&mut level, shape, spread),
                    Preference::Node => {}
                }
            }
            levels.push(level);
        }
        levels.extend(has_soft_taints.then(|| required.clone()));
        // A volume can tie a pod to a full zone. kube-scheduler still takes it if the emptier zones have no nodes.
        if !shape.volumes.is_empty() && required.rules.iter().any(|rule| matches!(rule, Rule::Spread { .. })) {
            levels.push(Level { spread_over: required.on_hosts.clone(), is_last_resort: true, ..required });
        }
        let terms = &needs.node.terms;
        let by_term = |level: Level<'a>| {
            (0..terms.len().max(1)).map(move |term| {
                let mut on_machines = level.on_hosts.clone();
                on_machines.terms[0] = terms.get(term..=term).unwrap_or_default();
                Level { on_machines, ..level.clone() }
            })
        };
        levels.into_iter().flat_map(by_term).collect()
    }

    /// What a pod asks for whatever other pods are about, but for its volumes' places.
    fn basic_level(&mut self, shape: &'a Shape<'a>) -> Level<'a> {
        let needs = shape.needs;
        let mut level = Level::default();
        level.on_hosts.terms.push(&needs.node.terms);
        level.on_hosts.tolerations = Some(&needs.node);
        level.on_hosts.without_pools.extend(shape.paused_pools_by.keys());
        for (at, daemon) in self.scene.daemons.iter().enumerate() {
            let ports = &daemon.needs.host_ports;
            let repels = |term| {
                PodSet::of_term(term).contains(self.scene.snapshot, &shape.sample.namespace, &shape.sample.labels)
            };
            if needs.host_ports.iter().any(|own| ports.iter().any(|port| port.conflicts_with(own)))
                || daemon.needs.anti_affinity.iter().any(repels)
            {
                level.on_hosts.without_daemons.push(at);
            }
        }
        if let Some(mates) = &shape.node_mates {
            let counters = vec![self.topology.counter(Counted::MembersOf(mates.set), plain_view(labels::HOSTNAME))];
            level.rules.push(Rule::Near { counters, counts_itself: true });
        }
        for set in &shape.zone_mates {
            let counters = vec![self.topology.counter(Counted::MembersOf(*set), plain_view(labels::ZONE))];
            level.rules.push(Rule::Near { counters, counts_itself: true });
        }
        for set in &shape.rivals {
            let counter = self.topology.counter(Counted::MembersOf(*set), plain_view(ANYWHERE));
            level.rules.push(Rule::Apart { counter });
        }
        level
    }

    fn exact_level(&mut self, shape: &'a Shape<'a>) -> Level<'a> {
        let (needs, mut level) = (shape.needs, self.basic_level(shape));
        for spread in needs.spreads.iter().filter(|spread| spread.required) {
            level.on_hosts.keys.push(&spread.key);
            level.rules.extend(self.spread_rule(shape, spread));
        }
        for term in &needs.anti_affinity {
            match term.key == labels::HOSTNAME {
                true => self.keep_apart(&mut level, shape, term),
                false => level.rules.push(self.apart_rule(term)),
            }
        }
        if !needs.affinity.is_empty() {
            level.rules.push(self.near_rule(shape, &needs.affinity));
        }
        level.on_hosts.terms.extend(shape.volumes.iter().map(Vec::as_slice));
        level
    }

    fn required_level(&mut self, shape: &'a Shape<'a>) -> Level<'a> {
        let (needs, mut level) = (shape.needs, self.basic_level(shape));
        needs.spreads.iter().filter(|spread| spread.required).for_each(|spread| self.spread(&mut level, shape, spread));
        needs.anti_affinity.iter().for_each(|term| self.keep_apart(&mut level, shape, term));
        self.keep_near(&mut level, shape, &needs.affinity);
        level.spread_over = level.on_hosts.clone();
        level.on_hosts.terms.extend(shape.volumes.iter().map(Vec::as_slice));
        level
    }

    fn daemons_in(&self, set: PodSet<'a>) -> impl Iterator<Item = usize> + use<'a> {
        let Scene { daemons, snapshot, .. } = self.scene;
        (0..daemons.len()).filter(move |at| set.contains(snapshot, daemons[*at].namespace, &daemons[*at].labels))
    }

    fn cap(&mut self, level: &mut Level, set: SetId, limit: u32) {
        self.capped.insert(set);
        Rc::make_mut(&mut level.marks).enter(Mark { token: set, count: 0, limit });
    }

    fn spread(&mut self, level: &mut Level<'a>, shape: &'a Shape<'a>, spread: &'a Spread) {
        level.on_hosts.keys.push(&spread.key);
        if spread.key != labels::HOSTNAME {
            level.rules.extend(self.spread_rule(shape, spread));
        } else if !spread.selector.is_empty() {
            // Another node, with none of these pods, can turn up at any time.
            let set = self.scene.sets.id(&PodSet::of_spread(spread, &shape.sample.namespace));
            self.cap(level, set, spread.max_skew);
        }
    }

    fn spread_rule(&mut self, shape: &'a Shape<'a>, spread: &'a Spread) -> Option<Rule> {
        if spread.selector.is_empty() {
            return None; // kube-scheduler counts no pods for an empty selector.
        }
        let set = self.scene.sets.id(&PodSet::of_spread(spread, &shape.sample.namespace));
        let needs = shape.needs;
        let is_selective = spread.honours_node_affinity && !needs.node.terms.iter().any(|term| term.is_empty());
        let fellows = needs.spreads.iter().filter(|each| each.required == spread.required && each.key != spread.key);
        let filter = NodeFilter {
            terms: is_selective.then_some(&*needs.node.terms).into_iter().collect(),
            keys: fellows.map(|each| each.key.as_str()).filter(|key| *key != labels::HOSTNAME).collect(),
            tolerations: spread.honours_taints.then_some(&needs.node),
            ..NodeFilter::default()
        };
        Some(Rule::Spread {
            counter: self.topology.counter(Counted::MembersOf(set), View { key: &spread.key, filter }),
            max_skew: spread.max_skew,
            min_domains: spread.min_domains,
            counts_itself: shape.sets.contains(&set),
        })
    }

    fn keep_apart(&mut self, level: &mut Level<'a>, shape: &Shape, term: &'a PodTerm) {
        let set = self.scene.sets.id(&PodSet::of_term(term));
        level.on_hosts.without_daemons.extend(self.daemons_in(PodSet::of_term(term)));
        if term.key == labels::HOSTNAME {
            self.cap(level, set, shape.sets.contains(&set).into());
        } else {
            level.rules.push(self.apart_rule(term));
        }
    }

    fn apart_rule(&mut self, term: &'a PodTerm) -> Rule {
        let set = self.scene.sets.id(&PodSet::of_term(term));
        Rule::Apart { counter: self.topology.counter(Counted::MembersOf(set), plain_view(&term.key)) }
    }

    fn keep_near(&mut self, level: &mut Level<'a>, shape: &Shape, terms: &'a [PodTerm]) {
        if terms.is_empty() {
            return;
        }
        level.on_hosts.keys.extend(terms.iter().map(|term| term.key.as_str()));
        if let Some(daemon) = self.daemons_in(PodSet::of_terms(terms)).next() {
            return level.on_hosts.with_daemons.push(daemon);
        }
        level.rules.push(self.near_rule(shape, terms));
    }

    fn near_rule(&mut self, shape: &Shape, terms: &'a [PodTerm]) -> Rule {
        let set = self.scene.sets.id(&PodSet::of_terms(terms));
        let counters = terms.iter().map(|term| self.topology.counter(Counted::MembersOf(set), plain_view(&term.key)));
        Rule::Near { counters: counters.collect(), counts_itself: shape.sets.contains(&set) }
    }
}

fn plain_view(key: &str) -> View<'_> {
    View { key, filter: NodeFilter::default() }
}
