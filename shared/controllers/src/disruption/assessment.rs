//! What one pass over the cluster finds, and the jobs that follow from it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::api::Event;
use joiner_core::function::Function;
use joiner_core::journal::Entry;
use joiner_core::metrics::{self, Sample};
use joiner_core::reason::Reason;
use joiner_core::records::interruption::Kind;
use joiner_core::records::preview::Preview;
use joiner_core::snapshot::History;
use joiner_planner::PlannedNode;
use serde_json::{Value, json};

use super::Overview;
use crate::effect::{Decision, Effect, Job, PreviewUpdate, Reports, Store, Write};
use crate::gate::Blocked;

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// The history to keep. It must be stored before any step is taken.
    pub history: History,
    /// Steps are independent of each other. They spend budgets and room, so they may run only under the planner's
    /// lease.
    pub steps: Vec<Step>,
    /// Conditions, records and hashes to bring up to date. These need no lease.
    pub upkeep: Vec<Job>,
    /// By claim, the reason of each drift that was found and is not yet stored as a condition.
    pub(crate) new_drifts: BTreeMap<String, String>,
    /// By node name, why the node is kept. Covers the nodes that have a claim and are in no step.
    pub blocked: BTreeMap<String, Blocked>,
    pub overview: Overview,
    pub(crate) reminders: Vec<Event>,
    pub(crate) requeue_at: Option<Timestamp>,
    /// Whether a drain has pods that wait for a later round, or had until this upkeep.
    pub(crate) paces_drains: bool,
    /// How many nodes must go and cannot.
    pub(crate) stuck: usize,
    /// How many stuck nodes have waited longer than their cause explains.
    pub(crate) stuck_too_long: usize,
}

/// One stage of one move.
#[derive(Clone, Debug)]
pub struct Step {
    pub stage: Stage,
    pub reason: Reason,
    /// Node names, or the claim's name for a claim without a node.
    pub nodes: Vec<String>,
    /// How many of the nodes' pods need a place elsewhere.
    pub pods: usize,
    /// Dollars an hour. A replacement that is not made for its price can make it negative.
    pub saving: f64,
    pub replacements: Vec<PlannedNode>,
    /// What EC2 has said of the nodes that the step drains.
    pub(crate) interruptions: Vec<Kind>,
    pub(crate) effects: Vec<Effect>,
    /// Published once the effects have succeeded.
    pub events: Vec<Event>,
    pub(crate) journal: Vec<Entry>,
    /// Whether the move that the step commits has new nodes.
    pub(crate) has_replacements: bool,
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
    /// The removal of a taint that no move's record accounts for.
    Tidy,
    /// The stages of a repair by reboot.
    BeginReboot,
    EvictForReboot,
    Reboot,
    EndReboot,
}

impl Stage {
    fn action(self) -> &'static str {
        match self {
            Self::Begin => "begin the move",
            Self::Taint => "taint the nodes",
            Self::Commit => "commit the move",
            Self::RollBack => "undo the move",
            Self::Remove => "begin the removal",
            Self::Add => "add to the nodes",
            Self::Tidy => "lift the stray taint",
            Self::BeginReboot => "close the node for a reboot",
            Self::EvictForReboot => "evict pods before the reboot",
            Self::Reboot => "reboot the node",
            Self::EndReboot => "open the node after its reboot",
        }
    }
}

impl Step {
    pub fn to_job(&self) -> Job {
        let subject = json!({
            "reason": self.reason.as_str(),
            "nodes": self.nodes.join(","),
            "pods": self.pods,
            "replacements": Vec::from_iter(self.replacements.iter().map(|node| node.instance_type.as_str())).join(","),
            "saving_per_hour": self.saving,
            "detail": self.events.first().map(|event| &event.message),
        });
        let mut job = Job::new(subject, self.effects.clone()).called(self.stage.action());
        let (reports, reason) = (&mut job.on_success, Some(self.reason.as_str()));
        reports.events.clone_from(&self.events);
        reports.journal.clone_from(&self.journal);
        match self.stage {
            Stage::Commit | Stage::Remove => reports.metrics.push(self.decision()),
            Stage::RollBack => reports.count(metrics::MOVES_ROLLED_BACK, reason, 1),
            _ => {}
        }
        self.interruptions.iter().for_each(|kind| reports.count(metrics::INTERRUPTIONS, Some(kind.as_str()), 1));
        if self.stage == Stage::Commit && self.saving > 0.0 {
            reports.measure(metrics::MOVE_SAVING, None, self.saving);
        }
        job
    }

