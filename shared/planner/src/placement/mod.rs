//! Places the waiting pods on hosts and on new nodes.
//!
//! Pods that a claim was planned for go to that claim first (`recorded`). The rest are placed in rounds. A round
//! chooses each pod's topology domains (`round`), packs the pods (`packing`), and then replays all placements as
//! kube-scheduler would check them. Pods that a limit shut out, or that failed the replay, enter the next round. The
//! pods that remain are tried node by node (`leftovers`). Last, each new node gets its zone and instance type
//! (`offerings`), and `report` writes the plan.

mod apart;
mod colocated;
mod components;
mod explain;
mod fleet;
mod leftovers;
mod node_info;
mod offerings;
mod packing;
mod partitions;
mod planned_nodes;
mod priority;
mod recorded;
mod replicas;
mod report;
mod round;
mod spare;
mod swap;

use std::cmp::Reverse;
use std::collections::HashMap;

use joiner_core::snapshot::{PodId, Snapshot};

use self::node_info::{NodeInfo, NodeInfos};
use self::partitions::Partitions;
pub(crate) use self::priority::plan_waiting;
use self::replicas::Replicas;
use self::round::Round;
use crate::cluster_state::ClusterState;
use crate::constraints::{Compiler, Constraints};
use crate::context::Context;
use crate::daemons::Daemon;
use crate::discounts::{self, Warm};
use crate::market::Market;
use crate::plan::Plan;
use crate::quotas::Quotas;
use crate::settings::Settings;
use crate::shapes;
use crate::supply::Supply;
use crate::topology::{Domain, DomainCounts, Rule, Topology};

/// A round that places nothing can still help the next round, by using up a limit or adding a domain.
const MAX_STALLED_ROUNDS: usize = 2;

#[derive(Clone, Copy)]
struct Placement {
    pod: PodId,
    shape: usize,
    /// An index into the shape's relaxations. One past the last stands for the exact rules.
    relaxation: usize,
    /// An index into the placer's nodes. `None` until the pod is packed.
    node: Option<usize>,
    /// Taken from a claim's record. That claim's node starts before this plan's new nodes, so they cannot invalidate
    /// the placement.
    is_recorded: bool,
}

/// A plan in the making.
pub(crate) struct Placer<'a> {
    context: Context<'a>,
    constraints: Vec<Constraints<'a>>,
    topology: Topology<'a>,
    partitions: Partitions<'a>,
    quotas: Quotas<'a>,
    /// The hosts as they were before any placement.
    initial: NodeInfos,
    nodes: NodeInfos,
    /// In an order that kube-scheduler could follow.
    placements: Vec<Placement>,
    /// The unplaced pods of each shape. The next to place is last.
    waiting: Vec<Vec<PodId>>,
    replicas: Replicas<'a>,
    /// The dollars an hour that may still be spent on keeping replicas apart.
    spread_allowance: f64,
    /// By shape, why a move is refused although the pods fit.
    refusals: HashMap<usize, &'static str>,
    warm: Vec<Warm>,
    /// The planned nodes that keep their instance type, since a discount depends on it. Some start a warm instance.
    discounted: HashMap<usize, Option<usize>>,
    /// Whether the new nodes have a highest cost.
    must_save: bool,
}

/// Builds the [`Context`] of one plan, and runs `work` on a placer that borrows it.
pub(crate) fn with_placer<T>(
    snapshot: &Snapshot,
    market: &Market,
    settings: &Settings,
    cluster: &ClusterState,
    daemons: &[Daemon],
    work: impl FnOnce(Placer) -> T,
) -> T {
    let (shapes, dimensions, sets) = &shapes::of(snapshot, cluster, daemons, settings);
    let supply = &Supply::new(snapshot, market, settings, shapes, daemons, dimensions, &cluster.observed);
    work(Placer::new(Context { snapshot, settings, cluster, daemons, dimensions, shapes, sets, supply }))
}

impl<'a> Placer<'a> {
    fn new(context: Context<'a>) -> Self {
        let (mut compiler, constraints) = Compiler::compile(context);
        compiler.topology.daemon_counters = compiler.counters_of_daemons();
        let initial = NodeInfos::of_hosts(context, &mut compiler);
        let mut partitions = Partitions::default();
        Self {
            context,
            replicas: Replicas::of(context, &constraints, &mut partitions),
            spread_allowance: 0.0,
            constraints,
            topology: compiler.topology,
            partitions,
            quotas: Quotas::new(context),
            warm: discounts::warm_instances(context),
            discounted: HashMap::new(),
            must_save: false,
            nodes: initial.clone(),
            initial,
            placements: Vec::new(),
            refusals: HashMap::new(),
            waiting: context.shapes.iter().map(|shape| shape.pods.iter().rev().copied().collect()).collect(),
        }
    }

    /// With `max_hourly_cost`, the claims allow no launch that would make the new nodes cost more than that together.
    pub fn run(mut self, max_hourly_cost: Option<f64>) -> Plan {
        self.must_save = max_hourly_cost.is_some();
        self.assign_recorded();
        let order = self.order();
        self.place_waiting(&order);
        self.finish(max_hourly_cost)
    }

