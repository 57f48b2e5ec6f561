//! What a sweep of disruption sees and tells: pods that have started, the bill and, while Joiner observes, what
//! Karpenter has done. It decides nothing.

mod gauges;

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{DISRUPTION_REASON, LAUNCHED};
use joiner_core::journal::{Actor, Entry, Kind, NodeRef, PodRef, Progress, Why};
use joiner_core::metrics;
use joiner_core::reason::Reason;
use joiner_core::snapshot::Snapshot;
use joiner_planner::Market;
use serde_json::Value;

use crate::disruption::Overview;
use crate::effect::{Effect, Job, Reports, Store};

pub use self::gauges::gauges;

/// A kubelet reports a pod's start a moment after it, so the last moments are left to the next sweep.
const REPORTED_WITHIN: SignedDuration = SignedDuration::from_secs(5);
/// After a longer silence, the pods that started before it are not recorded.
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(1);
/// A bill that has not changed is recorded this often, so that a reader can tell a steady bill from a silent Joiner.
const BILL_EVERY: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub snapshot: &'a Snapshot,
    pub market: &'a Market,
    pub overview: &'a Overview,
    pub cluster_arn: &'a str,
    pub is_observing: bool,
}

/// Records what is new since `before`. `now` is from before the snapshot was read.
pub fn record(facts: Facts, before: &Progress, now: Timestamp) -> Job {
    let (mut after, mut reports) = (before.clone(), Reports::default());
    facts.cluster_arn.clone_into(&mut after.cluster_arn);

    let (since, until) = (before.pods_until.unwrap_or_default().max(now - LONGEST_GAP), now - REPORTED_WITHIN);
    started_pods(facts.snapshot, since, until, &mut reports);
    if reports != Reports::default() {
        after.pods_until = Some(until);
    }
    if facts.overview.bill != before.bill || now.duration_since(before.billed_at) >= BILL_EVERY {
        (after.bill, after.billed_at) = (facts.overview.bill.clone(), now);
        reports.journal.push(Entry {
            time: now,
            bill: after.bill.clone(),
            ..Entry::new(Kind::Bill, NodeRef::default())
        });
    }
    after.claims = facts.is_observing.then(|| others_claims(facts, before, &mut reports));

    let store = (after != *before).then(|| Effect::store("note the journal's progress", Store::Progress(after)));
    Job { on_success: reports, ..Job::new(Value::Null, store) }
}

fn started_pods(snapshot: &Snapshot, since: Timestamp, until: Timestamp, reports: &mut Reports) {
    let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
    let mut by_node = BTreeMap::<&str, Vec<PodRef>>::new();
    for pod in &snapshot.pods {
        let started = pod.started.filter(|started| since < *started && *started <= until);
        let Some((started, node)) = started.zip(pod.node.as_deref()) else { continue };
        if let Some(created) = pod.created.filter(|_| nodes.get(node).is_some_and(|it| gauges::is_published(it))) {
            reports.measure(metrics::POD_STARTUP_DURATION, None, started.duration_since(created).as_secs_f64());
        }
        if !pod.is_daemon {
            by_node.entry(node).or_default().push(PodRef { started: Some(started), ..pod.into() });
        }
    }
    for (name, pods) in by_node {
        let node = match nodes.get(name) {
            Some(node) => NodeRef::of_node(name, node.provider_id.as_deref(), &node.labels),
            None => NodeRef { node: Some(name.into()), ..NodeRef::default() },
        };
        let time = pods.iter().filter_map(|pod| pod.started).min().unwrap_or(until);
        reports.journal.push(Entry { time, pods, ..Entry::new(Kind::Started, node) });
    }
}

/// Compares the launched claims with those of the last sweep. A claim that comes and goes between two is missed.
fn others_claims(facts: Facts, before: &Progress, reports: &mut Reports) -> BTreeMap<String, (NodeRef, String)> {
    let launched = || facts.snapshot.claims.iter().filter(|claim| claim.is_managed() && claim.provider_id().is_some());
    let seen = |claim: &NodeClaim| {
        let (mut node, known) = (NodeRef::from(claim), before.claims.as_ref().and_then(|all| all.get(claim.name())));
        let first_price = known.and_then(|(node, _)| node.price_per_hour);
        node.price_per_hour = node.price_per_hour.or(first_price).or(facts.market.offering(claim).map(|it| it.price));
        let reason = claim.condition(DISRUPTION_REASON).filter(|it| it.is_true()).map(|it| it.reason.clone());
        (claim.name().to_owned(), (node, reason.unwrap_or_default()))
    };
    let present: BTreeMap<_, _> = launched().map(seen).collect();
    // A list with an unreadable claim would show it as removed.
    let (Some(known), true) = (&before.claims, facts.snapshot.doubts.pools.is_empty()) else {
        return before.claims.clone().unwrap_or(present);
    };
    for claim in launched().filter(|claim| !known.contains_key(claim.name())) {
        let (node, time) = (&present[claim.name()].0, claim.condition(LAUNCHED).and_then(|it| it.since()));
        let entry = Entry::new(Kind::Launched, node.clone()).priced(Some(0.0), node.price_per_hour);
        reports.journal.push(Entry { time: time.unwrap_or_default(), actor: Actor::Karpenter, ..entry });
    }
    for (node, reason) in known.iter().filter(|(name, _)| !present.contains_key(*name)).map(|(_, seen)| seen) {
        let why = reason.parse::<Reason>().map(|reason| Why::leaving(reason, None, None));
        let why = why.unwrap_or_else(|_| Why::new("Unknown", "of something that Joiner did not see"));
        reports.journal.push(Entry { actor: Actor::Karpenter, ..Entry::removed(node.clone(), why) });
    }
    present
}
