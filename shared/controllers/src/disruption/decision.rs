use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::api::{Event, NodeClaim};
use joiner_core::records::interruption::Kind;
use joiner_core::snapshot::History;
use joiner_planner::PlannedNode;

use super::{Blocked, NodeEdit, Reason};
use crate::gate::Permit;
use crate::handover::Stamp;

#[derive(Clone, Debug, Default)]
pub struct Decision {
    /// What to remember. It must be stored before any job is done.
    pub history: History,
    /// Independent of each other. They spend budgets and room, so only the holder of the planner's lease may act.
    pub jobs: Vec<Job>,
    /// Conditions and records to bring up to date. These need no lease.
    pub upkeep: Vec<Action>,
    /// Pools and classes whose hash annotations to bring up to date.
    pub stamps: Vec<Stamp>,
    /// By claim, the reason of each drift that no stored condition shows yet.
    pub new_drifts: BTreeMap<String, String>,
    /// Why each node that has a claim and is in no job stays as it is, by its name.
    pub stays: BTreeMap<String, Blocked>,
    /// They hold for as long as their cause lasts.
    pub reminders: Vec<Event>,
    pub requeue_at: Option<Timestamp>,
    /// Whether a drain has pods that wait for a later round, or had until this upkeep.
    pub paces_drains: bool,
    /// How many nodes must go and cannot,
    pub blocked: usize,
    /// and how many of those have waited longer than their cause explains.
    pub blocked_too_long: usize,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub stage: Stage,
    pub reason: Reason,
    /// A claim's name stands in where it has no node.
    pub nodes: Vec<String>,
    /// How many pods the nodes have that would need another.
    pub pods: usize,
    /// Dollars an hour. A replacement that is not made for its price can make it negative.
    pub saving: f64,
    pub replacements: Vec<PlannedNode>,
    /// What EC2 has said of the nodes that the job drains.
    pub interruptions: Vec<Kind>,
    /// To be taken in order, stopping at the first failure.
    pub actions: Vec<Action>,
    /// To be published once the actions have succeeded.
    pub events: Vec<Event>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Begin,
    Taint,
    Commit,
    RollBack,
    /// The deletion of a claim that has no node yet.
    Remove,
    /// New claims for a static pool.
    Add,
    /// The taint of a move that has no record.
    Tidy,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// The status and then the rest, provided that the stored claim is still `before`, or as this job wrote it.
    UpdateClaim {
        before: Box<NodeClaim>,
        after: Box<NodeClaim>,
    },
    /// The same, where `after` hands the node to the drain.
    DrainClaim {
        before: Box<NodeClaim>,
        after: Box<NodeClaim>,
        permit: Permit,
    },
    /// The same, and then the deletion of the claim as just written.
    RetireClaim {
        before: Box<NodeClaim>,
        after: Box<NodeClaim>,
        permit: Permit,
    },
    /// Deletes a replacement that no pod has used, provided that it is as it was read.
    DiscardClaim(Box<NodeClaim>, Permit),
    CreateClaim(Box<NodeClaim>),
    EditNode(String, NodeEdit),
}
