//! What one pass over the cluster finds, and the jobs that follow from it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use joiner_core::api::Event;
use joiner_core::function::Function;
use joiner_core::metrics;
use joiner_core::reason::Reason;
use joiner_core::records::interruption::Kind;
use joiner_core::records::preview::Preview;
use joiner_core::snapshot::History;
use joiner_planner::PlannedNode;
use serde_json::{Value, json};

use crate::effect::{Effect, Job, PreviewUpdate, Reports, Store, Write};
use crate::gate::Blocked;

#[derive(Clone, Debug, Default)]
pub struct Assessment {
    /// What to remember. It must be stored before any step is taken.
    pub history: History,
    /// Independent of each other. They spend budgets and room, so only the holder of the planner's lease may act.
    pub steps: Vec<Step>,
    /// Conditions, records and hashes to bring up to date. These need no lease.
    pub upkeep: Vec<Job>,
    /// By claim, the reason of each drift that no stored condition shows yet.
    pub(crate) new_drifts: BTreeMap<String, String>,
    /// By node, why one that has a claim and is in no step is not removed.
    pub blocked: BTreeMap<String, Blocked>,
    pub(crate) reminders: Vec<Event>,
    pub(crate) requeue_at: Option<Timestamp>,
    /// Whether a drain has pods that wait for a later round, or had until this upkeep.
    pub(crate) paces_drains: bool,
    /// How many nodes must go and cannot.
    pub(crate) stuck: usize,
    /// How many of those have waited longer than their cause explains.
    pub(crate) stuck_too_long: usize,
}

/// One stage of one move.
#[derive(Clone, Debug)]
pub struct Step {
    pub stage: Stage,
    pub reason: Reason,
    /// A claim's name stands in where it has no node.
    pub nodes: Vec<String>,
    /// How many pods the nodes have that would need another.
    pub pods: usize,
    /// Dollars an hour. A replacement that is not made for its price can make it negative.
    pub saving: f64,
    pub replacements: Vec<PlannedNode>,
    /// What EC2 has said of the nodes that the step drains.
    pub(crate) interruptions: Vec<Kind>,
    pub(crate) effects: Vec<Effect>,
    /// Published once the effects have succeeded.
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
        match self.stage {
            Stage::Commit | Stage::Remove => reports.count(metrics::MOVES_MADE, reason, 1),
            Stage::RollBack => reports.count(metrics::MOVES_ROLLED_BACK, reason, 1),
            _ => {}
        }
        self.interruptions.iter().for_each(|kind| reports.count(metrics::INTERRUPTIONS, Some(kind.as_str()), 1));
        if self.stage == Stage::Commit && self.saving > 0.0 {
            reports.measure(metrics::MOVE_SAVING, None, self.saving);
        }
        job
    }

    /// Who goes on from here. They are woken also after a failure, since a write may have landed all the same.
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
            _ if has(|it| matches!(it, Write::CreateClaim(_))) => &[Function::Provisioner],
            _ => &[],
        }
    }
}

impl Assessment {
    /// For the alarms, once a sweep.
    pub fn levels(&self) -> Reports {
        let mut reports = Reports::default();
        reports.measure(metrics::BLOCKED_NODES, None, self.stuck as f64);
        reports.measure(metrics::NODES_BLOCKED_TOO_LONG, None, self.stuck_too_long as f64);
        reports
    }

    pub fn after_steps(&self) -> Reports {
        let mut reports = Reports { reminders: self.reminders.clone(), ..Reports::default() };
        self.steps.iter().flat_map(Step::hands_over_to).for_each(|function| reports.wake(*function));
        // The waits between a drain's rounds grow, and so end by themselves.
        *(if self.paces_drains { &mut reports.poll_at } else { &mut reports.requeue_at }) = self.requeue_at;
        reports
    }

    /// The upkeep releases a drain's next round, whose pods need a new node if their room has been taken.
    pub fn after_upkeep(&self) -> Reports {
        let mut reports = Reports::default();
        [Function::Termination, Function::Provisioner]
            .into_iter()
            .filter(|_| self.paces_drains)
            .for_each(|it| reports.wake(it));
        reports
    }

    /// For an observer: keeps the drift that it has found, which `joiner doctor` shows.
    pub fn update_preview(&self, stored: &Preview) -> Job {
        let store = || {
            Effect::store(
                "store the drift that was found",
                Store::Preview(PreviewUpdate::Drifts(self.new_drifts.clone())),
            )
        };
        Job::new(Value::Null, (stored.drifts != self.new_drifts).then(store))
    }
}

pub fn store_history(before: &History, after: &History) -> Job {
    let store = || Effect::store("store the history", Store::History { before: before.clone(), after: after.clone() });
    Job::new(Value::Null, (before != after).then(store))
}
