//! Carrying out one departure's decision.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, future, stream};
use jiff::Timestamp;
use joiner_cluster::{Evictor, Object, Removed};
use joiner_controllers::drain::{Action, Departure, Removal};
use joiner_controllers::gate::Permit;
use joiner_core::api::{Event, NodeClaim, condition, finalizers};
use joiner_core::{labels, metrics};
use k8s_openapi::api::core::v1::Node;
use tokio::time::{Instant, timeout};

use crate::Invocation;

const PODS_AT_ONCE: usize = 16;
/// Every node's next look waits for the slowest answer, and a pod near its deadline has ten seconds to be evicted in.
const TIME_FOR_A_POD: Duration = Duration::from_secs(2);
/// Other looks run beside a sweep, so it can wait for a webhook that is slow but does answer.
const TIME_FOR_A_POD_IN_A_SWEEP: Duration = Duration::from_secs(7);

/// What one departure's turn leaves for the invocation to do.
#[derive(Default)]
pub(crate) struct Progress {
    pub terminate: Option<(String, Permit)>,
    pub events: Vec<Event>,
    pub requeue_at: Option<Timestamp>,
    /// Something has just changed, so the next step may be possible at once.
    pub is_unsettled: bool,
    pub needs_provisioner: bool,
}

pub(crate) struct Steps<'a> {
    invocation: &'a Invocation,
    evictor: Evictor,
}

pub(crate) fn describe(action: &Action) -> &'static str {
    match action {
        Action::CloseNode { .. } => "taint the node",
        Action::DetachNode { .. } => "free the node from its claim",
        Action::DeleteNode(..) => "delete the node",
        Action::DeleteClaim(_) => "delete the claim",
        Action::AnnotateClaim { .. } => "record the deadline",
        Action::HandOver { .. } => "start a pod's successor",
        Action::RemovePods(_) => "evict pods",
        Action::SetClaimStatus(_) => "set the claim's status",
        Action::ReleaseNode { .. } => "remove the node's finalizer",
        Action::ReleaseClaim => "remove the claim's finalizer",
    }
}

impl<'a> Steps<'a> {
    pub(crate) fn new(invocation: &'a Invocation) -> Result<Self> {
        Ok(Self { invocation, evictor: invocation.cluster.evictor()? })
    }

    /// Takes the actions in order and stops at the first that fails.
    pub(crate) async fn take(
        &self,
        departure: &Departure<'_>,
        actions: &[Action],
        progress: &mut Progress,
    ) -> Result<()> {
        let mut claim = departure.claim.cloned();
        for action in actions {
            let applied = self.apply(departure, &mut claim, action, progress).await;
            applied.with_context(|| format!("cannot {}", describe(action)))?;
        }
        Ok(())
    }

    /// Keeps `claim` as it is stored.
    async fn apply(
        &self,
        departure: &Departure<'_>,
        claim: &mut Option<NodeClaim>,
        action: &Action,
        progress: &mut Progress,
    ) -> Result<()> {
        let (cluster, node) = (&self.invocation.cluster, departure.name());
        match (action, claim) {
            (Action::CloseNode { before, after, is_optional }, claim) => {
                match cluster.update(&**before, &**after).await {
                    Ok(_) => {
                        tracing::info!(node, "tainted node");
                        progress.needs_provisioner = true;
                    }
                    Err(error) if error.is_outdated() => return Err(error.into()),
                    Err(error) => {
                        let message = format!("Cannot taint the node: {error}");
                        progress.events.push(Event::warning(&**before, "FailedTainting", &message));
                        progress
                            .events
                            .extend(claim.as_ref().map(|claim| Event::warning(claim, "FailedTainting", &message)));
                        ensure!(*is_optional, error);
                    }
                }
            }
            (Action::DetachNode { before, after }, _) => {
                cluster.update(&**before, &**after).await?;
                tracing::warn!(node, "keeping a node whose claim is being deleted");
            }
            // The pods of a node that EC2 is about to take must not wait for a policy that refuses this.
            (Action::DeleteNode(node, permit), _) => match cluster.delete(&**node, *permit).await {
                Err(error) if !error.is_outdated() => {
                    let message = format!("Cannot delete the Node: {error}");
                    progress.events.push(Event::warning(&**node, "FailedTermination", &message));
                    self.invocation.report(&anyhow::Error::new(error).context("deleting the node"));
                }
                outcome => outcome?,
            },
            // A failure must not keep the other pods from going.
            (Action::HandOver { before, after }, _) => match cluster.update(&**before, &**after).await {
                Ok(pod) => tracing::info!(node, pod = pod.metadata.name, "started a pod's successor"),
                Err(error) if error.is_outdated() => progress.is_unsettled = true,
                Err(error) => self.invocation.report(&anyhow::Error::new(error).context("starting a pod's successor")),
            },
            (Action::RemovePods(removals), _) => self.remove_pods(departure, removals, progress).await,
            (Action::ReleaseNode { before, marked }, _) => {
                let stored = cluster.update(&**before, &**marked).await?;
                if before != marked {
                    self.measure(&stored);
                }
                self.release(&stored).await?;
                tracing::info!(node, "deleted node");
            }
            // Only as it was read, since its move may have been undone.
            (Action::DeleteClaim(permit), Some(claim)) => {
                cluster.delete_unchanged(claim, *permit).await?;
                progress.needs_provisioner = true;
            }
            (Action::AnnotateClaim { key, value }, Some(claim)) => {
                let mut changed = claim.clone();
                changed.metadata.annotations.get_or_insert_default().insert((*key).into(), value.clone());
                *claim = cluster.update(claim, &changed).await?;
            }
            (Action::SetClaimStatus(status), Some(claim)) => {
                let was_drained = claim.is_true(condition::DRAINED);
                let changed = NodeClaim { status: (**status).clone(), ..claim.clone() };
                *claim = cluster.update_status(claim, &changed).await?;
                if !was_drained && claim.is_true(condition::DRAINED) {
                    tracing::info!(node, "drained node");
                    self.invocation.count(metrics::NODES_DRAINED, claim.pool_name(), 1);
                }
            }
            (Action::ReleaseClaim, Some(claim)) => {
                self.release(claim).await?;
                tracing::info!(nodeclaim = claim.name(), "deleted nodeclaim");
            }
            (_, None) => {}
        }
        Ok(())
    }

