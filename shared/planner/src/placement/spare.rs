//! Plans nodes that no pod waits for: those of a pool's minimum, and those of a static pool.

use joiner_core::labels;

use super::Placer;
use crate::discounts::Discounts;
use crate::node_types::NodeTypeSet;
use crate::plan::Plan;
use crate::selection;
use crate::supply::NodeType;

impl Placer<'_> {
    /// The cheapest nodes that the limits allow, spread over the pool's zones. Also says why there are fewer.
    pub fn plan_spare_nodes(
        mut self,
        pool: &str,
        count: usize,
        max_hourly_cost: Option<f64>,
    ) -> (Plan, Option<String>) {
        self.must_save = max_hourly_cost.is_some();
        let supply = self.context.supply;
        let targets = || supply.targets.iter().enumerate().filter(|(_, target)| target.pool.object.name() == pool);
        let all: NodeTypeSet = targets().map(|(at, target)| (at, target.types.clone())).collect();
        let useful = targets().map(|(at, target)| {
            let mut types = target.types.clone();
            target.types.ones().for_each(|each| types.set(each, !target.pool.catalog.types[each].is_tiny()));
            (at, types)
        });
        let choices = [useful.collect(), all.clone()];
        let hosts =
            self.context.cluster.hosts.iter().filter(|it| !it.is_leaving && it.label(labels::NODE_POOL) == Some(pool));
        let mut zones: Vec<_> = hosts.filter_map(|host| host.label(labels::ZONE)).collect();
        let mut bought = Vec::new();
        while bought.len() < count {
            let discounts = self.discounts();
            let rank = |it: &NodeType| zones.iter().filter(|zone| **zone == supply.zone(it.target)).count();
            let best = choices.iter().find_map(|feasible| {
                let options = feasible.targets().flat_map(|(target, _)| {
                    self.spare_options(&discounts, &feasible.at_targets(|other| other == target), target)
                });
                let best = options.min_by(|a, b| rank(&a.0).cmp(&rank(&b.0)).then(a.1.total_cmp(&b.1)))?;
                Some((best, feasible))
            });
            let Some(((node_type, _, is_covered), feasible)) = best else { break };
            let feasible = self.partitions.type_sets.id(feasible.clone());
            zones.push(supply.zone(node_type.target));
            let node = self.add_planned_node(node_type);
            self.charge(node, node_type, feasible, &[]);
            self.discounted.extend(is_covered.then_some((node, None)));
            bought.push((node, &[][..], node_type, (Vec::new(), feasible)));
        }
        let cost: f64 = bought.iter().map(|(_, _, node_type, _)| supply.base_cost(*node_type)).sum();
        let headroom = max_hourly_cost.map(|max| (max / cost).max(1.0));
        let skipped = supply.skipped.iter().find(|it| it.pool == pool).map(|it| it.reason.clone());
        let cheapest = all.targets().filter_map(|(target, _)| {
            Some(NodeType { target, instance_type: *supply.targets[target].by_price.first()? })
        });
        let cheapest = cheapest.min_by(|a, b| supply.base_cost(*a).total_cmp(&supply.base_cost(*b)));
        let obstacle = skipped.or_else(|| self.quotas.objection(supply, cheapest?));
        let obstacle =
            (bought.len() < count).then(|| obstacle.unwrap_or("no instance type that it allows is available".into()));
        (Plan { nodes: self.planned_nodes(bought, headroom), ..Plan::default() }, obstacle)
    }

    /// One launch target's cheapest type and those that a commitment covers, each with its cost and which it is.
    fn spare_options(
        &self,
        discounts: &Discounts,
        feasible: &NodeTypeSet,
        target: usize,
    ) -> Vec<(NodeType, f64, bool)> {
        let supply = self.context.supply;
        let Some(cheapest) = selection::cheapest(supply, &self.quotas, feasible, &[]) else { return Vec::new() };
        let mut options = vec![(cheapest, supply.base_cost(cheapest), false)];
        let ordinary = feasible.fitting(supply, &self.quotas, target, &[]).filter(|it| !supply.is_exotic(*it));
        for node_type in ordinary.take_while(|_| discounts.has_commitments()) {
            let costs = discounts.on(supply, node_type).into_iter().map(|it| it.cost(supply.base_cost(node_type)));
            options.extend(costs.map(|cost| (node_type, cost, true)));
        }
        options
    }
}
