//! Makes the calls that each claim's launch asks for.

use std::cell::RefCell;
use std::mem::take;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use joiner_cluster::HeldLease;
use joiner_controllers::effect::{ErrorKind, WriteError};
use joiner_controllers::provisioner::{Answer, Call, Launch, LaunchQueue, Launches};
use joiner_controllers::supply::Supply;
use joiner_core::api::NodeClaim;
use joiner_core::function::Function;
use joiner_core::launch::FreeAddresses;
use tokio::time::{sleep, timeout_at};

use crate::executor::{Executor, renewing};
use crate::invocation::{Invocation, within};

/// EC2 sustains five launches a second. Each takes about two, and as long again in writes when the cluster is busy.
const CLAIMS_AT_ONCE: usize = 20;
/// No attempt starts with less time than this left.
const TIME_FOR_AN_ATTEMPT: Duration = Duration::from_secs(8);
/// Well within the backlog's lease.
const TIME_FOR_SUBNETS: Duration = Duration::from_secs(10);

pub(super) async fn launch_all<'a>(
    invocation: &'a Invocation,
    executor: &Executor<'_>,
    supply: &'a Supply,
    mut queue: LaunchQueue,
) -> Launches<'a> {
    let lease = take_backlog(invocation, &mut queue).await;
    let mut shared = Launches::new(&queue, supply, &invocation.details, &invocation.settings.config, invocation.now());
    let claims: Vec<_> = [queue.replacements, queue.others, queue.backlog].into_iter().flatten().collect();
    let subnets = shared.subnets_to_read();
    if !claims.is_empty() && !subnets.is_empty() {
        match within(TIME_FOR_SUBNETS, invocation.cloud.subnet_free_addresses(&subnets)).await {
            Ok(counts) => shared.addresses = FreeAddresses::new(counts),
            Err(error) => tracing::warn!(%error, "choosing subnets without their free addresses"),
        }
    }

    let (shared, has_backlog) = (RefCell::new(shared), lease.is_some());
    let all =
        stream::iter(claims).for_each_concurrent(CLAIMS_AT_ONCE, |claim| launch(invocation, executor, claim, &shared));
    let is_cut_short = renewing(lease, timeout_at(invocation.deadline, all)).await.is_err();
    let mut shared = shared.into_inner();
    // Other invocations have left their claims to the one with the backlog.
    let is_due_again = shared.at_the_end.wake_ups.iter().any(|(function, _)| *function == Function::Provisioner);
    if is_cut_short || (has_backlog && !is_due_again) {
        shared.at_the_end.wake(Function::Provisioner);
    }
    executor.report(&shared.at_the_end);
    shared
}

/// Leaves the backlog to another invocation that works on it. That only saves work: launches are safe without it.
async fn take_backlog(invocation: &Invocation, queue: &mut LaunchQueue) -> Option<HeldLease> {
    if queue.backlog.is_empty() {
        return None;
    }
    let lease = invocation
        .optional(invocation.cluster.try_backlog_lease(&invocation.id).await.context("taking the backlog's lease"))?;
    if lease.is_none() {
        queue.backlog.clear();
    }
    lease
}

async fn launch(invocation: &Invocation, executor: &Executor<'_>, claim: NodeClaim, shared: &RefCell<Launches<'_>>) {
    let mut launch = Launch::new(claim);
    loop {
        let call =
            launch.next(&mut shared.borrow_mut(), invocation.has_time_for(TIME_FOR_AN_ATTEMPT), invocation.now());
        executor.report(&take(&mut shared.borrow_mut().reports));
        let answer = match call {
            None => return,
            Some(Call::Write { effect, after }) => {
                if !after.is_zero() {
                    sleep(after).await;
                }
                match executor.call(*effect).await {
                    Err(WriteError { kind: ErrorKind::NotTried, .. }) => return,
                    outcome => Answer::Written(outcome),
                }
            }
            Some(Call::ListInstances { claim, uid }) => Answer::Instances(
                invocation.cloud.claim_instances(&claim, &uid).await.map_err(|error| error.to_string()),
            ),
            Some(Call::GetInstance(id)) => {
                let found = invocation.cloud.instances(&[id]).await.map_err(|error| error.to_string());
                Answer::Instances(found.map(|it| it.into_values().collect()))
            }
            Some(Call::GetClaim(name)) => {
                let read = invocation.cluster.get(&name).await;
                Answer::Claim(read.map(|claim| claim.map(Box::new)).map_err(|error| WriteError::from(error).message))
            }
        };
        launch.answer(answer, &mut shared.borrow_mut(), invocation.now());
    }
}
