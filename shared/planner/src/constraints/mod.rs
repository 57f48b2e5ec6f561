//! Compiles each shape's scheduling constraints into node filters, topology rules and per-node caps.
//!
//! Like Karpenter, the planner first treats a pod's preferences as required, and then drops them one at a time. Each
//! step is a relaxation.

mod rule_sets;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexSet;
use joiner_core::labels;
use joiner_core::snapshot::{HostPort, Needs};

use crate::context::Context;
use crate::node_types::NodeFilter;
use crate::pack::{Cap, Caps};
use crate::pod_sets::{PodSet, SetId};
use crate::shapes::Shape;
use crate::topology::{Counted, CounterId, Rule, Topology, View, ViewId};

/// Everything that a pod requires of its node at one relaxation.
#[derive(Clone, Default)]
pub(crate) struct RuleSet<'a> {
    /// An existing node may meet any of the pod's node affinity terms.
    pub on_hosts: NodeFilter<'a>,
    /// A new node must meet one term. Each term has its own relaxation, so the first term that can be met wins.
    pub on_new_nodes: NodeFilter<'a>,
    /// The node types whose domains a spread is measured over, besides the domains of existing nodes.
    pub spread_over: NodeFilter<'a>,
    pub rules: Vec<Rule>,
    pub caps: Rc<Caps>,
    /// Tried only once no other pod can be placed.
    pub is_last_resort: bool,
}

/// The compiled constraints of one shape.
pub(crate) struct Constraints<'a> {
    /// Strictest first. The last has no preferences left.
    pub relaxations: Vec<RuleSet<'a>>,
    /// kube-scheduler's rules to the letter. They apply only once a node's type is chosen, since they count its
    /// DaemonSet pods and compare it with every other node.
    pub exact: RuleSet<'a>,
    /// The counters that count the shape's pods.
    pub counted_by: Vec<CounterId>,
    /// The views in which the pods' domain matters, to their own rules or to other pods' rules.
    pub views: Vec<ViewId>,
}

impl<'a> Constraints<'a> {
    pub fn required(&self) -> &RuleSet<'a> {
        &self.relaxations[self.relaxations.len() - 1]
    }
}

/// Builds the constraints of all shapes, and the topology that they share.
pub(crate) struct Compiler<'a> {
    context: Context<'a>,
    pub topology: Topology<'a>,
    /// The waiting pods' host ports. A cap's key is the id of a pod set, or the number of sets plus an index into this
    /// list.
    ports: IndexSet<&'a HostPort>,
    /// The pod sets for which some pod caps the number on one node.
    capped: HashSet<SetId>,
    counters: HashMap<Counted, Vec<CounterId>>,
    /// The counters from this id on serve only the exact rules, and so split no node types into partitions.
    first_exact: CounterId,
}

impl<'a> Compiler<'a> {
    pub fn compile(context: Context<'a>) -> (Self, Vec<Constraints<'a>>) {
        let ports = context.shapes.iter().flat_map(|shape| &shape.needs.host_ports);
        let mut compiler = Self {
            context,
            topology: Topology::default(),
            ports: ports.collect(),
            capped: HashSet::new(),
            counters: HashMap::new(),
            first_exact: 0,
        };
        let relaxations: Vec<_> = context.shapes.iter().map(|shape| compiler.relaxations(shape)).collect();
        let wanted: HashSet<_> = context.shapes.iter().flat_map(|shape| &shape.sets).collect();
        let bound = context.cluster.bound_pods().map(|pod| &*pod.needs);
        for term in context.shapes.iter().map(|shape| shape.needs).chain(bound).flat_map(|needs| &needs.anti_affinity) {
            let set = context.sets.id(&PodSet::of_term(term));
            if wanted.contains(&set) && term.key == labels::HOSTNAME {
                compiler.capped.insert(set);
            } else if wanted.contains(&set) {
                compiler.topology.counter(Counted::AntiAffineTo(set), View::of_all_nodes(&term.key));
            }
        }
        compiler.first_exact = compiler.topology.counters.len();
        let exact: Vec<_> = context.shapes.iter().map(|shape| compiler.exact_rules(shape)).collect();
        for (counter, (counted, _)) in compiler.topology.counters.iter().enumerate() {
            compiler.counters.entry(*counted).or_default().push(counter);
        }
        let parts = context.shapes.iter().zip(relaxations).zip(exact);
        let constraints =
            parts.map(|((shape, relaxations), exact)| compiler.complete(shape, relaxations, exact)).collect();
        (compiler, constraints)
    }

