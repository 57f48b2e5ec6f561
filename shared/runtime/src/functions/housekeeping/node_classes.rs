//! Keeping each node class's finalizer and status true.

pub(crate) mod look_up;
mod removal;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use joiner_cluster::{Listed, Unreadable};
use joiner_core::api::EC2NodeClass;
use joiner_core::nodeclass::{self, Assessment, Ledger, Occasion, Reads, finalizer};

use crate::Invocation;
use crate::functions::housekeeping::Outcome;

/// A class takes about 13 calls, and EC2's describe calls refill at 20 a second.
pub(crate) const CLASSES_AT_ONCE: usize = 3;
pub(crate) const TIME_PER_CLASS: Duration = Duration::from_secs(10);

/// Returns the classes as they now stand.
pub(crate) async fn update(
    invocation: &Invocation,
    listed: Listed<EC2NodeClass>,
    ledger: &Ledger,
    outcome: &mut Outcome,
) -> Vec<EC2NodeClass> {
    let unreadable: Vec<_> = listed.unreadable.iter().map(Unreadable::event).collect();
    invocation.cluster.notify_all(&unreadable).await;

    let (settings, kubernetes) = (&invocation.settings.classes, &*invocation.details.version);
    let occasion = Occasion { settings, kubernetes, is_sweep: invocation.is_sweep(), now: invocation.now() };
    let mut classes = listed.items;
    // Those that pods may be waiting for go first.
    classes.sort_by_key(EC2NodeClass::is_ready);
    let updates = stream::iter(classes).map(async |class| {
        let written = update_one(invocation, &class, ledger, occasion).await;
        (class, written)
    });
    let updates: Vec<_> = updates.buffer_unordered(CLASSES_AT_ONCE).collect().await;
    let standing = updates.into_iter().map(|(before, written)| match written {
        Ok(after) => {
            if after.status != before.status {
                tracing::info!(node_class = after.name(), ready = after.is_ready(), "updated a node class's status");
                outcome.wakes_provisioner |= after.is_ready() || nodeclass::uses_last_resolved(&after);
            }
            let dry_run = ledger.next_dry_run(&after).filter(|_| settings.dry_runs);
            outcome.wakes_provisioner |= dry_run.is_some_and(|due| due <= occasion.now);
            after
        }
        Err(error) => {
            outcome.outdated_classes.extend(error.is_conflict().then(|| before.name().to_owned()));
            outcome.note_failure(invocation, error, "EC2NodeClass", before.name());
            before
        }
    });
    standing.collect()
}

/// What no pod waits for. A failure waits for the next sweep.
pub(crate) async fn clear_away(invocation: &Invocation, classes: &[EC2NodeClass], ledger: &Ledger) {
    let mut outcomes = vec![removal::finalize(invocation, classes).await.context("finalizing node classes")];
    if invocation.is_sweep() && ledger.is_tidying_due(invocation.now()) {
        outcomes.push(removal::tidy(invocation, ledger).await.context("removing unused templates and profiles"));
    }
    outcomes.into_iter().filter_map(Result::err).for_each(|error| invocation.report(&error));
}

async fn update_one(
    invocation: &Invocation,
    class: &EC2NodeClass,
    ledger: &Ledger,
    occasion: Occasion<'_>,
) -> joiner_cluster::Result<EC2NodeClass> {
    if class.is_deleting() || !invocation.has_time_for(TIME_PER_CLASS) {
        return Ok(class.clone());
    }
    let cluster = &invocation.cluster;
    // Before anything is made for it.
    let class = &cluster.update(class, &finalizer::held(class)).await?;
    let findings = match nodeclass::validate_in(class, &invocation.details) {
        Ok(()) => Ok(look_up::everything(invocation, class, ledger.reads_due(class, occasion)).await),
        Err(fault) => Err(fault),
    };
    let answered = findings.as_ref().ok().map(Reads::answered_in);
    let dry_runs = Some(ledger).filter(|_| occasion.settings.dry_runs);
    let Assessment { class: next, events } = nodeclass::assess(class, findings, dry_runs, invocation.now());
    let stored = cluster.update_status(&cluster.update(class, &next).await?, &next).await?;
    for event in &events {
        tracing::warn!(
            node_class = class.name(),
            reason = event.reason,
            cause = event.message,
            "a node class has a fault"
        );
    }
    cluster.notify_all(&events).await;
    if let Some(reads) = answered {
        let mut noted = ledger.clone();
        noted.note_reads(class, reads, occasion);
        if noted != *ledger {
            cluster.amend(|ledger: &mut Ledger| ledger.note_reads(class, reads, occasion)).await?;
        }
    }
    Ok(stored)
}
