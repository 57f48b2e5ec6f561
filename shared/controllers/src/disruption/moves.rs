//! Reconstructs the moves under way from the records on their claims.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use joiner_core::api::condition::DRIFTED;
use joiner_core::api::taints;
use joiner_core::records::failed_check::FailedCheck;
use joiner_core::records::moves::{MoveRecord, began_after_deletion, is_moving};
use joiner_core::snapshot::Snapshot;

use super::fleet::Candidate;
use super::pass::Pass;
use super::{Reason, due, eligibility, static_pools};
use crate::gate::budget;

pub(super) struct Move<'a> {
    pub record: &'a MoveRecord,
    /// The move's nodes whose drains have yet to begin.
    pub candidates: Vec<&'a Candidate<'a>>,
    /// Whether some of the move's drains have begun, so that their pods may be using the replacements.
    pub is_partly_drained: bool,
    /// The replacements that exist so far.
    pub replacements: Vec<&'a Candidate<'a>>,
}

/// The moves that have yet to be committed.
pub(super) fn open<'a>(candidates: &'a [Candidate<'a>]) -> Vec<Move<'a>> {
    let mut moves: BTreeMap<&str, Move> = BTreeMap::new();
    for (candidate, record) in candidates.iter().filter_map(|candidate| Some((candidate, candidate.record.as_ref()?))) {
        let new = || Move { record, candidates: Vec::new(), is_partly_drained: false, replacements: Vec::new() };
        let each = moves.entry(&record.id).or_insert_with(new);
        if candidate.is_leaving() { each.is_partly_drained = true } else { each.candidates.push(candidate) }
    }
    let mut moves: Vec<_> = moves.into_values().filter(|each| !each.candidates.is_empty()).collect();
    let remaining: HashMap<_, _> =
        candidates.iter().filter(|it| it.leaving.is_none()).map(|it| (it.name(), it)).collect();
    for each in &mut moves {
        each.replacements.extend(each.record.replacements.iter().filter_map(|name| remaining.get(name.as_str())));
    }
    moves
}

pub(super) fn candidates_of<'a>(moves: &[Move<'a>]) -> Vec<&'a Candidate<'a>> {
    moves.iter().flat_map(|each| &each.candidates).copied().collect()
}

/// Why the move's reason no longer applies, if it does not.
pub(super) fn lapse<'a>(pass: &Pass<'a>, candidate: &Candidate<'a>, record: &MoveRecord) -> Option<String> {
    let pods_changed = eligibility::is_settling(candidate) && record.replacements.is_empty() && !candidate.is_leaving();
    let how = match record.reason {
        Reason::Empty if !candidate.is_empty() => "is no longer empty",
        Reason::Empty | Reason::Underutilized if pods_changed => "has had a pod come or go",
        Reason::Drifted if !candidate.claim.is_true(DRIFTED) => "is no longer drifted",
        Reason::Unhealthy
            if candidate.node?.unhealthy_condition.is_none() && FailedCheck::of(candidate.stored).is_none() =>
        {
            "has recovered"
        }
        Reason::Maintenance if due::maintenance(candidate, pass.now).is_none() => "no longer faces maintenance",
        Reason::Replicas if static_pools::is_short(pass, candidate) => "is wanted by its pool again",
        _ if candidate.leaving.is_some_and(|it| !it.is_started) && !began_after_deletion(candidate.stored, record) => {
            "was deleted with its pool"
        }
        _ => return None,
    };
    Some(format!("{} {how}", candidate.node_name()))
}

pub(super) fn is_budget_closed(pass: &Pass, candidate: &Candidate, reason: Reason) -> bool {
    candidate.pool.is_some_and(|pool| budget::is_closed(pool.object, budget::counts_as(pool.object, reason), pass.now))
}

/// The nodes that a decision may drain. Their pods must come from a consistent list.
pub fn nodes_in_moves(snapshot: &Snapshot) -> BTreeSet<String> {
    let tainted: HashSet<_> =
        snapshot.nodes.iter().filter(|it| it.has_taint(taints::DISRUPTED)).map(|it| &it.name).collect();
    let moving = snapshot.claims.iter().filter(|claim| is_moving(claim));
    let moving = moving.filter_map(|claim| claim.status.node_name.clone()).filter(|node| tainted.contains(node));
    moving.chain(snapshot.nodes.iter().filter(|it| it.has_taint(taints::REBOOTING)).map(|it| it.name.clone())).collect()
}
