//! Drains the nodes that are being deleted, ends their instances, and lets their objects go.

mod steps;
mod view;

use std::time::Duration;

use anyhow::{Context, Result};
use futures::channel::mpsc;
use futures::{FutureExt, StreamExt, future, stream};
use joiner_controllers::drain::{self, Decision, Departure};
use tokio::time::{timeout, timeout_at};

use crate::functions::termination::steps::{Progress, Steps};
use crate::functions::termination::view::{Objects, View};
use crate::{Function, Invocation, is_outdated};

const NODES_AT_ONCE: usize = 32;
/// A node whose writes hang gives up its turn after this long.
const TIME_FOR_A_NODE: Duration = Duration::from_secs(10);
const SOON: Duration = Duration::from_secs(1);

pub(crate) async fn handle(invocation: &Invocation) -> Result<()> {
    let objects = Objects::read(&invocation.cluster).await?;
    let departures = objects.departures();
    if departures.is_empty() {
        return Ok(());
    }
    let (may_act, view) = tokio::join!(invocation.may_act(), View::read(invocation, &objects, &departures));
    if !may_act? {
        for departure in departures.iter().take_while(|_| invocation.has_time_for(TIME_FOR_A_NODE)) {
            let (node, decision) = (departure.name(), view.decide(departure).await);
            let ending = decision.terminate.map(|_| "terminate the instance");
            for action in decision.actions.iter().map(steps::describe).chain(ending) {
                if invocation.is_news((node, action)) {
                    tracing::info!(node, "would {action}");
                }
            }
        }
        return Ok(());
    }

    let steps = Steps::new(invocation)?;
    let turns = stream::iter(&departures)
        .take_while(|_| future::ready(invocation.has_time_for(TIME_FOR_A_NODE)))
        .map(|departure| take_turn(invocation, &view, &steps, departure).map(move |progress| Ok((departure, progress))))
        .buffer_unordered(NODES_AT_ONCE);
    // Through a channel, so that the other turns go on while EC2 is asked.
    let (sender, finished) = mpsc::unbounded();
    let endings = finished.ready_chunks(departures.len()).then(|finished| terminate(invocation, finished)).concat();
    let (sent, all) = tokio::join!(turns.forward(sender), endings);
    sent?;

    if all.iter().any(|progress| progress.needs_provisioner)
        && let Err(error) = invocation.wake(Function::Provisioner).await
    {
        invocation.report(&error);
    }
    if all.len() < departures.len() {
        invocation.wake_after(Function::Termination, SOON).await?;
    } else if let Some(time) = all.iter().filter_map(|progress| progress.requeue_at).min() {
        invocation.requeue_after(invocation.time_until(time).max(SOON)).await?;
    }
    // Unlike the decisions' own waits, these do not grow, so they count against the chain.
    if all.iter().any(|progress| progress.is_unsettled) {
        invocation.wake_after(Function::Termination, SOON).await?;
    }
    let events: Vec<_> = all.into_iter().flat_map(|progress| progress.events).collect();
    invocation.cluster.notify_all(&events).await;
    Ok(())
}

/// Reads, decides and acts for one departure. Whatever goes wrong concerns it alone.
async fn take_turn(invocation: &Invocation, view: &View<'_>, steps: &Steps<'_>, departure: &Departure<'_>) -> Progress {
    let mut progress = Progress::default();
    let turn = async {
        // The volumes are read once for all nodes, which takes long in a large cluster.
        let decision = timeout_at(invocation.deadline, view.decide(departure)).await.context("ran out of time")?;
        let Decision { actions, terminate, events, reminders, requeue_at } = decision;
        progress.requeue_at = requeue_at;
        timeout(TIME_FOR_A_NODE, steps.take(departure, &actions, &mut progress)).await.context("ran out of time")??;
        progress.terminate = terminate;
        progress.events.extend(events);
        progress.events.extend(reminders.into_iter().filter(|_| invocation.is_sweep()));
        anyhow::Ok(())
    };
    let outcome = turn.await;
    match outcome {
        Ok(()) => {}
        Err(error) if is_outdated(&error) => progress.is_unsettled = true,
        Err(error) => {
            progress.requeue_at = progress.requeue_at.or(drain::retry_at(departure, invocation.now()));
            invocation.report(&error.context(format!("terminating {}", departure.name())));
        }
    }
    progress
}

async fn terminate(invocation: &Invocation, mut finished: Vec<(&Departure<'_>, Progress)>) -> Vec<Progress> {
    let ids: Vec<_> = finished.iter().filter_map(|(_, progress)| progress.terminate.clone()).collect();
    let mut results = invocation.cloud.terminate(&ids).await;
    for (departure, progress) in &mut finished {
        match progress.terminate.as_ref().and_then(|(id, _)| results.remove_entry(id)) {
            Some((instance, Ok(_))) => tracing::info!(instance, "terminating instance"),
            Some((instance, Err(error))) => {
                progress.events.extend(drain::termination_failed(
                    departure.claim,
                    &departure.nodes,
                    &error.to_string(),
                ));
                invocation.report(&anyhow::Error::new(error).context(format!("terminating instance {instance}")));
            }
            None => {}
        }
    }
    finished.into_iter().map(|(_, progress)| progress).collect()
}