    fn place_waiting(&mut self, order: &[usize]) {
        let (mut max_placed, mut stalled) = (self.placements.len(), 0);
        while stalled <= MAX_STALLED_ROUNDS && order.iter().any(|shape| !self.waiting[*shape].is_empty()) {
            let before = self.placements.len();
            Round::new(self).run(order);
            let tried_any = self.placements.len() > before;
            self.replay();
            if self.placements.len() > max_placed {
                (max_placed, stalled) = (self.placements.len(), 0);
            } else if self.shrink_planned_nodes() || tried_any {
                stalled += 1;
            } else {
                break;
            }
        }
        self.shrink_planned_nodes();
        self.place_leftovers(order);
    }

    fn finish(mut self, max_hourly_cost: Option<f64>) -> Plan {
        self.refuse_moves_that_split_colocated();
        self.choose_offerings();
        self.report(max_hourly_cost)
    }

    /// The order in which shapes are placed. Pods with affinity to other pods come last. Otherwise pods with few
    /// partitions come first, and then large pods.
    fn order(&mut self) -> Vec<usize> {
        let mut order: Vec<_> =
            (0..self.waiting.len()).filter(|shape| self.context.shapes[*shape].error.is_none()).collect();
        order.sort_by_cached_key(|shape| {
            let constraints = &self.constraints[*shape];
            let follows = |rule: &Rule| matches!(rule, Rule::Affinity { counts_itself: false, .. });
            let filter = &constraints.required().on_hosts;
            let choices = (!constraints.views.is_empty())
                .then(|| self.partitions.of(self.context, &mut self.topology, filter, &constraints.views).len());
            (
                constraints.relaxations[0].rules.iter().any(follows),
                choices.unwrap_or(usize::MAX),
                Reverse(&self.context.shapes[*shape].size),
            )
        });
        order
    }

    fn assign(&mut self, placement: Placement, node: usize) {
        let constraints = &self.constraints[placement.shape];
        let size = &self.context.shapes[placement.shape].size;
        let rule_set = constraints.relaxations.get(placement.relaxation).unwrap_or(&constraints.exact);
        self.nodes.assign(&self.topology, node, size, &rule_set.caps, &constraints.counted_by);
        self.placements.push(Placement { node: Some(node), ..placement });
    }

    /// Assigns every pod again, now that the planned nodes are known. Pods that break a rule go back to waiting.
    fn replay(&mut self) {
        loop {
            let placements = std::mem::take(&mut self.placements);
            self.empty_nodes(&placements);
            let domains = self.nodes.domains_by_view(&self.topology);
            let mut has_rejected = false;
            for placement in placements {
                let accepts = |node: &usize| {
                    placement.is_recorded || self.accepts(&self.nodes.domain_counts, placement.shape, *node, &domains)
                };
                match placement.node.filter(accepts) {
                    Some(node) => self.assign(placement, node),
                    None => {
                        has_rejected |= placement.node.is_some();
                        self.waiting[placement.shape].push(placement.pod);
                    }
                }
            }
            // A node that lost all its pods is not launched, which may remove a domain, so repeat until no pod is
            // rejected.
            if !has_rejected {
                return;
            }
        }
    }

    /// Takes the placed pods off every node, and drops the planned nodes that no placement uses.
    fn empty_nodes(&mut self, placements: &[Placement]) {
        let planned = self.nodes.all.split_off(self.initial.all.len());
        self.nodes = self.initial.clone();
        let mut is_used = vec![false; self.nodes.all.len() + planned.len()];
        placements.iter().filter_map(|placement| placement.node).for_each(|node| is_used[node] = true);
        for node in planned {
            let emptied = match node.node_type {
                Some(node_type) if is_used[self.nodes.all.len()] => {
                    let daemons = self.context.supply.daemons_on(node_type);
                    self.nodes.domain_counts.add_daemons(&self.topology, daemons, &node.domains);
                    NodeInfo::planned(self.context.supply, node_type, node.domains)
                }
                _ => {
                    self.quotas.refund(self.nodes.all.len());
                    self.discounted.remove(&self.nodes.all.len());
                    NodeInfo::default()
                }
            };
            self.nodes.all.push(emptied);
        }
    }

    /// Whether the exact rules on other pods allow one more pod of the shape on the node.
    fn accepts(&self, domain_counts: &DomainCounts, shape: usize, node: usize, present: &[Vec<Domain>]) -> bool {
        let (rules, domains) = (&self.constraints[shape].exact.rules, &self.nodes.all[node].domains);
        domain_counts.violated_rule(&self.topology, rules, |view| domains[view], |view| &present[view]).is_none()
    }

    /// Whether the host passes the shape's required node filter.
    fn suits(&self, host: usize, shape: usize) -> bool {
        self.constraints[shape]
            .required()
            .on_hosts
            .admits(&self.context.cluster.hosts[host], &self.nodes.all[host].daemons)
    }

    /// The placements on each node.
    fn loads(&self) -> Vec<Vec<Placement>> {
        let mut loads = vec![Vec::new(); self.nodes.all.len()];
        for placement in &self.placements {
            if let Some(node) = placement.node {
                loads[node].push(*placement);
            }
        }
        loads
    }
}
