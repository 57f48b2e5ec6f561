//! The wait for room elsewhere. The provisioner notes on a leaving claim which starting nodes its pods were planned
//! onto, and the drain keeps that many pods running until those nodes are initialised.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, Serialize};

use super::departure::is_claim_leaving;
use super::{Facts, Pass, instance, is_ready, pods};
use crate::api::NodeClaim;
use crate::api::condition::{DRAINED, INITIALIZED};
use crate::plan::Plan;
use crate::snapshot::{PodReader, Snapshot};
use crate::{duration, pod};

pub(super) const ANNOTATION: &str = "joiner/replacements";
const VERSION: u32 = 1;
const WAIT_FOR_PLAN: SignedDuration = SignedDuration::from_secs(20);
const WAIT_WITHOUT_DEADLINE: SignedDuration = SignedDuration::from_mins(5);
/// A pod is let go this long before it would be deleted, so that it is evicted within its budget if it can be.
const TIME_TO_EVICT: SignedDuration = SignedDuration::from_secs(10);
/// The provisioner and lifecycle send a wake-up when a wait may be over, so this only makes up for a lost one.
const POLL: SignedDuration = SignedDuration::from_secs(5);

/// What a leaving claim's pods wait for. With no claims, it says that they need not wait.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replacements {
    version: u32,
    /// For each starting claim, how many pods of each key it is to take.
    claims: BTreeMap<String, BTreeMap<String, usize>>,
}

/// Whether the claim's node is leaving and may still have pods.
pub fn needs_room(claim: &NodeClaim) -> bool {
    is_claim_leaving(claim) && !claim.is_true(DRAINED)
}

impl Replacements {
    /// The records that a plan changes. `claim_names` follows [`Plan::nodes`], with `None` where no claim was created;
    /// a leaving claim with pods on such a node keeps the record that it has.
    pub fn changed_by<'a>(
        plan: &Plan,
        snapshot: &'a Snapshot,
        claim_names: &[Option<String>],
    ) -> Vec<(&'a NodeClaim, Self)> {
        let leaving = || snapshot.claims.iter().filter(|claim| needs_room(claim));
        let empty = || Self { version: VERSION, ..Self::default() };
        let mut records: HashMap<&str, Self> =
            leaving().filter_map(|claim| Some((claim.status.node_name.as_deref()?, empty()))).collect();
        let starting = Starting::among(&snapshot.claims);
        let new = plan.nodes.iter().zip(claim_names).map(|(node, name)| (&node.pods, name.as_deref()));
        let seats = plan.seats.iter().filter_map(|seat| Some((&seat.pods, seat.claim.as_deref()?)));
        let seats = seats.filter(|(_, claim)| starting.is_awaited(claim)).map(|(pods, claim)| (pods, Some(claim)));
        for (pods, claim) in new.chain(seats) {
            for pod in pods.iter().map(|id| snapshot.pod(*id)).filter(|pod| !pod.is_terminating) {
                let Some(node) = pod.node.as_deref() else { continue };
                match (records.get_mut(node), claim) {
                    (Some(record), Some(claim)) => {
                        *record.claims.entry(claim.into()).or_default().entry(pod.stand_in_key()).or_default() += 1;
                    }
                    _ => drop(records.remove(node)),
                }
            }
        }
        let records = leaving().filter_map(|claim| Some((claim, records.remove(claim.status.node_name.as_deref()?)?)));
        records.filter(|(claim, record)| Self::read(claim).as_ref() != Some(record)).collect()
    }

    /// The merge patch that stores it on a claim.
    pub fn to_patch(&self) -> serde_json::Value {
        serde_json::json!({"metadata": {"annotations": {ANNOTATION: serde_json::json!(self).to_string()}}})
    }

    /// The claims that leaving pods wait for.
    pub fn claim_names(&self) -> impl Iterator<Item = &str> {
        self.claims.keys().map(String::as_str)
    }

    /// It is only a hint, so one that cannot be read counts as none.
    pub fn read(claim: &NodeClaim) -> Option<Self> {
        serde_json::from_str(claim.annotation(ANNOTATION)?).ok()
    }
}

/// Tells which claims are still to be waited for.
#[derive(Clone, Debug, Default)]
pub struct Starting<'a> {
    arrived: HashSet<&'a str>,
}

impl<'a> Starting<'a> {
    pub fn among(claims: &'a [NodeClaim]) -> Self {
        let arrived = claims.iter().filter(|claim| claim.is_true(INITIALIZED) && !claim.is_deleting());
        Self { arrived: arrived.map(NodeClaim::name).collect() }
    }

    /// True also of a claim that was given up, since the provisioner is about to name another.
    fn is_awaited(&self, claim: &str) -> bool {
        !self.arrived.contains(claim)
    }
}

/// The pods that one look keeps running.
#[derive(Default)]
pub(super) struct Hold {
    /// `None` where no pod waits.
    until: Option<Timestamp>,
    /// How many more pods of each key have no room yet. `None` until the provisioner has answered.
    without_room: Option<HashMap<String, usize>>,
    reader: PodReader,
}

impl Hold {
    pub fn new(pass: &Pass, facts: &Facts) -> Self {
        let is_serving =
            pass.departure.nodes.iter().any(|node| is_ready(node)) && !instance::is_down(pass, facts.instance);
        let Some(claim) = pass.departure.claim.filter(|_| is_serving) else { return Self::default() };
        let deleted = claim.metadata.deletion_timestamp.as_ref();
        let after = |wait| deleted.map(|time| duration::after(time.0, wait));
        let Some(record) = Replacements::read(claim) else {
            return Self { until: after(WAIT_FOR_PLAN), ..Self::default() };
        };
        let mut without_room = HashMap::<_, usize>::new();
        let awaited = record.claims.into_iter().filter(|(claim, _)| facts.starting.is_awaited(claim));
        for (key, count) in awaited.flat_map(|(_, pods)| pods) {
            let total = without_room.entry(key).or_default();
            *total = total.saturating_add(count);
        }
        let until = pass.deadline.or(after(WAIT_WITHOUT_DEADLINE));
        Self { until, without_room: Some(without_room), ..Self::default() }
    }

    pub fn keeps(&mut self, pass: &mut Pass, pod: &Pod) -> bool {
        let Some(mut until) = self.until.filter(|_| pod::is_reschedulable(pod) && !super::has_successor(pod)) else {
            return false;
        };
        if let Some(deadline) = pass.deadline {
            let last_start = pods::last_start(pod, deadline).unwrap_or(deadline);
            until = until.min(last_start.saturating_sub(TIME_TO_EVICT).unwrap_or(Timestamp::MIN));
        }
        if pass.now >= until || !self.lacks_room(pod) {
            return false;
        }
        pass.look_again_at(until);
        pass.poll_around(pass.departure.began().unwrap_or(pass.now), POLL);
        true
    }

    fn lacks_room(&mut self, pod: &Pod) -> bool {
        let Some(without_room) = &mut self.without_room else { return true };
        let count = self.reader.read(pod).ok().and_then(|pod| without_room.get_mut(&pod.stand_in_key()));
        count.filter(|count| **count > 0).map(|count| *count -= 1).is_some()
    }
}
