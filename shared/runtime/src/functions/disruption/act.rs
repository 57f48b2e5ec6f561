//! Carrying out a decision.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use jiff::SignedDuration;
use joiner_cluster::{Error, HeldLease};
use joiner_controllers::disruption::{Action, Decision, Job, NodeEdit, Stage};
use joiner_controllers::handover::Stamp;
use joiner_controllers::provisioner::fence;
use joiner_core::api::{Event, NodeClaim};
use joiner_core::metrics;
use tokio::sync::Mutex;

use crate::{Function, Invocation};

/// The lease is checked again before each group of this many jobs.
const AT_ONCE: usize = 16;
const TIME_FOR_JOBS: Duration = Duration::from_secs(10);
/// A long job renews the lease, or its last claims would be late.
const TIME_TO_CREATE: SignedDuration = SignedDuration::from_secs(20);

#[derive(Default)]
pub(crate) struct Outcome {
    pub events: Vec<Event>,
    pub to_wake: HashSet<Function>,
    /// Some job was not done, and may be possible from a fresh read.
    pub is_unfinished: bool,
    /// Some write got no clear answer.
    pub is_in_doubt: bool,
}

pub(crate) async fn do_jobs(invocation: &Invocation, lease: &mut HeldLease, decision: &Decision) -> Outcome {
    let mut outcome = Outcome::default();
    let lease = &Mutex::new(lease);
    let may_go_on = async || {
        let is_held = lease.lock().await.renew().await.unwrap_or_else(|error| {
            invocation.report(&anyhow::Error::new(error).context("renewing the lease"));
            false
        });
        is_held && invocation.has_time_for(TIME_FOR_JOBS)
    };
    // It opens the replacements of a move, whether that goes on or is undone.
    if decision.jobs.iter().any(|job| matches!(job.stage, Stage::Commit | Stage::RollBack)) {
        outcome.to_wake.insert(Function::Lifecycle);
    }
    for jobs in decision.jobs.chunks(AT_ONCE) {
        if !may_go_on().await {
            outcome.is_unfinished = true;
            break;
        }
        for (job, result) in jobs.iter().zip(join_all(jobs.iter().map(|job| do_job(invocation, job, lease))).await) {
            outcome.to_wake.extend(job.actions.iter().flat_map(concerns));
            match result {
                Ok(()) => outcome.events.extend_from_slice(&job.events),
                Err(error) if error.is_outdated() => outcome.is_unfinished = true,
                Err(error) => {
                    outcome.is_in_doubt |= !error.is_rejection();
                    let what = format!("cannot {} of {:?}", describe(job.stage), job.nodes);
                    invocation.report(&anyhow::Error::new(error).context(what));
                }
            }
        }
    }
    outcome
}

pub(crate) async fn keep_up(invocation: &Invocation, actions: &[Action]) {
    let write = stream::iter(actions).for_each_concurrent(AT_ONCE, |action| async move {
        if let Err(error) = take(invocation, action).await
            && !error.is_outdated()
        {
            invocation.report(&anyhow::Error::new(error).context("bringing a claim or node up to date"));
        }
    });
    write.await;
}

pub(crate) async fn stamp(invocation: &Invocation, stamps: &[Stamp]) {
    for stamp in stamps {
        let written = match stamp {
            Stamp::Pool(pool) => invocation.cluster.patch(&**pool, stamp.patch()).await.map(drop),
            Stamp::Class(class) => invocation.cluster.patch(&**class, stamp.patch()).await.map(drop),
        };
        if let Err(error) = written
            && !error.is_outdated()
        {
            invocation.report(&anyhow::Error::new(error).context("annotating a pool or class with its hash"));
        }
    }
}

