//! Divides the machines that a pod can reach into cells, within which its choice affects no other pod's rules.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use joiner_core::labels;
use joiner_core::requirements::Requirement;

use super::Scene;
use crate::levels::Profile;
use crate::reach::{NodeFilter, Reach, ReachId, Reaches};
use crate::supply::Machine;
use crate::topology::{Location, Topology, ViewId};

/// Machines of one rank, with one domain in each view.
#[derive(Clone)]
pub(super) struct Cell {
    /// Follows the pool's weight. Price only chooses among the cells that rank highest.
    pub weight: i32,
    pub location: Location,
    pub reach: ReachId,
}

#[derive(Default)]
pub(super) struct Cells<'a> {
    pub reaches: Reaches,
    by_filter: HashMap<NodeFilter<'a>, ReachId>,
    by_reach: HashMap<(ReachId, Vec<ViewId>), Rc<[Cell]>>,
    by_level: HashMap<(usize, usize), [Rc<[Cell]>; 2]>,
    by_pool: HashMap<usize, ReachId>,
}

impl<'a> Cells<'a> {
    pub fn reach(&mut self, scene: Scene<'a>, filter: &NodeFilter<'a>) -> ReachId {
        self.by_filter.get(filter).copied().unwrap_or_else(|| {
            let reach = self.reaches.id(Reach::of(filter, scene.supply));
            self.by_filter.insert(filter.clone(), reach);
            reach
        })
    }

    pub fn of(
        &mut self,
        scene: Scene<'a>,
        topology: &mut Topology,
        filter: &NodeFilter<'a>,
        views: &[ViewId],
    ) -> Rc<[Cell]> {
        let reach = self.reach(scene, filter);
        let cells = self.by_reach.entry((reach, views.to_vec())).or_insert_with(|| {
            let mut tiers: BTreeMap<i32, Reach> = BTreeMap::new();
            for (site, types) in self.reaches[reach].sites() {
                // A pod that asks for a GPU seldom means an eighth of one, so those rank just below their pool's others.
                let at = &scene.supply.sites[site];
                let mut whole = types.clone();
                if !at.is_reserved() {
                    at.narrow(&mut whole, labels::INSTANCE_GPU_FRACTIONAL, &Requirement::absent());
                }
                for (rank, part) in [(2 * at.pool.weight - 1, types ^ &whole), (2 * at.pool.weight, whole)] {
                    if !part.is_clear() {
                        tiers.entry(rank).or_default().insert(site, part);
                    }
                }
            }
            let mut parts: Vec<_> = tiers.into_iter().map(|(weight, reach)| (weight, Location::new(), reach)).collect();
            for view in views {
                let refined = parts.iter().flat_map(|(weight, location, reach)| {
                    let located = |(domain, part)| (*weight, [location.as_slice(), &[(*view, domain)]].concat(), part);
                    topology.split(*view, scene.supply, reach).into_iter().map(located).collect::<Vec<_>>()
                });
                parts = refined.collect();
            }
            parts
                .into_iter()
                .map(|(weight, location, reach)| Cell { weight, location, reach: self.reaches.id(reach) })
                .collect()
        });
        cells.clone()
    }

    /// The cell in which a pod, placed on the machine at this shape and level, finds itself.
    pub fn around(
        &mut self,
        scene: Scene<'a>,
        topology: &mut Topology,
        profile: &Profile<'a>,
        key: (usize, usize),
        machine: Machine,
    ) -> ReachId {
        if !self.by_level.contains_key(&key) {
            let level = &profile.levels[key.1];
            let cells =
                [&level.on_machines, &level.on_hosts].map(|filter| self.of(scene, topology, filter, &profile.views));
            self.by_level.insert(key, cells);
        }
        let mut reaches = self.by_level[&key].iter().flat_map(|cells| cells.iter()).map(|cell| cell.reach);
        let found = reaches.find(|reach| self.reaches[*reach].contains(machine));
        found.unwrap_or_else(|| self.reaches.id(Reach::default()))
    }

    pub fn whole_pool(&mut self, scene: Scene, machine: Machine) -> ReachId {
        let sites = &scene.supply.sites;
        *self.by_pool.entry(sites[machine.site].pool.id).or_insert_with_key(|pool| {
            let own = sites.iter().enumerate().filter(|(_, site)| site.pool.id == *pool);
            self.reaches.id(own.map(|(at, site)| (at, site.types.clone())).collect())
        })
    }
}
