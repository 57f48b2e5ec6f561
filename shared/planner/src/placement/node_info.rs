//! Tracks the room, caps and topology domains of each node as pods are placed, like kube-scheduler's `NodeInfo`.

use std::collections::{BTreeSet, HashMap};

use fixedbitset::FixedBitSet;

use crate::constraints::Compiler;
use crate::context::Context;
use crate::dimensions::{self, Vector};
use crate::pack::Caps;
use crate::supply::{NodeType, Supply};
use crate::topology::{Counted, CounterId, Domain, DomainCounts, Topology};

/// A host or a planned node.
#[derive(Clone, Default)]
pub(super) struct NodeInfo {
    /// `None` if the node takes no more pods.
    pub room: Option<Vector>,
    pub node_caps: Caps,
    /// The node's domain in each view.
    pub domains: Vec<Option<Domain>>,
    /// Set on a planned node.
    pub node_type: Option<NodeType>,
    /// The DaemonSets that run on a host. Empty for a planned node.
    pub daemons: FixedBitSet,
}

/// The hosts come first, in the order of the cluster state. The planned nodes follow.
#[derive(Clone)]
pub(super) struct NodeInfos {
    pub all: Vec<NodeInfo>,
    pub domain_counts: DomainCounts,
}

impl NodeInfo {
    pub fn planned(supply: &Supply, node_type: NodeType, domains: Vec<Option<Domain>>) -> Self {
        // Under `minValues` the node starts closed, because one more pod could leave too few instance types that fit.
        let is_open = !supply.targets[node_type.target].enforces_min_values();
        let room = is_open.then(|| supply.room(node_type).to_vec());
        Self { room, domains, node_type: Some(node_type), ..Self::default() }
    }

    pub fn fits(&self, size: &[i64], caps: &Caps) -> bool {
        self.room.as_ref().is_some_and(|room| dimensions::fits(size, room)) && self.node_caps.room_for(caps) > 0
    }
}

impl NodeInfos {
    pub fn of_hosts<'a>(context: Context<'a>, compiler: &mut Compiler<'a>) -> Self {
        let mut nodes = Self { all: Vec::new(), domain_counts: DomainCounts::new(&compiler.topology) };
        let matters = context.sets.len() > 0 || context.shapes.iter().any(|shape| !shape.needs.host_ports.is_empty());
        // kube-scheduler does not see them, so no real pod's affinity or spread may rest on them.
        let counts_virtual_pods =
            context.shapes.iter().all(|it| it.sample.is_virtual() || !it.needs.depends_on_other_pods());
        let mut effects = HashMap::new();
        for (number, host) in context.cluster.hosts.iter().enumerate() {
            let views = 0..compiler.topology.views.len();
            let daemons = host.daemons(context.daemons).clone();
            let mut node = NodeInfo {
                room: host.room(context.snapshot, context.dimensions, context.daemons, &context.cluster.observed),
                domains: views.map(|view| compiler.topology.domain_of_host(view, host, number)).collect(),
                daemons,
                ..NodeInfo::default()
            };
            // A terminating pod keeps its room until it is gone. Rules ignore it, so that no node is bought just to
            // avoid it.
            for (pod, keys) in matters.then(|| host.live_pods()).into_iter().flatten() {
                let (caps, counted_by) = effects.entry(keys.identity).or_insert_with(|| {
                    let sets = context.sets.containing(context.snapshot, &pod.namespace, &pod.labels);
                    (compiler.caps_of_bound(&pod.needs, &sets), compiler.counted_by(&pod.needs, &sets))
                });
                node.node_caps.add(caps, 1);
                if counts_virtual_pods || !pod.is_virtual() {
                    nodes.domain_counts.add_pod(&compiler.topology, counted_by, |view| node.domains[view]);
                }
                for set in keys.has_volumes.then(|| context.sets.by_volumes(pod)).into_iter().flatten() {
                    let counted_by: Vec<_> = compiler.counters_of(Counted::PodsIn(set)).collect();
                    nodes.domain_counts.add_pod(&compiler.topology, &counted_by, |view| node.domains[view]);
                }
            }
            for pod in host.evicted.iter().filter(|_| matters) {
                let sets = context.sets.containing(context.snapshot, &pod.namespace, &pod.labels).into_iter();
                for counter in sets.flat_map(|set| compiler.counters_of(Counted::PodsIn(set))).collect::<Vec<_>>() {
                    let domain = node.domains[compiler.topology.view_of(counter)];
                    compiler.topology.evicted.entry(counter).or_default().extend(domain);
                }
            }
            let is_awaited = |at: &usize| !host.pods.iter().any(|pod| context.daemons[*at].owns(pod));
            let counted = node.daemons.ones().filter(|at| !compiler.topology.daemon_counters[*at].is_empty());
            nodes.domain_counts.add_daemons(&compiler.topology, counted.filter(is_awaited), &node.domains);
            nodes.all.push(node);
        }
        nodes
    }

    pub fn assign(&mut self, topology: &Topology, node: usize, size: &[i64], caps: &Caps, counted_by: &[CounterId]) {
        let node = &mut self.all[node];
        if let Some(room) = &mut node.room {
            dimensions::add(room, size, -1);
        }
        node.node_caps.add(caps, 1);
        self.domain_counts.add_pod(topology, counted_by, |view| node.domains[view]);
    }

    /// The domains in which each view has a node.
    pub fn domains_by_view(&self, topology: &Topology) -> Vec<Vec<Domain>> {
        let of_view = |view| self.all.iter().filter_map(|node| *node.domains.get(view)?).collect::<BTreeSet<_>>();
        (0..topology.views.len()).map(|view| of_view(view).into_iter().collect()).collect()
    }
}
