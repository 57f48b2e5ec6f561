//! The nodes, present and planned, as they fill.

use std::collections::{BTreeSet, HashMap};

use fixedbitset::FixedBitSet;

use super::Scene;
use crate::dimensions::{self, Vector};
use crate::levels::Compiler;
use crate::pack::Tally;
use crate::shapes::kinship;
use crate::supply::{Machine, Supply};
use crate::topology::{Counted, CounterId, Domain, Ledger, Topology};

#[derive(Clone, Default)]
pub(super) struct Berth {
    /// `None` where it takes no more pods.
    pub room: Option<Vector>,
    pub tally: Tally,
    /// By view.
    pub domains: Vec<Option<Domain>>,
    /// Set on a planned node.
    pub machine: Option<Machine>,
    /// Set on a host.
    pub daemons: FixedBitSet,
}

/// The hosts come first, in the census's order.
#[derive(Clone)]
pub(super) struct Berths {
    pub all: Vec<Berth>,
    pub ledger: Ledger,
}

impl Berth {
    pub fn planned(supply: &Supply, machine: Machine, domains: Vec<Option<Domain>>) -> Self {
        // One more pod could leave it too few instance types for `minValues`.
        let is_open = !supply.sites[machine.site].needs_variety();
        Self {
            room: is_open.then(|| supply.room(machine).to_vec()),
            domains,
            machine: Some(machine),
            ..Self::default()
        }
    }

    pub fn holds(&self, size: &[i64], marks: &Tally) -> bool {
        self.room.as_ref().is_some_and(|room| dimensions::fits(size, room)) && self.tally.room_for(marks) > 0
    }
}

impl Berths {
    pub fn of_hosts<'a>(scene: Scene<'a>, compiler: &mut Compiler<'a>) -> Self {
        let mut berths = Self { all: Vec::new(), ledger: Ledger::new(&compiler.topology) };
        let matters = scene.sets.len() > 0 || scene.shapes.iter().any(|shape| !shape.needs.host_ports.is_empty());
        let mut traces = HashMap::new();
        for (number, host) in scene.census.hosts.iter().enumerate() {
            let views = 0..compiler.topology.views.len();
            let daemons = host.daemons(scene.daemons).clone();
            let mut berth = Berth {
                room: host.room(scene.snapshot, scene.dimensions, scene.daemons, &scene.census.observed),
                domains: views.map(|view| compiler.topology.domain_of_host(view, host, number)).collect(),
                daemons,
                ..Berth::default()
            };
            // A terminating pod keeps its room until it is gone, but no rule should buy a node to get away from it.
            for pod in host.pods.iter().filter(|pod| matters && !pod.is_terminating) {
                let (marks, feeds) = traces.entry(kinship(pod)).or_insert_with(|| {
                    let sets = scene.sets.containing(scene.snapshot, &pod.namespace, &pod.labels);
                    (compiler.marks_of_bound(&pod.needs, &sets), compiler.feeds(&pod.needs, &sets))
                });
                berth.tally.add(marks, 1);
                berths.ledger.enter(&compiler.topology, feeds, |view| berth.domains[view]);
                for set in scene.sets.by_volumes(pod) {
                    let feeds: Vec<_> = compiler.counters_of(Counted::MembersOf(set)).collect();
                    berths.ledger.enter(&compiler.topology, &feeds, |view| berth.domains[view]);
                }
            }
            for pod in host.evicted.iter().filter(|_| matters) {
                let sets = scene.sets.containing(scene.snapshot, &pod.namespace, &pod.labels).into_iter();
                for counter in sets.flat_map(|set| compiler.counters_of(Counted::MembersOf(set))).collect::<Vec<_>>() {
                    let domain = berth.domains[compiler.topology.view_of(counter)];
                    compiler.topology.evicted.entry(counter).or_default().extend(domain);
                }
            }
            let is_awaited = |at: &usize| !host.pods.iter().any(|pod| scene.daemons[*at].owns(pod));
            let counted = berth.daemons.ones().filter(|at| !compiler.topology.daemon_feeds[*at].is_empty());
            berths.ledger.enter_daemons(&compiler.topology, counted.filter(is_awaited), &berth.domains);
            berths.all.push(berth);
        }
        berths
    }

    pub fn assignment(&mut self, topology: &Topology, berth: usize, size: &[i64], marks: &Tally, feeds: &[CounterId]) {
        let berth = &mut self.all[berth];
        berth.room.iter_mut().for_each(|room| dimensions::add(room, size, -1));
        berth.tally.add(marks, 1);
        self.ledger.enter(topology, feeds, |view| berth.domains[view]);
    }

    /// The domains in which each view has a node.
    pub fn domains_by_view(&self, topology: &Topology) -> Vec<Vec<Domain>> {
        let of_view = |view| self.all.iter().filter_map(|berth| *berth.domains.get(view)?).collect::<BTreeSet<_>>();
        (0..topology.views.len()).map(|view| of_view(view).into_iter().collect()).collect()
    }
}
