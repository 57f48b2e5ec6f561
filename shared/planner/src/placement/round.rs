//! Takes the waiting pods one by one, and gives each a berth or a cell of machines that its rules allow.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::cells::Cell;
use super::parcels::{Bundle, Parcels};
use super::{Placement, Placer};
use crate::reach::{NodeFilter, ReachId};
use crate::topology::{CounterId, Domain, Location, Rule, ViewId, domain_in};
use crate::variety::is_varied;
use crate::{dimensions, purchase};

pub(super) struct Round<'p, 'a> {
    placer: &'p mut Placer<'a>,
    parcels: Parcels,
    /// The bundles that have a pod which a counter counts by node.
    bundles_with: HashMap<CounterId, BTreeSet<usize>>,
    /// The domains in which each view has a node.
    present: Vec<Vec<Domain>>,
    admitted: HashMap<NodeFilter<'a>, Rc<FixedBitSet>>,
    prices: HashMap<(ReachId, &'a [i64]), Option<f64>>,
}

/// Where the pods of one shape might go at one level.
struct Menu {
    /// Berths with room, gathered by location. The next to fill is last.
    berths: Vec<(Location, Vec<usize>)>,
    /// Those that have a machine for the pod, by pool weight and then price.
    cells: Vec<Cell>,
    /// What each of its spreads is measured over.
    domains: BTreeMap<ViewId, Vec<Domain>>,
}

impl<'p, 'a> Round<'p, 'a> {
    pub fn new(placer: &'p mut Placer<'a>) -> Self {
        let present = placer.berths.domains_by_view(&placer.topology);
        Self {
            placer,
            parcels: Parcels::default(),
            bundles_with: HashMap::new(),
            present,
            admitted: HashMap::new(),
            prices: HashMap::new(),
        }
    }

    pub fn play(mut self, order: &[usize]) {
        let mut open: Vec<(usize, Vec<Menu>)> = order.iter().map(|shape| (*shape, Vec::new())).collect();
        // One pod's placement can open a domain to another, so go on until none moves.
        for is_desperate in [false, true] {
            let mut placed = None;
            while placed.replace(self.placer.placements.len()) != Some(self.placer.placements.len()) {
                open.retain_mut(|(shape, menus)| {
                    while !self.placer.waiting[*shape].is_empty() && self.place_next(*shape, menus, is_desperate) {}
                    !self.placer.waiting[*shape].is_empty()
                });
            }
        }
        self.parcels.pack(self.placer);
    }

    fn place_next(&mut self, shape: usize, menus: &mut Vec<Menu>, is_desperate: bool) -> bool {
        (0..self.placer.profiles[shape].levels.len()).any(|level| {
            if self.placer.profiles[shape].levels[level].is_last_resort && !is_desperate {
                return false;
            }
            if menus.len() == level {
                menus.push(self.menu(shape, level));
            }
            let menu = &mut menus[level];
            match menu.cells.first() {
                Some(cell) if self.placer.profiles[shape].views.is_empty() => self.leave_to_packer(shape, level, cell),
                _ => {
                    self.try_berths(shape, level, menu)
                        || self.try_bundles(shape, level, menu)
                        || self.try_cells(shape, level, menu)
                }
            }
        })
    }

    fn price(&mut self, reach: ReachId, size: &'a [i64]) -> Option<f64> {
        let Placer { scene, allowance, cells, .. } = &*self.placer;
        *self.prices.entry((reach, size)).or_insert_with(|| {
            purchase::cheapest(scene.supply, allowance, &cells.reaches[reach], size)
                .map(|machine| scene.supply.cost(machine))
        })
    }

    /// The berths that a filter allows.
    fn admitted(&mut self, shape: usize, level: usize) -> Rc<FixedBitSet> {
        let Placer { scene, profiles, cells, berths, .. } = &mut *self.placer;
        let filter = &profiles[shape].levels[level].on_hosts;
        if let Some(known) = self.admitted.get(filter) {
            return known.clone();
        }
        let reach = cells.reach(*scene, filter);
        let admits = |at: &usize| match (&berths.all[*at], scene.census.hosts.get(*at)) {
            (berth, Some(host)) => filter.admits(host, &berth.daemons),
            (berth, None) => berth.machine.is_some_and(|machine| cells.reaches[reach].contains(machine)),
        };
        let admitted = Rc::new((0..berths.all.len()).filter(admits).collect::<FixedBitSet>());
        self.admitted.insert(filter.clone(), admitted.clone());
        admitted
    }

