//! Plans nodes that no pod waits for: those of a pool's minimum, and those of a static pool.

use joiner_core::labels;

use super::Placer;
use crate::node_types::NodeTypeSet;
use crate::plan::Plan;
use crate::selection;
use crate::supply::NodeType;

impl Placer<'_> {
    /// The cheapest nodes that the limits allow, spread over the pool's zones. Also says why there are fewer.
    pub fn plan_spare_nodes(mut self, pool: &str, count: usize) -> (Plan, Option<String>) {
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
            let in_zone = |feasible: &NodeTypeSet, zone: &str| {
                let feasible = feasible.at_targets(|target| supply.zone(target) == zone);
                Some((selection::cheapest(supply, &self.quotas, &feasible, &[])?, feasible))
            };
            let rank = |it: &NodeType| zones.iter().filter(|zone| **zone == supply.zone(it.target)).count();
            let best = choices.iter().find_map(|feasible| {
                let options = feasible.targets().filter_map(|(target, _)| in_zone(feasible, supply.zone(target)));
                let cost = |it: &NodeType| supply.base_cost(*it);
                let (node_type, _) =
                    options.min_by(|(a, _), (b, _)| rank(a).cmp(&rank(b)).then(cost(a).total_cmp(&cost(b))))?;
                Some((node_type, self.partitions.type_sets.id(feasible.clone())))
            });
            let Some((node_type, feasible)) = best else { break };
            zones.push(supply.zone(node_type.target));
            let node = self.add_planned_node(node_type);
            self.charge(node, node_type, feasible, &[]);
            bought.push((node, &[][..], node_type, (Vec::new(), feasible)));
        }
        let skipped = supply.skipped.iter().find(|it| it.pool == pool).map(|it| it.reason.clone());
        let cheapest = all.targets().filter_map(|(target, _)| {
            Some(NodeType { target, instance_type: *supply.targets[target].by_price.first()? })
        });
        let cheapest = cheapest.min_by(|a, b| supply.base_cost(*a).total_cmp(&supply.base_cost(*b)));
        let obstacle = skipped.or_else(|| self.quotas.objection(supply, cheapest?));
        let obstacle =
            (bought.len() < count).then(|| obstacle.unwrap_or("no instance type that it allows is available".into()));
        (Plan { nodes: self.planned_nodes(bought, None), ..Plan::default() }, obstacle)
    }
}