    /// The counters that count a pod.
    pub fn counted_by(&self, needs: &'a Needs, sets: &[SetId]) -> Vec<CounterId> {
        let mut counted_by: Vec<_> = sets.iter().flat_map(|set| self.counters_of(Counted::PodsIn(*set))).collect();
        for term in &needs.anti_affinity {
            let avoiding = self.counters_of(Counted::AntiAffineTo(self.context.sets.id(&PodSet::of_term(term))));
            counted_by.extend(
                avoiding.filter(|counter| self.topology.views[self.topology.view_of(*counter)].key == term.key),
            );
        }
        counted_by
    }

    /// The counters that count each DaemonSet's pods.
    pub fn counters_of_daemons(&self) -> Vec<Vec<CounterId>> {
        let Context { daemons, sets, snapshot, .. } = self.context;
        let sets = daemons.iter().map(|daemon| sets.containing(snapshot, daemon.namespace, &daemon.labels));
        sets.map(|sets| sets.into_iter().flat_map(|set| self.counters_of(Counted::PodsIn(set))).collect()).collect()
    }

    /// The caps that a bound pod adds to its node.
    pub fn caps_of_bound(&self, needs: &'a Needs, sets: &[SetId]) -> Caps {
        let mut caps = self.caps_of_sets(sets);
        for term in needs.anti_affinity.iter().filter(|term| term.key == labels::HOSTNAME) {
            let set = self.context.sets.id(&PodSet::of_term(term));
            caps.insert(Cap { key: set, count: 0, limit: sets.contains(&set).into() });
        }
        self.conflicting_ports(needs).for_each(|(key, _)| caps.insert(Cap { key, count: 0, limit: 0 }));
        caps
    }

    pub fn counters_of(&self, counted: Counted) -> impl Iterator<Item = CounterId> {
        self.counters.get(&counted).into_iter().flatten().copied()
    }

    fn caps_of_sets(&self, sets: &[SetId]) -> Caps {
        let capped = sets.iter().filter(|set| self.capped.contains(set));
        capped.map(|set| Cap { key: *set, count: 1, limit: u32::MAX }).collect()
    }

    fn conflicting_ports(&self, needs: &Needs) -> impl Iterator<Item = (usize, &'a HostPort)> {
        let keys = (self.context.sets.len()..).zip(self.ports.iter().copied());
        keys.filter(|(_, port)| needs.host_ports.iter().any(|own| own.conflicts_with(port)))
    }

    /// Completes a shape's constraints with what follows from other pods' rules, which needs all shapes to be compiled
    /// first.
    fn complete(
        &self,
        shape: &Shape<'a>,
        mut relaxations: Vec<RuleSet<'a>>,
        mut exact: RuleSet<'a>,
    ) -> Constraints<'a> {
        let mut own_caps = self.caps_of_sets(&shape.sets);
        for (key, port) in self.conflicting_ports(shape.needs) {
            let count = shape.needs.host_ports.contains(port).into();
            own_caps.insert(Cap { key, count, limit: count });
        }
        let avoided_by = shape.sets.iter().flat_map(|set| self.counters_of(Counted::AntiAffineTo(*set)));
        let avoided_by: Vec<_> = avoided_by.map(|counter| Rule::AntiAffinity { counter }).collect();
        for rule_set in relaxations.iter_mut().chain([&mut exact]) {
            rule_set.rules.extend(avoided_by.iter().cloned());
            Rc::make_mut(&mut rule_set.caps).add(&own_caps, 1);
        }
        let counted_by = self.counted_by(shape.needs, &shape.sets);
        let consulted = relaxations.iter().flat_map(|rule_set| &rule_set.rules).flat_map(Rule::counters);
        let counting = counted_by.iter().filter(|counter| **counter < self.first_exact);
        let views: BTreeSet<_> = consulted.chain(counting).map(|counter| self.topology.view_of(*counter)).collect();
        Constraints { relaxations, exact, counted_by, views: views.into_iter().collect() }
    }
}