    /// The step as Karpenter counts its decisions.
    fn decision(&self) -> Sample {
        let consolidation_type = match (self.reason, self.nodes.len()) {
            (Reason::Empty, _) => Some("empty"),
            (Reason::Underutilized, 1) => Some("single"),
            (Reason::Underutilized, _) => Some("multi"),
            _ => None,
        };
        Sample::count(metrics::MOVES_MADE, Some(self.reason.as_str()), 1)
            .with_label("reason", Some(&self.reason.as_str().to_ascii_lowercase()))
            .with_label("decision", Some(if self.has_replacements { "replace" } else { "delete" }))
            .with_label("consolidation_type", consolidation_type)
    }

    /// The functions that continue the step's work. They are woken even after a failure, since a write may have
    /// succeeded.
    fn hands_over_to(&self) -> &'static [Function] {
        let has = |is_wanted: fn(&Write) -> bool| self.effects.iter().any(|effect| is_wanted(&effect.write));
        match self.stage {
            // Lifecycle opens the replacements of a move, whether that goes on or is undone.
            Stage::Commit => &[Function::Lifecycle, Function::Provisioner, Function::Termination],
            Stage::RollBack if has(|it| matches!(it, Write::Delete { .. })) => {
                &[Function::Lifecycle, Function::Termination]
            }
            Stage::RollBack => &[Function::Lifecycle],
            Stage::Remove => &[Function::Provisioner, Function::Termination],
            // Pods may have been waiting for a node that has not come back.
            Stage::EndReboot => &[Function::Provisioner],
            _ if has(|it| matches!(it, Write::CreateClaim(_))) => &[Function::Provisioner],
            _ => &[],
        }
    }
}

impl Assessment {
    /// The gauges that the alarms watch. Reported once a sweep.
    pub fn levels(&self) -> Reports {
        let mut reports = Reports::default();
        reports.measure(metrics::BLOCKED_NODES, None, self.stuck as f64);
        reports.measure(metrics::NODES_BLOCKED_TOO_LONG, None, self.stuck_too_long as f64);
        reports
    }

    pub fn after_steps(&self) -> Reports {
        let mut reports = Reports { reminders: self.reminders.clone(), ..Reports::default() };
        self.steps.iter().flat_map(Step::hands_over_to).for_each(|function| reports.wake(*function));
        // The waits between a drain's rounds grow longer each time, so polling for them cannot loop.
        *(if self.paces_drains { &mut reports.poll_at } else { &mut reports.requeue_at }) = self.requeue_at;
        reports
    }

    /// Upkeep may release a drain's next round of pods, which need a new node if their room has been taken.
    pub fn after_upkeep(&self) -> Reports {
        let mut reports = Reports::default();
        [Function::Termination, Function::Provisioner]
            .into_iter()
            .filter(|_| self.paces_drains)
            .for_each(|it| reports.wake(it));
        reports
    }

    /// For observe mode. It also stores the drift that was found, for `joiner doctor` to show.
    pub fn preview(&self, stored: Option<&Preview>) -> Decision {
        let mut decision = Decision::of(self.steps.iter().map(Step::to_job));
        for (claim, reason) in &self.new_drifts {
            decision.reports.warn("would mark nodeclaim as drifted", json!({"nodeclaim": claim, "reason": reason}));
        }
        if stored.is_some_and(|stored| stored.drifts != self.new_drifts) {
            let update = Store::Preview(PreviewUpdate::Drifts(self.new_drifts.clone()));
            decision.jobs.push(Job::new(Value::Null, [Effect::store("store the drift that was found", update)]));
        }
        decision
    }
}

pub fn store_history(before: &History, after: &History) -> Job {
    let store = || Effect::store("store the history", Store::History { before: before.clone(), after: after.clone() });
    Job::new(Value::Null, (before != after).then(store))
}
