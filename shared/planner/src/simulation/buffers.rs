//! Finds room for the virtual pods of CapacityBuffers, in what the real pods leave.

use std::collections::HashMap;

use jiff::SignedDuration;
use joiner_core::records::planned_shapes::planned_buffers;
use joiner_core::snapshot::PodId;

use super::{HostId, Simulation};
use crate::cluster_state::Purpose;
use crate::market::Market;
use crate::plan::{Assignment, Plan};

/// For this long, an unused node counts for the virtual pods that it was launched for even if they do not fit it. No
/// pod is left pending to show such a fault, so every plan would otherwise buy another.
const TRUSTED_FOR: SignedDuration = SignedDuration::from_hours(1);

impl Simulation<'_> {
    /// The virtual pods' plan, after the plans that have been adopted. A host of one of those has no name.
    pub fn plan_buffers(&mut self) -> Plan {
        self.place_virtual_pods(self.market)
    }

    /// Makes later simulations keep the room that virtual pods have now.
    pub fn keep_buffers(&mut self) {
        self.place_virtual_pods(&Market::default());
    }

    pub fn virtual_pods_on(&self, hosts: &[HostId]) -> impl Iterator<Item = PodId> {
        hosts.iter().filter_map(|host| self.virtual_pods.get(host)).flatten().copied()
    }

    /// Such a host is kept even if a tighter fit elsewhere is found, which the provisioner's next plan might miss.
    pub fn is_new_for_buffers(&self, host: HostId) -> bool {
        self.new_for_buffers.contains(host)
    }

    fn place_virtual_pods(&mut self, market: &Market) -> Plan {
        let (snapshot, cluster) = (self.snapshot, &mut self.cluster);
        if snapshot.buffers.resolved.is_empty() {
            return Plan::default();
        }
        let mut by_key: HashMap<_, Vec<_>> = HashMap::new();
        for (id, pod) in snapshot.pods().filter(|(_, pod)| pod.is_virtual()) {
            by_key.entry(pod.shape_key()).or_default().push(id);
        }
        let mut trusted = Vec::new();
        for (id, host) in cluster.hosts.iter_mut().enumerate() {
            let claim = host.claim.filter(|_| !host.is_leaving);
            host.is_closed = host.is_leaving;
            host.expected_pods = claim.map(planned_buffers).unwrap_or_default();
            let is_young =
                claim.and_then(|it| it.created()).is_some_and(|at| cluster.now.duration_since(at) < TRUSTED_FOR);
            if is_young && !host.pods.iter().any(|pod| pod.is_reschedulable) {
                let (mut pods, planned) =
                    (Vec::new(), host.expected_pods.values().fold(0, |sum: usize, it| sum.saturating_add(*it)));
                for (key, count) in std::mem::take(&mut host.expected_pods) {
                    pods.extend(
                        by_key.get_mut(&key).into_iter().flat_map(|all| all.drain(all.len().saturating_sub(count)..)),
                    );
                }
                host.add_pods(pods.iter().map(|pod| snapshot.pod(*pod)));
                if planned > 0 && pods.len() == planned {
                    self.new_for_buffers.grow_and_insert(id);
                }
                let (node, claim) = (host.node.map(|it| it.name.clone()), host.name().map(Into::into));
                trusted.extend((!pods.is_empty()).then_some(Assignment { node, claim, pods }));
            }
        }
        cluster.waiting = by_key.into_values().flatten().collect();
        cluster.waiting.sort_unstable();
        cluster.purpose = Purpose::Provisioning;
        let mut plan = if cluster.waiting.is_empty() { Plan::default() } else { self.plan(market, None) };
        for (at, assignment) in trusted.iter().chain(&plan.assignments).enumerate() {
            let Some(host) = self.id(assignment.name()) else { continue };
            self.virtual_pods.entry(host).or_default().extend(&assignment.pods);
            if at >= trusted.len() {
                self.cluster.hosts[host].add_pods(assignment.pods.iter().map(|pod| snapshot.pod(*pod)));
            }
        }
        plan.assignments.extend(trusted);
        plan
    }
}
