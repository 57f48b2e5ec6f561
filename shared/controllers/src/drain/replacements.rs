//! The wait for room elsewhere. The provisioner notes on a leaving claim which starting nodes its pods were planned
//! onto, and which have no room at all. The drain keeps that many pods running.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use joiner_core::api::NodeClaim;
use joiner_core::api::condition::{DRAINED, INITIALIZED};
use joiner_core::reason::{Reason, Room};
use joiner_core::records::Record;
use joiner_core::records::replacements::Replacements;
use joiner_core::snapshot::{PodReader, PodRecord, Snapshot};
use joiner_planner::Plan;
use k8s_openapi::api::core::v1::Pod;

use super::departure::is_claim_leaving;

/// From an eviction until the pod's successor has been created and tried by kube-scheduler.
const TIME_TO_BIND: SignedDuration = SignedDuration::from_secs(5);

/// Whether the claim's node is leaving and may still have pods.
pub fn needs_room(claim: &NodeClaim) -> bool {
    is_claim_leaving(claim) && !claim.is_true(DRAINED)
}

/// The records that a plan changes. `claim_names` is in the order of [`Plan::nodes`], with `None` where no claim was
/// created. A leaving claim with pods on such a node keeps its current record.
pub(crate) fn changed_replacements<'a>(
    plan: &Plan,
    snapshot: &'a Snapshot,
    claim_names: &[Option<String>],
    now: Timestamp,
) -> Vec<(&'a NodeClaim, Replacements)> {
    let nodes: HashMap<_, _> = snapshot.nodes.iter().map(|node| (node.name.as_str(), node)).collect();
    let leaving = snapshot.claims.iter().filter(|claim| needs_room(claim)).filter_map(|claim| {
        let name = claim.status.node_name.as_deref()?;
        let leaving = snapshot.leaving(Some(claim), nodes.get(name).copied())?;
        leaving.is_started.then_some((name, (claim, leaving.reason)))
    });
    let leaving: LeavingNodes = leaving.collect();
    let mut records = records_by_node(plan, snapshot, &leaving, claim_names);
    let (starting, unsettled) =
        (Starting::among(&snapshot.claims), keys_of_unbound_successors(snapshot, &leaving, now));
    let is_changed = |(claim, new): &(&NodeClaim, Replacements)| {
        let Some(old) = Replacements::read(*claim) else { return true };
        let (before, after) = (starting.waiting(&old), starting.waiting(new));
        // A plan also leaves out a pod that cannot be read.
        let is_in_doubt = claim.status.node_name.as_ref().is_some_and(|node| snapshot.doubts.nodes.contains(node));
        let is_certain = |key| !is_in_doubt && !unsettled.contains(key);
        old != *new && before.iter().all(|(key, count)| is_certain(key) || after.get(key) >= Some(count))
    };
    leaving.iter().filter_map(|(node, (claim, _))| Some((*claim, records.remove(node)?))).filter(is_changed).collect()
}

/// By node name.
type LeavingNodes<'a> = BTreeMap<&'a str, (&'a NodeClaim, Reason)>;

fn records_by_node<'a>(
    plan: &Plan,
    snapshot: &Snapshot,
    leaving: &LeavingNodes<'a>,
    claim_names: &[Option<String>],
) -> HashMap<&'a str, Replacements> {
    let mut records: HashMap<&str, Replacements> =
        leaving.keys().map(|node| (*node, Replacements::default())).collect();
    let unschedulable: HashSet<_> = plan.unschedulable.iter().flat_map(|group| &group.pods).collect();
    let placed = plan.assignments.iter().flat_map(|it| &it.pods).chain(plan.nodes.iter().flat_map(|it| &it.pods));
    let placed: HashSet<_> = placed.collect();
    for (id, pod) in snapshot.pods().filter(|(_, pod)| pod.is_reschedulable && !pod.is_terminating) {
        let Some((node, (_, reason))) = pod.node.as_deref().and_then(|it| leaving.get_key_value(it)) else {
            continue;
        };
        let Some(record) = records.get_mut(node) else { continue };
        if unschedulable.contains(&id) {
            *record.unplaced.entry(pod.substitution_key()).or_default() += 1;
        } else if reason.rule().room != Room::NotNeeded && !placed.contains(&id) {
            // A plan leaves out a pod that cannot be evicted yet, so the pod has no room when it becomes evictable.
            *record.blocked.entry(pod.substitution_key()).or_default() += 1;
        }
    }
    for (node, pod) in &snapshot.doubts.pods {
        records.get_mut(node.as_str()).into_iter().for_each(|record| _ = record.unreadable.insert(pod.clone()));
    }
    let new = plan.nodes.iter().zip(claim_names).map(|(node, name)| (&node.pods, name.as_deref()));
    let assignments =
        plan.assignments.iter().filter_map(|assignment| Some((&assignment.pods, assignment.claim.as_deref()?)));
    // Also those of a deleted pool, which take pods until their own drains begin.
    let running: HashSet<_> = snapshot
        .claims
        .iter()
        .filter(|it| it.is_true(INITIALIZED) && !it.is_rebooting())
        .map(NodeClaim::name)
        .collect();
    let assignments =
        assignments.filter(|(_, claim)| !running.contains(claim)).map(|(pods, claim)| (pods, Some(claim)));
    for (pods, claim) in new.chain(assignments) {
        for pod in pods.iter().map(|id| snapshot.pod(*id)).filter(|pod| !pod.is_terminating) {
            let Some(node) = pod.node.as_deref() else { continue };
            match (records.get_mut(node), claim) {
                (Some(record), Some(claim)) => {
                    *record.claims.entry(claim.into()).or_default().entry(pod.substitution_key()).or_default() += 1;
                }
                _ => drop(records.remove(node)),
            }
        }
    }
    records
}

