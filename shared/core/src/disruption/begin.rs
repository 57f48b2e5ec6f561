//! The beginning of a move: its record, and then the replacements.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use sha2::{Digest, Sha256};

use super::fleet::Member;
use super::pass::Pass;
use super::record::{self, Record};
use super::{Action, Blocked, NodeEdit, Reason, Stage, due, eligibility};
use crate::api::condition::DISRUPTION_REASON;
use crate::api::{ConditionStatus, NodeClaim, NoticeType};
use crate::duration;
use crate::gate::Permit;
use crate::plan::{self, Counts, Plan};
use crate::snapshot::PodId;

const TIME_FOR_REPLACEMENTS: SignedDuration = SignedDuration::from_mins(10);
/// kube-scheduler needs a moment to see a taint, so the pods are read for the last time this long after it.
pub(super) const WAIT_AFTER_TAINT: SignedDuration = SignedDuration::from_secs(5);

/// Load balancers drop a tainted node. A move that only saves money first gives a cluster in flux time to show it wrong.
pub(super) fn wait_before_taint(reason: Reason) -> SignedDuration {
    SignedDuration::from_secs(if reason == Reason::Underutilized { 10 } else { 0 })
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
    let Some(permits) =
        admit(pass, reason, members, |pass, it, is_at_limit| eligibility::ask(pass, it, reason, None, is_at_limit))
    else {
        return;
    };
    pass.adopt(members, &plan);
    if plan.nodes.is_empty() {
        let destinations = Destinations::of(&plan, &[]);
        for (member, permit) in members.iter().zip(permits) {
            let record = Record { needs_room: true, ..new_record(pass.now, reason, &[member], 0.0) };
            start(pass, &[member], record, Vec::new(), &destinations, permit);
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
    start(pass, members, record, replacements.clone(), &Destinations::of(&plan, &replacements), permits[0]);
    pass.decision.jobs.last_mut().into_iter().for_each(|job| job.replacements.clone_from(&plan.nodes));
}

/// Replaces a static pool's node. Its pods' room is checked once the new node is there.
pub(super) fn one_for_one<'a>(pass: &mut Pass<'a>, reason: Reason, member: &'a Member<'a>, mut by: NodeClaim) {
    let Some(permits) =
        admit(pass, reason, &[member], |pass, it, is_at_limit| eligibility::ask(pass, it, reason, None, is_at_limit))
    else {
        return;
    };
    pass.adopt(&[member], &Plan::default());
    let record =
        Record { needs_room: true, ..new_record(pass.now, reason, &[member], member.price.unwrap_or_default()) };
    name(&mut by, &record, 0);
    start(pass, &[member], record, vec![by], &Destinations(HashMap::new()), permits[0]);
}

/// Removes a node whose pods may have nowhere to go, if the gate allows that. `no_room` is `None` where its pool has
/// chosen so.
pub(super) fn without_room<'a>(pass: &mut Pass<'a>, reason: Reason, member: &'a Member<'a>, no_room: Option<&Blocked>) {
    let ask = |pass: &Pass<'a>, member: &Member<'a>, is_at_limit| match no_room {
        Some(_) => eligibility::ask(pass, member, reason, no_room, is_at_limit),
        None => eligibility::ask_to_end_first(pass, member, reason, is_at_limit),
    };
    let Some(permits) = admit(pass, reason, &[member], ask) else { return };
    pass.adopt(&[member], &Plan::default());
    let new_price = if reason == Reason::Replicas { 0.0 } else { member.price.unwrap_or_default() };
    let record = new_record(pass.now, reason, &[member], new_price);
    start(pass, &[member], record, Vec::new(), &Destinations(HashMap::new()), permits[0]);
}

/// Spends the members' places in their pools' pace, if the gate lets them all go.
fn admit<'a>(
    pass: &mut Pass<'a>,
    reason: Reason,
    members: &[&'a Member<'a>],
    ask: impl Fn(&Pass<'a>, &Member<'a>, bool) -> Result<Permit, Blocked>,
) -> Option<Vec<Permit>> {
    let (mut allowances, mut permits) = (pass.allowances.clone(), Vec::new());
    for member in members {
        match ask(pass, member, allowances.left(member, reason) == 0) {
            Ok(permit) => permits.push(permit),
            Err(blocked) => {
                members.iter().for_each(|member| eligibility::keep(pass, member, reason, blocked.clone()));
                return None;
            }
        }
        allowances.spend(member);
    }
    pass.allowances = allowances;
    Some(permits)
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
    permit: Permit,
) {
    let (now, reason) = (pass.now, record.reason);
    record.replacements = replacements.iter().map(|claim| claim.name().into()).collect();
    let taints_now = replacements.is_empty() && wait_before_taint(reason).is_zero();
    pass.look_again_in(wait_before_taint(reason).max(WAIT_AFTER_TAINT));
    let job = pass.job(Stage::Begin, reason, members);
    job.saving = record.saving;
    for member in members {
        job.actions.push(member.update(|claim| {
            Record { seats: destinations.seats_of(member), ..record.clone() }.write_to(claim);
            claim.set_condition(DISRUPTION_REASON, ConditionStatus::True, reason.as_str(), "", now);
        }));
        job.notices.extend(announce(member, &record));
    }
    let to_taint = members.iter().filter(|_| taints_now);
    job.actions.extend(to_taint.map(|member| Action::EditNode(member.node_name().into(), NodeEdit::Taint(permit))));
    job.actions.extend(replacements.into_iter().map(|claim| Action::CreateClaim(claim.into())));
}

fn announce(member: &Member, record: &Record) -> impl Iterator<Item = crate::api::Notice> {
    let what = match &record.replacements[..] {
        [] => "It is to be removed".into(),
        names => format!("It is to be replaced, in a move of {} node(s), by {}", record.claims, names.join(", ")),
    };
    let (event, message) = match due::complaint(member, record.reason) {
        Some(complaint) => ("DisruptionCandidate", format!("{complaint}. {what}")),
        None => ("ConsolidationCandidate", format!("{what}, which saves ${:.4} an hour", record.saving)),
    };
    member.notices(NoticeType::Normal, event, &message)
}