    fn menu(&mut self, shape: usize, at: usize) -> Menu {
        let scene = self.placer.scene;
        let size = &scene.shapes[shape].size;
        let Placer { profiles, cells, topology, .. } = &mut *self.placer;
        let (level, views) = (&profiles[shape].levels[at], &profiles[shape].views);
        let spreads = level.rules.iter().filter(|rule| matches!(rule, Rule::Spread { .. })).flat_map(Rule::counters);
        let spread_views = spreads.map(|counter| topology.view_of(*counter));
        let mut domains: BTreeMap<_, _> = spread_views.map(|view| (view, self.present[view].clone())).collect();
        let reachable = cells.of(scene, topology, &level.on_machines, views);
        let measured =
            if domains.is_empty() { Rc::default() } else { cells.of(scene, topology, &level.spread_over, views) };
        for cell in measured.iter().filter(|cell| self.price(cell.reach, size).is_some()) {
            for (view, domains) in &mut domains {
                domains.extend(domain_in(&cell.location, *view).filter(|domain| !domains.contains(domain)));
            }
        }
        let mut priced: Vec<_> =
            reachable.iter().filter_map(|cell| Some((self.price(cell.reach, size)?, cell))).collect();
        priced.sort_by(|(a, first), (b, second)| second.weight.cmp(&first.weight).then(a.total_cmp(b)));
        let cells: Vec<_> = priced.into_iter().map(|(_, cell)| self.without_unvaried_sites(cell, size)).collect();
        let is_for_packer = !cells.is_empty() && self.placer.profiles[shape].views.is_empty();
        Menu { berths: if is_for_packer { Vec::new() } else { self.berths_by_location(shape, at) }, cells, domains }
    }

    /// The packer knows nothing of `minValues`, and would keep choosing a cheap site that cannot meet them.
    fn without_unvaried_sites(&mut self, cell: &Cell, size: &[i64]) -> Cell {
        let Placer { scene, allowance, cells, .. } = &mut *self.placer;
        let reach = &cells.reaches[cell.reach];
        let is_varied = |site| is_varied(scene.supply, allowance, reach, site, size);
        if reach.sites().all(|(site, _)| is_varied(site)) {
            return cell.clone();
        }
        let varied = reach.sites().filter(|(site, _)| is_varied(*site)).map(|(site, types)| (site, types.clone()));
        Cell { reach: cells.reaches.id(varied.collect()), ..cell.clone() }
    }

    fn berths_by_location(&mut self, shape: usize, level: usize) -> Vec<(Location, Vec<usize>)> {
        let admitted = self.admitted(shape, level);
        let Placer { scene, profiles, berths, .. } = &*self.placer;
        let (profile, size) = (&profiles[shape], &scene.shapes[shape].size);
        let mut roomy: Vec<_> =
            admitted.ones().filter(|at| berths.all[*at].holds(size, &profile.levels[level].marks)).collect();
        // The tightest fit goes first, which keeps large gaps for large pods.
        roomy.sort_by_key(|at| Reverse((&berths.all[*at].room, *at)));
        let mut by_location: BTreeMap<Location, Vec<usize>> = BTreeMap::new();
        for at in roomy {
            let location = profile.views.iter().map(|view| (*view, berths.all[at].domains[*view]));
            by_location.entry(location.collect()).or_default().push(at);
        }
        by_location.into_iter().collect()
    }

    fn allows(&self, shape: usize, level: usize, menu: &Menu, domain: impl Fn(ViewId) -> Option<Domain>) -> bool {
        let Placer { profiles, berths, topology, .. } = &*self.placer;
        berths
            .ledger
            .objection(topology, &profiles[shape].levels[level].rules, domain, |view| &menu.domains[&view])
            .is_none()
    }

    /// Where a pod in the cell is, if it goes into the given bundle.
    fn domain_in_cell(&self, cell: &Cell, bundle: usize, view: ViewId) -> Option<Domain> {
        let is_per_node = self.placer.topology.is_per_node(view);
        domain_in(&cell.location, view)
            .map(|domain| if is_per_node { self.placer.berths.all.len() + bundle } else { domain })
    }

    fn take(&mut self, shape: usize, level: usize) -> Option<Placement> {
        let pod = self.placer.waiting[shape].pop()?;
        Some(Placement { pod, shape, level, berth: None, is_recorded: false })
    }

    /// Enters the next pod as bound for a cell, and gives the number of its placement.
    fn send_to_cell(&mut self, shape: usize, level: usize, cell: &Cell, bundle: usize) -> usize {
        let placement = self.take(shape, level);
        self.placer.placements.extend(placement);
        let mut ledger = std::mem::take(&mut self.placer.berths.ledger);
        ledger.enter(&self.placer.topology, &self.placer.profiles[shape].feeds, |view| {
            self.domain_in_cell(cell, bundle, view)
        });
        self.placer.berths.ledger = ledger;
        let Placer { profiles, topology, .. } = &*self.placer;
        let is_per_node = |view| topology.is_per_node(view) && profiles[shape].views.contains(&view);
        for counter in profiles[shape].feeds.iter().filter(|counter| is_per_node(topology.view_of(**counter))) {
            self.bundles_with.entry(*counter).or_default().insert(bundle);
        }
        self.placer.placements.len() - 1
    }

