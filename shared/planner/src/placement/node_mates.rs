//! Keeps together the pods that share a `ReadWriteOnce` volume.

use std::collections::HashSet;

use super::{Placer, Scene};
use crate::census::Purpose;
use crate::dimensions::{self, Vector, fits};
use crate::purchase;
use crate::reach::ReachId;
use crate::shared_volumes::NodeMates;

const WOULD_BE_PARTED: &str =
    "it shares a ReadWriteOnce volume with another pod, and kube-scheduler could put their successors on two nodes";
const WOULD_ALL_STOP: &str =
    "it shares a ReadWriteOnce volume with another replica, so no successor can start until both have stopped";

impl<'a> Placer<'a> {
    /// The shapes of the group that still have pods to place, and the size of those pods together.
    fn unplaced(&self, mates: &NodeMates) -> (Vec<usize>, Vector) {
        let shapes: Vec<_> = mates.shapes.iter().copied().filter(|at| !self.waiting[*at].is_empty()).collect();
        let mut size = vec![0; self.scene.dimensions.len()];
        for at in &shapes {
            dimensions::add(&mut size, &self.scene.shapes[*at].size, self.waiting[*at].len() as i64);
        }
        (shapes, size)
    }

    /// Whether the pods that must follow one of this shape could follow it to the berth.
    pub(super) fn berth_holds_mates(&self, shape: usize, berth: usize) -> bool {
        self.scene.shapes[shape].node_mates.as_ref().is_none_or(|mates| {
            let (shapes, size) = self.unplaced(mates);
            self.berths.all[berth].room.as_ref().is_some_and(|room| fits(&size, room))
                && (berth >= self.scene.census.hosts.len() || shapes.iter().all(|at| self.suits(berth, *at)))
        })
    }

    /// The same for a new node among these machines.
    pub(super) fn machines_hold_mates(&mut self, shape: usize, mut reach: ReachId) -> bool {
        let scene = self.scene;
        scene.shapes[shape].node_mates.as_ref().is_none_or(|mates| {
            let (shapes, size) = self.unplaced(mates);
            for at in shapes {
                let own = self.cells.reach(scene, &self.profiles[at].required().on_hosts);
                reach = self.cells.reaches.intersection(reach, own);
            }
            purchase::cheapest(scene.supply, &self.allowance, &self.cells.reaches[reach], &size).is_some()
        })
    }

    /// Nothing binds successors to the plan. They stay together only if no other node would take one of them.
    pub(super) fn refuse_moves_that_part_mates(&mut self) {
        let Scene { census, shapes, .. } = self.scene;
        let mut seen = HashSet::new();
        let groups = shapes.iter().filter_map(|shape| shape.node_mates.as_deref());
        for mates in groups.filter(|mates| census.purpose == Purpose::Move && seen.insert(mates.set)) {
            if let Some(reason) = self.objection_to_moving(mates) {
                self.refusals.extend(mates.shapes.iter().map(|at| (*at, reason)));
            }
        }
        if !self.refusals.is_empty() {
            let refused = self.placements.iter_mut().filter(|placement| self.refusals.contains_key(&placement.shape));
            refused.for_each(|placement| placement.berth = None);
            self.replay();
        }
    }

    fn objection_to_moving(&self, mates: &NodeMates) -> Option<&'static str> {
        let Scene { snapshot, census, shapes, daemons, dimensions, .. } = self.scene;
        let mut owners = HashSet::new();
        let pods = mates.shapes.iter().flat_map(|at| &shapes[*at].pods);
        if !pods.filter_map(|id| snapshot.pod(*id).owner.as_ref()).all(|owner| owners.insert(owner)) {
            return Some(WOULD_ALL_STOP);
        }
        let planned = self.placements.iter().find(|placement| mates.shapes.contains(&placement.shape))?.berth?;
        let mut others = census.hosts.iter().enumerate().filter(|(at, host)| *at != planned && !host.is_leaving);
        let has_other_node = others.any(|(at, host)| {
            let room = dimensions.measure(host.free(daemons));
            mates.shapes.iter().any(|shape| fits(&shapes[*shape].size, &room) && self.suits(at, *shape))
        });
        has_other_node.then_some(WOULD_BE_PARTED)
    }
}
