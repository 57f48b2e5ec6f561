//! Steers evicted pods' successors to the nodes that a move has planned for them.
//!
//! kube-scheduler binds a successor at once, to the emptiest node that has room, which is the next that should go. So
//! nodes with room that are not in the plan get a taint that it avoids. Where they have too little room to make up for
//! a plan that is not followed, the destinations are held until the successors are pending and can be nominated.

use std::cmp::Reverse;
use std::collections::HashSet;

use jiff::SignedDuration;

use super::NodeEdit;
use super::fleet::Member;
use super::node_edit::kept_free_until;
use super::pass::Pass;
use crate::duration;
use crate::plan::{self, Plan, Question};
use crate::resources::{CPU, MEMORY};

/// Ample for the evictions and the nominations. A hint that outlives them only slows other pods.
const LIFETIME: SignedDuration = SignedDuration::from_secs(45);
const MOST_KEPT_FREE: usize = 100;
const MOST_HELD: usize = 100;
/// Destinations are held where less than one in this many pods could land on other nodes.
const STRAYS: usize = 3;

/// `question` must have no market, and the plan must not have been adopted yet.
pub(super) fn successors<'a>(pass: &mut Pass<'a>, question: &Question, plan: &Plan, replacements: &[&'a Member<'a>]) {
    let names: HashSet<_> = plan.seats.iter().map(|seat| seat.name()).collect();
    let is_open = |member: &&Member| pass.host(member).is_some_and(|host| question.open.contains(host));
    let (destinations, bystanders): (Vec<_>, Vec<_>) =
        pass.members.iter().filter(is_open).partition(|member| names.contains(member.name()));
    let mut holds = false;
    if pass.settings.steers && !plan.seats.is_empty() {
        let mut elsewhere = Question { seats: Vec::new(), ..question.clone() };
        pass.hosts(&destinations).into_iter().for_each(|host| elsewhere.open.remove(host));
        let strays = pass.answer(&elsewhere).binding_order.len();
        if strays > 0 {
            keep_free(pass, question, &bystanders);
        }
        holds = (2..=MOST_HELD).contains(&destinations.len())
            && strays * STRAYS < question.pods.len()
            && gains_from_a_hold(pass, question);
    }
    let until = duration::after(pass.now, LIFETIME);
    for node in destinations.iter().filter_map(|member| member.node) {
        let edits =
            [kept_free_until(node).map(|_| NodeEdit::StopKeepingFree), holds.then_some(NodeEdit::Hold { until })];
        pass.decision.hints.extend(edits.into_iter().flatten().map(|edit| (node.name.clone(), edit)));
    }
    let held = replacements.iter().filter_map(|member| member.node).filter(|node| node.is_held() && !holds);
    pass.decision.hints.extend(held.map(|node| (node.name.clone(), NodeEdit::Open)));
}

/// Equal pods fit in any order. A pending pod with a priority above another's would preempt that one.
fn gains_from_a_hold(pass: &Pass, question: &Question) -> bool {
    let snapshot = pass.facts.snapshot;
    let moved = || question.pods.iter().map(|id| snapshot.pod(*id));
    let lowest = snapshot.pods.iter().filter(|pod| pod.is_reschedulable).map(|pod| pod.priority).min();
    moved().all(|pod| Some(pod.priority) <= lowest) && plan::count(moved()).len() > 1
}

fn keep_free(pass: &mut Pass, question: &Question, bystanders: &[&Member]) {
    let requests = || question.pods.iter().map(|id| pass.facts.snapshot.pod(*id).requests());
    let least = [CPU, MEMORY].map(|name| requests().map(|all| all.get(name)).min().unwrap_or_default());
    let room = |member: &&Member<'_>| {
        let host = pass.host(member).filter(|host| !pass.rehearsal.has_pods_coming(*host))?;
        let free = [CPU, MEMORY].map(|name| pass.rehearsal.free(host).get(name));
        (free[0] >= least[0] && free[1] >= least[1]).then_some((Reverse(free), member.node?.name.clone()))
    };
    let mut roomy: Vec<_> = bystanders.iter().filter_map(room).collect();
    roomy.sort();
    let until = duration::after(pass.now, LIFETIME);
    pass.look_again_at(until);
    pass.decision
        .hints
        .extend(roomy.into_iter().take(MOST_KEPT_FREE).map(|(_, node)| (node, NodeEdit::KeepFree { until })));
}

pub(super) fn end_lapsed_hints(pass: &mut Pass) {
    let edited: HashSet<_> = pass.decision.hints.iter().map(|(node, _)| node.clone()).collect();
    for node in pass.facts.snapshot.nodes.iter().filter(|node| !edited.contains(&node.name)) {
        match kept_free_until(node) {
            Some(until) if pass.now < until => pass.look_again_at(until),
            Some(_) => pass.decision.hints.push((node.name.clone(), NodeEdit::StopKeepingFree)),
            None => {}
        }
    }
}