async fn do_job(invocation: &Invocation, job: &Job, lease: &Mutex<&mut HeldLease>) -> Result<(), Error> {
    let mut versions = HashMap::new();
    for mut action in job.actions.iter().cloned() {
        match &mut action {
            Action::CreateClaim(claim) => fence(claim, lease.lock().await.last_for(TIME_TO_CREATE).await?),
            Action::UpdateClaim { before, .. } => {
                before.metadata.resource_version =
                    versions.remove(before.name()).or(before.metadata.resource_version.take());
            }
            _ => {}
        }
        let written = take(invocation, &action).await?;
        versions.extend(written.and_then(|claim| claim.metadata.name.zip(claim.metadata.resource_version)));
    }
    log(job, "");
    let reason = Some(job.reason.as_str());
    match job.stage {
        Stage::Commit | Stage::Remove => invocation.count(metrics::MOVES_MADE, reason, 1),
        Stage::RollBack => invocation.count(metrics::MOVES_ROLLED_BACK, reason, 1),
        _ => {}
    }
    job.interruptions.iter().for_each(|kind| invocation.count(metrics::INTERRUPTIONS, Some(kind.as_str()), 1));
    if job.stage == Stage::Commit && job.saving > 0.0 {
        invocation.measure(metrics::MOVE_SAVING, None, job.saving);
    }
    Ok(())
}

/// Returns the claim that it has updated.
async fn take(invocation: &Invocation, action: &Action) -> Result<Option<NodeClaim>, Error> {
    let cluster = &invocation.cluster;
    let update =
        async |before: &NodeClaim, after| cluster.update(&cluster.update_status(before, after).await?, after).await;
    match action {
        Action::UpdateClaim { before, after } => return update(before, after).await.map(Some),
        Action::DrainClaim { before, after, .. } => {
            update(before, after).await?;
            invocation.count(metrics::NODECLAIMS_DISRUPTED, before.pool_name(), 1);
        }
        Action::RetireClaim { before, after, permit } => {
            cluster.delete_once(&update(before, after).await?, *permit).await?;
            invocation.count(metrics::NODECLAIMS_DISRUPTED, before.pool_name(), 1);
        }
        Action::DiscardClaim(claim, permit) => cluster.delete_unchanged(&**claim, *permit).await?,
        Action::CreateClaim(claim) => {
            let created = cluster.create(&**claim).await?;
            tracing::info!(nodeclaim = created.name(), nodepool = created.pool_name(), "created nodeclaim");
            invocation.count(metrics::NODECLAIMS_CREATED, created.pool_name(), 1);
        }
        Action::EditNode(node, edit) => edit_node(invocation, node, *edit).await?,
    }
    Ok(None)
}

async fn edit_node(invocation: &Invocation, name: &str, edit: NodeEdit) -> Result<(), Error> {
    invocation.cluster.edit(name, |node| edit.applied_to(node, invocation.now())).await
}

/// Who has the next step after the action.
fn concerns(action: &Action) -> &'static [Function] {
    match action {
        Action::CreateClaim(_) => &[Function::Provisioner],
        Action::DrainClaim { .. } | Action::RetireClaim { .. } => &[Function::Provisioner, Function::Termination],
        Action::DiscardClaim(..) => &[Function::Lifecycle, Function::Termination],
        Action::UpdateClaim { .. } | Action::EditNode(..) => &[],
    }
}

fn describe(stage: Stage) -> &'static str {
    match stage {
        Stage::Begin => "begin the move",
        Stage::Taint => "taint the nodes",
        Stage::Commit => "commit the move",
        Stage::RollBack => "undo the move",
        Stage::Remove => "begin the removal",
        Stage::Add => "add to the nodes",
        _ => "lift the stray taint",
    }
}

pub(crate) fn log(job: &Job, prefix: &str) {
    let replacements: Vec<_> = job.replacements.iter().map(|node| node.instance_type.as_str()).collect();
    tracing::info!(
        reason = job.reason.as_str(),
        nodes = job.nodes.join(","),
        pods = job.pods,
        replacements = replacements.join(","),
        saving_per_hour = job.saving,
        detail = job.events.first().map(|event| event.message.as_str()),
        "{prefix}{}",
        describe(job.stage)
    );
}
