//! Places the waiting pods, in rounds.
//!
//! A round takes the pods one by one and settles which domains each goes to (`round`), packs them (`parcels`), and
//! then replays all placements as kube-scheduler would see them. Pods that a limit shut out, or that lost their place
//! in the replay, go round again. Those still left get a last look, node by node (`leftovers`).

mod berths;
mod cells;
mod even_out;
mod leftovers;
mod node_mates;
mod parcels;
mod recorded;
mod report;
mod round;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use berths::{Berth, Berths};
use cells::Cells;
use joiner_core::snapshot::{PodId, Snapshot};
use round::Round;

use super::allowance::Allowance;
use super::census::Census;
use super::daemons::Daemon;
use super::dimensions::{self, Dimensions, Vector};
use super::levels::{Compiler, Profile};
use super::pod_sets::PodSets;
use super::reach::ReachId;
use super::shapes::Shape;
use super::supply::{Machine, Supply};
use super::topology::{Rule, Topology};
use super::variety::Assortment;
use super::{Plan, Settings, purchase};

/// A round that places nothing can still teach the next one, by using up a limit or adding a domain.
const MAX_FRUITLESS_ROUNDS: usize = 2;

/// What stays the same throughout a plan.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub census: &'a Census<'a>,
    pub daemons: &'a [Daemon<'a>],
    pub dimensions: &'a Dimensions<'a>,
    pub shapes: &'a [Shape<'a>],
    pub sets: &'a PodSets<'a>,
    pub supply: &'a Supply<'a>,
}

#[derive(Clone, Copy)]
struct Placement {
    pod: PodId,
    shape: usize,
    /// One past the shape's last level stands for its exact one.
    level: usize,
    /// `None` until it is packed.
    berth: Option<usize>,
    /// Taken from a claim's record. Its node comes before any of this plan's, so those cannot cost it its place.
    is_recorded: bool,
}

pub(super) struct Placer<'a> {
    scene: Scene<'a>,
    profiles: Vec<Profile<'a>>,
    topology: Topology<'a>,
    cells: Cells<'a>,
    allowance: Allowance<'a>,
    /// The hosts as they were before any placement.
    initial: Berths,
    berths: Berths,
    /// In an order that kube-scheduler could follow.
    placements: Vec<Placement>,
    /// By shape, last first.
    waiting: Vec<Vec<PodId>>,
    /// By shape, why its pods are left out although they have room.
    refusals: HashMap<usize, &'static str>,
}

impl<'a> Placer<'a> {
    pub fn new(scene: Scene<'a>) -> Self {
        let (mut compiler, profiles) = Compiler::compile(scene);
        compiler.topology.daemon_feeds = compiler.feeds_of_daemons();
        let initial = Berths::of_hosts(scene, &mut compiler);
        Self {
            scene,
            profiles,
            topology: compiler.topology,
            cells: Cells::default(),
            allowance: Allowance::new(scene.supply, scene.census),
            berths: initial.clone(),
            initial,
            placements: Vec::new(),
            refusals: HashMap::new(),
            waiting: scene.shapes.iter().map(|shape| shape.pods.iter().rev().copied().collect()).collect(),
        }
    }

    /// With `most_per_hour`, the claims allow no launch that would take the new nodes' cost past it.
    pub fn run(mut self, most_per_hour: Option<f64>) -> Plan {
        self.assignment_by_record();
        let order = self.order();
        let (mut most_placed, mut fruitless) = (self.placements.len(), 0);
        while fruitless <= MAX_FRUITLESS_ROUNDS && order.iter().any(|shape| !self.waiting[*shape].is_empty()) {
            let before = self.placements.len();
            Round::new(&mut self).play(&order);
            let tried_any = self.placements.len() > before;
            self.replay();
            if self.placements.len() > most_placed {
                (most_placed, fruitless) = (self.placements.len(), 0);
            } else if self.shrink_planned_nodes() || tried_any {
                fruitless += 1;
            } else {
                break;
            }
        }
        self.shrink_planned_nodes();
        self.even_out_unsteered_room();
        self.place_leftovers(&order);
        self.refuse_moves_that_part_mates();
        self.report(most_per_hour)
    }

    /// Pods that must be near others follow those; pods with few places to go, and then large pods, choose first.
    fn order(&mut self) -> Vec<usize> {
        let mut order: Vec<_> =
            (0..self.waiting.len()).filter(|shape| self.scene.shapes[*shape].fault.is_none()).collect();
        order.sort_by_cached_key(|shape| {
            let profile = &self.profiles[*shape];
            let follows = |rule: &Rule| matches!(rule, Rule::Near { counts_itself: false, .. });
            let filter = &profile.required().on_hosts;
            let choices = (!profile.views.is_empty())
                .then(|| self.cells.of(self.scene, &mut self.topology, filter, &profile.views).len());
            (
                profile.levels[0].rules.iter().any(follows),
                choices.unwrap_or(usize::MAX),
                Reverse(&self.scene.shapes[*shape].size),
            )
        });
        order
    }

    fn assignment(&mut self, placement: Placement, berth: usize) {
        let profile = &self.profiles[placement.shape];
        let size = &self.scene.shapes[placement.shape].size;
        let level = profile.levels.get(placement.level).unwrap_or(&profile.exact);
        self.berths.assignment(&self.topology, berth, size, &level.marks, &profile.feeds);
        self.placements.push(Placement { berth: Some(berth), ..placement });
    }

