//! Waits until a registered node can run the pods that it was launched for.

use jiff::SignedDuration;
use joiner_core::api::condition::INITIALIZED;
use joiner_core::api::{ConditionStatus, NodeClaim, taints};
use joiner_core::node::{is_ready, is_temporary_taint};
use joiner_core::records::hold;
use joiner_core::{duration, labels};
use k8s_openapi::api::core::v1::{Node, Taint};
use kube_core::ResourceExt;

use super::{NodeFacts, Pass, Timeouts, daemons, devices, reason};
use crate::steering::VOLUME_LIMIT_WAIT;

const NO_VOLUME_LIMIT: &str = "VolumeLimitUnknown";
const NO_RESOURCE: &str = "ResourceNotRegistered";
/// How often to poll for devices, since no watch reports a ResourceSlice.
const DEVICE_POLL: SignedDuration = SignedDuration::from_secs(5);

pub(super) fn initialize(pass: &mut Pass, facts: &NodeFacts, timeouts: &Timeouts) {
    // A pod that tolerates the hold has landed. Steering lifts a hold whose time is over.
    if let [node] = pass.nodes.as_slice()
        && facts.runs_workload()
        && hold::lasts_past(node, pass.now)
    {
        let mut node = node.clone();
        hold::set_end(&mut node, pass.now);
        pass.update_node(node, reason::INITIALIZING);
    }
    match working_node(&pass.claim, &pass.nodes, facts).cloned() {
        Ok(mut node) => {
            if awaits_pods_or_limit(pass, &node, facts) {
                return;
            }
            devices::record(pass, &node);
            node.labels_mut().insert(labels::INITIALIZED.into(), "true".into());
            pass.update_node(node, reason::INITIALIZING);
            pass.mark_true(INITIALIZED, reason::INITIALIZED);
        }
        Err((cause, message)) => {
            if let [node] = pass.nodes.clone().as_slice() {
                daemons::admit(pass, node, facts);
            }
            pass.wait_for(INITIALIZED, ConditionStatus::Unknown, cause, &message);
            match timeouts.initialization_deadline(&pass.claim) {
                Some(deadline) if pass.now < deadline && cause == NO_RESOURCE => {
                    pass.requeue_at(duration::after(pass.now, DEVICE_POLL));
                }
                Some(deadline) if pass.now < deadline => pass.requeue_at(deadline),
                _ => pass.warn(
                    "InitializationTimeout",
                    format!(
                        "The node has not initialized within {:#} of registering and no longer counts as capacity on \
                         its way: {message}",
                        timeouts.initialization
                    ),
                ),
            }
        }
    }
}

/// The claim's node if it is working, or else the reason and message of the first obstacle.
fn working_node<'a>(
    claim: &NodeClaim,
    nodes: &'a [Node],
    facts: &NodeFacts,
) -> Result<&'a Node, (&'static str, String)> {
    let [node] = nodes else {
        return Err(("NodeNotFound", format!("{} nodes have the claim's provider ID", nodes.len())));
    };
    if !is_ready(node) {
        return Err(("NodeNotReady", format!("node {} is not Ready", node.name_any())));
    }

    let present = node.spec.as_ref().and_then(|spec| spec.taints.as_deref()).unwrap_or_default();
    let is_startup = |taint: &&Taint| claim.spec.startup_taints.iter().any(|startup| taints::same(startup, taint));
    if let Some(taint) = present.iter().find(is_startup) {
        return Err(("StartupTaintsExist", format!("the startup taint {} is still there", taints::display(taint))));
    }
    if let Some(taint) = present.iter().find(|taint| is_temporary_taint(taint)) {
        return Err(("KnownEphemeralTaintsExist", format!("the taint {} is still there", taints::display(taint))));
    }

    // A device plugin or DRA driver announces its resource some time after the kubelet is ready.
    match facts.devices.lacking(claim, node) {
        Some(name) => Err((NO_RESOURCE, format!("{name} was requested, but the node offers none"))),
        None => Ok(node),
    }
}

/// Until the CSINode has its limit, kube-scheduler lets the node take any number of volumes.
fn awaits_pods_or_limit(pass: &mut Pass, node: &Node, facts: &NodeFacts) -> bool {
    // The waits come only in this order. Going back would restart each wait's clock, without end.
    let is_past_daemons = pass.claim.condition(INITIALIZED).is_some_and(|it| it.reason == NO_VOLUME_LIMIT);
    if !is_past_daemons && daemons::await_pods(pass, node, facts) {
        return true;
    }
    let message = "the node's CSINode has no limit of EBS volumes yet";
    let waits = facts.lacks_volume_limit
        && hold::lasts_past(node, pass.now)
        && pass.hold_while(node.clone(), NO_VOLUME_LIMIT, message, VOLUME_LIMIT_WAIT);
    if waits && hold::has_own_cordon(node) {
        pass.hold_by_taint(node);
    }
    waits
}
