//! Begins a move: writes its record on the claims, and then orders the replacements.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::condition::DISRUPTION_REASON;
use joiner_core::api::{ConditionStatus, EventType, NodeClaim};
use joiner_core::journal::{Entry, Kind};
use joiner_core::records::Record;
use joiner_core::records::moves::MoveRecord;
use joiner_core::records::planned_shapes::{Counts, hold_empty};
use joiner_core::snapshot::PodId;
use joiner_core::{duration, metrics};
use joiner_planner::Plan;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::fleet::Candidate;
use super::pass::Pass;
use super::{Blocked, Reason, Stage, due, eligibility, worth};
use crate::effect::{Effect, Write};
use crate::gate::Permit;
use crate::node_edit::NodeEdit;
use crate::provisioner::entries;

const TIME_FOR_REPLACEMENTS: SignedDuration = SignedDuration::from_mins(10);
/// kube-scheduler needs a moment to see a taint, so the pods are read for the last time this long after it.
pub(super) const WAIT_AFTER_TAINT: SignedDuration = SignedDuration::from_secs(5);

/// Load balancers drop a tainted node. So a move that only saves money waits first, in case the cluster changes and the
/// move turns out needless.
pub(super) fn wait_before_taint(reason: Reason) -> SignedDuration {
    SignedDuration::from_secs(if reason == Reason::Underutilized { 10 } else { 0 })
}

/// The name of the claim or node that a plan has for each pod.
pub(super) struct Destinations<'p>(HashMap<PodId, &'p str>);

impl<'p> Destinations<'p> {
    /// `replacements` has a name for each of the plan's new nodes, in order.
    pub fn of(plan: &'p Plan, replacements: &'p [NodeClaim]) -> Self {
        let present = plan.assignments.iter().map(|assignment| (&assignment.pods, assignment.name()));
        let new = plan.nodes.iter().zip(replacements).map(|(node, claim)| (&node.pods, claim.name()));
        Self(present.chain(new).flat_map(|(pods, name)| pods.iter().map(move |pod| (*pod, name))).collect())
    }

    pub fn assignments_of(&self, candidate: &Candidate) -> BTreeMap<String, Counts> {
        let mut pods: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (id, pod) in candidate.reschedulable() {
            if let Some(name) = self.0.get(&id) {
                pods.entry(name).or_default().push(pod);
            }
        }
        pods.into_iter().map(|(name, pods)| (name.into(), joiner_planner::count_by_shape(pods.into_iter()))).collect()
    }
}

/// Moves the candidates' pods as the plan says. Without new nodes to share, each candidate is a move of its own.
pub(super) fn planned<'a>(pass: &mut Pass<'a>, reason: Reason, candidates: &[&'a Candidate<'a>], plan: Plan) {
    let Some(permits) =
        admit(pass, reason, candidates, |pass, it, is_at_limit| eligibility::ask(pass, it, reason, None, is_at_limit))
    else {
        return;
    };
    pass.adopt(candidates, &plan);
    if plan.nodes.is_empty() {
        let destinations = Destinations::of(&plan, &[]);
        for (candidate, permit) in candidates.iter().zip(permits) {
            let prepaid = worth::prepaid(candidate, candidates, &plan);
            let record = MoveRecord { needs_room: true, ..new_record(pass.now, reason, &[candidate], prepaid) };
            start(pass, &[candidate], record, Vec::new(), &destinations, permit);
        }
        return;
    }
    let snapshot = pass.facts.snapshot;
    let cost = plan.cost(snapshot);
    let record = MoveRecord { needs_room: true, ..new_record(pass.now, reason, candidates, cost) };
    let mut replacements: Vec<_> = plan.nodes.iter().map(|node| node.to_claim(snapshot)).collect();
    for (index, claim) in replacements.iter_mut().enumerate() {
        name(claim, &record, index);
        hold_empty(claim);
    }
    let why = due::why(candidates[0], reason, pass.now);
    let entries =
        replacements.iter().zip(&plan.nodes).map(|(claim, node)| entries::planned(claim, node, snapshot, why.clone()));
    let new = replacements.iter().cloned().zip(entries).collect();
    start(pass, candidates, record, new, &Destinations::of(&plan, &replacements), permits[0]);
    if let Some(step) = pass.assessment.steps.last_mut() {
        step.replacements.clone_from(&plan.nodes);
    }
}

/// Replaces a static pool's node. Its pods' room is checked once the new node is there.
pub(super) fn one_for_one<'a>(pass: &mut Pass<'a>, reason: Reason, candidate: &'a Candidate<'a>, mut by: NodeClaim) {
    let Some(permits) = admit(pass, reason, &[candidate], |pass, it, is_at_limit| {
        eligibility::ask(pass, it, reason, None, is_at_limit)
    }) else {
        return;
    };
    pass.adopt(&[candidate], &Plan::default());
    let record = MoveRecord {
        needs_room: true,
        ..new_record(pass.now, reason, &[candidate], candidate.price.unwrap_or_default())
    };
    name(&mut by, &record, 0);
    let entry = Entry::new(Kind::Planned, &by).because(due::why(candidate, reason, pass.now));
    start(pass, &[candidate], record, vec![(by, entry)], &Destinations(HashMap::new()), permits[0]);
}

