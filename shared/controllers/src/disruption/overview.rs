//! What the pools cost and how many of their nodes could go, for the journal, Prometheus and the CLI.

use std::collections::BTreeMap;

use joiner_core::api::condition::{CONSOLIDATABLE, DRIFTED, INITIALIZED, INSTANCE_TERMINATING};
use joiner_core::journal::PoolBill;
use joiner_core::labels;
use serde::Serialize;

use super::fleet::Candidate;
use super::pass::Pass;
use super::{Cause, Reason};
use crate::gate::budget::Limits;

const REASONS: [Reason; 3] = [Reason::Empty, Reason::Underutilized, Reason::Drifted];

#[derive(Clone, Debug, Default)]
pub struct Overview {
    pub bill: Vec<PoolBill>,
    /// What each pool's budgets allow now, before the nodes that are leaving are taken off.
    pub allowed_disruptions: Vec<(String, Reason, usize)>,
    /// The nodes that the reason applies to, and that nothing protects.
    pub eligible_nodes: Vec<(Reason, usize)>,
    /// Those that have yet to be drained.
    pub drifted: Vec<Drift>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Drift {
    pub node: String,
    /// How many of its pods need a place elsewhere.
    pub pods: usize,
    pub reason: String,
    pub message: String,
}

pub(super) fn of(pass: &Pass) -> Overview {
    let (mut bill, mut sizes) = (BTreeMap::<_, (usize, f64)>::new(), BTreeMap::<_, usize>::new());
    for candidate in pass.candidates.iter().filter(|it| it.stored.provider_id().is_some()) {
        let claim = candidate.stored;
        let (nodes, price) = bill.entry((claim.pool_name(), claim.label(labels::CAPACITY_TYPE))).or_default();
        (*nodes, *price) = (*nodes + 1, *price + candidate.price.unwrap_or_default());
        *sizes.entry(claim.pool_name()).or_default() +=
            usize::from(claim.is_true(INITIALIZED) && !claim.is_true(INSTANCE_TERMINATING));
    }
    let bill = bill.into_iter().map(|((pool, capacity_type), (nodes, price))| PoolBill {
        node_pool: pool.unwrap_or_default().into(),
        capacity_type: capacity_type.unwrap_or_default().into(),
        nodes,
        price_per_hour: (price * 1e4).round() / 1e4,
    });
    let allowed = pass.pools.values().flat_map(|pool| {
        let size = sizes.get(&Some(pool.name())).copied().unwrap_or_default();
        let limits = Limits::of(pool.object, size, pass.now).unwrap_or_default();
        REASONS.map(|reason| (pool.name().to_owned(), reason, limits.for_reason(reason).min(i32::MAX as usize)))
    });
    let eligible = |reason| pass.candidates.iter().filter(|it| is_eligible(pass, it, reason)).count();
    let drift = |candidate: &Candidate| {
        let condition = candidate.claim.condition(DRIFTED).filter(|it| it.is_true() && !candidate.is_leaving())?;
        let (node, pods) = (candidate.node_name().into(), candidate.reschedulable().count());
        Some(Drift { node, pods, reason: condition.reason.clone(), message: condition.message.clone() })
    };
    Overview {
        drifted: pass.candidates.iter().filter_map(drift).collect(),
        bill: bill.collect(),
        allowed_disruptions: allowed.collect(),
        eligible_nodes: REASONS.map(|reason| (reason, eligible(reason))).into(),
    }
}

fn is_eligible(pass: &Pass, candidate: &Candidate, reason: Reason) -> bool {
    use Cause::{NoOwner, NodePool, PodDisruptionBudget, Policy, Protected, Starting};
    let applies = match reason {
        Reason::Drifted => candidate.claim.is_true(DRIFTED),
        _ => candidate.claim.is_true(CONSOLIDATABLE) && candidate.is_empty() == (reason == Reason::Empty),
    };
    let cause = pass.assessment.blocked.get(candidate.node_name()).map(|blocked| blocked.cause);
    let is_ruled_out = matches!(cause, Some(Starting | Protected | PodDisruptionBudget | NoOwner | NodePool | Policy));
    applies && !is_ruled_out && !candidate.is_leaving()
}
