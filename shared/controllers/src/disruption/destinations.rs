//! Spreads moved pods over the nodes that are likely to be kept, so that each fills evenly in CPU and memory.
//!
//! The packer would fill one node with whatever comes first. That node would then waste one resource and be worth
//! replacing, which would evict the same pods again.

use std::collections::BTreeMap;

use joiner_core::api::taints;
use joiner_core::keys;
use joiner_core::records::planned_shapes::Counts;
use joiner_core::resources::{CPU, MEMORY, Resources};
use joiner_planner::{HostId, Scenario};
use k8s_openapi::api::core::v1::Taint;

use super::fleet::Candidate;
use super::pass::Pass;

/// CPU and memory.
type Size = [f64; 2];

/// With less than this many times the needed room on the preferred nodes, tight packing matters more than balance.
const AMPLE: f64 = 1.5;
/// Bounds the work for each pod, and the nodes that one move's steering writes to.
const MAX_SHARING: usize = 24;

pub(super) struct PreferredDestinations(Vec<(HostId, Size)>);

fn size(resources: &Resources) -> Size {
    [CPU, MEMORY].map(|name| resources.get(name).as_f64().max(0.0))
}

fn sum(sizes: impl Iterator<Item = Size>) -> Size {
    sizes.fold([0.0; 2], |total, size| [total[0] + size[0], total[1] + size[1]])
}

impl PreferredDestinations {
    /// The least wasteful nodes, as many as it takes to fit every pod.
    pub fn among(pass: &Pass, by_waste: &[&Candidate]) -> Self {
        let is_avoided =
            |taint: &Taint| taint.effect == taints::PREFER_NO_SCHEDULE && taint.key != keys::KEPT_FREE_TAINT;
        let hosts = by_waste.iter().rev().filter_map(|candidate| {
            let node = candidate.node.filter(|node| !node.taints.iter().any(is_avoided))?;
            Some((pass.host(candidate)?, size(&node.allocatable)))
        });
        let hosts: Vec<_> = hosts.filter(|(host, _)| pass.destinations.contains(*host)).collect();
        let mut spare = sum(hosts.iter().map(|(host, _)| size(pass.simulation.free(*host))));
        let is_needless = |(_, whole): &&(HostId, Size)| {
            spare = [spare[0] - whole[0], spare[1] - whole[1]];
            spare[0] >= 0.0 && spare[1] >= 0.0
        };
        let needless = hosts.iter().rev().take_while(is_needless).count();
        Self(hosts[..hosts.len() - needless].to_vec())
    }

    /// Placements for the planner to try first. The planner checks them against hard rules only, so pods and nodes with
    /// scheduling preferences are left out.
    pub fn assignments(&self, pass: &Pass, scenario: &Scenario) -> Vec<(HostId, Counts)> {
        let pods = scenario.pods.iter().map(|id| pass.facts.snapshot.pod(*id));
        let mut pods: Vec<_> =
            pods.filter(|pod| !pod.needs.has_preferences()).map(|pod| (size(pod.requests()), pod)).collect();
        pods.sort_by(|(a, _), (b, _)| b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])));
        let needed = sum(pods.iter().map(|(size, _)| *size));
        let mut rooms: Vec<_> = (self.0.iter())
            .filter(|(host, _)| scenario.destinations.contains(*host) && !scenario.drained.contains(host))
            .map(|(host, whole)| (*host, *whole, size(pass.simulation.free(*host))))
            .filter(|(_, _, free)| (0..2).all(|at| free[at] * pods.len() as f64 >= needed[at]))
            .take(MAX_SHARING)
            .collect();
        let room = sum(rooms.iter().map(|(_, _, free)| *free));
        if (0..2).any(|at| room[at] < AMPLE * needed[at]) {
            return Vec::new();
        }
        let mut assignments: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (size, pod) in pods {
            let fitting = rooms.iter_mut().filter(|(_, _, free)| size[0] <= free[0] && size[1] <= free[1]);
            let scored = fitting.map(|room| (evening_out(size, room.1, room.2), room));
            if let Some((_, (host, _, free))) = scored.reduce(|best, next| if next.0 > best.0 { next } else { best }) {
                *free = [free[0] - size[0], free[1] - size[1]];
                assignments.entry(*host).or_default().push(pod);
            }
        }
        assignments.into_iter().map(|(host, pods)| (host, joiner_planner::count_by_shape(pods.into_iter()))).collect()
    }
}

/// How much the pod improves the balance between a node's free CPU and free memory.
fn evening_out(pod: Size, whole: Size, free: Size) -> f64 {
    let tilt = |size: Size| size[0] / whole[0] - size[1] / whole[1];
    (tilt(free).powi(2) - (tilt(free) - tilt(pod)).powi(2)) * whole[0]
}