/// Removes a node whose pods may have nowhere to go, if the gate allows that. `no_room` is `None` if the pool has
/// chosen to terminate first.
pub(super) fn without_room<'a>(
    pass: &mut Pass<'a>,
    reason: Reason,
    candidate: &'a Candidate<'a>,
    no_room: Option<&Blocked>,
) {
    let ask = |pass: &Pass<'a>, candidate: &Candidate<'a>, is_at_limit| match no_room {
        Some(_) => eligibility::ask(pass, candidate, reason, no_room, is_at_limit),
        None => eligibility::ask_to_end_first(pass, candidate, reason, is_at_limit),
    };
    let Some(permits) = admit(pass, reason, &[candidate], ask) else { return };
    pass.adopt(&[candidate], &Plan::default());
    let new_price = if reason == Reason::Replicas { 0.0 } else { candidate.price.unwrap_or_default() };
    let record = new_record(pass.now, reason, &[candidate], new_price);
    start(pass, &[candidate], record, Vec::new(), &Destinations(HashMap::new()), permits[0]);
}

/// Asks the gate for each candidate, and spends their pools' budgets if all may go.
fn admit<'a>(
    pass: &mut Pass<'a>,
    reason: Reason,
    candidates: &[&'a Candidate<'a>],
    ask: impl Fn(&Pass<'a>, &Candidate<'a>, bool) -> Result<Permit, Blocked>,
) -> Option<Vec<Permit>> {
    let (mut allowances, mut permits) = (pass.allowances.clone(), Vec::new());
    for candidate in candidates {
        match ask(pass, candidate, allowances.left(candidate, reason) == 0) {
            Ok(permit) => permits.push(permit),
            Err(blocked) => {
                candidates.iter().for_each(|candidate| eligibility::keep(pass, candidate, reason, blocked.clone()));
                return None;
            }
        }
        allowances.spend(candidate);
    }
    pass.allowances = allowances;
    Some(permits)
}

fn new_record(now: Timestamp, reason: Reason, candidates: &[&Candidate], new_price: f64) -> MoveRecord {
    let seed = format!("{now}/{}", candidates.iter().map(|candidate| candidate.name()).collect::<Vec<_>>().join("/"));
    MoveRecord {
        id: hex::encode(&Sha256::digest(seed)[..4]),
        reason,
        began: now,
        deadline: duration::after(now, TIME_FOR_REPLACEMENTS),
        claims: candidates.len(),
        saving: candidates.iter().filter_map(|candidate| candidate.price).sum::<f64>() - new_price,
        ..MoveRecord::default()
    }
}

fn name(claim: &mut NodeClaim, record: &MoveRecord, index: usize) {
    let prefix = claim.metadata.generate_name.take().unwrap_or_default();
    claim.metadata.name = Some(format!("{prefix}{}{index}", record.id));
}

fn start<'a>(
    pass: &mut Pass<'a>,
    candidates: &[&'a Candidate<'a>],
    mut record: MoveRecord,
    replacements: Vec<(NodeClaim, Entry)>,
    destinations: &Destinations,
    permit: Permit,
) {
    let (now, reason) = (pass.now, record.reason);
    record.replacements = replacements.iter().map(|(claim, _)| claim.name().into()).collect();
    let taints_now = replacements.is_empty() && wait_before_taint(reason).is_zero();
    pass.requeue_after(wait_before_taint(reason).max(WAIT_AFTER_TAINT));
    let step = pass.step(Stage::Begin, reason, candidates);
    step.saving = record.saving;
    let (removes, price) = (step.nodes.clone(), worth::price(candidates));
    for candidate in candidates {
        let entry = candidate.entry(Kind::Chosen, due::why(candidate, reason, now));
        let entry = entry.priced(Some(price), Some(price - record.saving));

        step.effects.extend(candidate.update(reason.as_str(), |claim| {
            MoveRecord { assignments: destinations.assignments_of(candidate), ..record.clone() }.write_to(claim);
            claim.set_condition(DISRUPTION_REASON, ConditionStatus::True, reason.as_str(), "", now);
        }));
        if let Some(recorded) = step.effects.last_mut() {
            recorded.on_success.journal.push(Entry { removes: removes.clone(), ..entry });
        }
        step.events.extend(announce(candidate, &record));
    }
    let to_taint = candidates.iter().filter(|_| taints_now);
    step.effects.extend(
        to_taint.map(|candidate| Effect::edit_node(candidate.node_name(), NodeEdit::Taint(permit), reason.as_str())),
    );
    let new = replacements.into_iter().map(|(claim, entry)| (claim, Entry { removes: removes.clone(), ..entry }));
    step.effects.extend(new.map(|(claim, entry)| create(claim, reason, entry)));
}

fn announce(candidate: &Candidate, record: &MoveRecord) -> impl Iterator<Item = joiner_core::api::Event> {
    let what = match &record.replacements[..] {
        [] => "It is to be removed".into(),
        names => format!("It is to be replaced, in a move of {} node(s), by {}", record.claims, names.join(", ")),
    };
    let (event, message) = match due::why_due(candidate, record.reason) {
        Some(why_due) => ("DisruptionCandidate", format!("{why_due}. {what}")),
        None => ("ConsolidationCandidate", format!("{what}, which saves ${:.4} an hour", record.saving)),
    };
    candidate.events(EventType::Normal, event, &message)
}

pub(super) fn create(claim: NodeClaim, reason: Reason, entry: Entry) -> Effect {
    let (name, pool) = (claim.metadata.name.clone(), claim.pool_name().map(str::to_owned));
    let created =
        metrics::claim_created(&claim, if reason == Reason::Replicas { "provisioned" } else { reason.as_str() });
    Effect::new("create the claim", reason.as_str(), Write::CreateClaim(claim.into())).then(|reports| {
        reports.info("created nodeclaim", json!({"nodeclaim": name, "nodepool": pool}));
        reports.metrics.push(created);
        reports.journal.push(entry);
    })
}
