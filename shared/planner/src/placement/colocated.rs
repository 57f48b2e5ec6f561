//! Keeps together the pods that share a `ReadWriteOnce` volume.

use std::collections::HashSet;

use super::Placer;
use crate::cluster_state::Purpose;
use crate::context::Context;
use crate::dimensions::{self, Vector, fits};
use crate::node_types::TypeSetId;
use crate::shared_volumes::ColocatedPods;

const WOULD_BE_SPLIT: &str =
    "it shares a ReadWriteOnce volume with another pod, and kube-scheduler could put their successors on two nodes";
const WOULD_ALL_STOP: &str =
    "it shares a ReadWriteOnce volume with another replica, so no successor can start until both have stopped";

impl<'a> Placer<'a> {
    /// The shapes of the group that still have pods to place, and the size of those pods together.
    fn unplaced(&self, colocated: &ColocatedPods) -> (Vec<usize>, Vector) {
        let shapes: Vec<_> = colocated.shapes.iter().copied().filter(|at| !self.waiting[*at].is_empty()).collect();
        let mut size = vec![0; self.context.dimensions.len()];
        for at in &shapes {
            dimensions::add(&mut size, &self.context.shapes[*at].size, self.waiting[*at].len() as i64);
        }
        (shapes, size)
    }

    /// Whether the node also has a place for the unplaced pods that must share a node with this shape's pods.
    pub(super) fn node_fits_colocated(&self, shape: usize, node: usize) -> bool {
        self.context.shapes[shape].colocated.as_ref().is_none_or(|colocated| {
            let (shapes, size) = self.unplaced(colocated);
            self.nodes.all[node].room.as_ref().is_some_and(|room| fits(&size, room))
                && (node >= self.context.cluster.hosts.len() || shapes.iter().all(|at| self.suits(node, *at)))
        })
    }

    /// Like [`Self::node_fits_colocated`], for a new node of one of these types.
    pub(super) fn new_node_fits_colocated(&mut self, shape: usize, mut feasible: TypeSetId) -> bool {
        let context = self.context;
        context.shapes[shape].colocated.as_ref().is_none_or(|colocated| {
            let (shapes, size) = self.unplaced(colocated);
            for at in shapes {
                let own = self.partitions.feasible(context, &self.constraints[at].required().on_hosts);
                feasible = self.partitions.type_sets.intersection(feasible, own);
            }
            self.cheapest(feasible, &size).is_some()
        })
    }

    /// Nothing binds successors to the planned node, so a move is safe only if no other node could take one of the
    /// group.
    pub(super) fn refuse_moves_that_split_colocated(&mut self) {
        let Context { cluster, shapes, .. } = self.context;
        let mut seen = HashSet::new();
        let groups = shapes.iter().filter_map(|shape| shape.colocated.as_deref());
        for colocated in groups.filter(|colocated| cluster.purpose == Purpose::Move && seen.insert(colocated.set)) {
            if let Some(reason) = self.reason_not_to_move(colocated) {
                self.refusals.extend(colocated.shapes.iter().map(|at| (*at, reason)));
            }
        }
        if !self.refusals.is_empty() {
            let refused = self.placements.iter_mut().filter(|placement| self.refusals.contains_key(&placement.shape));
            refused.for_each(|placement| placement.node = None);
            self.replay();
        }
    }

    fn reason_not_to_move(&self, colocated: &ColocatedPods) -> Option<&'static str> {
        let Context { snapshot, cluster, shapes, daemons, dimensions, .. } = self.context;
        let mut owners = HashSet::new();
        let pods = colocated.shapes.iter().flat_map(|at| &shapes[*at].pods);
        if !pods.filter_map(|id| snapshot.pod(*id).owner.as_ref()).all(|owner| owners.insert(owner)) {
            return Some(WOULD_ALL_STOP);
        }
        let planned = self.placements.iter().find(|placement| colocated.shapes.contains(&placement.shape))?.node?;
        let mut others = cluster.hosts.iter().enumerate().filter(|(at, host)| *at != planned && !host.is_leaving);
        let has_other_node = others.any(|(at, host)| {
            let room = dimensions.measure(host.free(daemons));
            colocated.shapes.iter().any(|shape| fits(&shapes[*shape].size, &room) && self.suits(at, *shape))
        });
        has_other_node.then_some(WOULD_BE_SPLIT)
    }
}