    /// No rule cares where these pods go, so the packer chooses among the berths as well.
    fn leave_to_packer(&mut self, shape: usize, level: usize, cell: &Cell) -> bool {
        let first = self.placer.placements.len();
        while let Some(placement) = self.take(shape, level) {
            self.placer.placements.push(placement);
        }
        let admitted = self.admitted(shape, level);
        self.parcels.add((shape, level), cell.reach, Some(admitted), first..self.placer.placements.len());
        true
    }

    fn try_berths(&mut self, shape: usize, level: usize, menu: &mut Menu) -> bool {
        let Placer { scene, profiles, berths, .. } = &*self.placer;
        let is_full =
            |at: &mut usize| !berths.all[*at].holds(&scene.shapes[shape].size, &profiles[shape].levels[level].marks);
        menu.berths.retain_mut(|(_, berths)| {
            while berths.pop_if(is_full).is_some() {}
            !berths.is_empty()
        });
        let allowed = menu
            .berths
            .iter()
            .filter(|(location, _)| self.allows(shape, level, menu, |view| domain_in(location, view)));
        let berth = allowed
            .filter_map(|(_, berths)| berths.last().copied())
            .find(|at| self.placer.berth_holds_mates(shape, *at));
        berth
            .and_then(|berth| self.take(shape, level).map(|placement| self.placer.assignment(placement, berth)))
            .is_some()
    }

    /// A pod that must share a node with others joins the smallest bundle that has them and can still be launched.
    fn try_bundles(&mut self, shape: usize, at: usize, menu: &Menu) -> bool {
        let (scene, topology) = (self.placer.scene, &self.placer.topology);
        let level = &self.placer.profiles[shape].levels[at];
        let counters = level.rules.iter().flat_map(Rule::counters);
        let mut on_node = counters.filter(|counter| topology.is_per_node(topology.view_of(**counter)));
        let Some(bundles) = on_node.find_map(|counter| self.bundles_with.get(counter)) else { return false };
        let marks = level.marks.clone();
        let mut bundles = Vec::from_iter(bundles.iter().copied());
        bundles.sort_by_key(|bundle| self.parcels.bundles[*bundle].placements.len());
        for (number, cell) in bundles.into_iter().flat_map(|bundle| menu.cells.iter().map(move |cell| (bundle, cell))) {
            let bundle = &self.parcels.bundles[number];
            if bundle.marks.room_for(&marks) == 0
                || !self.allows(shape, at, menu, |view| self.domain_in_cell(cell, number, view))
            {
                continue;
            }
            let reach = self.placer.cells.reaches.intersection(bundle.reach, cell.reach);
            let mut size = bundle.size.clone();
            dimensions::add(&mut size, &scene.shapes[shape].size, 1);
            if purchase::cheapest(scene.supply, &self.placer.allowance, &self.placer.cells.reaches[reach], &size)
                .is_some()
            {
                let placement = self.send_to_cell(shape, at, cell, number);
                let bundle = &mut self.parcels.bundles[number];
                bundle.placements.push(placement);
                bundle.marks.add(&marks, 1);
                (bundle.size, bundle.reach) = (size, reach);
                return true;
            }
        }
        false
    }

    fn try_cells(&mut self, shape: usize, level: usize, menu: &Menu) -> bool {
        let fresh = self.parcels.bundles.len();
        let mut chosen = None;
        for cell in &menu.cells {
            if self.allows(shape, level, menu, |view| self.domain_in_cell(cell, fresh, view)) {
                if self.placer.machines_hold_mates(shape, cell.reach) {
                    chosen = Some(cell);
                    break;
                }
                chosen = chosen.or(Some(cell));
            }
        }
        let Some(cell) = chosen else { return false };
        let placement = self.send_to_cell(shape, level, cell, fresh);
        let profile = &self.placer.profiles[shape];
        if profile.views.iter().any(|view| self.placer.topology.is_per_node(*view)) {
            let (size, marks) = (self.placer.scene.shapes[shape].size.clone(), (*profile.levels[level].marks).clone());
            self.parcels.bundles.push(Bundle { placements: vec![placement], size, marks, reach: cell.reach });
        } else {
            self.parcels.add((shape, level), cell.reach, None, placement..placement + 1);
        }
        true
    }
}