/// Such a successor is about to take room that the plan shows as free, so no equal pod may stop waiting yet.
fn keys_of_unbound_successors(snapshot: &Snapshot, leaving: &LeavingNodes, now: Timestamp) -> HashSet<String> {
    let is_recent = |time: Option<Timestamp>| time.is_some_and(|time| now.duration_since(time) < TIME_TO_BIND);
    let has_unbound_successor = |pod: &&PodRecord| match pod.node.as_deref() {
        Some(node) => {
            pod.is_terminating && leaving.contains_key(node) && (pod.is_reschedulable || is_recent(pod.deleted_at))
        }
        None => !pod.is_provisionable && is_recent(pod.created),
    };
    let pods = snapshot.pods.iter().filter(|_| !leaving.is_empty());
    pods.filter(has_unbound_successor).map(PodRecord::substitution_key).collect()
}

/// The claims whose nodes are still starting, and so are worth waiting for.
#[derive(Clone, Debug, Default)]
pub struct Starting<'a> {
    arrived: HashSet<&'a str>,
}

impl<'a> Starting<'a> {
    pub fn among(claims: &'a [NodeClaim]) -> Self {
        let arrived =
            claims.iter().filter(|claim| claim.is_true(INITIALIZED) && !claim.is_rebooting() && !claim.is_deleting());
        Self { arrived: arrived.map(NodeClaim::name).collect() }
    }

    /// Also true of a claim that was given up, since the provisioner is about to name another.
    fn is_awaited(&self, claim: &str) -> bool {
        !self.arrived.contains(claim)
    }

    /// By substitution key, how many of the record's pods still wait for a node.
    fn waiting(&self, record: &Replacements) -> BTreeMap<String, usize> {
        let mut waiting = record.unplaced.clone();
        for (key, count) in record.claims.iter().filter(|(claim, _)| self.is_awaited(claim)).flat_map(|(_, pods)| pods)
        {
            let total = waiting.entry(key.clone()).or_default();
            *total = total.saturating_add(*count);
        }
        waiting
    }
}

/// How many more pods of each substitution key have no room yet.
pub(super) struct Shortfall {
    waiting: BTreeMap<String, usize>,
    blocked: BTreeMap<String, usize>,
    unreadable: BTreeSet<String>,
    reader: PodReader,
}

/// Why a pod has no room.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lack {
    NoNodeYet,
    /// It could not be evicted when the plan was made.
    NotPlanned,
}

impl Shortfall {
    /// `None` until the provisioner has answered.
    pub fn of(claim: &NodeClaim, starting: &Starting) -> Option<Self> {
        let record = Replacements::read(claim)?;
        let waiting = starting.waiting(&record);
        Some(Self { waiting, blocked: record.blocked, unreadable: record.unreadable, reader: PodReader::default() })
    }

    /// Counts the pod off, if it is among those without room.
    pub fn take(&mut self, pod: &Pod) -> Option<Lack> {
        if self.unreadable.contains(&super::pods::full_name(pod)) {
            return Some(Lack::NoNodeYet);
        }
        let key = self.reader.read(pod).ok()?.substitution_key();
        [(&mut self.blocked, Lack::NotPlanned), (&mut self.waiting, Lack::NoNodeYet)].into_iter().find_map(
            |(counts, lack)| {
                *counts.get_mut(&key).filter(|count| **count > 0)? -= 1;
                Some(lack)
            },
        )
    }
}
