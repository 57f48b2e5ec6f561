//! The moves that the claims' records show.

use std::collections::{BTreeMap, HashMap};

use super::fleet::Member;
use super::pass::Pass;
use super::record::{Record, began_after_deletion};
use super::{Reason, due, eligibility, static_pools};
use crate::api::condition::DRIFTED;
use crate::gate::budget;
use crate::interruption::FailedCheck;

pub(super) struct Move<'a> {
    pub record: &'a Record,
    /// Those whose drains have yet to begin.
    pub members: Vec<&'a Member<'a>>,
    /// Whether some have, so that their pods may be using the replacements.
    pub is_partly_drained: bool,
    /// Those that exist.
    pub replacements: Vec<&'a Member<'a>>,
}

/// Those that have yet to be committed.
pub(super) fn open<'a>(members: &'a [Member<'a>]) -> Vec<Move<'a>> {
    let mut moves: BTreeMap<&str, Move> = BTreeMap::new();
    for (member, record) in members.iter().filter_map(|member| Some((member, member.record.as_ref()?))) {
        let new = || Move { record, members: Vec::new(), is_partly_drained: false, replacements: Vec::new() };
        let each = moves.entry(&record.id).or_insert_with(new);
        if member.is_leaving() { each.is_partly_drained = true } else { each.members.push(member) }
    }
    let mut moves: Vec<_> = moves.into_values().filter(|each| !each.members.is_empty()).collect();
    let staying: HashMap<_, _> = members.iter().filter(|it| it.leaving.is_none()).map(|it| (it.name(), it)).collect();
    for each in &mut moves {
        each.replacements.extend(each.record.replacements.iter().filter_map(|name| staying.get(name.as_str())));
    }
    moves
}

pub(super) fn members_of<'a>(moves: &[Move<'a>]) -> Vec<&'a Member<'a>> {
    moves.iter().flat_map(|each| &each.members).copied().collect()
}

/// Says how the move's reason has ceased to hold, if it has.
pub(super) fn lapse<'a>(pass: &Pass<'a>, member: &Member<'a>, record: &Record) -> Option<String> {
    let pods_changed = eligibility::is_settling(member) && record.replacements.is_empty() && !member.is_leaving();
    let how = match record.reason {
        Reason::Empty if !member.is_empty() => "is no longer empty",
        Reason::Empty | Reason::Underutilized if pods_changed => "has had a pod come or go",
        Reason::Drifted if !member.claim.is_true(DRIFTED) => "is no longer drifted",
        Reason::Unhealthy if member.node?.ailment.is_none() && FailedCheck::of(member.stored).is_none() => {
            "has recovered"
        }
        Reason::Maintenance if due::maintenance(member, pass.now).is_none() => "no longer faces maintenance",
        Reason::Replicas if static_pools::is_short(pass, member) => "is wanted by its pool again",
        _ if member.leaving.is_some_and(|it| !it.is_started) && !began_after_deletion(member.stored, record) => {
            "was deleted with its pool"
        }
        _ => return None,
    };
    Some(format!("{} {how}", member.node_name()))
}

pub(super) fn is_budget_closed(pass: &Pass, member: &Member, reason: Reason) -> bool {
    member.pool.is_some_and(|pool| budget::is_closed(pool.object, budget::counts_as(pool.object, reason), pass.now))
}
