//! What the running pods cost today, beside what they would cost on nodes planned afresh.

use jiff::Timestamp;
use joiner_core::api::condition::{INITIALIZED, LAUNCHED, REGISTERED};
use joiner_core::api::{NodeClaim, NodeClaimSpec};
use joiner_core::catalog::CapacityType;
use joiner_core::snapshot::Snapshot;
use joiner_core::{duration, labels};
use joiner_planner::{HostId, Plan, Scenario, Simulation};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::fleet::{self, Candidate};
use super::pass::lack_of_room;
use super::{Facts, Settings, policy, worth};

const MAX_PLANS: usize = 4;

/// Covers the nodes that have claims and are not leaving. Prices are in dollars an hour, less what commitments
/// cover.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Comparison {
    pub nodes: usize,
    pub price: f64,
    /// The nodes with no known price. Both sides keep them, and count them as free.
    pub unpriced_nodes: usize,
    pub fresh_nodes: usize,
    pub fresh_price: f64,
    /// The parts of the two prices that are for volumes, addresses and CPU credits.
    pub extras: f64,
    pub fresh_extras: f64,
}

/// The fresh plan keeps static and reserved nodes, and nodes with a pod that could run nowhere else. It ignores
/// whatever blocks moves, such as budgets and `do-not-disrupt`.
pub fn compare_with_fresh_plan(facts: Facts, settings: &Settings, now: Timestamp) -> Comparison {
    let pools = policy::pools(facts, now);
    let candidates = fleet::survey(facts, &pools, now);
    let today: Vec<_> =
        candidates.iter().filter(|candidate| candidate.node.is_some() && !candidate.is_leaving()).collect();
    let mut simulation = Simulation::new(facts.snapshot, facts.market, &settings.plan, now, |_| 0);
    let nodes = today.len();
    let price = worth::price(&today) - simulation.covered_among(&hosts(&simulation, &today));
    let unpriced_nodes = today.iter().filter(|candidate| candidate.price.is_none()).count();
    let extras_of =
        |nodes: &[&Candidate]| nodes.iter().filter(|it| it.price.is_some()).map(|it| it.extras).sum::<f64>();
    let extras = extras_of(&today);
    let mut comparison = Comparison {
        nodes,
        price,
        unpriced_nodes,
        fresh_nodes: nodes,
        fresh_price: price,
        extras,
        fresh_extras: extras,
    };

    let is_reserved =
        |candidate: &Candidate| candidate.claim.label(labels::CAPACITY_TYPE) == Some(CapacityType::Reserved.as_str());
    let mut replaced: Vec<_> =
        today.into_iter().filter(|it| it.price.is_some() && !it.is_static() && !is_reserved(it)).collect();
    simulation.keep_buffers();
    for _ in 0..MAX_PLANS {
        let plan = plan_without(&mut simulation, &replaced, facts);
        if plan.unschedulable.is_empty() {
            let saving = worth::price(&replaced) - plan.cost(facts.snapshot);
            if saving > 0.0 {
                comparison.fresh_nodes = nodes - replaced.len() + plan.nodes.len();
                comparison.fresh_price = price - saving;
                comparison.fresh_extras +=
                    plan.total_price() - plan.price() + plan.added_credits - extras_of(&replaced);
            }
            break;
        }
        replaced.retain(|candidate| lack_of_room(candidate, &plan).is_none());
    }
    comparison
}

fn hosts(simulation: &Simulation, candidates: &[&Candidate]) -> Vec<HostId> {
    candidates.iter().filter_map(|candidate| simulation.id(candidate.name())).collect()
}

fn plan_without(simulation: &mut Simulation, candidates: &[&Candidate], facts: Facts) -> Plan {
    let drained = hosts(simulation, candidates);
    let real = candidates.iter().flat_map(|candidate| candidate.reschedulable()).map(|(id, _)| id);
    simulation.simulate(&Scenario {
        pods: real.chain(simulation.virtual_pods_on(&drained)).collect(),
        drained,
        destinations: simulation.ready_hosts(),
        assignments: Vec::new(),
        market: facts.market,
        max_hourly_cost: None,
    })
}

/// For a dump that leaves out the NodeClaims: gives one to each node of a known pool, and returns how many.
pub fn assume_claims(snapshot: &mut Snapshot) -> usize {
    if !snapshot.claims.is_empty() {
        return 0;
    }
    for node in &mut snapshot.nodes {
        let name = node.labels.get(labels::NODE_POOL).map(String::as_str);
        let Some(pool) = snapshot.pools.iter().find(|pool| Some(pool.name()) == name) else { continue };
        let mut claim = NodeClaim::new(&node.name, NodeClaimSpec::from(pool.spec.template.spec.clone()));
        // The pool's lifetime may not be the one that the node was launched with.
        claim.spec.expire_after = Some(duration::NEVER.into());
        claim.metadata.labels = Some(node.labels.clone());
        claim.metadata.creation_timestamp = node.created.map(Time);
        claim.status.node_name = Some(node.name.clone());
        claim.status.provider_id = Some(node.provider_id.get_or_insert_with(|| node.name.clone()).clone());
        for condition in [LAUNCHED, REGISTERED, INITIALIZED] {
            claim.set_true(condition, node.created.unwrap_or_default());
        }
        snapshot.claims.push(claim);
    }
    snapshot.claims.len()
}
