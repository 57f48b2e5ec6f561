//! The moves that are under way, and how far each pool's replacement of drifted nodes has come.

use std::collections::HashMap;

use jiff::Timestamp;
use joiner_controllers::disruption::REMOVAL_BLOCKED;
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{DRIFTED, INITIALIZED};
use joiner_core::journal::drift_message;
use joiner_core::reason::Reason;
use joiner_core::records::moves::MoveRecord;
use joiner_core::snapshot::Snapshot;
use serde::Serialize;

use crate::output::{grouped, rounded};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Move {
    pub reason: Reason,
    pub nodes: Vec<String>,
    /// NodeClaims.
    pub replacements: Vec<String>,
    pub stage: &'static str,
    pub since: Timestamp,
    pub saving_per_hour: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Roll {
    pub node_pool: String,
    pub up_to_date: usize,
    pub drifted: usize,
    /// Those of the drifted that are in a move or leaving.
    pub being_replaced: usize,
    pub causes: Vec<Count>,
    pub held_by: Vec<Count>,
}

#[derive(Serialize)]
pub(crate) struct Count {
    pub nodes: usize,
    pub message: String,
}

pub(super) fn moves(snapshot: &Snapshot) -> Vec<Move> {
    let by_name: HashMap<_, _> = snapshot.claims.iter().map(|claim| (claim.name(), claim)).collect();
    let moving = snapshot.claims.iter().filter_map(|claim| Some((claim, MoveRecord::of(claim)?)));
    let describe = |claims: Vec<(&NodeClaim, MoveRecord)>| {
        let record = claims[0].1.clone();
        let is_up = |name: &String| by_name.get(name.as_str()).is_some_and(|it| it.is_true(INITIALIZED));
        let stage = match () {
            () if claims.iter().any(|(claim, _)| claim.leaving_since().is_some()) => "Draining",
            () if !record.replacements.iter().all(is_up) => "Launching",
            () => "Checking",
        };
        let nodes = claims.iter().map(|(claim, _)| claim.status.node_name.as_deref().unwrap_or(claim.name()).into());
        let MoveRecord { reason, replacements, began: since, saving, .. } = record;
        Move { reason, nodes: nodes.collect(), replacements, stage, since, saving_per_hour: rounded(saving) }
    };
    // A drain that began with no move has a record with no time.
    let moving = moving.filter(|(_, record)| record.began != Timestamp::default());
    grouped(moving, |(_, record)| (record.began, record.id.clone())).into_values().map(describe).collect()
}

/// Why the claim has drifted, if it has.
pub(super) fn drift(claim: &NodeClaim) -> Option<&str> {
    claim.condition(DRIFTED).filter(|it| it.is_true()).map(drift_message)
}

pub(super) fn rolls(snapshot: &Snapshot) -> Vec<Roll> {
    let count = |groups: Vec<Vec<&str>>| {
        Vec::from_iter(groups.iter().map(|it| Count { nodes: it.len(), message: it[0].into() }))
    };
    let roll = |(pool, claims): (Option<&str>, Vec<&NodeClaim>)| {
        let drifted = Vec::from_iter(claims.iter().filter(|claim| drift(claim).is_some()));
        let (going, waiting): (Vec<&&NodeClaim>, Vec<_>) =
            drifted.iter().partition(|claim| claim.leaving_since().is_some() || MoveRecord::of(claim).is_some());
        let holds = grouped(waiting.iter().filter_map(|claim| claim.condition(REMOVAL_BLOCKED)), |it| &it.reason);
        let holds = holds.into_values().map(|all| all.iter().map(|it| it.message.as_str()).collect());
        let causes = grouped(drifted.iter().filter_map(|claim| drift(claim)), |message| *message);
        (!drifted.is_empty()).then(|| Roll {
            node_pool: pool.unwrap_or_default().into(),
            up_to_date: claims
                .iter()
                .filter(|it| drift(it).is_none() && it.is_true(INITIALIZED) && it.leaving_since().is_none())
                .count(),
            drifted: drifted.len(),
            being_replaced: going.len(),
            causes: count(causes.into_values().collect()),
            held_by: count(holds.collect()),
        })
    };
    grouped(&snapshot.claims, |claim| claim.pool_name()).into_iter().filter_map(roll).collect()
}
