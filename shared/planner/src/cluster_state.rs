//! Reads from a snapshot what planning starts from: the hosts, and the pods that wait for a node.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::{NodeClaim, condition};
use joiner_core::deadline;
use joiner_core::machine::Machines;
use joiner_core::records::moves::Underway;
use joiner_core::snapshot::{NodeRecord, PodId, PodRecord, Snapshot};

use crate::hosts::Host;
use crate::market::Market;
use crate::observed::Observed;
use crate::planned_pods;
use crate::settings::Settings;

/// A pod that blocks eviction, and so runs until its node's termination deadline, gets a new place this long before the
/// deadline.
const DEADLINE_LEAD_TIME: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Finding room for pods that have no node.
    Provisioning,
    /// Finding room for running pods. Their successors are scheduled while the old nodes still exist.
    Move,
    /// Matching pods to the claims that were planned for them. The snapshot has no bound pods, so rules on other pods
    /// cannot be checked.
    Steering,
}

pub(crate) struct ClusterState<'a> {
    /// Includes a leaving node only while it has pods that nothing will evict, since topology rules still count those
    /// pods.
    pub hosts: Vec<Host<'a>>,
    /// The other leaving nodes. A waiting pod can wait until they are gone, but a move must count their topology
    /// domains.
    pub draining: Vec<Host<'a>>,
    pub observed: Observed<'a>,
    /// The pending pods, and the pods of leaving nodes.
    pub waiting: Vec<PodId>,
    /// How many waiting pods are left for a later batch.
    pub deferred: usize,
    pub now: Timestamp,
    pub purpose: Purpose,
}

impl<'a> ClusterState<'a> {
    pub fn new(snapshot: &'a Snapshot, market: &'a Market, settings: &Settings, now: Timestamp) -> Self {
        let machines = Machines::pair(&snapshot.claims, &snapshot.nodes);
        let awaited = settings.timeouts.awaited(&snapshot.claims, now);
        let mut hosts = Vec::new();
        let mut places: HashMap<&str, usize> = HashMap::new();
        let mut with_deadline = HashSet::new();
        for node in &snapshot.nodes {
            let claim = machines.claim_of(node);
            let reason = snapshot.leaving(claim, Some(node)).filter(|it| it.is_started).map(|it| it.reason);
            let is_leaving = reason.is_some();
            places.insert(&node.name, hosts.len());
            let deadline = |reason| {
                claim.map_or_else(
                    || deadline::written_in(&node.annotations),
                    |it| deadline::of(it, reason, it.leaving_since()),
                )
            };
            if reason.and_then(deadline).is_some_and(|deadline| deadline.duration_since(now) <= DEADLINE_LEAD_TIME) {
                with_deadline.insert(node.name.as_str());
            }
            hosts.push(
                match claim.filter(|claim| !is_leaving && (awaited.contains(claim.name()) || claim.is_rebooting())) {
                    Some(claim) => Host::starting(Some(node), claim, market, now),
                    None => Host::running(node, claim, is_leaving, now),
                },
            );
        }
        for claim in snapshot.claims.iter().filter(|claim| !claim.is_deleting()) {
            match machines.of_claim(claim) {
                None => hosts.extend(Host::unlaunched(claim, market)),
                Some(machine) if machine.nodes.is_empty() => {
                    let mut host = Host::starting(None, claim, market, now);
                    // A node that registered and vanished still counts against limits until its claim goes.
                    host.is_closed = claim.is_true(condition::REGISTERED);
                    hosts.push(host);
                }
                Some(_) => {}
            }
        }
        let observed = Observed::new(hosts.iter().filter_map(Host::running_node), snapshot, market);
        hosts.iter_mut().for_each(|host| host.correct_estimate(&observed));
        // Room that is bought for a pod which nothing will evict would stand empty.
        let will_move = |pod: &PodRecord| {
            let leaves = |node| with_deadline.contains(node) || !snapshot.is_pinned(pod, now);
            pod.is_terminating || pod.node.as_deref().is_none_or(leaves)
        };
        let held = hosts.iter().filter(|host| !host.is_leaving).filter_map(|host| host.claim.zip(host.node));
        let held = held.filter(|(_, node)| node.will_open(now));
        let held: HashMap<_, _> = held.map(|(claim, node)| (claim.name(), node.name.as_str())).collect();
        let mut waiting = Vec::new();
        for (id, pod) in snapshot.pods().filter(|(_, pod)| !pod.is_terminal) {
            let steered = || held.get(pod.steered_to.last()?.as_str()).copied();
            match pod.node.as_deref().or(pod.nominated_node.as_deref()).or_else(steered).map(|name| places.get(name)) {
                // Its successor gets its room back.
                Some(Some(host)) if pod.is_terminating && hosts[*host].claim.is_some_and(NodeClaim::is_rebooting) => {}
                Some(Some(host)) if !hosts[*host].is_leaving => hosts[*host].pods.push(pod),
                _ if pod.is_left_to_others => {}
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
            // A new node whose claim or pool was deleted is never initialised, so nothing may wait for it.
            let is_new = host.node.is_some_and(NodeRecord::is_held)
                || host.claim.is_some_and(|it| !it.is_true(condition::INITIALIZED));
            host.is_closed |= is_new
                && (host.node.is_some_and(|it| it.is_deleting) || host.claim.is_some_and(NodeClaim::is_deleting));
            host.expected_pods = planned_pods::outstanding(host.claim, host.name(), &host.pods, &underway, now);
        }
        let all = waiting.len();
        if let Some(batch_limit) = settings.batch_limit {
            waiting = batch_limit.select(snapshot, waiting, now);
        }
        let deferred = all - waiting.len();
        Self { hosts, draining, observed, deferred, waiting, now, purpose: Purpose::Provisioning }
    }

    /// The pods on all hosts, including those that are only on their way there.
    pub fn bound_pods(&self) -> impl Iterator<Item = &'a PodRecord> {
        self.hosts.iter().flat_map(|host| &host.pods).copied()
    }
}
