//! Judges each write of Joiner's against `docs/reference/gate.md` and the promises of `docs/internals/reliability.md`.
//!
//! It uses none of Joiner's code. It works out why a node may go from what users and EC2 did, and not from the reason
//! that Joiner gives. A write must take account of all that happened before its invocation began.

mod evictions;
mod history;
mod journal;
mod limits;
mod reasons;
mod removals;
mod rest;
mod room;
mod sweeps;
mod timeline;
mod warm;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::time::Duration;

use self::history::{Claim, Machine, Pod, Pool};
use self::reasons::Reason;
use self::timeline::Timeline;
use crate::api::{ApiServer, Change, Kind, Object};
use crate::aws::{Ec2, Instance};
use crate::clock::{self, Time, seconds};
use crate::faults::Faults;
use crate::story;
use crate::world::{Actor, Caller};

const DISRUPTED: &str = "karpenter.sh/disrupted";
const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const NODE_POOL: &str = "karpenter.sh/nodepool";
/// From one function's decision to the write that another makes for it.
const HAND_OVER: Duration = seconds(5);
/// What wakes no function is seen by the next sweep.
const SWEEP: Duration = seconds(70);

#[derive(Clone, Copy)]
pub(crate) struct Truth<'a> {
    pub api: &'a ApiServer,
    pub ec2: &'a Ec2,
    pub faults: &'a Faults,
    pub repairs_nodes: bool,
}

#[derive(Default)]
pub(crate) struct Checker {
    pub breaches: Vec<String>,
    /// The workload pods that Joiner has evicted or deleted, as they were just before.
    pub evicted: Vec<Object>,
    /// Of the nodes that go at a pace, the most that were leaving a pool at once.
    pub max_leaving: usize,
    /// When Joiner last changed a node, a claim or an instance.
    pub last_write: Time,
    /// When a user or EC2 last did something for which a move may have to be undone.
    last_upset: Time,
    /// By instance ID.
    machines: BTreeMap<String, Machine>,
    claims: BTreeMap<String, Claim>,
    pools: BTreeMap<String, Pool>,
    /// By UID.
    pods: BTreeMap<String, Pod>,
    /// Rises with each change to a node class or its image.
    class_version: Timeline<u64>,
    is_paused: Timeline<bool>,
    is_crd_deleted: Timeline<bool>,
    /// The data of the ConfigMap.
    cluster_limits: Timeline<serde_json::Value>,
    shifted_zone: Timeline<Option<&'static str>>,
    /// By workload, the evictions that no ready pod has made good, oldest first.
    unreplaced: BTreeMap<(Kind, String), Vec<evictions::Eviction>>,
    /// By workload, when it last lost a ready pod or grew, other than by a move.
    last_lost: BTreeMap<(Kind, String), Time>,
    /// By workload, how many of its next pods stand in for those that Joiner removed.
    successors_due: BTreeMap<(Kind, String), usize>,
    creations: Vec<limits::Creation>,
    /// The functions whose last sweep failed with no fault to blame.
    failed_sweeps: BTreeSet<&'static str>,
}

impl Checker {
    pub fn breach(&mut self, what: impl Display) {
        story::tell("BREACH", &what);
        self.breaches.push(what.to_string());
    }

    pub fn upset(&mut self) {
        self.last_upset = clock::now();
    }

    pub fn class_changed(&mut self) {
        self.class_version.set(self.class_version.latest() + 1);
    }

    pub fn zone_shifted(&mut self, zone: Option<&'static str>) {
        self.shifted_zone.set(zone);
    }

    pub fn observe(&mut self, change: &Change, truth: Truth) {
        // First, so that a write is judged by how things stood before it.
        if let Actor::Joiner(caller) = change.actor {
            match change.object.kind() {
                Kind::Pod => self.judge_pod_write(change, caller, truth),
                Kind::Node => self.judge_node_write(change, caller, truth),
                Kind::NodeClaim => self.judge_claim_write(change, caller, truth),
                _ => {}
            }
        }
        self.record(change, truth);
    }

    pub fn touching(&mut self, instance: &Instance) {
        self.last_write = clock::now();
        if !instance.is_in_cluster() {
            self.breach(format_args!("a write names {}, which is another cluster's", instance.id));
        }
    }

    /// An action is in order if any one of the node's reasons to go allows it. Returns those that do.
    fn allowing(&mut self, action: impl Display, verdicts: Vec<(Reason, Result<(), String>)>) -> Vec<Reason> {
        let allowing: Vec<_> =
            verdicts.iter().filter(|(_, verdict)| verdict.is_ok()).map(|(reason, _)| *reason).collect();
        if verdicts.is_empty() {
            self.breach(format_args!("{action} without cause"));
        } else if allowing.is_empty() {
            let objections =
                verdicts.iter().filter_map(|(reason, it)| Some(format!("as {reason:?}, {}", it.as_ref().err()?)));
            self.breach(format_args!("{action}, but {}", Vec::from_iter(objections).join("; ")));
        }
        allowing
    }

    fn was_upset_since(&self, time: Time, truth: Truth) -> bool {
        self.last_upset.max(truth.faults.disturbed_until().unwrap_or_default()) >= time
    }
}

/// For a write that carries out another function's decision: that decision must know all that happened before this.
fn known_to_all(caller: Caller, truth: Truth) -> Time {
    caller.started.min(truth.faults.disturbed_since()).saturating_sub(HAND_OVER)
}

fn object_if(condition: bool, objection: impl Display) -> Result<(), String> {
    if condition { Err(objection.to_string()) } else { Ok(()) }
}

#[cfg(test)]
mod tests;