    /// Seats every pod anew, now among the nodes that there will really be. Those that fail wait again.
    fn replay(&mut self) {
        loop {
            let placements = std::mem::take(&mut self.placements);
            self.empty_berths(&placements);
            let domains = self.berths.domains_by_view(&self.topology);
            let mut has_unseated = false;
            for placement in placements {
                let rules = &self.profiles[placement.shape].exact.rules;
                let accepts = |berth: &usize| {
                    let domain = |view| self.berths.all[*berth].domains[view];
                    placement.is_recorded
                        || self.berths.ledger.objection(&self.topology, rules, domain, |view| &domains[view]).is_none()
                };
                match placement.berth.filter(accepts) {
                    Some(berth) => self.assignment(placement, berth),
                    None => {
                        has_unseated |= placement.berth.is_some();
                        self.waiting[placement.shape].push(placement.pod);
                    }
                }
            }
            // A node that lost all its pods is not launched, and takes its domain with it.
            if !has_unseated {
                return;
            }
        }
    }

    /// Takes the placed pods off every berth, and gives up the planned nodes that none of them is on.
    fn empty_berths(&mut self, placements: &[Placement]) {
        let planned = self.berths.all.split_off(self.initial.all.len());
        self.berths = self.initial.clone();
        let mut is_used = vec![false; self.berths.all.len() + planned.len()];
        placements.iter().filter_map(|placement| placement.berth).for_each(|berth| is_used[berth] = true);
        for berth in planned {
            let emptied = match berth.machine {
                Some(machine) if is_used[self.berths.all.len()] => {
                    let daemons = self.scene.supply.daemons_on(machine);
                    self.berths.ledger.enter_daemons(&self.topology, daemons, &berth.domains);
                    Berth::planned(self.scene.supply, machine, berth.domains)
                }
                _ => {
                    self.allowance.refund(self.berths.all.len());
                    Berth::default()
                }
            };
            self.berths.all.push(emptied);
        }
    }

    fn add_planned_node(&mut self, machine: Machine) -> usize {
        let (supply, number) = (self.scene.supply, self.berths.all.len());
        let views = 0..self.topology.views.len();
        let domains = views.map(|view| self.topology.domain_of_machine(view, supply, machine, number)).collect();
        self.allowance.charge(supply, number, [machine]);
        self.berths.all.push(Berth::planned(supply, machine, domains));
        number
    }

    /// Charges the limits for a planned node, and for the larger types that its claim must list to meet `minValues`.
    fn charge(&mut self, berth: usize, machine: Machine, reach: ReachId, size: &[i64]) {
        let supply = self.scene.supply;
        self.allowance.refund(berth);
        let listed = Assortment::of(supply, &self.allowance, &self.cells.reaches[reach], machine.site, size).machines;
        self.allowance.charge(supply, berth, listed.into_iter().chain([machine]));
    }

    /// The placements on each berth.
    fn loads(&self) -> Vec<Vec<Placement>> {
        let mut loads = vec![Vec::new(); self.berths.all.len()];
        for placement in &self.placements {
            placement.berth.into_iter().for_each(|berth| loads[berth].push(*placement));
        }
        loads
    }

    /// The size of a planned node's pods, and the machines on which each would be in the same domains as on this one.
    fn needs_of(&mut self, machine: Machine, load: &[Placement]) -> (Vector, ReachId) {
        let mut size = vec![0; self.scene.dimensions.len()];
        load.iter().for_each(|placement| dimensions::add(&mut size, &self.scene.shapes[placement.shape].size, 1));
        let mut reach = self.cells.whole_pool(self.scene, machine);
        for (shape, level) in load.iter().map(|placement| (placement.shape, placement.level)).collect::<BTreeSet<_>>() {
            let around = match level < self.profiles[shape].levels.len() {
                true => {
                    self.cells.around(self.scene, &mut self.topology, &self.profiles[shape], (shape, level), machine)
                }
                false => self.twins(shape, machine),
            };
            reach = self.cells.reaches.intersection(reach, around);
        }
        (size, reach)
    }

    /// Moves each planned node to the cheapest machine that holds its pods. Tells whether any moved.
    fn shrink_planned_nodes(&mut self) -> bool {
        let supply = self.scene.supply;
        let mut has_moved = false;
        for (berth, load) in self.loads().iter().enumerate() {
            let Some(machine) = self.berths.all[berth].machine else { continue };
            let (size, reach) = self.needs_of(machine, load);
            self.allowance.refund(berth);
            let cheapest = purchase::cheapest(supply, &self.allowance, &self.cells.reaches[reach], &size);
            // The launch passes over exotic types where an ordinary one will do, whatever their price.
            let is_better = |other: &Machine| {
                supply.cost(*other) < supply.cost(machine) || supply.is_exotic(machine) != supply.is_exotic(*other)
            };
            let chosen = cheapest.filter(is_better).unwrap_or(machine);
            self.charge(berth, chosen, reach, &size);
            self.berths.all[berth].machine = Some(chosen);
            has_moved |= chosen != machine;
        }
        if has_moved {
            for (number, berth) in self.berths.all.iter_mut().enumerate() {
                let Some(machine) = berth.machine else { continue };
                let views = berth.domains.iter_mut().enumerate();
                views.for_each(|(view, domain)| {
                    *domain = self.topology.domain_of_machine(view, supply, machine, number)
                });
            }
            self.replay();
        }
        has_moved
    }
}
