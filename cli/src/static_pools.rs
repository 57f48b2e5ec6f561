//! The nodes that static pools and pools with a minimum lack. They launch with or without pods.

use std::collections::BTreeSet;

use itertools::Itertools;
use joiner_core::api::NodePool;
use joiner_core::requirements::{Operator, RequirementSpec};
use joiner_core::resources::NODES;
use joiner_core::{labels, schedule};
use joiner_planner::{Plan, PlannedNode, Simulation, SkippedPool};
use serde_json::json;

use crate::input::Input;
use crate::output::counted;

/// More than a cluster may have.
const MAX_NODES: usize = 5000;

/// The plan for the waiting pods, with the static pools' new nodes among its own.
pub(crate) fn plan_with(input: &mut Input) -> Plan {
    let (mut nodes, mut skipped) = (Vec::new(), Vec::new());
    for at in 0..input.snapshot.pools.len() {
        let (name, count) = (input.snapshot.pools[at].name().to_owned(), missing(input, &input.snapshot.pools[at]));
        match (count > 0).then(|| cheapest_node(input, at)) {
            Some(Ok(node)) if input.config.gates.static_capacity => nodes.extend(vec![node; count]),
            Some(Ok(node)) => input.notes.push(format!(
                "NodePool {name:?} gets none of its {}, at ${:.4} an hour each, while its gate is off; see \
                 --feature-gates StaticCapacity",
                counted(count, "node"),
                node.price
            )),
            Some(Err(reason)) => skipped.push(SkippedPool { pool: name, reason }),
            None => {}
        }
    }
    if input.snapshot.limits.is_set() {
        let wanted = nodes.iter().map(|node| node.pool.clone()).dedup_with_count().collect();
        nodes = spare_nodes(input, &Plan::default(), wanted);
    }
    let ec2 = input.snapshot.pools.iter().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2());
    let lack =
        |pool: &NodePool| schedule::min_nodes(pool, input.now).unwrap_or_default().saturating_sub(present(input, pool));
    let mut for_minimums = Vec::from_iter(ec2.map(|pool| (lack(pool), pool.name().to_owned())));
    // As claims that are on their way, under names that no object can have.
    let known = input.snapshot.claims.len();
    for (at, node) in nodes.iter().enumerate() {
        let mut claim = node.to_claim(&input.snapshot);
        claim.metadata.name = Some(format!("#{at}"));
        // It launches where it is cheapest, whatever its pods would need.
        for (key, value) in [(labels::ZONE, &node.zone), (labels::INSTANCE_TYPE, &node.instance_type)] {
            claim.spec.requirements.retain(|it| it.key != key);
            let (key, values) = (key.into(), vec![value.clone()]);
            claim.spec.requirements.push(RequirementSpec { key, operator: Operator::In, values, min_values: None });
        }
        input.snapshot.claims.push(claim);
    }
    let mut plan = input.plan();
    for (count, pool) in &mut for_minimums {
        *count = count.saturating_sub(plan.nodes.iter().filter(|node| node.pool == *pool).count());
    }
    let spare = spare_nodes(input, &plan, for_minimums);
    input.snapshot.claims.truncate(known);
    plan.assignments.retain_mut(|assignment| {
        let node = assignment.name().strip_prefix('#').and_then(|at| nodes.get_mut(at.parse::<usize>().ok()?));
        node.map(|node| node.pods.append(&mut assignment.pods)).is_none()
    });
    let tried: BTreeSet<_> = nodes.iter().map(|it| &it.pool).chain(skipped.iter().map(|it| &it.pool)).collect();
    plan.skipped_pools.retain(|known| !tried.contains(&known.pool));
    plan.nodes.extend(nodes.into_iter().chain(spare));
    plan.skipped_pools.extend(skipped);
    plan
}

/// So many empty nodes for each pool, as far as the limits allow once the earlier plan's nodes run.
fn spare_nodes(input: &mut Input, earlier: &Plan, mut wanted: Vec<(usize, String)>) -> Vec<PlannedNode> {
    wanted.retain(|(count, _)| *count > 0);
    if wanted.is_empty() {
        return Vec::new();
    }
    let Input { snapshot, market, settings, now, notes, .. } = input;
    let (mut simulation, mut nodes) = (Simulation::new(snapshot, market, settings, *now, |_| 0), Vec::new());
    simulation.adopt(&[], earlier);
    for (count, pool) in wanted {
        let (plan, obstacle) = simulation.plan_spare_nodes(&pool, count);
        let got = plan.nodes.len();
        notes.extend(
            obstacle.map(|it| format!("NodePool {pool:?} gets {got} of the {count} nodes that it lacks: {it}")),
        );
        simulation.adopt(&[], &plan);
        nodes.extend(plan.nodes);
    }
    nodes
}

fn missing(input: &Input, pool: &NodePool) -> usize {
    let is_own = pool.spec.template.spec.node_class_ref.is_ec2() && !pool.is_deleting();
    let Some(replicas) = pool.spec.replicas.filter(|_| is_own) else { return 0 };
    let limit = if pool.spec.limits.contains(NODES) { pool.spec.limits.get(NODES).units() } else { i64::MAX };
    usize::try_from(replicas.min(limit)).unwrap_or_default().saturating_sub(present(input, pool)).min(MAX_NODES)
}

fn present(input: &Input, pool: &NodePool) -> usize {
    let claims =
        input.snapshot.claims.iter().filter(|it| it.pool_name() == Some(pool.name()) && it.leaving_since().is_none());
    // A dump may leave the claims out.
    let nodes =
        input.snapshot.nodes.iter().filter(|it| it.labels.get(labels::NODE_POOL).is_some_and(|own| own == pool.name()));
    if input.snapshot.claims.is_empty() { nodes.count() } else { claims.count() }
}

/// What the pool would launch for a pod that asks for nothing, if it were not static.
fn cheapest_node(input: &Input, at: usize) -> Result<PlannedNode, String> {
    let mut snapshot = input.snapshot.clone();
    (snapshot.pods, snapshot.nodes, snapshot.claims) = Default::default();
    (snapshot.pools[at].spec.replicas, snapshot.pools[at].spec.limits) = Default::default();
    let name = snapshot.pools[at].name().to_owned();
    let spec =
        json!({"containers": [], "nodeSelector": {labels::NODE_POOL: name}, "tolerations": [{"operator": "Exists"}]});
    let pod =
        serde_json::from_value(json!({"metadata": {"name": "any"}, "spec": spec})).map_err(|it| it.to_string())?;
    snapshot.add_pod(&pod).map_err(|it| it.to_string())?;
    snapshot.pods[0].is_provisionable = true;
    let mut plan = joiner_planner::plan(&snapshot, &input.market, &input.settings, input.now);
    let skipped = plan.skipped_pools.iter().find(|it| it.pool == name).map(|it| it.reason.clone());
    let reason = skipped.or_else(|| plan.unschedulable.pop()?.pools.remove(&name)).unwrap_or_default();
    let mut node = plan.nodes.pop().ok_or(reason)?;
    node.pods.clear();
    Ok(node)
}
