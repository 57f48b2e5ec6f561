//! The nodes that are there or on their way, and the pods that wait for one.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{NodeClaim, condition};
use joiner_core::deadline;
use joiner_core::records::moves::Underway;
use joiner_core::snapshot::{PodId, PodRecord, Snapshot};

use super::hosts::Host;
use super::observed::Observed;
use super::{Market, Settings, record};

/// A pod that only its node's deadline will remove gets room this long before.
const EVENT: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Room for pods that have none.
    Provisioning,
    /// Room for running pods, whose successors are scheduled while the old nodes are still there.
    Move,
    /// Reading claims' records back. The snapshot has no bound pods, so rules on other pods cannot be judged.
    Steering,
}

pub(super) struct Census<'a> {
    /// A leaving node is among them only while it has pods that nothing will evict, since rules still count those.
    pub hosts: Vec<Host<'a>>,
    /// The other leaving nodes. A waiting pod loses nothing by outlasting them, but a move must reckon with them.
    pub draining: Vec<Host<'a>>,
    pub observed: Observed<'a>,
    pub waiting: Vec<PodId>,
    /// How many more wait, for another turn.
    pub deferred: usize,
    pub now: Timestamp,
    pub purpose: Purpose,
    /// A limit on the new nodes of all pools together.
    pub most_new_nodes: Option<i64>,
}

impl<'a> Census<'a> {
    pub fn take(snapshot: &'a Snapshot, market: &'a Market, settings: &Settings, now: Timestamp) -> Self {
        let mut unpaired: HashMap<&str, &NodeClaim> =
            snapshot.claims.iter().filter_map(|claim| Some((claim.provider_id()?, claim))).collect();
        let awaited = settings.timeouts.awaited(&snapshot.claims, now);
        let mut hosts = Vec::new();
        let mut places: HashMap<&str, usize> = HashMap::new();
        let mut with_deadline = HashSet::new();
        for node in &snapshot.nodes {
            let claim = node.provider_id.as_deref().and_then(|id| unpaired.remove(id));
            let reason = snapshot.leaving(claim, Some(node)).filter(|it| it.is_started).map(|it| it.reason);
            let is_leaving = reason.is_some();
            places.insert(&node.name, hosts.len());
            let deadline = |reason| {
                claim.map_or_else(
                    || deadline::written_in(&node.annotations),
                    |it| deadline::of(it, reason, it.leaving_since()),
                )
            };
            if reason.and_then(deadline).is_some_and(|deadline| deadline.duration_since(now) <= EVENT) {
                with_deadline.insert(node.name.as_str());
            }
            hosts.push(match claim.filter(|claim| !is_leaving && awaited.contains(claim.name())) {
                Some(claim) => Host::starting(Some(node), claim, market, now),
                None => Host::settled(node, claim, is_leaving, now),
            });
        }
        for claim in snapshot.claims.iter().filter(|claim| !claim.is_deleting()) {
            match claim.provider_id() {
                None => hosts.extend(Host::unlaunched(claim, market)),
                Some(id) if unpaired.contains_key(id) => {
                    let mut host = Host::starting(None, claim, market, now);
                    // A node that registered and vanished still counts against limits until its claim goes.
                    host.is_closed = claim.is_true(condition::REGISTERED);
                    hosts.push(host);
                }
                Some(_) => {}
            }
        }
        let observed = Observed::on(&hosts, snapshot, market);
        hosts.iter_mut().for_each(|host| host.correct_estimate(&observed));
        // Room for a pod that nothing will evict would stand empty.
        let will_move = |pod: &PodRecord| {
            let leaves = |node| with_deadline.contains(node) || !snapshot.is_pinned(pod, now);
            pod.is_terminating || pod.node.as_deref().is_none_or(leaves)
        };
        let mut waiting = Vec::new();
        for (id, pod) in snapshot.pods().filter(|(_, pod)| !pod.is_terminal) {
            match pod.node.as_deref().or(pod.nominated_node.as_deref()).map(|name| places.get(name)) {
                Some(Some(host)) if !hosts[*host].is_leaving => hosts[*host].pods.push(pod),
                Some(Some(_)) if pod.is_reschedulable && will_move(pod) => waiting.push(id),
                Some(Some(host)) if pod.is_reschedulable => hosts[*host].pods.push(pod),
                None if pod.is_provisionable && !pod.is_terminating => waiting.push(id),
                _ => {}
            }
        }
        let draining = hosts.extract_if(.., |host| host.is_leaving && host.pods.is_empty()).collect();
        let underway = Underway::among(&snapshot.claims, now);
        for host in hosts.iter_mut().filter(|host| !host.is_leaving) {
            host.is_closed |= host.claim.is_some_and(|claim| underway.reserves(claim.name()));
            host.expects = record::outstanding(host, &underway, now);
        }
        let all = waiting.len();
        if let Some(turn) = settings.turn {
            waiting = turn.of(snapshot, waiting, now);
        }
        let deferred = all - waiting.len();
        Self { hosts, draining, observed, deferred, waiting, now, purpose: Purpose::Provisioning, most_new_nodes: None }
    }
}
