//! The first half of a move: its record, then the taints, then the replacements.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::fleet::Member;
use super::pass::Pass;
use super::record::{self, Record};
use super::{Action, NodeEdit, Reason, Stage, eligibility};
use crate::api::condition::DISRUPTION_REASON;
use crate::api::{ConditionStatus, NodeClaim, NoticeType};
use crate::duration;
use crate::plan::{self, Counts, Plan};
use crate::snapshot::PodId;

const TIME_FOR_REPLACEMENTS: SignedDuration = SignedDuration::from_mins(10);

/// How long the nodes are tainted before their pods are read for the last time. kube-scheduler needs a moment to see a
/// taint, and a move that only saves money can wait for a cluster in flux to show it wrong.
pub(super) fn wait_before_commit(reason: Reason) -> SignedDuration {
    SignedDuration::from_secs(if reason == Reason::Underutilized { 15 } else { 5 })
}

/// The name of the claim or node that a plan has for each pod.
pub(super) struct Destinations<'p>(HashMap<PodId, &'p str>);

impl<'p> Destinations<'p> {
    /// `replacements` follows the plan's new nodes.
    pub fn of(plan: &'p Plan, replacements: &'p [NodeClaim]) -> Self {
        let present = plan.seats.iter().map(|seat| (&seat.pods, seat.name()));
        let new = plan.nodes.iter().zip(replacements).map(|(node, claim)| (&node.pods, claim.name()));
        Self(present.chain(new).flat_map(|(pods, name)| pods.iter().map(move |pod| (*pod, name))).collect())
    }

    pub fn seats_of(&self, member: &Member) -> BTreeMap<String, Counts> {
        let mut pods: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (id, pod) in member.reschedulable() {
            self.0.get(&id).into_iter().for_each(|name| pods.entry(name).or_default().push(pod));
        }
        pods.into_iter().map(|(name, pods)| (name.into(), plan::count(pods.into_iter()))).collect()
    }
}

/// Moves the members' pods as the plan says. Without new nodes to share, each member is a move of its own.
pub(super) fn planned<'a>(pass: &mut Pass<'a>, reason: Reason, members: &[&'a Member<'a>], plan: Plan) {
    pass.adopt(members, &plan);
    if plan.nodes.is_empty() {
        let destinations = Destinations::of(&plan, &[]);
        for member in members {
            let record = Record { needs_room: true, ..new_record(pass.now, reason, &[member], 0.0) };
            start(pass, &[member], record, Vec::new(), &destinations);
        }
        return;
    }
    let snapshot = pass.facts.snapshot;
    let cost = plan.nodes.iter().map(|node| node.cost(snapshot)).sum();
    let record = Record { needs_room: true, ..new_record(pass.now, reason, members, cost) };
    let mut replacements: Vec<_> = plan.nodes.iter().map(|node| node.to_claim(snapshot)).collect();
    for (index, claim) in replacements.iter_mut().enumerate() {
        name(claim, &record, index);
        plan::hold_empty(claim);
    }
    start(pass, members, record, replacements.clone(), &Destinations::of(&plan, &replacements));
    pass.decision.jobs.last_mut().into_iter().for_each(|job| job.replacements.clone_from(&plan.nodes));
}

/// Replaces the member by a claim that was not planned for its pods, or by none.
pub(super) fn unplanned<'a>(pass: &mut Pass<'a>, reason: Reason, member: &'a Member<'a>, mut by: Option<NodeClaim>) {
    pass.adopt(&[member], &Plan::default());
    let record = new_record(pass.now, reason, &[member], member.price.unwrap_or_default());
    by.iter_mut().for_each(|claim| name(claim, &record, 0));
    start(pass, &[member], record, Vec::from_iter(by), &Destinations(HashMap::new()));
}

fn new_record(now: Timestamp, reason: Reason, members: &[&Member], new_price: f64) -> Record {
    let seed = format!("{now}/{}", members.iter().map(|member| member.name()).collect::<Vec<_>>().join("/"));
    Record {
        version: record::VERSION,
        id: hex::encode(&Sha256::digest(seed)[..4]),
        reason,
        began: now,
        deadline: duration::after(now, TIME_FOR_REPLACEMENTS),
        claims: members.len(),
        saving: members.iter().filter_map(|member| member.price).sum::<f64>() - new_price,
        ..Record::default()
    }
}

fn name(claim: &mut NodeClaim, record: &Record, index: usize) {
    let prefix = claim.metadata.generate_name.take().unwrap_or_default();
    claim.metadata.name = Some(format!("{prefix}{}{index}", record.id));
}

fn start<'a>(
    pass: &mut Pass<'a>,
    members: &[&'a Member<'a>],
    mut record: Record,
    replacements: Vec<NodeClaim>,
    destinations: &Destinations,
) {
    let (now, reason) = (pass.now, record.reason);
    record.replacements = replacements.iter().map(|claim| claim.name().into()).collect();
    members.iter().for_each(|member| pass.allowances.spend(member));
    pass.look_again_in(wait_before_commit(reason));
    let job = pass.job(Stage::Begin, reason, members);
    job.saving = record.saving;
    for member in members {
        job.actions.push(member.update(|claim| {
            Record { seats: destinations.seats_of(member), ..record.clone() }.write_to(claim);
            claim.set_condition(DISRUPTION_REASON, ConditionStatus::True, reason.as_str(), "", now);
        }));
        job.notices.extend(announce(member, &record));
    }
    job.actions.extend(members.iter().map(|member| Action::EditNode(member.node_name().into(), NodeEdit::Taint)));
    job.actions.extend(replacements.into_iter().map(|claim| Action::CreateClaim(claim.into())));
}

fn announce(member: &Member, record: &Record) -> impl Iterator<Item = crate::api::Notice> {
    let what = match &record.replacements[..] {
        [] => "It is to be removed".into(),
        names => format!("It is to be replaced, in a move of {} node(s), by {}", record.claims, names.join(", ")),
    };
    let (event, message) = match eligibility::complaint(member, record.reason) {
        Some(complaint) => ("DisruptionCandidate", format!("{complaint}. {what}")),
        None => ("ConsolidationCandidate", format!("{what}, which saves ${:.4} an hour", record.saving)),
    };
    member.notices(NoticeType::Normal, event, &message)
}