    async fn release<K: Object>(&self, object: &K) -> Result<()> {
        let mut released = object.clone();
        finalizers::remove_termination(&mut released);
        match self.invocation.cluster.update(object, &released).await {
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn measure(&self, node: &Node) {
        let metadata = &node.metadata;
        let pool = metadata.labels.as_ref().and_then(|all| all.get(labels::NODE_POOL)).map(String::as_str);
        for (metric, start) in [
            (metrics::NODE_TERMINATION_DURATION, &metadata.deletion_timestamp),
            (metrics::NODE_LIFETIME, &metadata.creation_timestamp),
        ] {
            if let Some(start) = start {
                self.invocation.measure(
                    metric,
                    pool,
                    self.invocation.now().duration_since(start.0).as_secs_f64().max(0.0),
                );
            }
        }
    }

    async fn remove_pods(&self, departure: &Departure<'_>, removals: &[Removal], progress: &mut Progress) {
        let remove = async |removal: &Removal| match removal.grace_seconds {
            Some(seconds) => self.evictor.delete(&removal.pod, seconds, removal.permit).await,
            None => self.evictor.evict(&removal.pod, removal.permit).await,
        };
        let limit = if self.invocation.is_sweep() { TIME_FOR_A_POD_IN_A_SWEEP } else { TIME_FOR_A_POD };
        let silence = || Ok(Removed::Refused("the API server gave no answer in time; a webhook may be hanging".into()));
        // Pods not reached in time wait for the next look. That starts elsewhere, so hanging ones starve no other.
        let (began, first) = (Instant::now(), self.invocation.now().subsec_microsecond().unsigned_abs() as usize);
        let (later, sooner) = removals.split_at(first.checked_rem(removals.len()).unwrap_or(0));
        let mut answers = stream::iter(sooner.iter().chain(later))
            .take_while(|_| future::ready(began.elapsed() < TIME_FOR_A_POD))
            .map(
                |removal| async move { (removal, timeout(limit, remove(removal)).await.unwrap_or_else(|_| silence())) },
            )
            .buffer_unordered(PODS_AT_ONCE);
        let mut refusals = Vec::new();
        while let Some((removal, answer)) = answers.next().await {
            let [namespace, name] =
                [&removal.pod.namespace, &removal.pod.name].map(|it| it.as_deref().unwrap_or_default());
            let pod = format!("{namespace}/{name}");
            match answer {
                Ok(Removed::Now) => {
                    let grace_seconds = removal.grace_seconds;
                    tracing::info!(node = departure.name(), pod, grace_seconds, "removed pod");
                    progress.events.push(removal.event.clone());
                    progress.is_unsettled = true;
                }
                Ok(Removed::Earlier) => progress.is_unsettled = true,
                Ok(Removed::Refused(cause)) => refusals.push((pod, cause)),
                Err(error) => {
                    refusals.push((pod.clone(), error.to_string()));
                    self.invocation.report(&anyhow::Error::new(error).context(format!("removing pod {pod}")));
                }
            }
        }
        // One stands for all, or a blocked drain would cost two more calls for each pod at each look.
        if let Some((pod, cause)) = refusals.into_iter().min() {
            let message = format!("Failed to drain node, pod {pod} stays: {cause}");
            progress
                .events
                .extend(departure.nodes.iter().map(|node| Event::warning(*node, "FailedDraining", &message)));
        }
    }
}
